//! Empties the L2 cache, with `kernels/support/flush_l2.cu`.

use cust::memory::DeviceBuffer;

use super::errors::{self, Explain};
use super::{Gpu, driver};
use crate::device::{Device, LoadedKernel};
use crate::{ErrorKind, Precision, Result, Shape, kernel};

const VECTOR_BYTES: usize = 16;

pub struct Flush {
    /// `None` on a card or driver that is too old for our kernels, where only cuBLAS is timed.
    kernel: Option<LoadedKernel<Gpu>>,
    /// Twice the size of L2, so that reading it evicts everything else.
    zeros: DeviceBuffer<u8>,
}

impl Flush {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let kernel = LoadedKernel::load(gpu, kernel::helper("flush_l2", Precision::F32));
        let kernel = match kernel {
            Err(error) if error.kind() == ErrorKind::Unavailable => None,
            other => Some(other?),
        };
        let zeros = DeviceBuffer::zeroed(2 * gpu.l2_bytes).trying_to("flush the L2 cache")?;
        Ok(Self { kernel, zeros })
    }

    pub fn enqueue(&self, gpu: &Gpu) -> Result<()> {
        let Some(kernel) = &self.kernel else {
            let (address, stream) = (Gpu::address(&self.zeros), gpu.stream.as_inner().cast());
            // SAFETY: the buffer outlives the stream's work, and holds zeros already.
            let code = unsafe { driver::cuMemsetD8Async(address, 0, self.zeros.len(), stream) };
            return errors::check(code, "flush the L2 cache");
        };
        let count = self.zeros.len() / VECTOR_BYTES;
        let launch = kernel.tiling.launch(Shape { m: 1, n: count, k: 0 }, 1, 1);
        let address = Gpu::address(&self.zeros).to_le_bytes().to_vec();
        kernel.launch(gpu, launch, &[address, (count as i32).to_le_bytes().to_vec()])
    }
}
