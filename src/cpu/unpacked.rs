//! A register tile that reads A and B where they lie. Packing pays only when each number is used
//! many times, which it is not in a small or a thin product.

use bytemuck::Pod;
use ndarray::{ArrayView2, ArrayView3, ArrayViewMut3};
use pulp::{Simd, WithSimd};

use super::simd::lanes;
use super::{Real, best_unit, pieces};

/// The elements of each matrix in a block, so that what several tiles read is still in L1.
const BLOCK: usize = 2048;

/// The sizes, smallest first.
fn sorted(mut sizes: [usize; 3]) -> [usize; 3] {
    sizes.sort_unstable();
    sizes
}

/// Whether this is faster than packing, for a C with `m` rows.
pub fn suits<T>(m: usize, b: ArrayView2<'_, T>) -> bool {
    let [_, middle, largest] = sorted([m, b.ncols(), b.nrows()]);
    // Only contiguous rows of B can be loaded as vectors.
    let (small, thin) = if b.ncols() == 1 || b.strides()[1] == 1 { (64, 16) } else { (16, 8) };
    largest <= small || middle <= thin
}

/// C = alpha·A·B + beta·C, for each matrix of a stack. The rows of C must be contiguous, and k must
/// not be zero.
pub fn multiply<T: Real>(
    alpha: T,
    [a, b]: [ArrayView3<'_, T>; 2],
    beta: T,
    mut c: ArrayViewMut3<'_, T>,
) {
    let ((count, m, n), k) = (c.dim(), a.dim().2);
    assert!((a.dim(), b.dim()) == ((count, m, k), (count, k, n)), "the shapes do not match");
    assert!(c.is_empty() || n == 1 || c.strides()[2] == 1, "the rows of C are not contiguous");
    let start = [a.as_ptr().cast_mut(), b.as_ptr().cast_mut(), c.as_mut_ptr()];
    let strides = [a.strides(), b.strides(), c.strides()];
    let [a, b, c] = std::array::from_fn(|which| {
        let &[matrix, row, col] = strides[which] else { unreachable!("a stack has three axes") };
        Place { at: start[which], matrix, row, col }
    });
    let whole = Block { alpha, beta, a, b, c, count, m, n, k };
    let [_, middle, largest] = sorted([m, n, k]);
    // Small matrices go several at a time, so that the choice of each tile is made once for all.
    let together = (BLOCK / (middle * largest).max(1)).max(1);
    let side = (BLOCK / middle.max(2)).next_multiple_of(64).max(64);

    for matrices in pieces(count, together) {
        for rows in pieces(m, side) {
            for cols in pieces(n, side) {
                for depth in pieces(k, side) {
                    best_unit().dispatch(Block {
                        // Later blocks along k add to what the first one stored.
                        beta: if depth.start == 0 { beta } else { T::one() },
                        a: a.moved(matrices.start, rows.start, depth.start),
                        b: b.moved(matrices.start, depth.start, cols.start),
                        c: c.moved(matrices.start, rows.start, cols.start),
                        count: matrices.len(),
                        m: rows.len(),
                        n: cols.len(),
                        k: depth.len(),
                        ..whole
                    });
                }
            }
        }
    }
}

/// An element of a stack, and the strides from it.
#[derive(Clone, Copy)]
struct Place<T> {
    at: *mut T,
    matrix: isize,
    row: isize,
    col: isize,
}

impl<T> Place<T> {
    #[inline(always)]
    fn moved(self, matrices: usize, rows: usize, cols: usize) -> Self {
        let offset =
            matrices as isize * self.matrix + rows as isize * self.row + cols as isize * self.col;
        Self { at: self.at.wrapping_offset(offset), ..self }
    }
}

/// A part of the stacks that `multiply` has checked, so every element within its sizes exists.
#[derive(Clone, Copy)]
struct Block<T> {
    alpha: T,
    beta: T,
    a: Place<T>,
    b: Place<T>,
    c: Place<T>,
    count: usize,
    m: usize,
    n: usize,
    k: usize,
}

impl<T: Real> WithSimd for Block<T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = lanes::<T, S>();
        let (vectors, scalars) = (Vectors(simd), Scalars(simd));
        while self.n > 0 {
            let whole_vectors = if self.b.col == 1 && lanes > 1 { self.n / lanes } else { 0 };
            let done = match (whole_vectors, self.n, self.k) {
                (2.., ..) => self.strip::<_, 2>(vectors),
                (1, ..) => self.strip::<_, 1>(vectors),
                (_, 4.., _) => self.strip::<_, 4>(scalars),
                (_, 3, _) => self.strip::<_, 3>(scalars),
                (_, 2, _) => self.strip::<_, 2>(scalars),
                // With so little work in a tile, the loop along k must be unrolled.
                (.., 2) => Self { k: 2, ..self }.strip::<_, 1>(scalars),
                (.., 3) => Self { k: 3, ..self }.strip::<_, 1>(scalars),
                (.., 4) => Self { k: 4, ..self }.strip::<_, 1>(scalars),
                _ => self.strip::<_, 1>(scalars),
            };
            (self.b, self.c) = (self.b.moved(0, 0, done), self.c.moved(0, 0, done));
            self.n -= done;
        }
    }
}

/// What a tile's row is made of.
trait Lanes<T>: Copy {
    type Item: Pod;
    fn splat(self, value: T) -> Self::Item;
    fn fma(self, a: Self::Item, b: Self::Item, c: Self::Item) -> Self::Item;
}

#[derive(Clone, Copy)]
struct Vectors<S>(S);

impl<T: Real, S: Simd> Lanes<T> for Vectors<S> {
    type Item = T::Vector<S>;

    #[inline(always)]
    fn splat(self, value: T) -> Self::Item {
        T::splat(self.0, value)
    }

    #[inline(always)]
    fn fma(self, a: Self::Item, b: Self::Item, c: Self::Item) -> Self::Item {
        T::fma(self.0, a, b, c)
    }
}

#[derive(Clone, Copy)]
struct Scalars<S>(S);

impl<T: Real, S: Simd> Lanes<T> for Scalars<S> {
    type Item = T;

    #[inline(always)]
    fn splat(self, value: T) -> T {
        value
    }

    /// A CPU without vectors may have no fused instruction either, and a call would be slow.
    #[inline(always)]
    fn fma(self, a: T, b: T, c: T) -> T {
        if S::IS_SCALAR { a * b + c } else { a.mul_add(b, c) }
    }
}

impl<T: Real> Block<T> {
    /// Computes the first `WIDTH` items of each row, and returns the number of those columns.
    #[inline(always)]
    fn strip<L: Lanes<T>, const WIDTH: usize>(self, lanes: L) -> usize {
        let (whole, last) = (self.m / 4, self.m / 4 * 4);
        self.tiles::<L, 4, WIDTH>(lanes, 0, whole);
        match self.m % 4 {
            1 => self.tiles::<L, 1, WIDTH>(lanes, last, 1),
            2 => self.tiles::<L, 2, WIDTH>(lanes, last, 1),
            3 => self.tiles::<L, 3, WIDTH>(lanes, last, 1),
            _ => {}
        }
        WIDTH * size_of::<L::Item>() / size_of::<T>()
    }

    /// `tiles` of them in each matrix, from row `first` down.
    #[inline(always)]
    fn tiles<L: Lanes<T>, const ROWS: usize, const WIDTH: usize>(
        self,
        lanes: L,
        first: usize,
        tiles: usize,
    ) {
        let step = size_of::<L::Item>() / size_of::<T>();
        assert!(first + tiles * ROWS <= self.m && WIDTH * step <= self.n);
        assert!(step == 1 || self.b.col == 1);
        let [zero, alpha, beta] =
            [T::zero(), self.alpha, self.beta].map(|value| lanes.splat(value));
        for index in 0..self.count {
            for tile in 0..tiles {
                let row = first + tile * ROWS;
                let (a, c) = (self.a.moved(index, row, 0), self.c.moved(index, row, 0));
                let mut acc = [[zero; WIDTH]; ROWS];
                for i in 0..self.k {
                    for (r, acc) in acc.iter_mut().enumerate() {
                        for (j, sum) in acc.iter_mut().enumerate() {
                            let b = self.b.moved(index, i, j * step).at.cast::<L::Item>();
                            // SAFETY: both are within the block, by the assertions.
                            let (a, b) = unsafe { (*a.moved(0, r, i).at, b.read_unaligned()) };
                            *sum = lanes.fma(lanes.splat(a), b, *sum);
                        }
                    }
                }
                for (r, acc) in acc.into_iter().enumerate() {
                    for (j, sum) in acc.into_iter().enumerate() {
                        let c = c.moved(0, r, 0).at.cast::<L::Item>().wrapping_add(j);
                        // SAFETY: it is within the block, and C is ours, with contiguous rows.
                        unsafe {
                            let mut result = lanes.fma(alpha, sum, zero);
                            // With beta == 0, C may hold NaN and must not be read.
                            if self.beta != T::zero() {
                                result = lanes.fma(beta, c.read_unaligned(), result);
                            }
                            c.write_unaligned(result);
                        }
                    }
                }
            }
        }
    }
}
