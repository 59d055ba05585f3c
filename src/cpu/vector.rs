//! Loops over rows and vectors. With one use for each number there is nothing to tile, so these only
//! stream through memory.

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, s};

use super::{Real, best_unit, pieces};

/// The number of independent accumulators, which lets the compiler vectorise the loop.
const ACCUMULATORS: usize = 16;
/// Vectors are copied to make them contiguous, in pieces of this many elements.
const MAX_COPIED: usize = 1 << 14;

#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    let ((a_whole, a_rest), (b_whole, b_rest)) =
        (a.as_chunks::<ACCUMULATORS>(), b.as_chunks::<ACCUMULATORS>());
    let mut acc = [T::zero(); ACCUMULATORS];
    for (a, b) in a_whole.iter().zip(b_whole) {
        (0..ACCUMULATORS).for_each(|i| acc[i] += a[i] * b[i]);
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| a * b);
    acc.into_iter().chain(rest).fold(T::zero(), |total, sum| total + sum)
}

/// y += factor·x
#[inline(always)]
pub fn add_multiple<T: Real>(y: &mut [T], factor: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y += factor * x);
}

/// y += alpha·A·x, traversing A in memory order.
pub fn add_product<T: Real>(
    alpha: T,
    a: ArrayView2<'_, T>,
    x: ArrayView1<'_, T>,
    mut y: ArrayViewMut1<'_, T>,
) {
    for rows in pieces(a.nrows(), MAX_COPIED) {
        for cols in pieces(a.ncols(), MAX_COPIED) {
            let (a, x) = (a.slice(s![rows.clone(), cols.clone()]), x.slice(s![cols]));
            add_short_product(alpha, a, x, y.slice_mut(s![rows.clone()]));
        }
    }
}

fn add_short_product<T: Real>(
    alpha: T,
    a: ArrayView2<'_, T>,
    x: ArrayView1<'_, T>,
    mut y: ArrayViewMut1<'_, T>,
) {
    let (x, mut acc) = (x.to_vec(), vec![T::zero(); y.len()]);
    best_unit().dispatch(
        #[inline(always)]
        || {
            if a.ncols() > 1 && a.strides()[0] == 1 {
                for (column, &factor) in a.columns().into_iter().zip(&x) {
                    add_multiple(&mut acc, factor, column.to_slice().expect("its stride is 1"));
                }
            } else {
                for (sum, row) in acc.iter_mut().zip(a.rows()) {
                    *sum = match row.to_slice() {
                        Some(row) => dot(row, &x),
                        None => dot(&row.to_vec(), &x),
                    };
                }
            }
        },
    );
    y.scaled_add(alpha, &ArrayView1::from(&acc));
}
