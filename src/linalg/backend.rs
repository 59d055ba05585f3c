//! The places where `linalg` computes, and the one dispatch on them.

use std::rc::Rc;

use super::accelerator::Accelerator;
use crate::Result;
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::Simulator;

/// More than any one operation needs.
const MAX_IDLE_BUFFERS: usize = 32;

#[derive(Clone)]
pub enum Backend {
    Cpu,
    #[cfg(feature = "cuda")]
    Gpu(Rc<Accelerator<Gpu>>),
    Simulator(Rc<Accelerator<Simulator>>),
}

/// Runs the first arm on the CPU, and the second on the GPU or the simulator. It is a macro because
/// the second arm is compiled for each type of device.
macro_rules! dispatch {
    ($backend:expr, Cpu => $on_cpu:expr, $accelerator:pat => $on_device:expr $(,)?) => {
        match &$backend {
            Backend::Cpu => $on_cpu,
            #[cfg(feature = "cuda")]
            Backend::Gpu($accelerator) => $on_device,
            Backend::Simulator($accelerator) => $on_device,
        }
    };
}
pub(super) use dispatch;

impl Backend {
    pub fn gpu() -> Result<Self> {
        #[cfg(feature = "cuda")]
        {
            let accelerator = Accelerator::new(Gpu::open()?, MAX_IDLE_BUFFERS);
            accelerator.try_loading()?;
            Ok(Self::Gpu(Rc::new(accelerator)))
        }
        #[cfg(not(feature = "cuda"))]
        Err(crate::Error::new(
            crate::ErrorKind::NoGpu,
            "this gemmlab was built without its `cuda` feature",
        ))
    }

    /// No buffer is reused, since that would hide a read of uninitialised memory.
    pub fn simulator() -> Self {
        Self::Simulator(Rc::new(Accelerator::new(Simulator::default(), 0)))
    }

    /// Whether both are the same device, with the same memory.
    pub fn is_same_device(&self, other: &Self) -> bool {
        match (self, other) {
            #[cfg(feature = "cuda")]
            (Self::Gpu(own), Self::Gpu(other)) => Rc::ptr_eq(own, other),
            (Self::Simulator(own), Self::Simulator(other)) => Rc::ptr_eq(own, other),
            _ => false,
        }
    }
}
