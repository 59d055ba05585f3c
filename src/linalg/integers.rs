//! Exact products of integers that are too large for f64, from several products that are not.

use ndarray::{Array2, ArrayView2};

use super::Engine;
use super::host_memory::{mapped, zeros};
use crate::{Error, Result};

/// So far within an `i128` that an estimate in f64 can tell.
const MAX_SUM: f64 = (1_u128 << 126) as f64;

/// The error for a product with such an element.
pub fn too_large(element: impl std::fmt::Display) -> Error {
    let message = format!("the exact product fits none of f64, i64 and u64: it holds {element}");
    Error::usage(message).with_help("for a rounded product, save A or B as f64")
}

/// Fails if an element of the product is too large for an `i128`.
pub fn exact_product(
    engine: &Engine,
    a: ArrayView2<'_, i128>,
    b: ArrayView2<'_, i128>,
) -> Result<Array2<i128>> {
    // Digits so narrow that a sum of k of their products is exact in f64.
    let bits = (f64::MANTISSA_DIGITS - a.ncols().next_power_of_two().ilog2()) / 2;
    let shifts = |matrix: ArrayView2<'_, i128>| {
        let all = matrix.fold(0, |all, value| all | value.unsigned_abs());
        (0..u128::BITS - all.leading_zeros()).step_by(bits as usize)
    };
    let digit = |matrix: ArrayView2<'_, i128>, shift: u32| {
        mapped(matrix, |value| (value.signum() * (value.abs() >> shift & ((1 << bits) - 1))) as f64)
    };
    let rounded = |matrix| mapped(matrix, |value: i128| value as f64);
    let estimates = engine.matmul(&rounded(a.view())?, &rounded(b.view())?)?;
    if let Some(estimate) = estimates.into_iter().find(|estimate| estimate.abs() > MAX_SUM) {
        return Err(too_large(format_args!("about {estimate:.1e}")));
    }
    let mut sums = zeros::<i128>(a.nrows(), b.ncols())?;
    for a_shift in shifts(a) {
        let left = digit(a, a_shift)?;
        for b_shift in shifts(b) {
            let product = engine.matmul(&left, &digit(b, b_shift)?)?;
            // A partial sum may wrap round, though the whole does not.
            sums.zip_mut_with(&product, |sum, &part| {
                *sum = sum.wrapping_add((part as i128) << (a_shift + b_shift));
            });
        }
    }
    Ok(sums)
}
