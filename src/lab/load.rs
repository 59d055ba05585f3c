//! Loads a contender as a `Gemm` on a device.

use std::rc::Rc;

use crate::auto::Auto;
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::{Device, Gemm, Launcher, Simulator};
use crate::kernel::products;
use crate::{Contender, Error, ErrorKind, Kernel, Precision, Result};

pub struct Loaded<'a, D> {
    pub gemm: Rc<dyn Gemm<D> + 'a>,
    /// Such as `nvcc 12.2` or `cuBLAS 12.2.5`.
    pub toolkit: String,
}

impl<'a, D: Device + 'a> Loaded<'a, D> {
    fn kernel(device: &D, kernel: &Kernel) -> Result<Self> {
        let launcher = Launcher::load(device, kernel)?;
        Ok(Self { toolkit: format!("nvcc {}", launcher.kernel.nvcc), gemm: Rc::new(launcher) })
    }

    fn auto(auto: Auto<D>) -> Self {
        Self { toolkit: format!("nvcc {}", auto.nvcc()), gemm: Rc::new(auto) }
    }
}

impl Loaded<'_, Simulator> {
    pub fn in_simulator(simulator: &Simulator, contender: Contender) -> Result<Self> {
        match contender {
            Contender::Kernel(kernel) => Self::kernel(simulator, kernel),
            // Here a deadlock is only a finding, so every rung may be chosen.
            Contender::Auto(precision) => {
                Auto::among(simulator, precision, products()).map(Self::auto)
            }
            _ => Err(Error::new(
                ErrorKind::Unavailable,
                "this contender does not run in the simulator",
            )),
        }
    }
}

#[cfg(feature = "cuda")]
impl<'a> Loaded<'a, Gpu> {
    pub fn on_gpu(gpu: &'a Gpu, contender: Contender) -> Result<Self> {
        match contender {
            Contender::Cpu(..) | Contender::Operation { .. } => {
                Err(Error::new(ErrorKind::Usage, format!("{contender} is not a product on a GPU")))
            }
            Contender::Kernel(kernel) => Self::kernel(gpu, kernel),
            Contender::Auto(precision) => Auto::cautious(gpu, precision)
                .map(|auto| Self::auto(auto.with_skipped_kernel_warning(gpu))),
            Contender::Cublas(precision @ (Precision::Bf16 | Precision::Tf32)) if gpu.sm() < 80 => {
                Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("this GPU's tensor cores have no {precision} support"),
                ))
            }
            Contender::Cublas(_) => gpu.cublas().map(|cublas| Self {
                toolkit: format!("cuBLAS {}", cublas.version),
                gemm: Rc::new(cublas),
            }),
        }
    }
}
