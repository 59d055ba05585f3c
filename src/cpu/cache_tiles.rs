//! Cache tiles: what shared memory is to a GPU.
//!
//! Problem: by the time that the previous rung needs a row of B again, it has left the cache.
//! Idea:    copy one TILE x TILE square of B into an array that fits in L1, and let every row of C
//!          use it before moving on. A row needs few accumulators, so C is stored once per tile.
//! Next:    every multiply-add still loads a number from B.

use ndarray::{aview_mut2, s};

use super::vector::add_multiple;
use super::{Product, Real, best_unit, pieces};

const TILE: usize = 64;

pub fn multiply<T: Real>(mut product: Product<'_, T>) {
    product.scale_c();
    best_unit().dispatch(
        #[inline(always)]
        || add_tile_by_tile(product),
    );
}

#[inline(always)]
fn add_tile_by_tile<T: Real>(Product { alpha, a, b, mut c, .. }: Product<'_, T>) {
    let mut tile = [[T::zero(); TILE]; TILE];
    for depth in pieces(a.ncols(), TILE) {
        for cols in pieces(c.ncols(), TILE) {
            let square = b.slice(s![depth.clone(), cols.clone()]);
            aview_mut2(&mut tile).slice_mut(s![..depth.len(), ..cols.len()]).assign(&square);

            let (a, mut c) = (a.slice(s![.., depth.clone()]), c.slice_mut(s![.., cols.clone()]));
            for row in 0..c.nrows() {
                let mut acc = [T::zero(); TILE];
                for i in 0..a.ncols() {
                    let factor = a[[row, i]];
                    (0..TILE).for_each(|col| acc[col] += factor * tile[i][col]);
                }
                let c_row = c.row_mut(row).into_slice().expect("the rows of C are contiguous");
                // From a copy, so that `acc` needs no address and can stay in registers.
                add_multiple(c_row, alpha, &{ acc });
            }
        }
    }
}
