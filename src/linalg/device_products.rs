//! Products and layers of stacks, on a GPU or in the simulator. The tuned kernels take transposed
//! views, any leading dimension and a batch as they lie, so few stacks need a copy first.

use super::Activation;
use super::accelerator::Argument::{Int, Strided};
use super::accelerator::{Accelerator, Stored};
use super::stack::Stack;
use crate::device::{Bias, Call, Device};
use crate::types::Operand;
use crate::{Kernel, Precision, Result, Shape};

/// A matrix with fewer rows and columns than this would leave most of any tuned tile empty.
const TINY_SIDE: usize = 32;
/// Of k. A longer product gains more from split-K than it loses to an empty tile.
const TINY_DEPTH: usize = 4096;

/// An operand, and the copy that it points into, if any.
type Staged<D> = (Operand, Option<Stored<D>>);

impl<D: Device> Accelerator<D> {
    /// `input` is the type of A and B in the product, and `kernel` replaces `auto`.
    pub fn matmul_stacks(
        &self,
        input: Precision,
        kernel: Option<&'static Kernel>,
        stacks @ [a, b, c]: [&Stack; 3],
    ) -> Result<()> {
        let (count, [m, k], [_, n]) = (c.count(), a.sizes(), b.sizes());
        let (shape, sums) = (Shape::new(m, n, k)?, input.accumulator());
        let needs_rounding = input != sums && [a.precision, b.precision] != [input; 2];
        if count > 1
            && m.max(n) < TINY_SIDE
            && k < TINY_DEPTH
            && kernel.is_none()
            && !needs_rounding
        {
            let arguments =
                [Int(count), Int(m), Int(n), Int(k), Strided(a), Strided(b), Strided(c)];
            return self.run("gemm_stack", sums, [count, m, n], &arguments);
        }
        Stack::batches(stacks).try_for_each(|[a, b, c]| {
            let (a, b) = (self.staged_as(&a, input)?, self.staged_as(&b, input)?);
            self.fill(&c, Call::new(shape, input, [a.0, b.0, Operand::default()]), kernel)
        })
    }

    /// Each is one matrix.
    pub fn layer_of_stacks(
        &self,
        [w, x, bias, y]: [&Stack; 4],
        activation: Activation,
    ) -> Result<()> {
        let ([m, k], [_, n], sums) = (w.sizes(), x.sizes(), y.precision.accumulator());
        let input = if [w.precision, x.precision] == [y.precision; 2] { y.precision } else { sums };
        let (w, x) = (self.staged_as(w, input)?, self.staged_as(x, input)?);
        let (bias, _copy) = self.staged_as(bias, sums)?;
        let row_stride = if bias.transposed { 1 } else { bias.ld };
        let call = Call {
            bias: Some(Bias { address: bias.address, strides: [row_stride, 0] }),
            activation: Some(activation),
            ..Call::new(Shape::new(m, n, k)?, input, [w.0, x.0, Operand::default()])
        };
        self.fill(y, call, None)
    }

    /// `batch`, in the type in which a product in `input` reads it.
    fn staged_as(&self, batch: &Stack, input: Precision) -> Result<Staged<D>> {
        if let Some(operand) = batch.as_operand(input.stored()) {
            return Ok((operand, None));
        }
        let distinct = batch.without_repeats();
        let copy = match input.bytes() == 2 && batch.precision != input {
            // Only this notices an overflow.
            true => self.round(self.staged(&distinct, Precision::F32)?.0, input)?,
            false => self.gather(&distinct, input.stored())?,
        };
        Ok((copy.block.as_batch(distinct.count()), Some(copy)))
    }

    /// Runs `call` with `batch` as its C, through a copy if it must.
    fn fill(&self, batch: &Stack, call: Call, kernel: Option<&'static Kernel>) -> Result<()> {
        let (count, sums) = (batch.count(), call.precision.accumulator());
        let is_narrow = batch.precision.bytes() == 2 && sums == Precision::F32;
        let output = if is_narrow { batch.precision } else { sums };
        let call = Call { batch: count, output, ..call };
        if let Some(c) = batch.as_operand(output).filter(|c| !c.transposed) {
            return self.enqueue(kernel, Call { c, ..call });
        }
        let result = self.allocate(count * call.shape.m, call.shape.n, output)?;
        self.enqueue(kernel, Call { c: result.block.as_batch(count), ..call })?;
        self.copy(&Stack::cut_from(result.block, count), batch)
    }
}
