//! LU with partial pivoting of a tall panel, on one thread.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::Element;
use crate::cpu::fastest::multiply;
use crate::cpu::vector::add_multiple;
use crate::cpu::{Product, best_unit};

/// Columns that are not halved any further. The micro-kernel takes six at a time.
const LEAF: usize = 6;

/// Factors `panel`, and appends its pivots, as rows of the panel. The error is a column that has
/// none. It works in `scratch`, which is as large, on a copy in which columns are contiguous.
pub fn factor_panel<T: Element>(
    mut panel: ArrayViewMut2<'_, T>,
    scratch: &mut [T],
    pivots: &mut Vec<usize>,
) -> Result<(), usize> {
    let (height, width) = panel.dim();
    let mut copy = Columns { values: &mut scratch[..height * width], height, pivots };
    transpose(panel.view(), copy.as_rows());
    copy.factor(0..width)?;
    transpose(copy.as_rows().view(), panel.view_mut());
    Ok(())
}

/// The rows of both must be contiguous. Whole cache lines are read and written at a time.
fn transpose<T: Element>(from: ArrayView2<'_, T>, mut to: ArrayViewMut2<'_, T>) {
    const BAND: usize = 8;
    let bands = from.axis_chunks_iter(Axis(0), BAND).zip(to.axis_chunks_iter_mut(Axis(1), BAND));
    for (from, mut to) in bands {
        if from.nrows() < BAND {
            return to.assign(&from.t());
        }
        let rows: [&[T]; BAND] =
            std::array::from_fn(|row| from.row(row).to_slice().expect("it is contiguous"));
        for (col, to) in to.axis_iter_mut(Axis(0)).enumerate() {
            to.into_slice().expect("it is contiguous").copy_from_slice(&rows.map(|row| row[col]));
        }
    }
}

struct Columns<'a, T> {
    values: &'a mut [T],
    height: usize,
    pivots: &'a mut Vec<usize>,
}

impl<T: Element> Columns<'_, T> {
    /// The transpose of the panel.
    fn as_rows(&mut self) -> ArrayViewMut2<'_, T> {
        let shape = (self.values.len() / self.height, self.height);
        ArrayViewMut2::from_shape(shape, self.values).expect("it holds whole columns")
    }

    /// Factors these columns, from the diagonal down.
    fn factor(&mut self, cols: Range<usize>) -> Result<(), usize> {
        if cols.len() <= LEAF {
            return best_unit().dispatch(
                #[inline(always)]
                || self.eliminate(cols),
            );
        }
        let middle = cols.start + (cols.len() / 2).next_multiple_of(LEAF);
        self.factor(cols.start..middle)?;

        let (left, right) =
            self.values[..cols.end * self.height].split_at_mut(middle * self.height);
        best_unit().dispatch(
            #[inline(always)]
            || {
                // U's rows beside the left half, by forward substitution.
                for j in cols.start..middle {
                    let factors = &left[j * self.height..][j + 1..middle];
                    for column in right.chunks_exact_mut(self.height) {
                        let above = column[j];
                        add_multiple(&mut column[j + 1..middle], -above, factors);
                    }
                }
            },
        );
        let mut transposed = self.as_rows();
        let (l, u, rest) = transposed.multi_slice_mut((
            s![cols.start..middle, middle..],
            s![middle..cols.end, cols.start..middle],
            s![middle..cols.end, middle..],
        ));
        multiply(Product::new(-T::one(), u.view(), l.view(), T::one(), rest), 1);
        self.factor(middle..cols.end)
    }

    #[inline(always)]
    fn eliminate(&mut self, cols: Range<usize>) -> Result<(), usize> {
        let height = self.height;
        for j in cols.clone() {
            let best = j + largest(&self.values[j * height..][j..height]);
            self.values.chunks_exact_mut(height).for_each(|column| column.swap(j, best));
            self.pivots.push(best);
            let (done, later) = self.values[..cols.end * height].split_at_mut((j + 1) * height);
            let (pivot, factors) = (done[j * height + j], &mut done[j * height + j + 1..]);
            if pivot == T::zero() {
                return Err(j);
            }
            factors.iter_mut().for_each(|value| *value /= pivot);
            for column in later.chunks_exact_mut(height) {
                let above = column[j];
                add_multiple(&mut column[j + 1..], -above, factors);
            }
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
    let holds_it =
        |values: &[T; 16]| values.iter().fold(false, |so, value| so | (value.abs() == best));
    let start = 16 * whole.iter().position(holds_it).unwrap_or(whole.len());
    values[start..].iter().position(|value| value.abs() == best).map_or(0, |index| start + index)
}
