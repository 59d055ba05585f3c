//! Loops over rows and vectors. With one use for each number there is nothing to tile, so these only
//! stream through memory.

use bytemuck::{cast_slice, pod_read_unaligned};
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, s};
use pulp::{Simd, WithSimd};

use super::simd::lanes;
use super::{Real, best_unit, pieces};

/// The elements of a vector that stay in the cache while the matrix streams past.
const PIECE: usize = 1 << 12;
/// Shorter runs of memory do not repay the start and the end of a loop.
const SHORTEST_RUN: usize = 32;

/// y += factor·x
#[inline(always)]
pub fn add_multiple<T: Real>(y: &mut [T], factor: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y += factor * x);
}

fn has_long_rows<T>(a: ArrayView2<'_, T>) -> bool {
    a.ncols() >= SHORTEST_RUN && a.strides()[1] == 1
}

/// Whether `add_product` takes these: A must have long runs of contiguous elements.
pub fn suits<T>(a: ArrayView2<'_, T>, x: ArrayView1<'_, T>) -> bool {
    // Copying x would cost more than it saves on a single row.
    has_long_rows(a) && (a.nrows() > 1 || x.is_standard_layout()) || has_long_rows(a.t())
}

/// y += alpha·A·x, traversing A in memory order.
pub fn add_product<T: Real>(
    alpha: T,
    a: ArrayView2<'_, T>,
    x: ArrayView1<'_, T>,
    mut y: ArrayViewMut1<'_, T>,
) {
    if has_long_rows(a) {
        for cols in pieces(a.ncols(), PIECE) {
            let (a, x) = (a.slice(s![.., cols.clone()]), x.slice(s![cols]));
            let x = x.as_standard_layout();
            best_unit().dispatch(ByRows { alpha, a: a.view(), x: run(x.view()), y: y.view_mut() });
        }
        return;
    }
    for rows in pieces(a.nrows(), PIECE) {
        let (a, mut sums) = (a.slice(s![rows.clone(), ..]), vec![T::zero(); rows.len()]);
        best_unit().dispatch(
            #[inline(always)]
            || add_columns(a, x, &mut sums),
        );
        y.slice_mut(s![rows]).scaled_add(alpha, &ArrayView1::from(&sums));
    }
}

#[inline(always)]
fn run<T>(vector: ArrayView1<'_, T>) -> &[T] {
    vector.to_slice().expect("its stride is 1")
}

/// Four at a time, for a quarter of the loads and stores of the sums.
#[inline(always)]
fn add_columns<T: Real>(a: ArrayView2<'_, T>, x: ArrayView1<'_, T>, sums: &mut [T]) {
    let whole = a.ncols() / 4 * 4;
    for j in (0..whole).step_by(4) {
        let columns: [_; 4] = std::array::from_fn(|i| &run(a.column(j + i))[..sums.len()]);
        let factors: [_; 4] = std::array::from_fn(|i| x[j + i]);
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = (0..4).fold(*sum, |sum, i| sum + factors[i] * columns[i][row]);
        }
    }
    for j in whole..a.ncols() {
        add_multiple(sums, x[j], run(a.column(j)));
    }
}

struct ByRows<'a, T> {
    alpha: T,
    a: ArrayView2<'a, T>,
    x: &'a [T],
    y: ArrayViewMut1<'a, T>,
}

impl<T: Real> WithSimd for ByRows<'_, T> {
    type Output = ();

    /// Either way there are enough independent sums to hide the latency of a multiply-add.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let whole = self.a.nrows() / 4 * 4;
        for first in (0..whole).step_by(4) {
            self.add_rows::<S, 4, 2>(simd, first);
        }
        for first in whole..self.a.nrows() {
            self.add_rows::<S, 1, 4>(simd, first);
        }
    }
}

impl<T: Real> ByRows<'_, T> {
    #[inline(always)]
    fn add_rows<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
    ) {
        let (x, lanes) = (self.x, lanes::<T, S>());
        let rows: [_; ROWS] = std::array::from_fn(|r| &run(self.a.row(first + r))[..x.len()]);
        let mut acc = [[T::splat(simd, T::zero()); VECTORS]; ROWS];
        let mut done = 0;
        while x.len() - done >= VECTORS * lanes {
            let load = |values: &[T]| -> [T::Vector<S>; VECTORS] {
                let values = &values[done..][..VECTORS * lanes];
                std::array::from_fn(|v| {
                    pod_read_unaligned(cast_slice(&values[v * lanes..][..lanes]))
                })
            };
            let factors = load(x);
            for (acc, row) in acc.iter_mut().zip(rows) {
                for ((sum, a), x) in acc.iter_mut().zip(load(row)).zip(factors) {
                    *sum = T::fma(simd, a, x, *sum);
                }
            }
            done += VECTORS * lanes;
        }
        for (r, acc) in acc.into_iter().enumerate() {
            let mut sums = acc[0];
            for &other in &acc[1..] {
                sums = T::fma(simd, T::splat(simd, T::one()), other, sums);
            }
            let rest = (done..x.len()).fold(T::zero(), |sum, i| sum + rows[r][i] * x[i]);
            self.y[first + r] += self.alpha * cast_slice(&[sums]).iter().fold(rest, |a, &b| a + b);
        }
    }
}
