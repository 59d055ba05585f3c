//! The fastest way to compute a product of each shape.

use ndarray::{Array3, Axis};

use super::workers::share_with;
use super::{Product, Real, threads, unpacked, vector};

/// A thin product is limited by memory. Fewer elements than this are read before a helper starts.
const ELEMENTS_FOR_A_THREAD: usize = 1 << 15;
/// A C that is small enough for each thread to have its own.
const SMALL_C: usize = 256;

pub fn multiply<T: Real>(product: Product<'_, T>, threads: usize) {
    let ((m, n), k) = (product.c.dim(), product.a.ncols());
    if k == 0 || n > 1 && !unpacked::suits(m, product.b) {
        return threads::multiply(product, threads);
    }
    let elements = product.a.len().saturating_add(product.b.len()).saturating_add(m * n);
    match threads.min(elements / ELEMENTS_FOR_A_THREAD) {
        0 | 1 => multiply_thin(product),
        threads if m * n <= SMALL_C && k > m.max(n) => split_along_k(product, threads),
        threads => threads::share(product, threads, multiply_thin),
    }
}

fn multiply_thin<T: Real>(mut product: Product<'_, T>) {
    let Product { alpha, a, b, beta, .. } = product;
    if product.c.ncols() == 1 && vector::suits(a, b.column(0)) {
        product.scale_c();
        vector::add_product(alpha, a, b.column(0), product.c.column_mut(0));
    } else {
        let factors = [a, b].map(|matrix| matrix.insert_axis(Axis(0)));
        let c = product.c.view_mut().insert_axis(Axis(0));
        unpacked::multiply(alpha, factors, beta, c);
    }
    product.apply_epilogue();
}

/// The threads' sums are added in a fixed order, so that the result is reproducible.
fn split_along_k<T: Real>(mut product: Product<'_, T>, threads: usize) {
    let Product { alpha, a, b, .. } = product;
    let depth = a.ncols().div_ceil(threads);
    let mut sums = Array3::zeros((threads, a.nrows(), b.ncols()));
    let factors = a.axis_chunks_iter(Axis(1), depth).zip(b.axis_chunks_iter(Axis(0), depth));
    let parts = factors.zip(sums.outer_iter_mut());
    share_with(
        threads,
        || (),
        parts,
        |((a, b), mut sum)| {
            // The threads would fight over a cache line of `sums`.
            let mut own = sum.to_owned();
            multiply_thin(Product::new(alpha, a, b, T::zero(), own.view_mut()));
            sum.assign(&own);
        },
    );
    product.scale_c();
    sums.outer_iter().for_each(|sum| product.c += &sum);
    product.apply_epilogue();
}
