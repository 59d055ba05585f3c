//! `solve` on a GPU: an LU factorisation in groups and panels of columns. Only vectors come back to
//! the host: the pivots, the column means, and those that check the residual and the condition number.

use std::ops::Range;

use ndarray::{ArrayView1, Axis};

use super::accelerator::Argument::{Int, Matrix, Pointer};
use super::accelerator::{Accelerator, Block, Flag, Stored};
use super::condition::{Factors, check_residual, estimate, finite_mean, singular};
use super::device_triangle::VectorSolver;
use super::pool::Pooled;
use super::triangle::Triangle;
use super::{Element, Solution};
use crate::device::Device;
use crate::{Precision, Result};

/// As in kernels/include/pivot.cuh. Every split is at a multiple of it, so every part is 16-byte aligned.
const PANEL: usize = 32;
/// A panel updates only the rest of its group of columns. The group then updates the rest of the
/// matrix, in a product whose k is large enough that arithmetic limits it, and not memory.
const GROUP: usize = 512;
/// `ROWS` in choose_pivots.cu.
const ROWS_IN_A_MATCH: usize = 512;

/// An LU factorisation, which overwrites `a`.
struct Factorisation<'a, D: Device> {
    on: &'a Accelerator<D>,
    a: Block,
    pivots: Pooled<D>,
    singular: Flag<D>,
    /// The rows that are left after a round of the tournament. Successive rounds take turns.
    winners: [Pooled<D>; 2],
    panel_u: Stored<D>,
}

struct Lu<'a, D: Device> {
    on: &'a Accelerator<D>,
    /// L below the diagonal, and U on and above it.
    factors: Stored<D>,
    vectors: VectorSolver<'a, D>,
    pivots: Vec<usize>,
}

/// `limit` is that of [`estimate`]. An elimination that was unstable is an error.
pub fn solve<T: Element, D: Device>(
    on: &Accelerator<D>,
    a: Block,
    b: Block,
    limit: f64,
) -> Result<Solution<Stored<D>>> {
    let a_mean = finite_mean(on.column_means(a)?, "A")?;
    finite_mean(on.column_means(b)?, "b")?;

    let vectors = VectorSolver::new(on)?;
    let (factors, x) = (on.gather(&a.into(), a.precision)?, on.gather(&b.into(), b.precision)?);
    let lu = Factorisation::of(on, factors.block)?;
    lu.swap_rows(x.block, 0..a.rows)?;
    if x.block.cols == 1 {
        vectors.substitute(factors.block, false, x.block)?;
    } else {
        for triangle in Triangle::both(false) {
            on.solve_triangle(triangle, factors.block, x.block)?;
        }
    }
    check_residual::<T>(a.rows, a_mean, &on.column_means(x.block)?, |weights| {
        let weights = on.upload(weights)?;
        let [sum, residual] = [(); 2].map(|()| on.allocate(a.rows, 1, a.precision));
        let (sum, residual) = (sum?, residual?);
        on.gemm(1.0, [x.block, weights.block], 0.0, sum.block)?;
        on.gemm(1.0, [b, weights.block], 0.0, residual.block)?;
        on.gemm(-1.0, [a, sum.block], 1.0, residual.block)?;
        Ok(on.column_means(residual.block)?[0])
    })?;

    let mut pivots = vec![0_u32; a.rows];
    lu.pivots.download(bytemuck::cast_slice_mut(&mut pivots))?;
    let pivots = pivots.into_iter().map(|row| row as usize).collect();
    let lu = Lu { on, factors, vectors, pivots };
    Ok(Solution::of::<T>(x, estimate::<T>(&lu, a_mean, limit)?))
}

/// Makes `a`, which may be tall, its own L and U. Returns the pivots.
#[cfg(test)]
pub fn factor<D: Device>(on: &Accelerator<D>, a: Block) -> Result<Pooled<D>> {
    Factorisation::of(on, a).map(|lu| lu.pivots)
}

impl<'a, D: Device> Factorisation<'a, D> {
    fn of(on: &'a Accelerator<D>, a: Block) -> Result<Self> {
        let rows = |name, count: usize| on.pool.allocate(name, count * size_of::<u32>());
        let winners = || rows("the pivots' candidates", a.rows.div_ceil(ROWS_IN_A_MATCH) * PANEL);
        let lu = Self {
            on,
            a,
            pivots: rows("the pivots", a.cols)?,
            singular: on.flag()?,
            winners: [winners()?, winners()?],
            panel_u: on.allocate(PANEL, PANEL, a.precision)?,
        };
        lu.factor(0..a.cols)?;
        // A kernel sets it to 1 + a column that has no pivot.
        lu.singular.value()?.checked_sub(1).map_or(Ok(lu), |column| Err(singular(column)))
    }

    /// Factors these columns, from the diagonal down.
    fn factor(&self, cols: Range<usize>) -> Result<()> {
        let Self { on, a, .. } = *self;
        if cols.len() <= PANEL {
            self.choose_pivots(cols.clone())?;
            self.swap_rows(a, cols.clone())?;
            let panel = a.part(cols.start..a.rows, cols);
            let u = Pointer(self.panel_u.block.address);
            let arguments = [Int(panel.rows), Int(panel.cols), Matrix(panel), u];
            return on.run("factor_panel", a.precision, [1, 1, panel.rows], &arguments);
        }
        let middle = cols.start + if cols.len() > GROUP { GROUP } else { PANEL };
        let (left, right, below) = (cols.start..middle, middle..cols.end, middle..a.rows);
        self.factor(left.clone())?;
        let beside = a.part(left.clone(), right.clone());
        on.solve_triangle(Triangle::L, a.part(left.clone(), left.clone()), beside)?;
        on.gemm(-1.0, [a.part(below.clone(), left), beside], 1.0, a.part(below, right.clone()))?;
        self.factor(right)
    }

    /// Runs the rounds of the tournament, each on the winners of the last.
    fn choose_pivots(&self, cols: Range<usize>) -> Result<()> {
        let (mut count, mut entrants) = (self.a.rows - cols.start, 0);
        for winners in self.winners.iter().map(Pooled::address).cycle() {
            let arguments = [
                Int(count),
                Int(cols.start),
                Int(cols.len()),
                Matrix(self.a),
                Pointer(entrants),
                Pointer(winners),
                Pointer(self.panel_u.block.address),
                Pointer(self.pivots.address()),
                Pointer(self.singular.address()),
            ];
            self.on.run("choose_pivots", self.a.precision, [1, 1, count], &arguments)?;
            if count <= ROWS_IN_A_MATCH {
                break;
            }
            count = count / ROWS_IN_A_MATCH * PANEL + (count % ROWS_IN_A_MATCH).min(PANEL);
            entrants = winners;
        }
        Ok(())
    }

    fn swap_rows(&self, matrix: Block, rows: Range<usize>) -> Result<()> {
        let pivots = Pointer(self.pivots.address());
        let arguments = [Int(matrix.cols), Int(rows.start), Int(rows.end), Matrix(matrix), pivots];
        self.on.run("swap_rows", matrix.precision, [1, rows.len().min(1), matrix.cols], &arguments)
    }
}

impl<D: Device> Accelerator<D> {
    fn column_means(&self, matrix: Block) -> Result<Vec<f64>> {
        if matrix.rows == 0 || matrix.cols == 0 {
            return Ok(Vec::new());
        }
        let means = self.allocate(1, matrix.cols, Precision::F64)?;
        let arguments =
            [Int(matrix.rows), Int(matrix.cols), Matrix(matrix), Pointer(means.block.address)];
        self.run("column_means", matrix.precision, [1, 1, matrix.cols], &arguments)?;
        Ok(means.download::<f64>()?.into_iter().collect())
    }
}

impl<T: Element, D: Device> Factors<T> for Lu<'_, D> {
    fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    fn substitute(&self, x: &mut [T], transposed: bool) -> Result<()> {
        let column = self.on.upload(ArrayView1::from(&*x).insert_axis(Axis(1)))?;
        self.vectors.substitute(self.factors.block, transposed, column.block)?;
        x.iter_mut().zip(column.download::<T>()?).for_each(|(value, solved)| *value = solved);
        Ok(())
    }
}
