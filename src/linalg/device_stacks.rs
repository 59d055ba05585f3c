//! The operations on stacks, on a GPU or in the simulator. Small matrices share one launch, and
//! large ones, which each fill the card, take turns.

use ndarray::Array2;

use super::accelerator::Argument::{Int, Matrix, Pointer, Strided};
use super::accelerator::{Accelerator, Block, Stored};
use super::condition::{Doubt, Symptoms, probe};
use super::stack::Stack;
use super::{Activation, device_lu};
use crate::device::Device;
use crate::{Kernel, Precision, Result, Shape};

/// The multiply-adds of a product that takes several times as long as its launch.
const LARGE_PRODUCT: usize = 512 * 512 * 512;
/// From here the matrix products of a blocked LU should outweigh its many launches. It is
/// `MAX_N` in solve_stack.cu.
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

    /// In f64, whatever their types. Returns the doubtful systems: see [`Doubt::about`].
    pub fn solve_stacks(&self, [a, b, x]: [&Stack; 3], limit: f64) -> Result<Vec<Doubt>> {
        if x.count() > 1 && x.sizes()[0] <= LARGE_SYSTEM {
            return self.solve_small_systems([a, b, x], limit);
        }
        let mut doubts = Vec::new();
        for (index, ((a, b), x)) in a.matrices().zip(b.matrices()).zip(x.matrices()).enumerate() {
            let (a, b) = (self.staged(&a, Precision::F64)?, self.staged(&b, Precision::F64)?);
            let condition = device_lu::solve::<f64, D>(self, a.0, b.0, limit)
                .and_then(|found| self.copy(&found.x.block.into(), &x).map(|()| found.condition));
            doubts.extend(Doubt::about(index, condition, limit)?);
        }
        Ok(doubts)
    }

    fn solve_small_systems(&self, [a, b, x]: [&Stack; 3], limit: f64) -> Result<Vec<Doubt>> {
        let (count, [n, sides]) = (x.count(), x.sizes());
        let (a, b) = (self.gather(a, Precision::F64)?, self.gather(b, Precision::F64)?);
        let probes = Array2::from_shape_fn((1, n), |(_, row)| probe(row));
        let probes = self.upload(probes.view())?;
        let symptoms = self.allocate(count, 2, Precision::F64)?;
        let [probe, notes] = [&probes, &symptoms].map(|matrix| Pointer(matrix.block.address));
        let arguments = [Int(n), Int(sides), Matrix(a.block), Matrix(b.block), probe, notes];
        self.run("solve_stack", Precision::F64, [1, 1, count], &arguments)?;
        self.copy(&Stack::cut_from(b.block, count), x)?;
        let symptoms = symptoms.download::<f64>()?;
        let is_doubtful = |&index: &usize| {
            let (growth, sensitivity) = (symptoms[[index, 0]], symptoms[[index, 1]]);
            !Symptoms { growth, sensitivity }.are_harmless(n, limit)
        };
        Ok((0..count).filter(is_doubtful).map(|index| Doubt { index, condition: None }).collect())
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
