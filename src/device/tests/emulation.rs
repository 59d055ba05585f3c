//! How accurate emulated f32 is, with the arithmetic of the H100's tensor cores, and what it does
//! with inputs that it cannot represent.

use rand_distr::StandardNormal;

use super::tf32::product;
use super::*;
use crate::types::{Matrix, Problem};

const EMULATED: &str = "tuned_hopper_f32_emulated";
/// It adds in the same order as `tuned_simt`, and is quicker to simulate.
const PLAIN: &str = "tuned_simt_tiny";
const SIDE: usize = 32;
/// Of an element of |A|·|B|.
const BOUND: f64 = 2e-6;

#[derive(Debug, Clone, Copy)]
enum Inputs {
    Normal,
    Positive,
    WideRows,
    WideElements,
    WidePositive,
}

const INPUTS: [Inputs; 5] = [
    Inputs::Normal,
    Inputs::Positive,
    Inputs::WideRows,
    Inputs::WideElements,
    Inputs::WidePositive,
];

fn problem(inputs: Inputs, k: usize) -> Problem {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(k as u64);
    let mut value = |line: usize| {
        let normal: f64 = random.sample(StandardNormal);
        let wide = random.random_range(-20.0..20.0_f64).exp2();
        Precision::F32.round(match inputs {
            Inputs::Normal => normal,
            Inputs::Positive => random.random(),
            Inputs::WideRows => normal * (40.0 * line as f64 / (SIDE - 1) as f64 - 20.0).exp2(),
            Inputs::WideElements => wide.copysign(normal),
            Inputs::WidePositive => wide,
        })
    };
    Problem {
        a: Matrix::from_fn(SIDE, k, Precision::F32.aligned(k), |row, _| value(row)),
        b: Matrix::from_fn(k, SIDE, SIDE, |_, col| value(col)),
        ..Trial::Random.problem(Case::plain(Shape::new(SIDE, SIDE, 1).unwrap()), Precision::F32)
    }
}

/// The root mean square and the largest of the errors, each as a share of its element of |A|·|B|.
fn errors(Problem { a, b, .. }: &Problem, result: &[f64]) -> [f64; 2] {
    let shares = result.iter().enumerate().map(|(at, actual)| {
        let terms = (0..a.cols).map(|i| a.row(at / SIDE)[i] * b.row(i)[at % SIDE]);
        let (exact, size) =
            terms.fold((0.0, 0.0), |sums, term| (sums.0 + term, sums.1 + term.abs()));
        (actual - exact).abs() / size
    });
    let shares: Vec<_> = shares.collect();
    let mean_square = shares.iter().map(|share| share * share).sum::<f64>() / shares.len() as f64;
    [mean_square.sqrt(), shares.into_iter().fold(0.0, f64::max)]
}

fn compare_errors(depths: &[usize]) {
    let all: Vec<_> =
        INPUTS.iter().flat_map(|&inputs| depths.iter().map(move |&k| (inputs, k))).collect();
    let measure = |(inputs, k)| {
        let problem = problem(inputs, k);
        let [plain, emulated] =
            [PLAIN, EMULATED].map(|name| product(Card::H100, name, 1, &problem));
        assert_ne!(plain, emulated, "{inputs:?} at {k} was rejected");
        (inputs, k, errors(&problem, &plain), errors(&problem, &emulated))
    };
    let rows: Vec<_> = all.into_par_iter().with_max_len(1).map(measure).collect();
    for (inputs, k, [plain, plain_most], [own, most]) in &rows {
        println!("| {inputs:?} | {k} | {plain:.1e} | {own:.1e} | {plain_most:.1e} | {most:.1e} |");
    }
    for (inputs, k, plain, own) in rows {
        assert!(own[0] <= plain[0] && own[1] <= plain[1], "{inputs:?} at {k}");
        assert!(own[1] <= BOUND || k > 8192, "{inputs:?} at {k}");
    }
}

#[test]
fn emulated_f32_is_at_least_as_accurate_as_f32_from_the_least_k_that_auto_emulates() {
    compare_errors(&[crate::auto::MIN_EMULATED_K]);
}

#[test]
#[ignore = "needs a minute"]
fn the_error_of_emulated_f32_holds_at_a_long_k() {
    compare_errors(&[8192, 100_000]);
}

#[test]
fn what_emulation_cannot_represent_gets_the_plain_kernels_answer() {
    let changes: [fn(&mut Problem); 4] = [
        |problem| problem.a.data[5] = f64::INFINITY,
        |problem| problem.b.data[40] = f64::NAN,
        |problem| problem.b.data[7] = f64::NEG_INFINITY,
        // Each large element of A meets a tiny one of B, and the other way about.
        |Problem { a, b, .. }| {
            let scale = |i: usize| 2_f64.powi(if i.is_multiple_of(2) { 25 } else { -25 });
            a.data.iter_mut().enumerate().for_each(|(at, value)| *value *= scale(at));
            b.data.iter_mut().enumerate().for_each(|(at, value)| *value /= scale(at / SIDE));
        },
    ];
    changes.into_par_iter().for_each(|change| {
        let simulator = Simulator::default();
        let launcher = Launcher::load(&simulator, named(EMULATED)).unwrap();
        for (beta, split) in
            [(0.0, Split::NONE), (0.5, Split::NONE), (0.5, Split::Slices(2)), (0.0, Split::StreamK)]
        {
            let c = Matrix::from_fn(SIDE, SIDE, SIDE, |row, col| (row + col) as f64);
            let clean = Problem {
                beta,
                c,
                precision: Precision::F32Emulated,
                ..problem(Inputs::Normal, 256)
            };
            let mut changed = clean.clone();
            change(&mut changed);
            let bits = |result: Vec<f64>| format!("{result:?}");
            let emulated =
                |problem| bits((&launcher, split).multiply(&simulator, problem).unwrap());
            let plain = |problem| bits(product(Card::H100, PLAIN, 1, problem));
            assert_eq!(emulated(&changed), plain(&changed), "beta {beta}, {split:?}");
            // The verdict is not kept for the next product.
            assert_ne!(emulated(&clean), plain(&clean));
        }
    });
}

#[test]
fn lines_at_either_end_of_the_range_of_f32_and_lines_of_zeros_are_emulated() {
    for [a_exponent, b_exponent] in [[120, -120], [-135, 122], [-50, -50], [58, 58]] {
        let mut problem = problem(Inputs::Normal, 64);
        let scale = |matrix: &mut Matrix, exponent| {
            matrix
                .data
                .iter_mut()
                .for_each(|own| *own = Precision::F32.round(*own * 2_f64.powi(exponent)));
        };
        scale(&mut problem.a, a_exponent);
        scale(&mut problem.b, b_exponent);
        problem.a.data[..64].fill(0.0);
        let [plain, emulated] =
            [PLAIN, EMULATED].map(|name| product(Card::H100, name, 1, &problem));
        assert_ne!(plain, emulated);
        assert!(emulated.iter().all(|value| value.is_finite()) && emulated[..SIDE] == [0.0; SIDE]);
        assert!(errors(&problem, &emulated)[1] <= BOUND, "2^{a_exponent} and 2^{b_exponent}");
    }
}
