//! Empties the L2 cache, with `kernels/flush_l2.cu`.

use cust::memory::DeviceBuffer;

use super::Gpu;
use super::errors::Explain;
use crate::device::{Device, LoadedKernel};
use crate::{Precision, Result, Shape, kernel};

const VECTOR_BYTES: usize = 16;

pub struct Flush {
    kernel: LoadedKernel<Gpu>,
    /// Twice the size of L2, so that reading it evicts everything else.
    zeros: DeviceBuffer<u8>,
}

impl Flush {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let kernel = LoadedKernel::load(gpu, kernel::helper("flush_l2", Precision::F32))?;
        let zeros = DeviceBuffer::zeroed(2 * gpu.l2_bytes).trying_to("flush the L2 cache")?;
        Ok(Self { kernel, zeros })
    }

    pub fn enqueue(&self, gpu: &Gpu) -> Result<()> {
        let count = self.zeros.len() / VECTOR_BYTES;
        let launch = self.kernel.tiling.launch(Shape { m: 1, n: count, k: 0 }, 1, 1);
        let address = Gpu::address(&self.zeros).to_le_bytes().to_vec();
        self.kernel.launch(gpu, launch, &[address, (count as i32).to_le_bytes().to_vec()])
    }
}
