//! Triangular systems, and their solution on the CPU. It is recursive, which leaves nearly all the
//! arithmetic to the matrix product.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::Element;
use crate::cpu::fastest::multiply;
use crate::cpu::vector::add_multiple;
use crate::cpu::{Product, best_unit};

/// Rows that are not halved any further.
const LEAF: usize = 8;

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

/// Makes `x` the solution of `matrix`·x = x. The rows of `x` must be contiguous.
pub fn solve_triangle<T: Element>(
    triangle: Triangle,
    matrix: ArrayView2<'_, T>,
    mut x: ArrayViewMut2<'_, T>,
) {
    let (size, cols) = x.dim();
    if size > if cols == 1 { 4 * LEAF } else { LEAF } {
        let [first, second] = triangle.halves(size, LEAF);
        let (mut solved, mut rest) =
            x.multi_slice_mut((s![first.clone(), ..], s![second.clone(), ..]));
        solve_triangle(triangle, matrix.slice(s![first.clone(), first.clone()]), solved.view_mut());
        let beside = matrix.slice(s![second.clone(), first]);
        multiply(Product::new(-T::one(), beside, solved.view(), T::one(), rest.view_mut()), 1);
        return solve_triangle(triangle, matrix.slice(s![second.clone(), second]), rest);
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
