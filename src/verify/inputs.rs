//! Seeded inputs: three kinds that each expose a different sort of mistake, and one for timing.

use std::fmt;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Case;
use crate::types::{BAND_ELEMENTS, MARKER, Matrix, Problem};
use crate::{Precision, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trial {
    /// Every sum is exact, so the result must be too. Catches any indexing error.
    Integers,
    /// Catches errors that grow with k.
    Random,
    /// With a small k the error bound is tight enough to reject TF32 or f16 accumulators.
    SmallK,
    /// What is timed. A GPU draws less power on inputs of one sign, or with few distinct bits, and
    /// so keeps a higher clock than it would on real data.
    Normal,
}

impl Trial {
    /// Those that a kernel must pass.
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
        let value = |random: &mut Xoshiro256PlusPlus| match self {
            // Never zero, which would hide whatever it multiplies.
            Self::Integers => {
                let integer = random.random_range(-largest..largest);
                f64::from(integer + i32::from(integer >= 0))
            }
            Self::Random => random.random(),
            Self::SmallK => random.random_range(-1.0..1.0),
            Self::Normal => random.sample(StandardNormal),
        };
        let mut matrix =
            |rows, cols, precision: Precision, padding_vectors: usize, filled: bool| {
                let ld = precision.aligned(cols)
                    + usize::from(padded) * padding_vectors * precision.aligned(1);
                random_matrix([rows, cols, ld], &mut random, |random| {
                    if filled { precision.round(value(random)) } else { MARKER }
                })
            };
        let (a, b) = (matrix(m, k, precision, 1, true), matrix(k, n, precision, 2, true));
        Problem { precision, output, alpha, beta, a, b, c: matrix(m, n, output, 3, beta != 0.0) }
    }
}

/// A large matrix is filled in parallel, with a generator for each band of rows.
fn random_matrix(
    [rows, cols, ld]: [usize; 3],
    random: &mut Xoshiro256PlusPlus,
    value: impl Fn(&mut Xoshiro256PlusPlus) -> f64 + Sync,
) -> Matrix {
    if rows * cols <= BAND_ELEMENTS {
        return Matrix::from_fn(rows, cols, ld, |_, _| value(random));
    }
    let (mut data, seed) = (vec![0.0; rows * ld], random.random::<u64>());
    data.par_chunks_mut(BAND_ELEMENTS.next_multiple_of(ld)).enumerate().for_each(|(band, part)| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed ^ band as u64);
        for row in part.chunks_mut(ld) {
            row[..cols].fill_with(|| value(&mut random));
            row[cols..].fill(MARKER);
        }
    });
    Matrix { rows, cols, ld, data }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integers => "on small integers",
            Self::Random => "on random numbers",
            Self::SmallK => "on zero-mean inputs with a small k",
            Self::Normal => "on normally distributed inputs",
        })
    }
}
