//! Verifies the solution of a linear system.

use ndarray::{ArrayView1, ArrayView2};

use crate::cpu::Real;

/// LAPACK's test: the largest, over the columns, of ‖b − A·x‖ / (‖A‖·‖x‖·ε) in the 1-norm. A stable
/// method keeps it small however ill-conditioned A is.
pub fn scaled_residual<T: Real>(
    a: ArrayView2<'_, T>,
    x: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
) -> f64 {
    let [a, x, b] = [a.mapv(T::widen), x.mapv(T::widen), b.mapv(T::widen)];
    let norm = |column: ArrayView1<'_, f64>| column.fold(0.0, |sum, value| sum + value.abs());
    let a_norm = a.columns().into_iter().map(norm).fold(0.0, f64::max);
    let residuals = b - a.dot(&x);
    let scaled = |(residual, x)| {
        norm(residual) / (a_norm * norm(x) * T::PRECISION.unit_roundoff()).max(f64::MIN_POSITIVE)
    };
    // Unlike `max`, this order puts NaN on top.
    residuals
        .columns()
        .into_iter()
        .zip(x.columns())
        .map(scaled)
        .map(f64::abs)
        .max_by(f64::total_cmp)
        .unwrap_or(0.0)
}

#[test]
fn a_wrong_or_nan_solution_has_no_small_residual() {
    let (a, b) = (ndarray::array![[2.0, 0.0], [0.0, 4.0]], ndarray::array![[2.0], [4.0]]);
    let residual =
        |first: f64| scaled_residual(a.view(), ndarray::array![[first], [1.0]].view(), b.view());
    assert!(residual(1.0) == 0.0 && residual(1.0 + 1e-12) > 30.0 && residual(f64::NAN).is_nan());
}
