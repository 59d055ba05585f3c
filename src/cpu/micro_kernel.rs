//! The innermost loop, written once for every vector unit. It keeps ROWS × VECTORS vectors of
//! accumulators in registers: with AVX2 that is 8 loads for 12 multiply-adds of 8 floats each.

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::Simd;

use super::Real;
use super::simd::{LINE_BYTES, lanes, prefetch};

pub const ROWS: usize = 6;
/// Steps along k in each iteration of the loop.
pub const STEPS: usize = 4;

const LINES_AHEAD: usize = 8;

/// The part of a panel of A that one iteration reads.
pub type Slab<T> = [[T; STEPS]; ROWS];

/// Multiplies one panel of A by each panel of B in turn, into ROWS rows of C.
#[inline(always)]
pub fn strip<T: Real, S: Simd, const VECTORS: usize>(
    simd: S,
    alpha: T,
    a: &[Slab<T>],
    b_panels: &[T::Vector<S>],
    beta: T,
    c: &mut [&mut [T]; ROWS],
) {
    let (depth, width) = (a.len() * STEPS, VECTORS * lanes::<T, S>());
    let (alphas, betas) = (T::splat(simd, alpha), T::splat(simd, beta));
    let full = c.iter().map(|row| row.len()).min().unwrap_or(0) / width;
    let (full_panels, edge_panels) = b_panels.split_at(full * depth * VECTORS);

    for (index, b) in full_panels.chunks_exact(depth * VECTORS).enumerate() {
        let tile = c.each_mut().map(|row| &mut row[index * width..][..width]);
        // C is not in the cache, so prefetch it now: the loop along k hides the latency.
        for row in &tile {
            row.iter().step_by(LINE_BYTES / size_of::<T>()).for_each(|value| prefetch(value));
            prefetch(&row[width - 1]);
        }
        // Each tile also prefetches a few lines of the next panel of A.
        for line in index * LINES_AHEAD..(index + 1) * LINES_AHEAD {
            prefetch(a.as_ptr_range().end.wrapping_byte_add(line * LINE_BYTES));
        }
        let acc = accumulate_tile::<T, S, VECTORS>(simd, a, b);
        for (row, acc) in tile.into_iter().zip(acc) {
            for (values, sum) in row.chunks_exact_mut(lanes::<T, S>()).zip(acc) {
                let mut result = T::times(simd, alphas, sum);
                // With beta == 0, C may hold NaN and must not be read.
                if beta != T::zero() {
                    result = T::fma(simd, betas, pod_read_unaligned(cast_slice(values)), result);
                }
                cast_slice_mut::<_, u8>(values).copy_from_slice(bytes_of(&result));
            }
        }
    }

    for (index, b) in edge_panels.chunks(depth * VECTORS).enumerate() {
        let col = (full + index) * width;
        // The last panel may be narrower.
        match b.len() / depth {
            1 => edge_tile::<T, S, 1>(simd, alpha, a, b, beta, c, col),
            2 => edge_tile::<T, S, 2>(simd, alpha, a, b, beta, c, col),
            3 => edge_tile::<T, S, 3>(simd, alpha, a, b, beta, c, col),
            _ => edge_tile::<T, S, VECTORS>(simd, alpha, a, b, beta, c, col),
        }
    }
}

#[inline(always)]
fn accumulate_tile<T: Real, S: Simd, const WIDTH: usize>(
    simd: S,
    a: &[Slab<T>],
    b: &[T::Vector<S>],
) -> [[T::Vector<S>; WIDTH]; ROWS] {
    let mut acc = [[T::splat(simd, T::zero()); WIDTH]; ROWS];
    for (a, b) in a.iter().zip(b.as_chunks::<WIDTH>().0.as_chunks::<STEPS>().0) {
        for i in 0..STEPS {
            for r in 0..ROWS {
                let a = T::splat(simd, a[r][i]);
                for v in 0..WIDTH {
                    acc[r][v] = T::fma(simd, a, b[i][v], acc[r][v]);
                }
            }
        }
    }
    acc
}

/// Computes a tile, and stores as much of it as lies within C.
#[inline(always)]
fn edge_tile<T: Real, S: Simd, const WIDTH: usize>(
    simd: S,
    alpha: T,
    a: &[Slab<T>],
    b: &[T::Vector<S>],
    beta: T,
    c: &mut [&mut [T]],
    col: usize,
) {
    for (row, acc) in c.iter_mut().zip(&accumulate_tile::<T, S, WIDTH>(simd, a, b)) {
        let values = row.get_mut(col..).unwrap_or_default();
        for (value, &sum) in values.iter_mut().zip(cast_slice::<_, T>(acc)) {
            *value = alpha * sum + if beta == T::zero() { T::zero() } else { beta * *value };
        }
    }
}
