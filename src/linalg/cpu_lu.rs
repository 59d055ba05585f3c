//! `solve` on the CPU. Both the factorisation and the substitution are recursive, which leaves
//! nearly all the arithmetic to the matrix product.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::condition::{Factors, conclude, finite_mean, singular};
use super::on_cpu::cpu_gemm;
use super::shapes::zeros;
use super::{Element, Solution};
use crate::Result;
use crate::cpu::vector::add_multiple;
use crate::cpu::{best_unit, usable_threads};

/// Columns, or rows of a triangle, that are not halved any further.
const LEAF: usize = 8;

struct Lu<T> {
    /// L below the diagonal, and U on and above it. Its rows may be padded.
    matrix: Array2<T>,
    pivots: Vec<usize>,
    /// The panel that is being factored, column after column.
    panel: Vec<T>,
}

/// Which half of a square matrix, and whether its diagonal counts as ones.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub upper: bool,
    pub unit: bool,
}

impl Triangle {
    pub const L: Self = Self { upper: false, unit: true };

    /// The two to solve with in turn, for L·U or in its transpose.
    pub fn both(transposed: bool) -> [Self; 2] {
        [Self { upper: false, unit: !transposed }, Self { upper: true, unit: transposed }]
    }

    /// Cuts `0..size` at a multiple of `unit`: the part to solve first, and the other.
    pub fn halves(self, size: usize, unit: usize) -> [Range<usize>; 2] {
        let middle = (size / 2).next_multiple_of(unit);
        if self.upper { [middle..size, 0..middle] } else { [0..middle, middle..size] }
    }
}

pub fn solve<T: Element>(
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
) -> Result<Solution<Array2<T>>> {
    let n = a.nrows();
    // Rows that are a multiple of 4 KB apart would all map to the same few cache sets.
    let mut matrix = zeros(n, if n.is_multiple_of(128) { n + 16 } else { n })?;
    matrix.slice_mut(s![.., ..n]).assign(&a);
    let a_mean = finite_mean(column_means(matrix.slice(s![.., ..n])), "A")?;
    let mut x = b.as_standard_layout().into_owned();
    finite_mean(column_means(x.view()), "b")?;

    let mut lu = Lu { matrix, pivots: Vec::with_capacity(n), panel: Vec::new() };
    lu.factor(0..n)?;
    lu.pivots.iter().enumerate().for_each(|(row, &other)| swap_rows(&mut x, row, other));
    for triangle in Triangle::both(false) {
        solve_triangle(triangle, lu.square(), x.view_mut(), usable_threads());
    }
    let means = column_means(x.view());
    conclude(x, means, a_mean, &lu)
}

/// The rows of `matrix` must be contiguous.
fn column_means<T: Element>(matrix: ArrayView2<'_, T>) -> Vec<f64> {
    let (mut means, share) = (
        vec![0.0; if matrix.is_empty() { 0 } else { matrix.ncols() }],
        1.0 / matrix.nrows() as f64,
    );
    for row in matrix.rows() {
        let values = row.to_slice().expect("the rows are contiguous");
        means.iter_mut().zip(values).for_each(|(mean, value)| *mean += value.widen().abs() * share);
    }
    means
}

fn swap_rows<T>(matrix: &mut Array2<T>, upper: usize, lower: usize) {
    let cols = matrix.ncols();
    if upper < lower {
        let (above, below) =
            matrix.as_slice_mut().expect("it was made row by row").split_at_mut(lower * cols);
        above[upper * cols..][..cols].swap_with_slice(&mut below[..cols]);
    }
}

impl<T: Element> Lu<T> {
    fn square(&self) -> ArrayView2<'_, T> {
        self.matrix.slice(s![.., ..self.matrix.nrows()])
    }

    /// Factors these columns, from the diagonal down.
    fn factor(&mut self, cols: Range<usize>) -> Result<()> {
        if cols.len() <= LEAF {
            return best_unit().dispatch(
                #[inline(always)]
                || self.factor_panel(cols),
            );
        }
        let width = (cols.len() / 2).next_multiple_of(LEAF);
        self.factor(cols.start..cols.start + width)?;

        let (left, right) =
            self.matrix.slice_mut(s![cols.start.., cols.clone()]).split_at(Axis(1), width);
        let ((corner, below), (mut beside, rest)) =
            (left.split_at(Axis(0), width), right.split_at(Axis(0), width));
        solve_triangle(Triangle::L, corner.view(), beside.view_mut(), usable_threads());
        cpu_gemm(-T::one(), below.view(), beside.view(), T::one(), rest, usable_threads());
        self.factor(cols.start + width..cols.end)
    }

    /// Works on a copy in which columns are contiguous, and then swaps whole rows of the matrix.
    #[inline(always)]
    fn factor_panel(&mut self, cols: Range<usize>) -> Result<()> {
        let (first, width, ld) = (cols.start, cols.len(), self.matrix.ncols());
        let height = self.matrix.nrows() - first;
        if width == 0 {
            return Ok(());
        }
        self.panel.resize(self.panel.len().max(height * width), T::zero());
        let panel = &mut self.panel[..height * width];
        let rows =
            self.matrix.as_slice().expect("it was made row by row")[first * ld..].chunks_exact(ld);
        for (row, values) in rows.enumerate() {
            values[cols.clone()]
                .iter()
                .enumerate()
                .for_each(|(col, &value)| panel[col * height + row] = value);
        }

        for j in 0..width {
            let best = j + largest(&panel[j * height..][j..height]);
            panel.chunks_exact_mut(height).for_each(|column| column.swap(j, best));
            self.pivots.push(first + best);
            let (done, later) = panel.split_at_mut((j + 1) * height);
            let (pivot, factors) = (done[j * height + j], &mut done[j * height + j + 1..]);
            if pivot == T::zero() {
                return Err(singular(first + j));
            }
            factors.iter_mut().for_each(|value| *value /= pivot);
            for column in later.chunks_exact_mut(height) {
                let above = column[j];
                add_multiple(&mut column[j + 1..], -above, factors);
            }
        }

        cols.clone().for_each(|row| swap_rows(&mut self.matrix, row, self.pivots[row]));
        let rows = self.matrix.as_slice_mut().expect("it was made row by row")[first * ld..]
            .chunks_exact_mut(ld);
        for (row, values) in rows.enumerate() {
            values[cols.clone()]
                .iter_mut()
                .enumerate()
                .for_each(|(col, value)| *value = panel[col * height + row]);
        }
        Ok(())
    }
}

/// The index of the first value with the largest magnitude.
#[inline(always)]
fn largest<T: Element>(values: &[T]) -> usize {
    let greater = |best: T, value: T| if value.abs() > best { value.abs() } else { best };
    let ((whole, rest), mut bests) = (values.as_chunks::<16>(), [T::zero(); 16]);
    whole.iter().for_each(|values| (0..16).for_each(|i| bests[i] = greater(bests[i], values[i])));
    let best = bests.iter().chain(rest).fold(T::zero(), |best, &value| greater(best, value));
    values.iter().position(|value| value.abs() == best).unwrap_or(0)
}

/// Makes `x` the solution of `matrix`·x = x. The rows of `x` must be contiguous.
fn solve_triangle<T: Element>(
    triangle: Triangle,
    matrix: ArrayView2<'_, T>,
    mut x: ArrayViewMut2<'_, T>,
    threads: usize,
) {
    let (size, cols) = x.dim();
    if threads > 1 && cols >= 48 && size * size * cols >= 1 << 20 {
        // The columns are independent.
        let (left, right) = x.split_at(Axis(1), (cols / 2).next_multiple_of(LEAF));
        return rayon::in_place_scope(|scope| {
            scope.spawn(|_| solve_triangle(triangle, matrix, left, threads / 2));
            solve_triangle(triangle, matrix, right, threads - threads / 2);
        });
    }
    if size > if cols == 1 { 4 * LEAF } else { LEAF } {
        let [first, second] = triangle.halves(size, LEAF);
        let (mut solved, mut rest) =
            x.multi_slice_mut((s![first.clone(), ..], s![second.clone(), ..]));
        solve_triangle(
            triangle,
            matrix.slice(s![first.clone(), first.clone()]),
            solved.view_mut(),
            threads,
        );
        cpu_gemm(
            -T::one(),
            matrix.slice(s![second.clone(), first]),
            solved.view(),
            T::one(),
            rest.view_mut(),
            threads,
        );
        return solve_triangle(triangle, matrix.slice(s![second.clone(), second]), rest, threads);
    }

    let mut rows: Vec<_> = x
        .rows_mut()
        .into_iter()
        .map(|row| row.into_slice().expect("the rows are contiguous"))
        .enumerate()
        .collect();
    if triangle.upper {
        rows.reverse();
    }
    best_unit().dispatch(
        #[inline(always)]
        || {
            for next in 0..size {
                let (solved, rest) = rows.split_at_mut(next);
                let (i, row) = &mut rest[0];
                for (j, known) in solved {
                    add_multiple(row, -matrix[[*i, *j]], known);
                }
                if !triangle.unit {
                    row.iter_mut().for_each(|value| *value /= matrix[[*i, *i]]);
                }
            }
        },
    );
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
            .for_each(|triangle| solve_triangle(triangle, matrix, x.view_mut(), 1));
        Ok(())
    }
}
