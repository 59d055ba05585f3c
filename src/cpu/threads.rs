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
    let threads = threads.min(flops / FLOPS_FOR_A_THREAD);
    match (threads > 1).then(workers::pool).flatten() {
        Some(pool) => pool.in_place_scope(|scope| split_among_threads(product, threads, scope)),
        None => packed::multiply(product),
    }
}

fn split_among_threads<'a, T: Real>(
    product: Product<'a, T>,
    threads: usize,
    scope: &rayon::Scope<'a>,
) {
    if threads == 1 {
        return packed::multiply(product);
    }
    let axis = Axis(usize::from(product.c.ncols() > product.c.nrows()));
    let (size, theirs) = (product.c.len_of(axis), threads / 2);
    let (first, second) =
        product.split_at(axis, (size * theirs / threads).next_multiple_of(8).min(size));
    scope.spawn(move |scope| split_among_threads(first, theirs, scope));
    split_among_threads(second, threads - theirs, scope);
}
