//! Places where PTX runs: a GPU or the simulator, behind one small trait.

mod call;
mod choice;
#[cfg(feature = "cuda")]
mod gpu;
mod helpers;
mod launcher;
mod loaded;
mod operands;
mod simulator;
#[cfg(test)]
mod tests;
mod time_limit;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use call::{Bias, Call};
pub use choice::Choice;
#[cfg(feature = "cuda")]
pub use gpu::{Gpu, find_cublas};
pub use helpers::Helpers;
pub use launcher::{Launcher, Plan};
pub use loaded::LoadedKernel;
pub use operands::{Gemm, Operands, encode_operand};
pub use simulator::Simulator;
pub use time_limit::TimeLimit;

use crate::Result;
use crate::types::{Launch, TensorMap};

/// The variable that chooses among several GPUs.
pub const GPU_INDEX: &str = "GEMMLAB_GPU_INDEX";

pub trait Device {
    /// Frees its memory when dropped.
    type Buffer;
    type Function;

    /// The compute capability: 80 for 8.0.
    fn sm(&self) -> u32;
    fn multiprocessors(&self) -> u32;

    /// `name` is for messages.
    fn allocate(&self, name: &str, bytes: usize) -> Result<Self::Buffer>;
    fn address(buffer: &Self::Buffer) -> u64;
    fn copy_to_device(&self, from: &[u8], to: u64) -> Result<()>;
    /// Waits for earlier launches.
    fn copy_to_host(&self, from: u64, to: &mut [u8]) -> Result<()>;
    /// Waits for all of this process's work, on other libraries' streams too.
    fn synchronize(&self) -> Result<()>;

    fn upload(&self, from: &[u8], to: &mut Self::Buffer) -> Result<()> {
        self.copy_to_device(from, Self::address(to))
    }

    fn download(&self, from: &Self::Buffer, to: &mut [u8]) -> Result<()> {
        self.copy_to_host(Self::address(from), to)
    }

    /// `map` as a kernel's parameter.
    fn encode(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]>;

    fn load(&self, code: &Code) -> Result<Self::Function>;
    /// May return before the kernel has run. `arguments` holds the bytes of each parameter.
    fn launch(
        &self,
        function: &Self::Function,
        launch: Launch,
        arguments: &[Vec<u8>],
    ) -> Result<()>;

    /// False if it only lists its launches, and so has no results to test.
    fn computes(&self) -> bool {
        true
    }

    /// Makes the next wait for the launches so far fail once it has lasted for `limit`. The
    /// simulator finds a hang by itself.
    fn watch(&self, _limit: TimeLimit) {}
}

/// One kernel's PTX, to be loaded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Code {
    pub ptx: Cow<'static, str>,
    /// What ptxas made of it for this card, which saves the driver from compiling it. May be empty.
    #[serde(skip)]
    pub cubin: &'static [u8],
    pub entry: String,
    /// The build's name, for one of our own kernels.
    #[serde(skip)]
    pub name: &'static str,
    /// The source file, and the release of nvcc that compiled it, for messages.
    pub file: String,
    pub nvcc: String,
    /// For each thread, if known.
    pub registers: Option<u32>,
    pub dynamic_shared_bytes: u32,
}

/// What a GPU's sensors say, where it has them.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    /// Of the SMs.
    pub clock_mhz: Option<f64>,
    /// Of the whole board. Most cards since Ampere average it over a second.
    pub power_w: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GpuInfo {
    pub name: String,
    /// The compute capability: 80 for 8.0.
    pub sm: u32,
    pub multiprocessors: u32,
    pub memory_bytes: u64,
    /// Such as 535.216.01, if `nvidia-smi` says.
    pub driver: Option<String>,
    /// The newest CUDA release whose PTX the driver loads.
    pub driver_cuda: String,
    /// From the memory's clock and the width of its bus, if the driver gives them.
    pub dram_gb_per_s: Option<f64>,
}
