//! LU on the CPU, blocked and with look-ahead. While the other threads apply one panel to the
//! rest of the matrix, the calling thread applies it to the next panel, and factors that.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::Element;
use super::condition::{Factors, singular};
use super::cpu_panel::factor_panel;
use super::host_memory::{check_working_memory, zeros};
use super::interrupt::check_interrupt;
use super::triangle::{Triangle, solve_triangle};
use crate::Result;
use crate::cpu::workers::{available_threads, share_with};
use crate::cpu::{SharedPanels, pieces};

/// A panel's width is a multiple of this, which fills the micro-kernel's tiles.
const CHUNK: usize = 96;
/// The right-hand sides that a thread takes between two chances to interrupt it.
const SIDES_AT_A_TIME: usize = 512;

pub struct Lu<T> {
    /// L below the diagonal, and U on and above it. Its rows may be padded.
    matrix: Array2<T>,
    pivots: Vec<usize>,
}

/// Swaps each row i with row `pivots[i]` in turn. The rows must be contiguous.
fn swap_rows<T>(mut matrix: ArrayViewMut2<'_, T>, pivots: &[usize]) {
    for (upper, &lower) in pivots.iter().enumerate().filter(|(upper, lower)| upper != *lower) {
        let (above, below) = matrix.view_mut().split_at(Axis(0), lower);
        let [upper, lower] = [(above, upper), (below, 0)].map(|(rows, index)| {
            rows.index_axis_move(Axis(0), index).into_slice().expect("the rows are contiguous")
        });
        upper.swap_with_slice(lower);
    }
}

/// A panel that has been factored, as the columns to its right need it.
struct Panel<T> {
    /// As rows of the panel.
    pivots: Vec<usize>,
    /// The part of L that is below the diagonal block.
    below: SharedPanels<T>,
}

impl<T: Element> Panel<T> {
    /// `columns` starts at the diagonal, which is in column `first` of the matrix.
    fn factor(
        &mut self,
        mut columns: ArrayViewMut2<'_, T>,
        first: usize,
        scratch: &mut [T],
    ) -> Result<()> {
        self.pivots.clear();
        factor_panel(columns.view_mut(), scratch, &mut self.pivots)
            .map_err(|column| singular(first + column))?;
        self.below.pack(columns.slice(s![self.pivots.len().., ..]))
    }

    /// `corner` is the panel's diagonal block, and `columns` starts in the same row.
    fn apply(&self, corner: ArrayView2<'_, T>, mut columns: ArrayViewMut2<'_, T>) {
        swap_rows(columns.view_mut(), &self.pivots);
        let (mut beside, rest) = columns.split_at(Axis(0), self.pivots.len());
        solve_triangle(Triangle::L, corner, beside.view_mut());
        self.below.subtract_product(beside.view(), rest);
    }
}

impl<T: Element> Lu<T> {
    /// Makes `x` the solution of A·x = x. Its rows must be contiguous.
    pub fn solve(&self, mut x: ArrayViewMut2<'_, T>) -> Result<()> {
        let (n, sides) = x.dim();
        swap_rows(x.view_mut(), &self.pivots);
        let threads = if n * n * sides < 1 << 21 { 1 } else { available_threads() };
        for mut part in x.axis_chunks_iter_mut(Axis(1), threads * SIDES_AT_A_TIME) {
            check_interrupt()?;
            let each = part.ncols().div_ceil(threads).next_multiple_of(16);
            let solve = |mut columns: ArrayViewMut2<'_, T>| {
                for triangle in Triangle::both(false) {
                    solve_triangle(triangle, self.square(), columns.view_mut());
                }
            };
            let parts = part.axis_chunks_iter_mut(Axis(1), each);
            share_with(threads.min(parts.len()), || (), parts, solve);
        }
        Ok(())
    }

    fn square(&self) -> ArrayView2<'_, T> {
        self.matrix.slice(s![.., ..self.matrix.nrows()])
    }

    pub fn of(a: ArrayView2<'_, T>) -> Result<Self> {
        let n = a.nrows();
        // A wider panel makes the updates faster, but is more work for one thread.
        let width = n.min(if n < 2000 { CHUNK } else { 2 * CHUNK });
        // Rows that are a multiple of 4 KB apart would all map to the same few cache sets.
        let mut matrix = zeros(n, if n.is_multiple_of(128) { n + 16 } else { n })?;
        let (mut scratch, _) = zeros(width, n)?.into_raw_vec_and_offset();
        let mut pivots = Vec::with_capacity(n);
        if n == 0 {
            return Ok(Self { matrix, pivots });
        }
        matrix.slice_mut(s![.., ..n]).assign(&a);

        let [mut panel, mut next] =
            [(); 2].map(|()| Panel { pivots: Vec::new(), below: SharedPanels::new() });
        panel.factor(matrix.slice_mut(s![.., ..width]), 0, &mut scratch)?;
        for Range { start, end } in pieces(n, width) {
            pivots.extend(panel.pivots.iter().map(|row| start + row));
            let (mut left, corner, right) = matrix.multi_slice_mut((
                s![start.., ..start],
                s![start..end, start..end],
                s![start.., end..n],
            ));
            if end == n {
                swap_rows(left, &panel.pivots);
                break;
            }
            check_interrupt()?;
            check_working_memory()?;
            let (mut ahead, mut rest) = right.split_at(Axis(1), width.min(n - end));
            let look_ahead = || {
                panel.apply(corner.view(), ahead.view_mut());
                next.factor(ahead.slice_mut(s![width.., ..]), end, &mut scratch)
            };
            // The columns to the left need only the swaps, which is a small job to end on.
            let to_the_right = rest.axis_chunks_iter_mut(Axis(1), width).map(|part| (part, true));
            let parts = to_the_right.chain([(left.view_mut(), false)]);
            share_with(
                available_threads(),
                look_ahead,
                parts,
                |(part, is_right)| match is_right {
                    true => panel.apply(corner.view(), part),
                    false => swap_rows(part, &panel.pivots),
                },
            )?;
            std::mem::swap(&mut panel, &mut next);
        }
        Ok(Self { matrix, pivots })
    }
}

impl<T: Element> Factors<T> for Lu<T> {
    fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    fn substitute(&self, x: &mut [T], transposed: bool) -> Result<()> {
        let matrix = if transposed { self.square().reversed_axes() } else { self.square() };
        let mut x = ndarray::aview_mut1(x).insert_axis(Axis(1));
        Triangle::both(transposed)
            .into_iter()
            .for_each(|triangle| solve_triangle(triangle, matrix, x.view_mut()));
        Ok(())
    }
}
