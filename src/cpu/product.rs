//! One product, as every CPU rung takes it.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::Real;
use crate::Activation;

/// C = alpha·A·B + beta·C. A and B may have any strides; the rows of C must be contiguous.
pub struct Product<'a, T> {
    pub alpha: T,
    pub a: ArrayView2<'a, T>,
    pub b: ArrayView2<'a, T>,
    pub beta: T,
    pub c: ArrayViewMut2<'a, T>,
    /// Only the packed rungs support an epilogue.
    pub epilogue: Option<Epilogue<'a, T>>,
}

/// A layer's bias and activation, applied to each element while it is still in L1.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    /// One for each row.
    pub bias: &'a [T],
    pub activation: Activation,
}

impl<T: Real> Epilogue<'_, T> {
    #[inline(always)]
    pub fn apply(self, row: usize, values: &mut [T]) {
        let bias = self.bias[row];
        for value in values {
            *value = T::narrow(self.activation.of((*value + bias).widen()));
        }
    }
}

impl<'a, T: Real> Product<'a, T> {
    pub fn new<'x: 'a, 'y: 'a, 'z: 'a>(
        alpha: T,
        a: ArrayView2<'x, T>,
        b: ArrayView2<'y, T>,
        beta: T,
        c: ArrayViewMut2<'z, T>,
    ) -> Self {
        assert!(
            (a.nrows(), a.ncols(), b.ncols()) == (c.nrows(), b.nrows(), c.ncols()),
            "the shapes do not match"
        );
        Self { alpha, a: a.reborrow(), b: b.reborrow(), beta, c: c.reborrow(), epilogue: None }
    }

    /// With beta == 0, C may hold NaN and must not be read.
    pub fn scale_c(&mut self) {
        if self.beta == T::zero() { self.c.fill(T::zero()) } else { self.c *= self.beta }
    }

    pub fn apply_epilogue(&mut self) {
        let Some(epilogue) = self.epilogue else { return };
        for (row, values) in self.c.rows_mut().into_iter().enumerate() {
            epilogue.apply(row, values.into_slice().expect("the rows of C are contiguous"));
        }
    }

    /// Two products, for the parts of C before and from `at`.
    pub fn split_at(self, axis: Axis, at: usize) -> (Self, Self) {
        let Self { alpha, a, b, beta, c, epilogue } = self;
        let (first, second) = c.split_at(axis, at);
        let (a, b, later) = match axis {
            Axis(0) => (
                a.split_at(axis, at),
                (b, b),
                epilogue.map(|epilogue| Epilogue { bias: &epilogue.bias[at..], ..epilogue }),
            ),
            _ => ((a, a), b.split_at(axis, at), epilogue),
        };
        (
            Self { alpha, a: a.0, b: b.0, beta, c: first, epilogue },
            Self { alpha, a: a.1, b: b.1, beta, c: second, epilogue: later },
        )
    }
}

/// `0..size`, cut every `step`.
pub fn pieces(size: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..size).step_by(step).map(move |start| start..size.min(start + step))
}

/// Pieces of about `most`, in multiples of `unit`, sized to avoid a tiny last piece.
pub fn even_pieces(size: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    pieces(size, size.div_ceil(size.div_ceil(most).max(1)).next_multiple_of(unit).max(unit))
}
