//! Verifies a product. One verifier serves the tests, `lab`, `bench`, `verify` and `check`.

mod batch;
mod cases;
mod freivalds;
mod inputs;
mod reference;
mod residual;
#[cfg(test)]
mod tests;

pub use batch::{check_each, verify_batch};
pub use cases::{Case, edge_cases, large_cases, odd_cluster_case, split_k_cases, unaligned_cases};
pub use inputs::Trial;
pub use reference::{Reference, check_result, correct_elements};
pub use residual::scaled_residual;

use crate::types::Problem;
use crate::{Error, Precision, Result};

/// Runs every [`Trial`] of `case` through `multiply`, which returns C with its padding.
pub fn verify(
    case: Case,
    precision: Precision,
    mut multiply: impl FnMut(&Problem) -> Result<Vec<f64>>,
) -> Result<()> {
    Trial::ALL.into_iter().try_for_each(|trial| trial.run(case, precision, &mut multiply))
}

impl Trial {
    pub fn run(
        self,
        case: Case,
        precision: Precision,
        multiply: impl FnOnce(&Problem) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let problem = self.problem(case, precision);
        let checked = multiply(&problem).and_then(|c| check_result(&problem, self, &c));
        checked.map_err(|error| self.locate(error, &problem))
    }

    /// Says on which problem `error` arose.
    pub fn locate(self, error: Error, problem: &Problem) -> Error {
        let [alpha, beta] = [problem.alpha as f32, problem.beta as f32];
        error.during(format_args!("at {}, alpha {alpha}, beta {beta}, {self}", problem.shape()))
    }
}
