//! How accurate TF32 and 3xTF32 are, with the arithmetic of each card's tensor cores.

use super::*;
use crate::types::Problem;

pub fn product(card: Card, name: &str, splits: u32, problem: &Problem) -> Vec<f64> {
    let simulator = Simulator::new(card);
    let launcher = Launcher::load(&simulator, named(name)).unwrap();
    let problem = Problem { precision: named(name).precision(), ..problem.clone() };
    (&launcher, Split::Slices(splits)).multiply(&simulator, &problem).unwrap()
}

/// The norm of the error against f64, over the norm of the result.
fn relative_error(problem: &Problem, result: &[f64]) -> f64 {
    let exact = CpuRung::Baseline.multiply(&Problem {
        output: Precision::F64,
        precision: Precision::F64,
        ..problem.clone()
    });
    let squares =
        exact.iter().zip(result).map(|(exact, got)| ((got - exact).powi(2), exact.powi(2)));
    let (error, size) = squares.fold((0.0, 0.0), |sums, more| (sums.0 + more.0, sums.1 + more.1));
    f64::sqrt(error / size)
}

fn compare_errors(k: usize, trial: Trial, splits: u32, cards: &[Card]) {
    let case = Case::plain(Shape::new(16, 16, k).unwrap());
    let problem = trial.problem_at(case, Precision::F32, Precision::F32, 0);
    let error = |card, name| relative_error(&problem, &product(card, name, splits, &problem));
    let simt = error(Card::H100, "tuned_simt_small");
    for &card in cards {
        let split = error(card, "tuned_tf32_3xtf32_small");
        println!("{trial}, {splits} splits: {simt:.1e} in f32, {split:.1e} on the {}", card.name);
        assert!(split <= 2.0 * simt);
    }
}

/// The hardest case: positive inputs expose rounding bias, and split-K makes f32 more accurate.
#[test]
fn the_error_of_3xtf32_is_at_most_twice_that_of_f32() {
    compare_errors(10_000, Trial::Random, 13, &[Card::A100]);
}

#[test]
#[ignore = "needs a minute"]
fn the_error_of_3xtf32_holds_at_a_long_k_for_other_inputs_splits_and_cards() {
    let trials = [(Trial::Random, 1), (Trial::Random, 132), (Trial::SmallK, 132)];
    trials.into_par_iter().for_each(|(trial, splits)| {
        compare_errors(100_000, trial, splits, &[Card::A100, Card::H100])
    });
}

#[test]
fn tf32_rounds_to_nearest_and_keeps_nan_and_infinity() {
    let step = 2_f64.powi(-10);
    // A GPU's own NaN has every bit set, so adding to its bits would carry into the sign.
    let nan = f32::from_bits(0x7fff_ffff).into();
    let inputs = [1.0 + 0.49 * step, -1.0 - 0.51 * step, 2.0 - 0.1 * step, f64::INFINITY, nan];
    let case = Case::plain(Shape::new(inputs.len(), 1, 1).unwrap());
    let mut problem = Trial::Integers.problem(case, Precision::Tf32);
    problem.b.data[0] = 1.0;
    problem.a.data.iter_mut().step_by(problem.a.ld).zip(inputs).for_each(|(to, from)| *to = from);
    let column = |name| -> Vec<_> {
        product(Card::H100, name, 1, &problem).into_iter().step_by(problem.c.ld).collect()
    };
    for name in ["tf32", "tuned_tf32", "tuned_hopper_tf32"] {
        assert_eq!(column(name)[..4], [1.0, -1.0 - step, 2.0, f64::INFINITY], "{name}");
        assert!(column(name)[4].is_nan(), "{name}");
    }
    assert!(column("tuned_tf32_3xtf32")[3..].iter().all(|value| value.is_nan()));
}
