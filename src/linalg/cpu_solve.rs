//! `solve` on the CPU, and what is done about a system that defeats plain elimination.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::condition::{check_residual, estimate, finite_mean, probe};
use super::cpu_lu::Lu;
use super::host_memory::{copied, zeros};
use super::interrupt::check_interrupt;
use super::on_cpu::gemm;
use super::{Element, Solution};
use crate::cpu::best_unit;
use crate::{Error, ErrorKind, Result};

/// Each refinement at least halves the error, and usually gains several digits.
const MAX_REFINEMENTS: usize = 60;

/// `limit` is that of [`estimate`].
pub fn solve<T: Element>(
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    limit: f64,
) -> Result<Solution<Array2<T>>> {
    let a_mean = finite_mean(column_means(a)?, "A")?;
    finite_mean(column_means(b)?, "b")?;
    let (mut x, lu) = (copied(b)?, Lu::of(a)?);
    lu.solve(x.view_mut())?;
    match check([a, x.view(), b], a_mean) {
        Err(error) if error.kind() == ErrorKind::WrongResult => {
            drop((x, lu));
            solve_carefully(a, b)
        }
        checked => checked.and_then(|()| Ok(Solution::of::<T>(x, estimate(&lu, a_mean, limit)?))),
    }
}

/// Slower, but accurate unless the matrix is numerically singular.
///
/// It scales the rows and columns to the same size, so the condition number is that of the scaled
/// matrix. It shuffles the columns, since partial pivoting is unstable only in rare orders. Then it
/// refines the solution. `a` and `b` must be finite.
pub fn solve_carefully<T: Element>(
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
) -> Result<Solution<Array2<T>>> {
    let mut order: Vec<_> = (0..a.ncols()).collect();
    order.sort_by(|&left, &right| probe(left).total_cmp(&probe(right)));
    let (mut scaled, mut sides) = (zeros(a.nrows(), a.ncols())?, copied(b)?);
    for (mut column, &source) in scaled.columns_mut().into_iter().zip(&order) {
        column.assign(&a.column(source));
    }
    let row_scales = scales(scaled.view()).insert_axis(Axis(1));
    scaled *= &row_scales;
    sides *= &row_scales;
    let column_scales = scales(scaled.t());
    scaled *= &column_scales;

    let nearly_singular = |why: String| Error::new(ErrorKind::Singular, why);
    let lu = Lu::of(scaled.view()).map_err(|error| match error.kind() {
        // Its message would name a column of the shuffled matrix.
        ErrorKind::Singular => nearly_singular("the matrix is numerically singular".to_owned()),
        _ => error,
    })?;
    let a_mean = finite_mean(column_means(scaled.view())?, "A")?;
    let mut solution = Solution::of::<T>(copied(sides.view())?, estimate(&lu, a_mean, 0.0)?);
    lu.solve(solution.x.view_mut())?;
    if !solution.is_numerically_singular()
        && !refine(&lu, [scaled.view(), sides.view()], &mut solution.x)?
    {
        solution.condition = 1.0 / T::PRECISION.unit_roundoff();
    }
    let checked = check([scaled.view(), solution.x.view(), sides.view()], a_mean);

    solution.try_map(|shuffled| {
        let mut x = sides;
        for ((row, &place), &scale) in shuffled.outer_iter().zip(&order).zip(&column_scales) {
            x.row_mut(place).zip_mut_with(&row, |to, &value| *to = value * scale);
        }
        if !x.iter().all(|value| value.is_finite()) {
            return Err(nearly_singular(format!(
                "the solution overflows {}: the matrix is singular or nearly singular",
                T::PRECISION
            )));
        }
        checked.map(|()| x)
    })
}

/// For each row, the power of two that brings its largest magnitude near 1. It rounds nothing.
fn scales<T: Element>(matrix: ArrayView2<'_, T>) -> Array1<T> {
    matrix.map_axis(Axis(1), |row| {
        let largest = row.fold(T::min_positive_value(), |largest, value| largest.max(value.abs()));
        T::narrow(libm::ldexp(1.0, -libm::ilogb(largest.widen())))
    })
}

/// Corrects `x` for as long as that helps, and says whether it converged.
fn refine<T: Element>(
    lu: &Lu<T>,
    [a, b]: [ArrayView2<'_, T>; 2],
    x: &mut Array2<T>,
) -> Result<bool> {
    let (roundoff, mut last) = (T::PRECISION.unit_roundoff(), f64::INFINITY);
    for _ in 0..MAX_REFINEMENTS {
        let mut correction = precise_residual([a, x.view(), b])?;
        lu.solve(correction.view_mut())?;
        let means = column_means(correction.view())?.into_iter().zip(column_means(x.view())?);
        let shares = means.map(|(change, size)| (change / size.max(f64::MIN_POSITIVE)).abs());
        // Unlike `max`, this order puts NaN on top.
        let share = shares.max_by(f64::total_cmp).unwrap_or(0.0);
        if !share.is_finite() || share > last / 2.0 {
            break;
        }
        *x += &correction;
        last = share;
        if share <= roundoff {
            break;
        }
    }
    Ok(last <= roundoff.sqrt())
}

/// b − A·x, as if in twice the precision: the rounding error of every step is summed on the side.
fn precise_residual<T: Element>([a, x, b]: [ArrayView2<'_, T>; 3]) -> Result<Array2<T>> {
    let (mut residual, mut errors) = (copied(b)?, zeros::<T>(1, b.ncols())?);
    for (sums, row) in residual.outer_iter_mut().zip(a.outer_iter()) {
        check_interrupt()?;
        let [sums, errors] = [sums, errors.row_mut(0)]
            .map(|vector| vector.into_slice().expect("it was made row by row"));
        best_unit().dispatch(
            #[inline(always)]
            || {
                for (&factor, values) in row.iter().zip(x.outer_iter()) {
                    let values = values.to_slice().expect("it was made row by row");
                    for ((sum, error), &value) in sums.iter_mut().zip(&mut *errors).zip(values) {
                        let term = -factor * value;
                        let total = *sum + term;
                        let taken = total - *sum;
                        let lost = (*sum - (total - taken)) + (term - taken);
                        *error += lost + (-factor).mul_add(value, -term);
                        *sum = total;
                    }
                }
            },
        );
        for (sum, error) in sums.iter_mut().zip(errors) {
            *sum += std::mem::replace(error, T::zero());
        }
    }
    Ok(residual)
}

fn check<T: Element>([a, x, b]: [ArrayView2<'_, T>; 3], a_mean: f64) -> Result<()> {
    check_residual(a.nrows(), a_mean, &column_means(x)?, |weights| {
        let (mut sum, mut residual) = (zeros(a.nrows(), 1)?, zeros(a.nrows(), 1)?);
        gemm(T::one(), x, weights, T::zero(), sum.view_mut())?;
        gemm(T::one(), b, weights, T::zero(), residual.view_mut())?;
        gemm(-T::one(), a, sum.view(), T::one(), residual.view_mut())?;
        Ok(column_means(residual.view())?[0])
    })
}

fn column_means<T: Element>(matrix: ArrayView2<'_, T>) -> Result<Vec<f64>> {
    if matrix.is_empty() {
        return Ok(Vec::new());
    }
    let (mut means, share) = (zeros(1, matrix.ncols())?, 1.0 / matrix.nrows() as f64);
    let add = |mean: &mut f64, value: &T| *mean += value.widen().abs() * share;
    if matrix.ncols() == 1 || matrix.strides()[0] == 1 {
        Zip::from(means.row_mut(0))
            .and(matrix.columns())
            .for_each(|mean, column| column.for_each(|value| add(mean, value)));
    } else {
        matrix.outer_iter().for_each(|row| means.row_mut(0).zip_mut_with(&row, add));
    }
    Ok(means.into_raw_vec_and_offset().0)
}
