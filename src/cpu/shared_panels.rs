//! Products that share their A, so that it is packed only once: the updates of a blocked LU.

use std::marker::PhantomData;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use pulp::{Simd, WithSimd};

use super::micro_kernel::{self, ROWS, STEPS, Slab};
use super::pack::{first_aligned, pack_a, pack_b, with_buffers};
use super::packed::B_BLOCK_BYTES;
use super::simd::{LINE_BYTES, lanes};
use super::{Real, best_unit, even_pieces};
use crate::{Error, Result};

/// An A with at most a few hundred columns, so that one of its panels fits in L1.
pub struct SharedPanels<T> {
    buffer: Vec<u8>,
    slabs: usize,
    element: PhantomData<T>,
}

impl<T: Real> SharedPanels<T> {
    pub fn new() -> Self {
        Self { buffer: Vec::new(), slabs: 0, element: PhantomData }
    }

    pub fn pack(&mut self, a: ArrayView2<'_, T>) -> Result<()> {
        self.slabs = a.nrows().div_ceil(ROWS) * a.ncols().div_ceil(STEPS);
        if self.slabs == 0 {
            return Ok(());
        }
        let bytes = self.slabs * size_of::<Slab<T>>() + LINE_BYTES;
        (self.buffer.try_reserve_exact(bytes.saturating_sub(self.buffer.len())))
            .map_err(|_| Error::out_of_memory("a packed panel"))?;
        best_unit().dispatch(
            #[inline(always)]
            || _ = pack_a(a, &mut self.buffer),
        );
        Ok(())
    }

    /// C -= A·B. The rows of C must be contiguous.
    pub fn subtract_product(&self, b: ArrayView2<'_, T>, mut c: ArrayViewMut2<'_, T>) {
        let bytes =
            &self.buffer[first_aligned(&self.buffer)..][..self.slabs * size_of::<Slab<T>>()];
        let a = bytemuck::cast_slice::<_, [T; STEPS]>(bytes).as_chunks().0;
        best_unit().dispatch(Update { a, b: b.view(), c: c.view_mut() });
    }
}

struct Update<'a, T> {
    a: &'a [Slab<T>],
    b: ArrayView2<'a, T>,
    c: ArrayViewMut2<'a, T>,
}

impl<T: Real> WithSimd for Update<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 { self.run::<S, 4>(simd) } else { self.run::<S, 2>(simd) }
    }
}

impl<T: Real> Update<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        let Self { a, b, mut c } = self;
        let block_n = VECTORS * B_BLOCK_BYTES / size_of::<T>() / b.nrows();
        with_buffers(
            #[inline(always)]
            |_, buffer| {
                for cols in even_pieces(c.ncols(), block_n, VECTORS * lanes::<T, S>()) {
                    let b_panels = pack_b::<T, S, VECTORS>(b.slice(s![.., cols.clone()]), buffer);
                    let mut block = c.slice_mut(s![.., cols]);
                    let mut rows = block
                        .axis_iter_mut(Axis(0))
                        .map(|row| row.into_slice().expect("the rows of C are contiguous"));
                    for panel in a.chunks_exact(b.nrows().div_ceil(STEPS)) {
                        let mut strip = std::array::from_fn(|_| rows.next().unwrap_or_default());
                        let one = T::one();
                        micro_kernel::strip::<T, S, VECTORS>(
                            simd, -one, panel, b_panels, one, &mut strip,
                        );
                    }
                }
            },
        );
    }
}
