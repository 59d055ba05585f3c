//! Triangular systems on a GPU. Many right-hand sides leave nearly all the arithmetic to the matrix
//! product. One has too little for that, and takes a single launch.

use super::accelerator::Argument::{Int, Matrix, Pointer};
use super::accelerator::{Accelerator, Block, Flag};
use super::triangle::Triangle;
use crate::Result;
use crate::device::Device;

/// As in kernels/include/triangle.cuh.
const SIDE: usize = 64;

impl<D: Device> Accelerator<D> {
    /// Makes `x` the solution of `matrix`·x = x.
    pub fn solve_triangle(&self, triangle: Triangle, matrix: Block, x: Block) -> Result<()> {
        if x.rows <= SIDE {
            let [upper, unit] = [triangle.upper, triangle.unit].map(|is| Int(is.into()));
            let arguments = [Int(x.rows), upper, unit, Matrix(matrix), Int(x.cols), Matrix(x)];
            return self.run("solve_triangle", x.precision, [1, x.rows.min(1), x.cols], &arguments);
        }
        let [first, second] = triangle.halves(x.rows, SIDE);
        let [solved, rest] = [&first, &second].map(|rows| x.part(rows.clone(), 0..x.cols));
        self.solve_triangle(triangle, matrix.part(first.clone(), first.clone()), solved)?;
        self.gemm(-1.0, [matrix.part(second.clone(), first), solved], 1.0, rest)?;
        self.solve_triangle(triangle, matrix.part(second.clone(), second), rest)
    }
}

/// Runs solve_vector.cu.
pub struct VectorSolver<'a, D: Device> {
    on: &'a Accelerator<D>,
    /// Each launch leaves them zero for the next.
    counters: [Flag<D>; 2],
}

impl<'a, D: Device> VectorSolver<'a, D> {
    pub fn new(on: &'a Accelerator<D>) -> Result<Self> {
        Ok(Self { on, counters: [on.flag()?, on.flag()?] })
    }

    /// Makes the column `x` the solution for L·U, or for its transpose. `factors` holds both.
    pub fn substitute(&self, factors: Block, transposed: bool, x: Block) -> Result<()> {
        Triangle::both(transposed).into_iter().try_for_each(|Triangle { upper, unit }| {
            let [upper, unit, transposed] = [upper, unit, transposed].map(|is| Int(is.into()));
            let [started, solved] = self.counters.each_ref().map(|own| Pointer(own.address()));
            let arguments =
                [Int(x.rows), upper, unit, Matrix(factors), transposed, Matrix(x), started, solved];
            self.on.run("solve_vector", x.precision, [1, 1, x.rows], &arguments)
        })
    }
}
