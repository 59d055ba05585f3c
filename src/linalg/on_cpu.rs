//! The products and the layer on the CPU.

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::shapes::zeros;
use super::{Activation, Element};
use crate::cpu::{self, Epilogue, Product};
use crate::{Precision, Result};

/// Rounds A and B to `input` first, if that is not their own type.
pub fn gemm<T: Element>(
    input: Precision,
    alpha: T,
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    beta: T,
    c: ArrayViewMut2<'_, T>,
) {
    if input == T::PRECISION {
        return cpu_gemm(alpha, a, b, beta, c, cpu::usable_threads());
    }
    let round = |value: T| T::narrow(input.round_as_input(value.widen()));
    cpu_gemm(alpha, a.mapv(round).view(), b.mapv(round).view(), beta, c, cpu::usable_threads());
}

pub fn layer<T: Element>(
    w: ArrayView2<'_, T>,
    x: ArrayView2<'_, T>,
    bias: &[T],
    activation: Activation,
) -> Result<Array2<T>> {
    let mut y = zeros(w.nrows(), x.ncols())?;
    let product = Product::new(T::one(), w, x, T::zero(), y.view_mut());
    let epilogue = Some(Epilogue { bias, activation });
    cpu::threads::multiply(Product { epilogue, ..product }, cpu::usable_threads());
    Ok(y)
}

/// For any strides, and without packing where one side is a vector.
pub fn cpu_gemm<T: Element>(
    alpha: T,
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    beta: T,
    mut c: ArrayViewMut2<'_, T>,
    threads: usize,
) {
    if c.ncols() == 1 {
        Product::new(alpha, a, b, beta, c.view_mut()).scale_c();
        cpu::vector::add_product(alpha, a, b.column(0), c.column_mut(0));
    } else if c.is_empty() {
    } else if c.nrows() == 1 || c.strides()[0] == 1 && c.strides()[1] != 1 {
        cpu_gemm(alpha, b.t(), a.t(), beta, c.reversed_axes(), threads);
    } else if c.strides()[1] == 1 {
        cpu::threads::multiply(Product::new(alpha, a, b, beta, c), threads);
    } else {
        let mut dense = c.as_standard_layout().into_owned();
        cpu::threads::multiply(Product::new(alpha, a, b, beta, dense.view_mut()), threads);
        c.assign(&dense);
    }
}
