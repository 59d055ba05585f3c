//! The products and the layer on the CPU.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::host_memory::{check_working_memory, copied};
use super::interrupt::check_interrupt;
use super::{Activation, Element};
use crate::cpu::{CpuRung, Epilogue, Product, fastest, usable_threads};
use crate::{Result, Shape};

/// What one thread does between two chances to interrupt it: some tenths of a second.
const FLOPS_IN_A_PIECE: u64 = 1 << 34;
/// Below this a product's buffers are too small to be worth the time of checking for room.
const SMALL_FLOPS: u64 = 1 << 22;

/// For any strides.
pub fn gemm<T: Element>(
    alpha: T,
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    beta: T,
    mut c: ArrayViewMut2<'_, T>,
) -> Result<()> {
    if c.is_empty() {
        Ok(())
    } else if c.ncols() > 1 && (c.nrows() == 1 || c.strides()[0] == 1 && c.strides()[1] != 1) {
        gemm(alpha, b.t(), a.t(), beta, c.reversed_axes())
    } else if c.ncols() == 1 || c.strides()[1] == 1 {
        in_pieces(Product::new(alpha, a, b, beta, c), None)
    } else {
        let mut dense = copied(c.view())?;
        gemm(alpha, a, b, beta, dense.view_mut()).map(|()| c.assign(&dense))
    }
}

/// C = A·B. The rows of C must be contiguous.
pub fn run_rung<T: Element>(
    rung: CpuRung,
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    c: ArrayViewMut2<'_, T>,
) -> Result<()> {
    // One rung would make this copy itself, and abort if there were no room.
    let dense = (!b.is_standard_layout()).then(|| copied(b)).transpose()?;
    let b = dense.as_ref().map_or(b.view(), |dense| dense.view());
    in_pieces(Product::new(T::one(), a, b, T::zero(), c), Some(rung))
}

/// y = activation(W·x + bias), where `bias` is one column. The rows of `y` must be contiguous.
pub fn layer<T: Element>(
    [w, x, bias]: [ArrayView2<'_, T>; 3],
    activation: Activation,
    y: ArrayViewMut2<'_, T>,
) -> Result<()> {
    let bias = copied(bias)?;
    let bias = bias.as_slice().expect("it was made row by row");
    let epilogue = Some(Epilogue { bias, activation });
    in_pieces(Product { epilogue, ..Product::new(T::one(), w, x, T::zero(), y) }, None)
}

/// By `rung`, or else in the fastest way.
fn in_pieces<T: Element>(product: Product<'_, T>, rung: Option<CpuRung>) -> Result<()> {
    let ((m, n), k) = (product.c.dim(), product.a.ncols());
    let flops = (product.c.len() as u64).saturating_mul(2 * k as u64);
    // Cutting across the columns would give these rungs the tiling that they lack.
    let untiled = rung.filter(|rung| matches!(rung, CpuRung::Naive | CpuRung::LoopOrder));
    let most = untiled.map_or(FLOPS_IN_A_PIECE * usable_threads() as u64, |rung| {
        rung.within_reach(Shape { m: usize::MAX, n: usize::MAX, k: usize::MAX }).flops()
    });
    let axis = Axis(usize::from(n > m && untiled.is_none()));
    let size = product.c.len_of(axis);
    if flops > most && size > 1 {
        let (first, second) = product.split_at(axis, size / 2);
        return in_pieces(first, rung).and_then(|()| in_pieces(second, rung));
    }
    check_interrupt()?;
    if flops > SMALL_FLOPS {
        check_working_memory()?;
    }
    match rung {
        Some(rung) => rung.run(product),
        None => fastest::multiply(product, usable_threads()),
    }
    Ok(())
}
