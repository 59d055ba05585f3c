use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::verify::{Case, Trial, edge_cases, verify};

fn check_every_unit(case: Case) {
    for unit in simd::all_units() {
        let narrow = verify(case, Precision::F32, |problem| {
            Ok(Prepared::<f32>::new(problem).result(|product| packed::multiply_on(unit, product)))
        });
        let wide = verify(case, Precision::F64, |problem| {
            Ok(Prepared::<f64>::new(problem).result(|product| packed::multiply_on(unit, product)))
        });
        narrow.and(wide).unwrap_or_else(|error| panic!("{unit:?}: {error}"));
    }
}

#[test]
fn every_rung_is_correct_on_the_edge_case_shapes() {
    for (rung, precision) in
        CpuRung::ALL.into_iter().flat_map(|rung| [(rung, Precision::F32), (rung, Precision::F64)])
    {
        for case in edge_cases() {
            verify(case, precision, |problem| Ok(rung.multiply(problem)))
                .unwrap_or_else(|error| panic!("{rung:?}: {error}"));
        }
    }
}

#[test]
fn every_vector_unit_is_correct_across_the_edge_of_every_block() {
    let large = ["4101x5x3", "9x1501x70", "13x190x801"].map(|shape| Case {
        shape: shape.parse().unwrap(),
        alpha: -2.0,
        beta: 0.5,
        padded: true,
    });
    edge_cases().into_iter().chain(large).for_each(check_every_unit);
}

#[test]
fn any_number_of_threads_covers_c_once() {
    for (threads, shape) in [(3, "301x257x90"), (7, "9x2000x700"), (64, "2x3x2000000")] {
        let case = Case { beta: 1.0, ..Case::plain(shape.parse().unwrap()) };
        let multiply = |problem: &Problem| {
            Ok(Prepared::<f32>::new(problem).result(|product| threads::multiply(product, threads)))
        };
        Trial::Integers.run(case, Precision::F32, multiply).unwrap();
    }
}

#[test]
fn thin_products_are_correct_on_any_number_of_threads() {
    let shapes = ["1x1x70001", "3x3x30001", "30001x3x3", "5x20001x7", "401x1x403", "37x31x39"];
    for (shape, threads) in shapes.into_iter().flat_map(|shape| [(shape, 1), (shape, 3)]) {
        let case = Case { shape: shape.parse().unwrap(), alpha: -2.0, beta: 1.0, padded: true };
        let multiply = |problem: &Problem| {
            Ok(Prepared::<f32>::new(problem).result(|product| fastest::multiply(product, threads)))
        };
        Trial::Integers.run(case, Precision::F32, multiply).unwrap();
    }
}

#[test]
fn a_helpers_overflow_reaches_the_calling_thread() {
    let (caller, both) = (std::thread::current().id(), std::sync::Barrier::new(2));
    let overflow_on_the_helper = |_| {
        both.wait();
        if std::thread::current().id() != caller {
            std::hint::black_box(std::hint::black_box(f64::MAX) * 2.0);
        }
    };
    Exceptions::take();
    workers::share_with(2, || (), 0..2, overflow_on_the_helper);
    assert_eq!(Exceptions::take().names(), ["over"]);
}

/// Otherwise the tests above would pass on the scalar code alone.
#[test]
#[cfg(target_arch = "aarch64")]
fn an_arm_cpu_uses_neon() {
    assert!(matches!(best_unit(), pulp::Arch::Neon(_)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_vector_unit_is_correct_on_random_shapes(m in 0..30_usize, n in 0..110_usize, k in 0..30_usize, beta in -1..2_i8, padded: bool) {
        check_every_unit(Case { shape: Shape { m, n, k }, alpha: 1.5, beta: beta.into(), padded });
    }
}
