//! How far a solution can be trusted, and the errors of a system that has none.

use super::Element;
use crate::{Error, ErrorKind, Precision, Result};

/// What `solve` found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Solution<X> {
    /// The solution.
    pub x: X,
    /// An estimate of ‖A‖·‖A⁻¹‖ in the 1-norm, seldom low by more than a factor of three. About
    /// log₁₀ of it of x's digits may be wrong.
    pub condition: f64,
    precision: Precision,
}

impl<X> Solution<X> {
    /// Returns a warning if the condition number is above 10⁶ in f32, or 10¹² in f64.
    pub fn warning(&self) -> Option<String> {
        let limit = if self.precision == Precision::F64 { 1e12 } else { 1e6 };
        let digits = -(self.condition * self.precision.unit_roundoff()).log10();
        let consequence = match digits >= 1.0 {
            true => format!("as few as {digits:.0} digits of the solution may be correct"),
            false => format!(
                "in {} it is numerically singular, and the solution may be meaningless",
                self.precision
            ),
        };
        (self.condition > limit).then(|| {
            format!(
                "the matrix is ill-conditioned (condition number about {:.1e}): {consequence}",
                self.condition
            )
        })
    }

    pub(super) fn try_map<Y>(self, change: impl FnOnce(X) -> Result<Y>) -> Result<Solution<Y>> {
        Ok(Solution { x: change(self.x)?, condition: self.condition, precision: self.precision })
    }
}

/// L and U, wherever they are: P·A = L·U, where P swaps each row i with row `pivots[i]` in turn.
pub(super) trait Factors<T> {
    fn pivots(&self) -> &[usize];
    /// Makes `x` the solution for L·U, or for its transpose.
    fn substitute(&self, x: &mut [T], transposed: bool) -> Result<()>;
}

/// The largest of the means of |matrix| down each column: its 1-norm over its rows.
pub(super) fn finite_mean(means: impl IntoIterator<Item = f64>, name: &str) -> Result<f64> {
    means.into_iter().enumerate().try_fold(0.0, |largest: f64, (col, mean)| {
        match mean.is_finite() {
            true => Ok(largest.max(mean)),
            false => Err(Error::new(
                ErrorKind::NotFinite,
                format!("{name} is not finite: column {col} holds a NaN or an infinity"),
            )),
        }
    })
}

pub(super) fn singular(column: usize) -> Error {
    let message = format!(
        "the matrix is singular: column {column} is a linear combination of the earlier ones, \
         so there is no unique solution"
    );
    Error::new(ErrorKind::Singular, message)
}

/// `a_mean` is A's [`finite_mean`], and `x_means` are the column means of `x`.
pub(super) fn conclude<T: Element, X>(
    x: X,
    x_means: Vec<f64>,
    a_mean: f64,
    factors: &impl Factors<T>,
) -> Result<Solution<X>> {
    if finite_mean(x_means, "x").is_err() {
        let message = format!(
            "the solution overflows {}: the matrix is singular or nearly singular",
            T::PRECISION
        );
        return Err(Error::new(ErrorKind::Singular, message));
    }
    let estimate = scaled_inverse_norm(factors, a_mean)? * factors.pivots().len() as f64;
    let condition = if estimate.is_nan() { f64::INFINITY } else { estimate.max(1.0) };
    Ok(Solution { x, condition, precision: T::PRECISION })
}

/// `scale`·‖A⁻¹‖₁, by Hager's method with Higham's safeguard, as LAPACK does it: climb from column to
/// column of the inverse, guided by solves with the transpose. The scale keeps it all in range.
fn scaled_inverse_norm<T: Element>(factors: &impl Factors<T>, scale: f64) -> Result<f64> {
    const MAX_STEPS: usize = 4;
    let n = factors.pivots().len();
    let solve = |value_at: &dyn Fn(usize) -> f64, transposed: bool| {
        let (mut x, swaps) = (
            (0..n).map(|row| T::narrow(scale * value_at(row))).collect::<Vec<_>>(),
            factors.pivots().iter().enumerate(),
        );
        if transposed {
            factors.substitute(&mut x, true)?;
            swaps.rev().for_each(|(row, &other)| x.swap(row, other));
        } else {
            swaps.for_each(|(row, &other)| x.swap(row, other));
            factors.substitute(&mut x, false)?;
        }
        Ok::<_, Error>(x.into_iter().map(T::widen).collect::<Vec<_>>())
    };
    let norm = |x: &[f64]| x.iter().map(|value| value.abs()).sum::<f64>();
    if n <= 1 {
        return Ok(n as f64);
    }

    let mut y = solve(&|_| 1.0 / n as f64, false)?;
    let mut visited = None;
    for _ in 0..MAX_STEPS {
        let slopes = solve(&|row| y[row].signum(), true)?;
        let steepest = (0..n).max_by(|&a, &b| slopes[a].abs().total_cmp(&slopes[b].abs()));
        if steepest == std::mem::replace(&mut visited, steepest) {
            break;
        }
        let column = solve(&|row| f64::from(Some(row) == steepest), false)?;
        if norm(&column) <= norm(&y) {
            break;
        }
        y = column;
    }
    let alternating = solve(
        &|row| (1.0 + row as f64 / (n - 1) as f64) * if row % 2 == 0 { 1.0 } else { -1.0 },
        false,
    )?;
    let safeguard = norm(&alternating) / (1.5 * n as f64);
    Ok(if safeguard > norm(&y) { safeguard } else { norm(&y) })
}
