//! Compares a result with a reference in f64.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::freivalds::Freivalds;
use super::inputs::Trial;
use crate::types::{Matrix, Problem, in_bands, is_marker};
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

/// The part of the check that depends only on the inputs, which is most of its cost. One reference
/// serves every result of the same problem.
pub struct Reference {
    trial: Trial,
    /// Some rows in ascending order, and the sums of their elements, row after row.
    rows: (Vec<usize>, Vec<Sum>),
    /// Some columns, and the sums of their elements, row after row.
    columns: (Vec<usize>, Vec<Sum>),
    freivalds: Option<Freivalds>,
}

pub fn check_result(problem: &Problem, trial: Trial, result: &[f64]) -> Result<()> {
    Reference::new(problem, trial).check(problem, |range| result[range].into())
}

/// For each row of C, whether each of its elements is correct.
pub fn correct_elements(problem: &Problem, trial: Trial, result: &[f64]) -> Vec<Vec<bool>> {
    let checker = Checker { problem, trial };
    let row = |row| {
        let sums = sums_of_row(problem, row).into_iter().enumerate();
        let actual = &result[row * problem.c.ld..];
        sums.map(|(col, sum)| checker.element(row, col, sum, actual[col]).is_ok()).collect()
    };
    (0..problem.c.rows).map(row).collect()
}

fn wrong(message: String) -> Error {
    Error::new(ErrorKind::WrongResult, message)
}

fn sums_of_row(Problem { a, b, .. }: &Problem, row: usize) -> Vec<Sum> {
    let mut sums = vec![Sum::default(); b.cols];
    for (i, &left) in a.row(row).iter().enumerate() {
        sums.iter_mut().zip(b.row(i)).for_each(|(sum, &right)| *sum = sum.add(left, right));
    }
    sums
}

fn sums_of_columns(Problem { a, b, .. }: &Problem, columns: &[usize]) -> Vec<Sum> {
    let of_b: Vec<Vec<_>> =
        columns.iter().map(|&col| (0..b.rows).map(|i| b.row(i)[col]).collect()).collect();
    let of_row = |row| {
        of_b.iter().map(move |column| {
            let terms = a.row(row).iter().zip(column);
            terms.fold(Sum::default(), |sum, (&left, &right)| sum.add(left, right))
        })
    };
    in_bands(a.rows, a.ld, |rows| rows.flat_map(of_row).collect::<Vec<_>>()).concat()
}

impl Reference {
    pub fn new(problem: &Problem, trial: Trial) -> Self {
        let shape @ Shape { m, n, .. } = problem.shape();
        let none = Self { trial, rows: <_>::default(), columns: <_>::default(), freivalds: None };
        let sums_of = |rows: &[usize]| -> Vec<_> {
            rows.iter().flat_map(|&row| sums_of_row(problem, row)).collect()
        };
        if shape.flops() <= FULL_REFERENCE_FLOPS {
            let rows: Vec<_> = (0..m).collect();
            let sums = sums_of(&rows);
            return Self { rows: (rows, sums), ..none };
        }

        let mut random = Xoshiro256PlusPlus::seed_from_u64(shape.flops());
        if trial == Trial::Integers {
            return Self { freivalds: Some(Freivalds::new(problem, &mut random)), ..none };
        }
        let mut sample = |size| {
            let inner = [(); SAMPLES].map(|()| random.random_range(0..size));
            Vec::from_iter(BTreeSet::from_iter([0, size - 1].into_iter().chain(inner)))
        };
        let (rows, columns) = (sample(m), sample(n));
        let of_rows = in_bands(rows.len(), problem.b.data.len(), |some| sums_of(&rows[some]));
        let of_columns = sums_of_columns(problem, &columns);
        Self { rows: (rows, of_rows.concat()), columns: (columns, of_columns), ..none }
    }

    /// `result` gives a range of C's elements, padding included. Only the type of `problem` may have
    /// changed since this was made.
    pub fn check<'r>(
        &self,
        problem: &Problem,
        result: impl Fn(Range<usize>) -> Cow<'r, [f64]> + Sync,
    ) -> Result<()> {
        let (checker, Matrix { rows, ld, .. }) =
            (Checker { problem, trial: self.trial }, &problem.c);
        let check_band = |band: Range<usize>| {
            let values = result(band.start * ld..band.end * ld);
            let rows = || band.clone().zip(values.chunks_exact(*ld));
            rows().try_for_each(|(row, values)| checker.padding_and_nans(row, values))?;
            rows().try_for_each(|(row, values)| self.check_row(&checker, row, values))
        };
        in_bands(*rows, *ld, check_band).into_iter().collect()
    }

    fn check_row(&self, checker: &Checker<'_>, row: usize, values: &[f64]) -> Result<()> {
        let n = checker.problem.c.cols;
        let element = |(col, &sum): (usize, &Sum)| checker.element(row, col, sum, values[col]);
        if let Ok(index) = self.rows.0.binary_search(&row) {
            return self.rows.1[index * n..][..n].iter().enumerate().try_for_each(element);
        }
        if self.freivalds.as_ref().is_some_and(|own| !own.accepts(row, &values[..n])) {
            // Finds which element it is.
            return sums_of_row(checker.problem, row).iter().enumerate().try_for_each(element);
        }
        let (columns, sums) = &self.columns;
        columns.iter().copied().zip(&sums[row * columns.len()..]).try_for_each(element)
    }
}

struct Checker<'a> {
    problem: &'a Problem,
    trial: Trial,
}

impl Checker<'_> {
    fn padding_and_nans(&self, row: usize, values: &[f64]) -> Result<()> {
        let Matrix { cols, ld, .. } = self.problem.c;
        if let Some(col) = (cols..ld).find(|&col| !is_marker(values[col])) {
            return Err(wrong(format!(
                "C[{row}][{col}] was written, but C has only {cols} columns"
            ))
            .with_help("the kernel must not write the padding after a row"));
        }
        let Some(col) = values[..cols].iter().position(|value| !value.is_finite()) else {
            return Ok(());
        };
        if is_marker(values[col]) {
            return Err(wrong(format!("C[{row}][{col}] was never written"))
                .with_help("check that the grid covers C, and check the kernel's bounds test"));
        }
        let help =
            "the padding holds NaN, and so does C when beta is 0: check that neither is used";
        Err(wrong(format!("C[{row}][{col}] is {}", values[col])).with_help(help))
    }

    fn element(&self, row: usize, col: usize, sum: Sum, actual: f64) -> Result<()> {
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
            _ if precision.is_f32_on_tensor_cores() => {
                wrong(format!("{mismatch}, and {precision} explains at most {bound:.1e}"))
                    .with_help("check for a missing term, or for inputs rounded to a narrower type")
            }
            _ => wrong(format!("{mismatch}, and rounding explains at most {bound:.1e}")).with_help(
                "check for arithmetic in a narrower type, such as TF32 or an f16 accumulator",
            ),
        })
    }
}
