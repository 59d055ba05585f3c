//! Compares a result with a reference in f64.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use super::inputs::Trial;
use crate::matrix::{Matrix, Problem};
use crate::precision::is_marker;
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// Up to this many FLOPs every element gets a reference. Above, that would take minutes.
const FULL_REFERENCE_FLOPS: u64 = 1 << 26;
/// Of a larger product: the first and last row and column, and this many of each at random.
const SAMPLES: usize = 2;
const SMALLEST_NORMAL_F16: f64 = half::f16::MIN_POSITIVE.to_f64_const();

/// Σ a·b, and Σ |a·b| for the bound.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    magnitude: f64,
}

impl Sum {
    fn add(self, a: f64, b: f64) -> Self {
        let term = a * b;
        Self { value: self.value + term, magnitude: self.magnitude + term.abs() }
    }
}

struct Checker<'a> {
    problem: &'a Problem,
    trial: Trial,
    result: &'a [f64],
}

pub fn check_result(problem: &Problem, trial: Trial, result: &[f64]) -> Result<()> {
    let (checker, shape @ Shape { m, n, .. }) =
        (Checker { problem, trial, result }, problem.shape());
    checker.padding_and_nans()?;
    if shape.flops() <= FULL_REFERENCE_FLOPS {
        return (0..m).try_for_each(|row| checker.row(row));
    }

    let mut random = Xoshiro256PlusPlus::seed_from_u64(shape.flops());
    if trial == Trial::Integers {
        return checker.freivalds(&mut random);
    }
    let mut sample = |size| {
        [0, size - 1].into_iter().chain([(); SAMPLES].map(|()| random.random_range(0..size)))
    };
    sample(m).try_for_each(|row| checker.row(row))?;
    sample(n).try_for_each(|col| checker.column(col))
}

/// For each row of C, whether each of its elements is correct.
pub fn correct_elements(problem: &Problem, trial: Trial, result: &[f64]) -> Vec<Vec<bool>> {
    let checker = Checker { problem, trial, result };
    let row = |row| {
        checker.sums_of_row(row).map(|(col, sum)| checker.element(row, col, sum).is_ok()).collect()
    };
    (0..problem.c.rows).map(row).collect()
}

fn wrong(message: String) -> Error {
    Error::new(ErrorKind::WrongResult, message)
}

impl Checker<'_> {
    fn padding_and_nans(&self) -> Result<()> {
        let Matrix { cols, ld, .. } = self.problem.c;
        for (row, values) in self.result.chunks_exact(ld).enumerate() {
            if let Some(col) = (cols..ld).find(|&col| !is_marker(values[col])) {
                return Err(wrong(format!(
                    "C[{row}][{col}] was written, but C has only {cols} columns"
                ))
                .with_help("the kernel must not write the padding after a row"));
            }
            if let Some(col) = values[..cols].iter().position(|value| !value.is_finite()) {
                if is_marker(values[col]) {
                    return Err(wrong(format!("C[{row}][{col}] was never written")).with_help(
                        "check that the grid covers C, and check the kernel's bounds test",
                    ));
                }
                let help = "the padding holds NaN, and so does C when beta is 0: check that neither is \
                 used";
                return Err(wrong(format!("C[{row}][{col}] is {}", values[col])).with_help(help));
            }
        }
        Ok(())
    }

    fn sums_of_row(&self, row: usize) -> impl Iterator<Item = (usize, Sum)> {
        let Problem { a, b, .. } = self.problem;
        let mut sums = vec![Sum::default(); b.cols];
        for (i, &left) in a.row(row).iter().enumerate() {
            sums.iter_mut().zip(b.row(i)).for_each(|(sum, &right)| *sum = sum.add(left, right));
        }
        sums.into_iter().enumerate()
    }

    fn row(&self, row: usize) -> Result<()> {
        self.sums_of_row(row).try_for_each(|(col, sum)| self.element(row, col, sum))
    }

    fn column(&self, col: usize) -> Result<()> {
        let Problem { a, b, .. } = self.problem;
        let column: Vec<_> = (0..b.rows).map(|i| b.row(i)[col]).collect();
        (0..a.rows).try_for_each(|row| {
            let sum = a
                .row(row)
                .iter()
                .zip(&column)
                .fold(Sum::default(), |sum, (&left, &right)| sum.add(left, right));
            self.element(row, col, sum)
        })
    }

    fn element(&self, row: usize, col: usize, sum: Sum) -> Result<()> {
        let &Problem { ref a, ref c, alpha, beta, precision, output, .. } = self.problem;
        let kept = if beta == 0.0 { 0.0 } else { beta * c.row(row)[col] };
        let expected = alpha * sum.value + kept;
        // k + 2 roundings, each of up to two units, because tensor cores truncate.
        let roundings = if self.trial == Trial::Integers { 0 } else { a.cols + 2 };
        let size = alpha.abs() * sum.magnitude + kept.abs();
        let mut bound = 2.0 * roundings as f64 * precision.accumulator().unit_roundoff() * size;
        if self.trial != Trial::Integers {
            bound += precision.product_error() * alpha.abs() * sum.magnitude;
        }
        if output.bytes() < precision.accumulator().bytes() {
            bound += 2.0 * output.unit_roundoff() * size.max(SMALLEST_NORMAL_F16);
        }

        let actual = self.result[row * c.ld + col];
        if (actual - expected).abs() <= bound {
            return Ok(());
        }
        let shown = |value: f64| {
            if output == Precision::F64 { value.to_string() } else { (value as f32).to_string() }
        };
        let mismatch = format!("C[{row}][{col}] is {}, not {}", shown(actual), shown(expected));
        Err(match self.trial {
            Trial::Integers => wrong(mismatch).with_help(
                "these sums are exact, so this is not a rounding error: check the indexing, alpha \
             and beta",
            ),
            _ if precision.uses_tf32() => {
                wrong(format!("{mismatch}, and {precision} explains at most {bound:.1e}"))
                    .with_help("check for a missing term, or for inputs rounded to a narrower type")
            }
            _ => wrong(format!("{mismatch}, and rounding explains at most {bound:.1e}")).with_help(
                "check for arithmetic in a narrower type, such as TF32 or an f16 accumulator",
            ),
        })
    }

    /// Checks C·x = alpha·A·(B·x) + beta·C₀·x for a random x, exactly, modulo 2^64. That costs n²
    /// where the product costs n³, and misses a wrong element about once in 2^40 times.
    fn freivalds(&self, random: &mut impl Rng) -> Result<()> {
        let Problem { a, b, c, alpha, beta, .. } = self.problem;
        let integer = |value: f64| value as i64 as u64;
        let dot = |row: &[f64], x: &[u64]| {
            row.iter()
                .zip(x)
                .fold(0_u64, |sum, (&value, x)| sum.wrapping_add(integer(value).wrapping_mul(*x)))
        };
        let x: Vec<_> = (0..c.cols).map(|_| random.next_u64()).collect();
        let bx: Vec<_> = (0..b.rows).map(|i| dot(b.row(i), &x)).collect();

        for row in 0..c.rows {
            let actual = &self.result[row * c.ld..][..c.cols];
            let expected = integer(*alpha)
                .wrapping_mul(dot(a.row(row), &bx))
                .wrapping_add(integer(*beta).wrapping_mul(dot(c.row(row), &x)));
            if dot(actual, &x) != expected
                || actual.iter().any(|&value| value as i64 as f64 != value)
            {
                // Finds which element it is.
                self.row(row)?;
            }
        }
        Ok(())
    }
}
