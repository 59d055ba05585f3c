//! Copies blocks of A and B into the order in which the micro-kernel reads them, with zeros past
//! their edges. This is also the one place that deals with transposed and strided matrices.

use std::cell::Cell;

use bytemuck::{Pod, cast_slice_mut};
use ndarray::{ArrayView2, Axis};
use pulp::Simd;

use super::Real;
use super::micro_kernel::{ROWS, STEPS, Slab};
use super::simd::{LINE_BYTES, lanes, prefetch};

/// The contiguous runs read from B are too short for the hardware prefetcher.
const ROWS_AHEAD: isize = 4;

/// Each thread reuses its two buffers, since page faults would cost more than the copy.
#[inline(always)]
pub fn with_buffers(work: impl FnOnce(&mut Vec<u8>, &mut Vec<u8>)) {
    thread_local!(static BUFFERS: Cell<[Vec<u8>; 2]> = const { Cell::new([Vec::new(), Vec::new()]) });
    let [mut a, mut b] = BUFFERS.take();
    work(&mut a, &mut b);
    BUFFERS.set([a, b]);
}

/// A slice of `count` items that is aligned to a cache line.
fn aligned<P: Pod>(buffer: &mut Vec<u8>, count: usize) -> &mut [P] {
    let bytes = count * size_of::<P>();
    buffer.resize(buffer.len().max(bytes + LINE_BYTES), 0);
    let start = first_aligned(buffer);
    cast_slice_mut(&mut buffer[start..][..bytes])
}

pub fn first_aligned(buffer: &[u8]) -> usize {
    buffer.as_ptr().addr().wrapping_neg() % LINE_BYTES
}

/// Panels of ROWS rows, each stored slab after slab.
#[inline(always)]
pub fn pack_a<'p, T: Real>(a: ArrayView2<'_, T>, buffer: &'p mut Vec<u8>) -> &'p [Slab<T>] {
    let slabs = a.ncols().div_ceil(STEPS);
    let packed = aligned::<[T; STEPS]>(buffer, a.nrows().next_multiple_of(ROWS) * slabs);
    let packed = packed.as_chunks_mut::<ROWS>().0;
    for (panel, rows) in packed.chunks_exact_mut(slabs).zip(a.axis_chunks_iter(Axis(0), ROWS)) {
        let plain = rows.nrows() == ROWS && rows.row(0).is_standard_layout();
        let full = if plain { a.ncols() / STEPS } else { 0 };
        let runs: [&[[T; STEPS]]; ROWS] = std::array::from_fn(|r| {
            let row = if plain { rows.row(r).to_slice() } else { None };
            &row.unwrap_or_default().as_chunks().0[..full]
        });
        for (index, slab) in panel[..full].iter_mut().enumerate() {
            (0..ROWS).for_each(|r| slab[r] = runs[r][index]);
        }
        for (index, slab) in panel.iter_mut().enumerate().skip(full) {
            let value = |r, i| rows.get((r, index * STEPS + i)).copied().unwrap_or(T::zero());
            *slab = std::array::from_fn(|r| std::array::from_fn(|i| value(r, i)));
        }
    }
    packed
}

/// Panels that are VECTORS vectors wide, or for the last as few as it needs, each stored row after row.
#[inline(always)]
pub fn pack_b<'p, T: Real, S: Simd, const VECTORS: usize>(
    b: ArrayView2<'_, T>,
    buffer: &'p mut Vec<u8>,
) -> &'p [T::Vector<S>] {
    let (depth, cols) = (b.nrows().next_multiple_of(STEPS), b.ncols());
    let width = VECTORS * lanes::<T, S>();
    let packed = aligned::<T::Vector<S>>(buffer, cols.div_ceil(lanes::<T, S>()) * depth);
    let full = if b.row(0).is_standard_layout() { cols / width } else { 0 };
    let (full_panels, other_panels) =
        cast_slice_mut::<_, T>(packed).split_at_mut(full * width * depth);

    // Go along the rows of B, so that it is read in memory order.
    for (i, row) in b.rows().into_iter().enumerate().filter(|_| full > 0) {
        for (panel, values) in row.to_slice().unwrap_or_default().chunks_exact(width).enumerate() {
            prefetch(values.as_ptr().wrapping_offset(ROWS_AHEAD * b.strides()[0]));
            full_panels[(panel * depth + i) * width..][..width].copy_from_slice(values);
        }
    }
    for panel in full_panels.chunks_exact_mut(width * depth) {
        panel[b.nrows() * width..].fill(T::zero());
    }
    for (panel, columns) in
        other_panels.chunks_mut(width * depth).zip(b.axis_chunks_iter(Axis(1), width).skip(full))
    {
        let width = panel.len() / depth;
        panel.fill(T::zero());
        for (to, from) in panel.chunks_exact_mut(width).zip(columns.rows()) {
            to.iter_mut().zip(from).for_each(|(to, &value)| *to = value);
        }
    }
    packed
}
