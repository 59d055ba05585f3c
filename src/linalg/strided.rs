//! For the Python package alone, so it may change in any release: the operations on stacks of
//! matrices, in memory that the caller manages.
//!
//! The stacks of one call have the same leading axes, and none is empty.

use std::any::Any;

use super::backend::{Backend, dispatch};
pub use super::condition::Doubt;
pub use super::cpu_stacks::{matmul as matmul_on_cpu, solve as solve_on_cpu};
pub use super::host_memory::check_room_for_a_thread;
pub use super::interrupt::interruptible;
pub use super::on_cpu::layer as layer_on_cpu;
pub use super::stack::Stack;
use super::{Activation, Engine};
pub use crate::cpu::Exceptions;
use crate::device::Device;
use crate::{Kernel, Precision, Result, Shape};

/// Device memory, which goes back to its pool when this is dropped.
pub struct Allocation {
    /// Where it starts.
    pub address: u64,
    _buffer: Box<dyn Any>,
}

/// A GPU, or the simulator. Its methods take addresses, so a wrong one is a fault on the device.
pub struct RawDevice(Engine);

/// Like `dispatch`, for an engine that is never the CPU.
macro_rules! on_device {
    ($raw:expr, $accelerator:pat => $work:expr) => {
        dispatch!($raw.0.backend, Cpu => unreachable!("it is a device"), $accelerator => $work)
    };
}

impl RawDevice {
    /// As [`Engine::gpu`].
    pub fn gpu() -> Result<Self> {
        Engine::gpu().map(Self)
    }

    /// As [`Engine::simulator`].
    pub fn simulator() -> Self {
        Self(Engine::simulator())
    }

    /// For its name and its warnings.
    pub fn engine(&self) -> &Engine {
        &self.0
    }

    /// Whether a driver is installed. Finding out does not start it.
    #[cfg(feature = "cuda")]
    pub fn has_driver() -> bool {
        crate::Gpu::has_driver()
    }

    /// The driver's number for the GPU.
    #[cfg(feature = "cuda")]
    pub fn ordinal(&self) -> Result<usize> {
        crate::Gpu::chosen_index()
    }

    /// The simulator's counts since the last call.
    pub fn take_counts(&self) -> impl serde::Serialize + use<> {
        self.0.take_counters()
    }

    /// Its contents are undefined.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        on_device!(self, accelerator => {
            let buffer = accelerator.allocate_bytes(&format!("an array of {bytes} bytes"), bytes)?;
            Ok(Allocation { address: buffer.address(), _buffer: Box::new(buffer) })
        })
    }

    /// Gives idle memory back to the driver.
    pub fn free_idle(&self) {
        on_device!(self, accelerator => accelerator.free_idle())
    }

    /// Copies from the host.
    pub fn upload(&self, from: &[u8], to: u64) -> Result<()> {
        on_device!(self, accelerator => accelerator.device().copy_to_device(from, to))
    }

    /// Copies to the host, once the earlier work is done.
    pub fn download(&self, from: u64, to: &mut [u8]) -> Result<()> {
        on_device!(self, accelerator => accelerator.device().copy_to_host(from, to))
    }

    /// Waits for all the work that this process has given the device, on any stream.
    pub fn synchronize(&self) -> Result<()> {
        on_device!(self, accelerator => accelerator.device().synchronize())
    }

    /// C = A·B, with A and B in `input`, by `kernel` or else by `auto`.
    pub fn matmul(
        &self,
        input: Precision,
        kernel: Option<&'static Kernel>,
        stacks: [&Stack; 3],
    ) -> Result<()> {
        let (count, [m, k], [_, n]) = (stacks[2].count(), stacks[0].sizes(), stacks[1].sizes());
        self.check_size([count, m, n, k])?;
        on_device!(self, accelerator => accelerator.matmul_stacks(input, kernel, stacks))
    }

    /// Makes the last the solution of A·x = b. `limit` is a condition number that must be reported.
    pub fn solve(&self, stacks: [&Stack; 3], limit: f64) -> Result<Vec<Doubt>> {
        let (count, [n, sides]) = (stacks[2].count(), stacks[2].sizes());
        self.check_size([count, n, n.max(sides), n])?;
        on_device!(self, accelerator => accelerator.solve_stacks(stacks, limit))
    }

    /// Makes the last activation(W·x + bias).
    pub fn layer(&self, matrices: [&Stack; 4], activation: Activation) -> Result<()> {
        let ([m, k], [_, n]) = (matrices[0].sizes(), matrices[1].sizes());
        self.check_size([1, m, n, k])?;
        on_device!(self, accelerator => accelerator.layer_of_stacks(matrices, activation))
    }

    fn check_size(&self, [count, m, n, k]: [usize; 4]) -> Result<()> {
        // The kernels count the rows of a whole stack in an `int`.
        self.0.check_size(Shape::new(count.saturating_mul(m), n, k)?)
    }
}
