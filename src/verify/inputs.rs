//! Seeded inputs, of three kinds that each expose a different sort of mistake.

use std::fmt;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::Case;
use crate::matrix::{Matrix, Problem};
use crate::precision::MARKER;
use crate::{Precision, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trial {
    /// Every sum is exact, so the result must be too. Catches any indexing error.
    Integers,
    /// Catches errors that grow with k.
    Random,
    /// With a small k the error bound is tight enough to reject TF32 or f16 accumulators.
    SmallK,
}

impl Trial {
    pub const ALL: [Self; 3] = [Self::Integers, Self::Random, Self::SmallK];
    const SMALL_K: usize = 64;

    pub fn problem(self, case: Case, precision: Precision) -> Problem {
        self.problem_at(self.shorten(case), precision, precision.accumulator(), 0)
    }

    pub fn shorten(self, mut case: Case) -> Case {
        if self == Self::SmallK {
            case.shape.k = case.shape.k.min(Self::SMALL_K);
        }
        case
    }

    /// Uses the exact shape of `case`. Padding holds the marker, and so does C when beta is zero.
    pub fn problem_at(
        self,
        case: Case,
        precision: Precision,
        output: Precision,
        seed: u64,
    ) -> Problem {
        let Case { shape: Shape { m, n, k }, alpha, beta, padded } = case;
        let [alpha, beta] = [alpha, beta].map(f64::from).map(|scalar| match self {
            Self::Integers => scalar.abs().ceil().copysign(scalar),
            _ => output.round(scalar),
        });
        // The largest magnitude that keeps every sum below 2^24. For larger k, mixed signs do that.
        let largest = ((f64::from(1 << 23) / (k as f64 * alpha.abs())).sqrt() as i32).clamp(1, 8);

        let sizes = (m as u64) << 42 ^ (n as u64) << 21 ^ k as u64;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(sizes ^ seed.reverse_bits());
        let mut value = move || match self {
            // Never zero, which would hide whatever it multiplies.
            Self::Integers => {
                let integer = random.random_range(-largest..largest);
                f64::from(integer + i32::from(integer >= 0))
            }
            Self::Random => random.random(),
            Self::SmallK => random.random_range(-1.0..1.0),
        };
        let mut matrix =
            |rows, cols, precision: Precision, padding_vectors: usize, filled: bool| {
                let ld = precision.aligned(cols)
                    + usize::from(padded) * padding_vectors * precision.aligned(1);
                Matrix::from_fn(rows, cols, ld, |_, _| {
                    if filled { precision.round(value()) } else { MARKER }
                })
            };
        let (a, b) = (matrix(m, k, precision, 1, true), matrix(k, n, precision, 2, true));
        Problem { precision, output, alpha, beta, a, b, c: matrix(m, n, output, 3, beta != 0.0) }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integers => "on small integers",
            Self::Random => "on random numbers",
            Self::SmallK => "on zero-mean inputs with a small k",
        })
    }
}
