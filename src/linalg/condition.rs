//! How far a solution can be trusted, and the errors of a system that has none.

use ndarray::ArrayView2;

use super::Element;
use super::host_memory::zeros;
use crate::{Error, ErrorKind, Precision, Result};

/// In f64, a condition number above this gets a warning.
const ILL_CONDITIONED: f64 = 1e12;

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
        let limit = if self.precision == Precision::F64 { ILL_CONDITIONED } else { 1e6 };
        let digits = -(self.condition * self.precision.unit_roundoff()).log10();
        let consequence = if self.is_numerically_singular() {
            let precision = self.precision;
            format!(
                "in {precision} it is numerically singular, and the solution may be meaningless"
            )
        } else {
            format!("as few as {:.0} digits of the solution may be correct", digits.max(0.0))
        };
        (self.condition > limit).then(|| {
            format!(
                "the matrix is ill-conditioned (condition number about {:.1e}): {consequence}",
                self.condition
            )
        })
    }

    /// Whether rounding the matrix could have made it singular.
    pub(crate) fn is_numerically_singular(&self) -> bool {
        self.condition * 2.0 * self.precision.unit_roundoff() >= 1.0
    }

    pub(super) fn of<T: Element>(x: X, condition: f64) -> Self {
        Self { x, condition, precision: T::PRECISION }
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

/// A fixed vector with no pattern, so that nothing which matters is orthogonal to it. Its elements
/// have magnitudes from 0.5 to 1.
pub(super) fn probe(index: usize) -> f64 {
    let bits = xxhash_rust::xxh3::xxh3_64(&(index as u64).to_le_bytes());
    let magnitude = 0.5 + 0.5 * f64::from(bits as u32) / f64::from(u32::MAX);
    if bits >> 63 == 0 { magnitude } else { -magnitude }
}

/// Fails unless b − A·x is as small as rounding explains. Elimination can be unstable however
/// well-conditioned A is, as on Wilkinson's growth matrix.
///
/// To cost no more than reading them, it checks one weighted sum of the right-hand sides:
/// `mean_residual` takes the weights w, and gives the mean of |b·w − A·(x·w)|. `a_mean` is A's
/// [`finite_mean`], and `x_means` are the column means of x.
pub(super) fn check_residual<T: Element>(
    n: usize,
    a_mean: f64,
    x_means: &[f64],
    mean_residual: impl FnOnce(ArrayView2<'_, T>) -> Result<f64>,
) -> Result<()> {
    if x_means.is_empty() {
        return Ok(());
    }
    let roundoff = T::PRECISION.unit_roundoff();
    let smallest = T::min_positive_value().widen() / roundoff;
    let mut weights = zeros(x_means.len(), 1)?;
    for (col, (weight, mean)) in weights.iter_mut().zip(x_means).enumerate() {
        *weight = T::narrow(probe(col) / mean.max(smallest));
    }
    // LAPACK's tests allow 30, and the residual of a random matrix grows with n.
    let allowed = (30.0 + n as f64 / 4.0) * roundoff * (n * x_means.len()) as f64;
    if mean_residual(weights.view())? / a_mean <= allowed {
        return Ok(());
    }
    let message = "elimination was unstable: the solution does not satisfy the system";
    Err(Error::new(ErrorKind::WrongResult, message))
}

/// A solve with [`probe`] shows the condition number, and is seldom low by a factor of 100. Below
/// what this returns, it rules out one of `limit`.
fn harmless_below(limit: f64) -> f64 {
    (limit / 100.0).min(1e8)
}

/// An estimate of A's condition number. One that is far below `limit` is rough, and takes one
/// solve instead of about seven. `a_mean` is A's [`finite_mean`].
pub(super) fn estimate<T: Element>(
    factors: &impl Factors<T>,
    a_mean: f64,
    limit: f64,
) -> Result<f64> {
    let n = factors.pivots().len();
    if limit > 0.0 && n > 0 {
        let mut x: Vec<_> = (0..n).map(|row| T::narrow(a_mean * probe(row))).collect();
        factors.substitute(&mut x, false)?;
        let rough = n as f64 * x.iter().map(|value| value.widen().abs()).sum::<f64>();
        if rough < harmless_below(limit) {
            return Ok(rough);
        }
    }
    let estimate = scaled_inverse_norm(factors, a_mean)? * n as f64;
    Ok(if estimate.is_nan() { f64::INFINITY } else { estimate.max(1.0) })
}

/// What the elimination of a small system notes on its way, in place of a residual and an estimate.
#[derive(Clone, Copy)]
pub(super) struct Symptoms {
    /// The largest magnitude in U, over that in A.
    pub growth: f64,
    /// The 1-norm of the solution for [`probe`], times the largest magnitude in A.
    pub sensitivity: f64,
}

impl Symptoms {
    /// Whether the solution is accurate, and the condition number is below `limit`. NaN is not.
    pub fn are_harmless(self, n: usize, limit: f64) -> bool {
        self.growth <= 8.0 + n as f64 && self.sensitivity * (n as f64) < harmless_below(limit)
    }
}

/// A system of a stack that may be singular, or that was not solved.
pub struct Doubt {
    /// Its place in the stack.
    pub index: usize,
    /// An estimate, or `None` if there is no solution to go with it.
    pub condition: Option<f64>,
}

impl Doubt {
    /// `outcome` is the condition number, or why the system was not solved. A doubt starts at
    /// `limit` or at [`ILL_CONDITIONED`], whichever is lower.
    pub(super) fn about(index: usize, outcome: Result<f64>, limit: f64) -> Result<Option<Self>> {
        use ErrorKind::{NotFinite, Singular, WrongResult};
        let condition = match outcome {
            Ok(condition) if condition < limit.min(ILL_CONDITIONED) => return Ok(None),
            Err(error) if matches!(error.kind(), Singular | NotFinite | WrongResult) => None,
            outcome => Some(outcome?),
        };
        Ok(Some(Self { index, condition }))
    }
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
