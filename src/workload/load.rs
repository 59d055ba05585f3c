//! Loads a contender as a `Gemm` on a device.

use std::rc::Rc;

use crate::auto::Auto;
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::{Device, Gemm, Launcher, Simulator};
use crate::kernel::Split;
use crate::{Contender, Error, Kernel, Precision, Result};

pub struct Loaded<'a, D: Device> {
    pub gemm: Rc<dyn Gemm<D> + 'a>,
    /// Such as `nvcc 12.2` or `cuBLAS 12.2.5`.
    pub toolkit: String,
    /// The same as `gemm`, for one of our kernels.
    launcher: Option<Rc<Launcher<D>>>,
    pub takes_any_form: bool,
}

impl<'a, D: Device + 'a> Loaded<'a, D> {
    fn kernel(device: &D, kernel: &Kernel) -> Result<Self> {
        let launcher = Rc::new(Launcher::load(device, kernel)?);
        let toolkit = format!("nvcc {}", launcher.kernel.nvcc);
        Ok(Self {
            gemm: launcher.clone(),
            toolkit,
            launcher: Some(launcher),
            takes_any_form: kernel.is_tuned(),
        })
    }

    fn auto(auto: Auto<D>) -> Self {
        Self {
            toolkit: format!("nvcc {}", auto.nvcc()),
            gemm: Rc::new(auto),
            launcher: None,
            takes_any_form: true,
        }
    }

    pub fn has_split_k(&self) -> bool {
        self.launcher.as_ref().is_some_and(|launcher| launcher.kernel.tiling.split_k_unit > 0)
    }

    /// `auto` and cuBLAS choose for themselves.
    pub fn with_split(&self, split: Split) -> Rc<dyn Gemm<D> + 'a> {
        match &self.launcher {
            Some(launcher) => Rc::new((launcher.clone(), split)),
            None => self.gemm.clone(),
        }
    }
}

impl Loaded<'_, Simulator> {
    pub fn in_simulator(simulator: &Simulator, contender: Contender) -> Result<Self> {
        match contender {
            Contender::Kernel(kernel) => Self::kernel(simulator, kernel),
            Contender::Auto(precision) => Auto::new(simulator, precision).map(Self::auto),
            _ => Err(Error::unavailable("this contender does not run in the simulator")),
        }
    }
}

#[cfg(feature = "cuda")]
impl<'a> Loaded<'a, Gpu> {
    pub fn on_gpu(gpu: &'a Gpu, contender: Contender) -> Result<Self> {
        match contender {
            Contender::Kernel(kernel) => Self::kernel(gpu, kernel),
            Contender::Auto(precision) => Auto::new(gpu, precision).map(Self::auto),
            Contender::Cublas(precision @ (Precision::Bf16 | Precision::Tf32)) if gpu.sm() < 80 => {
                Err(Error::unavailable(format!(
                    "this GPU's tensor cores have no {precision} support"
                )))
            }
            Contender::Cublas(_) => gpu.cublas().map(|cublas| Self {
                toolkit: format!("cuBLAS {}", cublas.version),
                gemm: Rc::new(cublas),
                launcher: None,
                takes_any_form: true,
            }),
            _ => Err(Error::usage(format!("{contender} is not a product on a GPU"))),
        }
    }
}
