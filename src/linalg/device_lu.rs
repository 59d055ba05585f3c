//! `solve` on a GPU: the recursion of `cpu_lu.rs`, with a kernel at each leaf. Only vectors come
//! back to the host: the pivots, the column means, and those that estimate the condition number.

use std::ops::Range;

use ndarray::{ArrayView1, Axis};

use super::accelerator::Argument::{Int, Matrix, Pointer};
use super::accelerator::{Accelerator, Block, Stored};
use super::condition::{Factors, conclude, finite_mean, singular};
use super::cpu_lu::Triangle;
use super::{Element, Solution};
use crate::device::Device;
use crate::{Precision, Result};

/// As in kernels/real.cuh. Every split is at a multiple of it, so every part is 16-byte aligned.
const PANEL: usize = 32;

struct Lu<'a, D: Device> {
    on: &'a Accelerator<D>,
    /// L and U, and the same transposed.
    factors: [Stored<D>; 2],
    pivots: Vec<usize>,
}

pub fn solve<T: Element, D: Device>(
    on: &Accelerator<D>,
    a: Block,
    b: Block,
) -> Result<Solution<Stored<D>>> {
    let n = a.rows;
    let a_mean = finite_mean(on.column_means(a)?, "A")?;
    finite_mean(on.column_means(b)?, "b")?;

    // After the pivots comes 1 + the first column that has none.
    let (mut found, mut pivots) =
        (vec![0_u32; n + 1], on.pool.allocate("the pivots", 4 * (n + 1))?);
    pivots.upload(bytemuck::cast_slice(&found))?;
    let (factors, pivots_at) = (on.convert(a, a.precision)?, pivots.address());
    on.factor(factors.block, 0..n, pivots_at)?;
    pivots.download(bytemuck::cast_slice_mut(&mut found))?;
    if let Some(column @ 1..) = found.pop() {
        return Err(singular(column as usize - 1));
    }

    let x = on.convert(b, b.precision)?;
    on.swap_rows(x.block, 0..n, 0..0, pivots_at)?;
    Triangle::both(false)
        .into_iter()
        .try_for_each(|triangle| on.solve_triangle(triangle, factors.block, x.block))?;
    let (means, transposed) = (on.column_means(x.block)?, on.transpose(factors.block)?);
    let lu = Lu {
        on,
        factors: [factors, transposed],
        pivots: found.into_iter().map(|row| row as usize).collect(),
    };
    conclude::<T, _>(x, means, a_mean, &lu)
}

impl<D: Device> Accelerator<D> {
    fn column_means(&self, matrix: Block) -> Result<Vec<f64>> {
        if matrix.rows == 0 || matrix.cols == 0 {
            return Ok(Vec::new());
        }
        let means = self.allocate(1, matrix.cols, Precision::F64)?;
        let arguments =
            [Int(matrix.rows), Int(matrix.cols), Matrix(matrix), Pointer(means.block.address)];
        self.run("column_means", matrix.precision, [1, matrix.cols], &arguments)?;
        Ok(means.download::<f64>()?.into_iter().collect())
    }

    /// Factors these columns, from the diagonal down.
    fn factor(&self, a: Block, cols: Range<usize>, pivots: u64) -> Result<()> {
        if cols.len() <= PANEL {
            let arguments =
                [Int(a.rows), Int(cols.start), Int(cols.len()), Matrix(a), Pointer(pivots)];
            self.run("factor_panel", a.precision, [1, cols.len()], &arguments)?;
            return self.swap_rows(a, cols.clone(), cols, pivots);
        }
        let middle = cols.start + (cols.len() / 2).next_multiple_of(PANEL);
        let (left, right, below) = (cols.start..middle, middle..cols.end, middle..a.rows);
        self.factor(a, left.clone(), pivots)?;
        let beside = a.part(left.clone(), right.clone());
        self.solve_triangle(Triangle::L, a.part(left.clone(), left.clone()), beside)?;
        self.gemm(-1.0, a.part(below.clone(), left), beside, 1.0, a.part(below, right.clone()))?;
        self.factor(a, right, pivots)
    }

    fn swap_rows(
        &self,
        matrix: Block,
        rows: Range<usize>,
        skip: Range<usize>,
        pivots: u64,
    ) -> Result<()> {
        let arguments = [
            Int(matrix.cols),
            Int(rows.start),
            Int(rows.end),
            Int(skip.start),
            Int(skip.end),
            Matrix(matrix),
            Pointer(pivots),
        ];
        self.run("swap_rows", matrix.precision, [rows.len().min(1), matrix.cols], &arguments)
    }

    /// Makes `x` the solution of `matrix`·x = x.
    fn solve_triangle(&self, triangle: Triangle, matrix: Block, x: Block) -> Result<()> {
        if x.rows <= PANEL {
            let arguments = [
                Int(x.rows),
                Int(x.cols),
                Int(triangle.upper.into()),
                Int(triangle.unit.into()),
                Matrix(matrix),
                Matrix(x),
            ];
            return self.run("solve_triangle", x.precision, [x.rows.min(1), x.cols], &arguments);
        }
        let [first, second] = triangle.halves(x.rows, PANEL);
        let [solved, rest] = [&first, &second].map(|rows| x.part(rows.clone(), 0..x.cols));
        self.solve_triangle(triangle, matrix.part(first.clone(), first.clone()), solved)?;
        self.gemm(-1.0, matrix.part(second.clone(), first), solved, 1.0, rest)?;
        self.solve_triangle(triangle, matrix.part(second.clone(), second), rest)
    }
}

impl<T: Element, D: Device> Factors<T> for Lu<'_, D> {
    fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    fn substitute(&self, x: &mut [T], transposed: bool) -> Result<()> {
        let column = self.on.upload(ArrayView1::from(&*x).insert_axis(Axis(1)))?;
        for triangle in Triangle::both(transposed) {
            self.on.solve_triangle(
                triangle,
                self.factors[usize::from(transposed)].block,
                column.block,
            )?;
        }
        x.iter_mut().zip(column.download::<T>()?).for_each(|(value, solved)| *value = solved);
        Ok(())
    }
}
