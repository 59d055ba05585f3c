//! Verifies a batch of products in any form.

use rayon::prelude::*;

use super::{Case, Trial, check_result};
use crate::types::{Form, Matrix, Problem};
use crate::{Precision, Result};

/// With this many terms of ±1, and small scalars, an element of C is exact even in bf16.
const NARROW_TERMS: usize = 64;
/// Sums of up to this many terms below 1 stay well within f16's range.
const F16_TERMS: usize = 1 << 14;

/// As [`verify`](super::verify). `multiply` returns each C with its padding, one after another.
pub fn verify_batch(
    case: Case,
    precision: Precision,
    form: Form,
    mut multiply: impl FnMut(&[Problem]) -> Result<Vec<f64>>,
) -> Result<()> {
    Trial::ALL
        .into_iter()
        .try_for_each(|trial| trial.run_batch(case, precision, form, &mut multiply))
}

impl Trial {
    pub fn run_batch(
        self,
        case: Case,
        precision: Precision,
        form: Form,
        multiply: impl FnOnce(&[Problem]) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let problems = self.batch(case, precision, form);
        let each = problems[0].c.data.len();
        let checked = multiply(&problems).and_then(|all| {
            let check =
                |index: usize| check_result(&problems[index], self, &all[index * each..][..each]);
            check_each(problems.len(), check)
        });
        checked.map_err(|error| self.locate(error, &problems[0]))
    }

    /// Each problem has its own values. Only their C is laid out as `form` says.
    pub fn batch(self, case: Case, precision: Precision, form: Form) -> Vec<Problem> {
        let (case, output) = (self.shorten(case), form.output(precision));
        let problem = |seed| {
            let mut problem = self.problem_at(case, precision, output, seed as u64);
            if output != precision.accumulator() {
                self.fit_to_narrow_output(&mut problem);
            }
            if !form.padded {
                let ld = form.ld(output, case.shape.n, 3 * usize::from(case.padded));
                problem.c = problem.c.rearranged(false, ld);
            }
            problem
        };
        (0..form.batch).map(problem).collect()
    }

    /// Rounding C to 16 bits would hide a wrong term among many, and a long sum can overflow f16.
    fn fit_to_narrow_output(self, Problem { a, b, precision, .. }: &mut Problem) {
        let change = |matrix: &mut Matrix, new: &dyn Fn(usize, usize, f64) -> f64| {
            for (row, values) in matrix.data.chunks_mut(matrix.ld).enumerate() {
                let values = values[..matrix.cols].iter_mut().enumerate();
                values.for_each(|(col, value)| *value = new(row, col, *value));
            }
        };
        if self == Self::Integers {
            // Neighbouring rows keep different columns, so that between them they cover k.
            let period = a.cols.div_ceil(NARROW_TERMS).max(1);
            let stride = (period / a.rows.max(1)).max(1);
            let is_kept = |row: usize, col: usize| (col + row * stride).is_multiple_of(period);
            change(a, &|row, col, value| if is_kept(row, col) { value.signum() } else { 0.0 });
            change(b, &|_, _, value| value.signum());
        } else if a.cols > F16_TERMS {
            let divisor = a.cols.div_ceil(F16_TERMS) as f64;
            change(a, &|_, _, value| precision.round(value / divisor));
        }
    }
}

/// Returns the error of the first product that fails `check`.
pub fn check_each(batch: usize, check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    if batch == 1 {
        return check(0);
    }
    let failure = |index| Some(check(index).err()?.during(format_args!("in product {index}")));
    (0..batch).into_par_iter().find_map_first(failure).map_or(Ok(()), Err)
}
