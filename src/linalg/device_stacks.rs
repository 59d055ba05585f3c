//! The operations on stacks, on a GPU or in the simulator. Small matrices share one launch, and
//! large ones, which each fill the card, take turns.

use super::accelerator::Argument::{Int, Matrix, Pointer, Strided};
use super::accelerator::{Accelerator, Block, Stored};
use super::stack::Stack;
use super::{Activation, device_lu};
use crate::device::Device;
use crate::{Kernel, Precision, Result, Shape};

/// The multiply-adds of a product that takes several times as long as its launch.
const LARGE_PRODUCT: usize = 512 * 512 * 512;
/// From here the matrix products of a blocked LU should outweigh its many launches.
const LARGE_SYSTEM: usize = 256;

/// A matrix as the products take it, and the copy that this needed, if any.
type Staged<D> = (Block, Option<Stored<D>>);

impl<D: Device> Accelerator<D> {
    /// `input` is the type of A and B in the product, and `kernel` replaces `auto`.
    pub fn matmul_stacks(
        &self,
        input: Precision,
        kernel: Option<&'static Kernel>,
        [a, b, c]: [&Stack; 3],
    ) -> Result<()> {
        let (count, [m, k], [_, n]) = (c.count(), a.sizes(), b.sizes());
        let (shape, precision) = (Shape::new(m, n, k)?, input.accumulator());
        let is_small = shape.flops() < 2 * LARGE_PRODUCT as u64;
        if count > 1 && is_small && kernel.is_none() && input == precision {
            let arguments =
                [Int(count), Int(m), Int(n), Int(k), Strided(a), Strided(b), Strided(c)];
            return self.run("gemm_stack", precision, [count, m, n], &arguments);
        }
        a.matrices().zip(b.matrices()).zip(c.matrices()).try_for_each(|((a, b), c)| {
            let (a, b) = (self.staged(&a, precision)?, self.staged(&b, precision)?);
            self.fill(&c, precision, |c| self.gemm_in(input, kernel, 1.0, [a.0, b.0], 0.0, c))
        })
    }

    /// In f64, whatever their types. Only a pivot of zero is an error.
    pub fn solve_stacks(&self, [a, b, x]: [&Stack; 3]) -> Result<()> {
        let (count, [n, sides]) = (x.count(), x.sizes());
        if count == 1 || n > LARGE_SYSTEM {
            return a.matrices().zip(b.matrices()).zip(x.matrices()).try_for_each(|((a, b), x)| {
                let (a, b) = (self.gather(&a, Precision::F64)?, self.gather(&b, Precision::F64)?);
                device_lu::solve_in_place(self, a.block, b.block)?;
                self.copy(&b.block.into(), &x)
            });
        }
        let (a, b) = (self.gather(a, Precision::F64)?, self.gather(b, Precision::F64)?);
        let flag = self.flag()?;
        let arguments =
            [Int(n), Int(sides), Matrix(a.block), Matrix(b.block), Pointer(flag.address())];
        self.run("solve_stack", Precision::F64, [1, 1, count], &arguments)?;
        self.copy(&Stack::cut_from(b.block, count), x)?;
        device_lu::check_pivots(&flag)
    }

    /// Each is one matrix.
    pub fn layer_of_stacks(
        &self,
        [w, x, bias, y]: [&Stack; 4],
        activation: Activation,
    ) -> Result<()> {
        let precision = y.precision.accumulator();
        let [w, x, bias] = [w, x, bias].map(|matrix| self.staged(matrix, precision));
        let (w, x, bias) = (w?, x?, bias?);
        self.fill(y, precision, |y| self.layer([w.0, x.0, bias.0], activation, y))
    }

    fn staged(&self, matrix: &Stack, precision: Precision) -> Result<Staged<D>> {
        match matrix.as_block(precision) {
            Some(block) => Ok((block, None)),
            None => self.gather(matrix, precision).map(|copy| (copy.block, Some(copy))),
        }
    }

    /// Has `compute` write `matrix`, through a copy if it must.
    fn fill(
        &self,
        matrix: &Stack,
        precision: Precision,
        compute: impl FnOnce(Block) -> Result<()>,
    ) -> Result<()> {
        if let Some(block) = matrix.as_block(precision) {
            return compute(block);
        }
        let [rows, cols] = matrix.sizes();
        let result = self.allocate(rows, cols, precision)?;
        compute(result.block)?;
        self.copy(&result.block.into(), matrix)
    }
}
