//! Threads: what blocks are to a GPU.
//!
//! Problem: the previous rung uses one core.
//! Idea:    no part of C depends on another, so cut it into a piece for each thread. Cutting the
//!          longer side keeps the pieces square, so that each needs the least of A and B.

use ndarray::Axis;

use super::{Product, Real, packed, workers};

/// Less work than this finishes before another thread can wake up.
const FLOPS_FOR_A_THREAD: usize = 1 << 21;

pub fn multiply<T: Real>(product: Product<'_, T>, threads: usize) {
    let flops = product.c.len().saturating_mul(2 * product.a.ncols());
    match threads.min(flops / FLOPS_FOR_A_THREAD) {
        0 | 1 => packed::multiply(product),
        threads => share(product, threads, packed::multiply),
    }
}

/// Has each thread `multiply` a piece.
pub fn share<T: Real>(product: Product<'_, T>, threads: usize, multiply: fn(Product<'_, T>)) {
    let mut pieces = Vec::with_capacity(threads);
    cut(product, threads, &mut pieces);
    workers::share_with(threads, || (), pieces.into_iter(), multiply);
}

fn cut<'a, T: Real>(product: Product<'a, T>, count: usize, pieces: &mut Vec<Product<'a, T>>) {
    if count == 1 {
        return pieces.push(product);
    }
    let axis = Axis(usize::from(product.c.ncols() > product.c.nrows()));
    let (size, half) = (product.c.len_of(axis), count / 2);
    let (first, second) =
        product.split_at(axis, (size * half / count).next_multiple_of(8).min(size));
    cut(first, half, pieces);
    cut(second, count - half, pieces);
}
