//! Loop order: what coalescing is to a GPU.
//!
//! Problem: the previous rung's inner loop walks down a column of B.
//! Idea:    swap the two inner loops. The innermost now runs along a row of B and of C, so every
//!          byte that is fetched is used, and the compiler can do several columns at once.
//! Next:    each row of C reads the whole of B, which is too large to stay in L1 or L2.

use super::vector::add_multiple;
use super::{Product, Real, best_unit};

pub fn multiply<T: Real>(mut product: Product<'_, T>) {
    product.scale_c();
    // This compiles the loops once for each vector unit, and takes the widest.
    best_unit().dispatch(
        #[inline(always)]
        || add_row_by_row(product),
    );
}

#[inline(always)]
fn add_row_by_row<T: Real>(Product { alpha, a, b, mut c, .. }: Product<'_, T>) {
    let b = b.as_standard_layout();
    for row in 0..c.nrows() {
        let c_row = c.row_mut(row).into_slice().expect("the rows of C are contiguous");
        for i in 0..a.ncols() {
            let b_row = b.row(i).to_slice().expect("so are those of B");
            add_multiple(c_row, alpha * a[[row, i]], b_row);
        }
    }
}
