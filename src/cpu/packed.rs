//! Packed panels and a register tile: what the register rungs are to a GPU.
//!
//! Problem: the previous rung loads a vector of B for every multiply-add.
//! Idea:    keep a small tile of C in vector registers for hundreds of steps (`micro_kernel.rs`),
//!          and first copy A and B into the order in which that loop reads them (`pack.rs`).
//!          Each level of memory holds one thing: registers the tile of C, L1 a few rows of A,
//!          L2 a block of B, and L3 the packed A.
//! Next:    one core is now busy, and the others are idle.

use ndarray::s;
use pulp::{Arch, Simd, WithSimd};

use super::micro_kernel::{self, ROWS, STEPS};
use super::pack::{pack_a, pack_b, with_buffers};
use super::simd::{best_unit, lanes};
use super::{Product, Real, even_pieces};

const BLOCK_M: usize = 1024;
/// A little over half of L1, which B streams through.
const A_PANEL_BYTES: usize = 18 << 10;
/// Per vector of tile width, since CPUs with more registers have a larger L2. It leaves room for A
/// and C to stream through: 192 KB of 512 with AVX2, and 384 KB of 1 MB with AVX-512.
pub const B_BLOCK_BYTES: usize = 96 << 10;

pub fn multiply<T: Real>(product: Product<'_, T>) {
    multiply_on(best_unit(), product);
}

pub fn multiply_on<T: Real>(unit: Arch, mut product: Product<'_, T>) {
    if product.a.is_empty() || product.b.is_empty() {
        product.scale_c();
        return product.apply_epilogue();
    }
    unit.dispatch(product);
}

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The accumulators take three quarters of the registers.
        if S::REGISTER_COUNT >= 32 {
            in_blocks::<T, S, 4>(simd, self)
        } else {
            in_blocks::<T, S, 2>(simd, self)
        }
    }
}

#[inline(always)]
fn in_blocks<T: Real, S: Simd, const VECTORS: usize>(simd: S, product: Product<'_, T>) {
    let Product { alpha, a, b, beta, mut c, epilogue } = product;
    let ((m, n), k) = (c.dim(), a.ncols());
    let block_k = A_PANEL_BYTES / size_of::<T>() / ROWS;
    let tile_cols = VECTORS * lanes::<T, S>();

    with_buffers(
        #[inline(always)]
        |a_buffer, b_buffer| {
            for rows in even_pieces(m, BLOCK_M, ROWS) {
                for depth in even_pieces(k, block_k, STEPS) {
                    let a_panels = pack_a(a.slice(s![rows.clone(), depth.clone()]), a_buffer);
                    // Later blocks along k add to what the first one stored.
                    let beta = if depth.start == 0 { beta } else { T::one() };
                    let block_n = VECTORS * B_BLOCK_BYTES / size_of::<T>() / depth.len().max(64);

                    for cols in even_pieces(n, block_n, tile_cols) {
                        let b_panels = pack_b::<T, S, VECTORS>(
                            b.slice(s![depth.clone(), cols.clone()]),
                            b_buffer,
                        );
                        let mut block = c.slice_mut(s![rows.clone(), cols.clone()]);
                        let mut c_rows = block
                            .rows_mut()
                            .into_iter()
                            .map(|row| row.into_slice().expect("the rows of C are contiguous"));

                        for (a_panel, first_row) in a_panels
                            .chunks_exact(depth.len().div_ceil(STEPS))
                            .zip(rows.clone().step_by(ROWS))
                        {
                            // Rows past the edge are empty.
                            let mut strip: [&mut [T]; ROWS] =
                                std::array::from_fn(|_| c_rows.next().unwrap_or_default());
                            micro_kernel::strip::<T, S, VECTORS>(
                                simd, alpha, a_panel, b_panels, beta, &mut strip,
                            );
                            if let Some(epilogue) = epilogue.filter(|_| depth.end == k) {
                                (first_row..rows.end)
                                    .zip(strip)
                                    .for_each(|(row, values)| epilogue.apply(row, values));
                            }
                        }
                    }
                }
            }
        },
    );
}
