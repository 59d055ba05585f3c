//! Each operation on the CPU, and through the GPU's kernels in the simulator.

use ndarray::{Array1, Array2, ArrayView2, array, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::accelerator::Accelerator;
use super::device_triangle::VectorSolver;
use super::*;
use crate::device::Simulator;
use crate::types::Card;
use crate::verify::scaled_residual;
use crate::{ErrorKind, Precision};

fn engines() -> [Engine; 2] {
    [Engine::cpu(), Engine::simulator()]
}

fn random<T: Element>(rows: usize, cols: usize) -> Array2<T> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64((rows * 7919 + cols) as u64);
    Array2::from_shape_simple_fn((rows, cols), || T::narrow(random.random_range(-1.0..1.0)))
}

fn integers<T: Element>(rows: usize, cols: usize) -> Array2<T> {
    random::<T>(rows, cols).mapv(|value| (value * T::narrow(9.0)).round())
}

fn hilbert<T: Element>(n: usize) -> Array2<T> {
    Array2::from_shape_fn((n, n), |(row, col)| T::narrow(1.0 / (row + col + 1) as f64))
}

/// A view of `rows` × `cols` in a square twice as large as either.
fn view<T>(square: &Array2<T>, rows: usize, cols: usize, style: u8) -> ArrayView2<'_, T> {
    match style {
        0 => square.slice(s![..rows, ..cols]),
        1 => square.slice(s![..cols, ..rows]).reversed_axes(),
        _ => square.slice(s![..2 * rows;-2, ..2 * cols;2]),
    }
}

#[test]
fn products_of_any_views_are_those_of_ndarray() {
    let (engines, square) = (engines(), integers::<f64>(80, 80));
    let config = ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let size = || prop_oneof![0..3_usize, 0..40_usize];
    proptest!(config, |(m in size(), n in size(), k in size(), styles in [0..3_u8, 0..3, 0..3], beta in -1..2_i8)| {
        let (a, b) = (view(&square, m, k, styles[0]), view(&square, k, n, styles[1]));
        for engine in &engines {
            prop_assert_eq!(engine.matmul(&a, &b).unwrap(), a.dot(&b));
            let mut whole = if beta == 0 { Array2::from_elem((80, 80), f64::NAN) } else { square.clone() };
            let mut c = match styles[2] {
                0 => whole.slice_mut(s![..m, ..n]),
                1 => whole.slice_mut(s![..n, ..m]).reversed_axes(),
                _ => whole.slice_mut(s![..2 * m;-2, ..2 * n;2]),
            };
            engine.gemm(2.0, &a, &b, beta.into(), &mut c).unwrap();
            prop_assert_eq!(c.to_owned(), 2.0 * a.dot(&b) + f64::from(beta) * &view(&square, m, n, styles[2]));
        }
    });
}

#[test]
fn half_precision_is_used_only_on_request() {
    let (a, x) = (array![[2049.0_f32, 257.0]], array![1.0, 1.0]);
    for engine in engines() {
        let sum = |precision| engine.with_inputs(precision).matmul(&a, &x).unwrap()[0];
        assert_eq!(
            [Precision::F32, Precision::F16, Precision::Bf16].map(sum),
            [2306.0, 2305.0, 2304.0]
        );
    }
}

#[test]
fn tf32_is_used_only_on_request_and_only_for_products() {
    // TF32 has 11 significant bits and the range of f32, so it rounds this up to 2^21 + 2^11.
    let (a, one) = (array![[2_098_700.0_f32]], array![1.0]);
    for engine in engines() {
        let product = |precision| engine.with_inputs(precision).matmul(&a, &one).unwrap()[0];
        assert_eq!(
            [Precision::F32, Precision::Tf32, Precision::Tf32x3].map(product),
            [2_098_700.0, 2_099_200.0, 2_098_700.0]
        );
        let coarse = engine.with_inputs(Precision::Tf32);
        let layer = coarse.layer(&a, &one, &array![0.0], Activation::Relu).unwrap();
        assert_eq!((layer[0], coarse.solve(&a, &a.column(0)).unwrap().x[0]), (2_098_700.0, 1.0));
    }
}

fn check_layers<T: Element>(tolerance: f64) {
    for (engine, [m, n, k]) in engines().into_iter().flat_map(|engine| {
        [[131, 133, 19], [3, 2, 0], [70, 40, 801]].map(|sizes| (engine.clone(), sizes))
    }) {
        let (w, x, b) = (random::<T>(m, k), random::<T>(k, n), random::<T>(m, 1));
        let sums = w.mapv(T::widen).dot(&x.mapv(T::widen)) + b.mapv(T::widen);
        for activation in
            [Activation::Relu, Activation::Gelu, Activation::Sigmoid, Activation::Tanh]
        {
            let y = engine.layer(&w, &x, &b.column(0), activation).unwrap();
            let close = y
                .iter()
                .zip(&sums)
                .all(|(y, &sum)| (y.widen() - activation.of(sum)).abs() < tolerance);
            assert!(close, "{activation:?} at {m}x{n}x{k} on the {}", engine.name());
        }
    }
}

#[test]
fn layers_are_correct_in_both_types_and_keep_nan() {
    check_layers::<f32>(1e-4);
    check_layers::<f64>(1e-12);
    for engine in engines() {
        assert!(
            engine
                .layer(&array![[f32::NAN]], &array![1.0], &array![0.0], Activation::Relu)
                .unwrap()[0]
                .is_nan()
        );
    }
}

fn check_solves<T: Element>(engine: &Engine, sizes: &[usize]) {
    for &n in sizes {
        // Without pivoting this one fails at once, and then wherever it can.
        let mut needs_pivots = random::<T>(n, n) * T::narrow(1e-9);
        (0..n).for_each(|row| {
            (needs_pivots[[row, row]], needs_pivots[[row, (row + 1) % n]]) = (T::zero(), T::one())
        });
        // The last pivots of a Hilbert matrix are rounding errors. One that is alone in its panel may
        // be exactly zero, which is reported as singular, as LAPACK does.
        let hilbert = hilbert(n.next_multiple_of(4));
        for (a, sides) in [(random(n, n), 1), (needs_pivots, 67), (hilbert, 3)] {
            let b = a.dot(&random::<T>(a.nrows(), sides));
            let x = engine.solve(&a, &b).unwrap_or_else(|error| panic!("{n}: {error}")).x;
            let residual = scaled_residual(a.view(), x.view(), b.view());
            assert!(
                residual < 30.0,
                "{residual} at {n} with {sides} sides in {} on the {}",
                T::PRECISION,
                engine.name()
            );
        }
    }
}

#[test]
fn solutions_have_lapacks_residual_on_random_pivot_needing_and_hilbert_matrices() {
    for (engine, sizes) in
        engines().iter().zip([&[1, 2, 8, 9, 49, 96, 97, 128, 333][..], &[1, 2, 32, 33, 75]])
    {
        check_solves::<f32>(engine, sizes);
        check_solves::<f64>(engine, sizes);
    }
}

#[test]
fn the_condition_is_near_the_true_one_and_a_large_one_warns() {
    let norm = |matrix: &Array2<f64>| {
        matrix.columns().into_iter().map(|column| column.mapv(f64::abs).sum()).fold(0.0, f64::max)
    };
    for engine in engines() {
        for (a, warns) in [
            (random(40, 40), false),
            (random(9, 9) * 1e-300, false),
            (hilbert(6), false),
            (hilbert(11), true),
        ] {
            let inverse = engine.solve(&a, &Array2::eye(a.nrows())).unwrap();
            let share = inverse.condition / (norm(&a) * norm(&inverse.x));
            assert!(
                (0.3..1.01).contains(&share) && inverse.warning().is_some() == warns,
                "{share}"
            );
        }
    }
}

#[test]
fn a_matrix_on_which_elimination_is_unstable_is_solved_or_refused() {
    let wilkinson = |n: usize| {
        Array2::from_shape_fn((n, n), |(row, col)| match col == row || col == n - 1 {
            true => 1.0,
            false => -f64::from(col < row),
        })
    };
    // At the largest size the growth overflows.
    for (engine, sizes) in engines().into_iter().zip([&[30, 60, 100, 1100][..], &[60]]) {
        for &n in sizes {
            let (a, x) = (wilkinson(n), random::<f64>(n, 3));
            let solution = engine.solve(&a, &a.dot(&x)).unwrap();
            assert!((&solution.x - x).iter().all(|error| error.abs() < 1e-11), "{n}");
            assert_eq!(solution.warning(), None);
        }
    }
    let [a, b] = [wilkinson(60), random(60, 1)];
    let engine = Engine::simulator();
    let refusal = engine.upload(&a).unwrap().solve(&engine.upload(&b).unwrap()).map(drop);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::WrongResult);
}

#[test]
fn a_system_with_no_solution_is_an_error_that_says_why() {
    for engine in engines() {
        let failure = |a: Array2<f64>, b: f64| {
            engine.solve(&a, &Array1::from_elem(a.nrows(), b)).map(drop).unwrap_err()
        };
        let mut hollow = random(50, 50);
        hollow.column_mut(41).fill(0.0);
        for (error, kind, words) in [
            (
                failure(array![[1.0, 2.0], [2.0, 4.0]], 1.0),
                ErrorKind::Singular,
                "singular: column 1",
            ),
            (failure(hollow, 1.0), ErrorKind::Singular, "column 41"),
            (failure(array![[1e-300]], 1e300), ErrorKind::Singular, "overflows"),
            (
                failure(array![[1.0, f64::NAN], [0.0, 1.0]], 1.0),
                ErrorKind::NotFinite,
                "A is not finite: column 1",
            ),
            (failure(array![[1.0]], f64::INFINITY), ErrorKind::NotFinite, "b is not finite"),
            (failure(random(2, 3), 1.0), ErrorKind::Usage, "A of (2, 3) and b of (2,)"),
        ] {
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
        }
        assert_eq!(engine.solve(&random::<f32>(0, 0), &random(0, 4)).unwrap().x.dim(), (0, 4));
        assert_eq!(engine.solve(&random::<f32>(3, 3), &random(3, 0)).unwrap().x.dim(), (3, 0));
    }
}

#[test]
fn resident_matrices_chain_but_not_across_engines() {
    let a = integers::<f32>(37, 70);
    for engine in engines() {
        let resident = engine.upload(&a).unwrap();
        let mut gram = resident.matmul(&resident.t().unwrap()).unwrap();
        gram.gemm(-1.0, &resident, &resident.t().unwrap(), 3.0).unwrap();
        assert_eq!(gram.to_array().unwrap(), 2.0 * a.dot(&a.t()));
        let stranger = Engine::simulator().upload(&a.t()).unwrap();
        assert!(
            resident
                .matmul(&stranger)
                .is_err_and(|error| error.to_string().contains("different engines"))
        );
    }
}

#[test]
fn a_result_too_large_to_hold_is_an_error() {
    let (tall, wide) = (Array2::<f64>::zeros((1 << 30, 0)), Array2::zeros((0, 1 << 30)));
    assert_eq!(Engine::cpu().matmul(&tall, &wide).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_triangle_of_several_blocks_and_the_cpus_wide_panels_are_solved() {
    for (engine, n) in engines().into_iter().zip([2001, 270]) {
        let (a, b) = (random::<f32>(n, n), random(n, 9));
        assert!(scaled_residual(a.view(), engine.solve(&a, &b).unwrap().x.view(), b.view()) < 30.0);
    }
}

#[test]
fn a_tall_panel_is_factored_in_rounds_even_if_its_blocks_are_singular() {
    let backend::Backend::Simulator(on) = Engine::simulator().backend else { unreachable!() };
    // Two rounds, with a last block of five rows; and three rounds.
    for (rows, cols, is_sparse) in [(517, 40, false), (517, 32, true), (8300, 32, false)] {
        let mut a = random::<f64>(rows, cols);
        if is_sparse {
            // The first block has no pivots for the even columns below 10, which the second has.
            a.slice_mut(s![..512, ..10;2]).fill(0.0);
        }
        let (stored, mut pivots) = (on.upload(a.view()).unwrap(), vec![0_u32; cols]);
        let found = device_lu::factor(&on, stored.block).unwrap();
        found.download(bytemuck::cast_slice_mut(&mut pivots)).unwrap();
        let both = stored.download::<f64>().unwrap();

        for (row, &other) in pivots.iter().enumerate() {
            (0..cols).for_each(|col| a.swap([row, col], [other as usize, col]));
        }
        let l = Array2::from_shape_fn((rows, cols), |(row, col)| {
            if row > col { both[[row, col]] } else { f64::from(row == col) }
        });
        let largest = |matrix: &Array2<f64>| matrix.fold(0.0, |most, value| value.abs().max(most));
        assert!((l.dot(&both.slice(s![..cols, ..]).triu(0)) - a).iter().all(|x| x.abs() < 1e-13));
        // Partial pivoting keeps L within 1, and a tournament nearly does.
        assert!(largest(&l) < 2.0, "{}", largest(&l));
    }
}

#[test]
fn a_short_panel_gets_the_pivots_of_partial_pivoting_even_in_ties() {
    let (rows, cols) = (300, 32);
    // Ties in the first columns, and sizes that differ only in their last bits.
    let close = random::<f64>(rows, cols).mapv(|value| value.signum() + value * 1e-9);
    let mut tied = random::<f64>(rows, cols);
    tied.slice_mut(s![.., ..3]).mapv_inplace(|value| (value * 1.4).round());
    for (card, mut a) in [(Card::H100, &close), (Card::H100, &tied), (Card::V100, &tied)]
        .map(|(card, a)| (card, a.clone()))
    {
        let on = Accelerator::new(Simulator::new(card), 0);
        let (stored, mut pivots) = (on.upload(a.view()).unwrap(), vec![0_u32; cols]);
        let found = device_lu::factor(&on, stored.block).unwrap();
        found.download(bytemuck::cast_slice_mut(&mut pivots)).unwrap();

        for (j, &pivot) in pivots.iter().enumerate() {
            let size = |row: usize| a[[row, j]].abs();
            let best = (j..rows).rev().max_by(|&x, &y| size(x).total_cmp(&size(y))).unwrap();
            assert_eq!(pivot as usize, best, "column {j} on the {}", card.name);
            (0..cols).for_each(|col| a.swap([j, col], [best, col]));
            for row in j + 1..rows {
                let factor = a[[row, j]] / a[[j, j]];
                (j..cols)
                    .for_each(|col| a[[row, col]] = a[[j, col]].mul_add(-factor, a[[row, col]]));
            }
        }
    }
}

#[test]
fn equal_rows_are_singular_even_if_the_pivots_reciprocal_is_inexact() {
    // 49 times its reciprocal is not 1.
    let outcome = Engine::simulator().solve(&array![[49.0, 1.0], [49.0, 1.0]], &array![1.0, 2.0]);
    assert!(outcome.unwrap_err().to_string().contains("singular: column 1"));
}

#[test]
fn a_vector_is_solved_for_both_factors_and_for_their_transposes() {
    let on = Accelerator::new(Simulator::default(), 0);
    let vectors = VectorSolver::new(&on).unwrap();
    for (n, transposed) in [1, 64, 65, 200].into_iter().flat_map(|n| [(n, false), (n, true)]) {
        let (both, x) =
            (random::<f64>(n, n) / n as f64 + 3.0 * Array2::<f64>::eye(n), random(n, 1));
        let a = (both.tril(-1) + Array2::<f64>::eye(n)).dot(&both.triu(0));
        let b = if transposed { a.t().dot(&x) } else { a.dot(&x) };
        let [both, b] = [both, b].map(|matrix| on.upload(matrix.view()).unwrap());
        vectors.substitute(both.block, transposed, b.block).unwrap();
        let errors = b.download::<f64>().unwrap() - x;
        assert!(errors.iter().all(|error| error.abs() < 1e-14), "{n}, {transposed}");
    }
}

#[test]
fn an_input_that_overflows_in_f16_leaves_one_warning() {
    for engine in engines() {
        let half = engine.with_inputs(Precision::F16);
        for (value, warns) in [(65504.0, false), (-65520.0, true), (f32::INFINITY, false)] {
            half.matmul(&array![[1.0, value]], &array![value, 1.0]).unwrap();
            let warnings = engine.take_warnings();
            assert_eq!(warnings.len(), usize::from(warns), "{value}");
            assert!(warnings.iter().all(|warning| warning.contains("rounded to f16")));
        }
    }
}

#[test]
fn large_integers_are_multiplied_exactly() {
    let large = |rows, cols| random::<f64>(rows, cols).mapv(|value| (value * 4e18) as i128 | 1);
    let (a, b) = (large(3, 5), large(5, 4));
    assert_eq!(integers::exact_product(&Engine::cpu(), a.view(), b.view()).unwrap(), a.dot(&b));
}

#[test]
fn an_operation_stops_when_it_is_asked_to() {
    let a = random::<f64>(200, 200);
    for engine in engines() {
        let attempts = || [engine.matmul(&a, &a).map(drop), engine.solve(&a, &a).map(drop)];
        for attempt in interrupt::interruptible(|| true, attempts) {
            assert_eq!(attempt.unwrap_err().kind(), ErrorKind::Interrupted);
        }
    }
}
