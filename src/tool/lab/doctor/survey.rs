//! Which GPUs there are, and what loads on the chosen one. Nothing is launched, but a broken driver
//! can hang or crash, so it is done in a child process.

use serde::{Deserialize, Serialize};

use crate::device::GpuInfo;
use crate::tool::lab::Machine;
use crate::tool::lab::worker;
use crate::{Error, Kernel, ladder};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub gpus: Vec<GpuInfo>,
    /// Which of them is in use.
    pub gpu_index: Option<usize>,
    pub driver_is_stub: bool,
    pub cublas: Option<FoundCublas>,
    pub no_cublas: Option<Error>,
    pub rungs: Vec<Rung>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FoundCublas {
    pub file: String,
    /// Known only after cuBLAS has been initialised, which needs a GPU.
    pub version: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rung {
    pub name: String,
    pub not_on_gpu: Option<Error>,
}

fn rungs(why_not: impl Fn(&'static Kernel) -> Option<Error>) -> Vec<Rung> {
    ladder().map(|rung| Rung { name: rung.name().to_owned(), not_on_gpu: why_not(rung) }).collect()
}

/// The body of the worker that [`Survey::take`] starts.
pub fn serve() {
    #[cfg(feature = "cuda")]
    worker::reply_once(Survey::in_this_process());
}

impl Survey {
    /// Also gives `machine` its GPU, or the reason why it has none.
    pub fn take(machine: &mut Machine) -> Self {
        let (mut survey, gpu) =
            worker::run_once(&["--survey"]).unwrap_or_else(|error| (Self::default(), Err(error)));
        match gpu {
            Ok(gpu) => machine.gpu = Some(gpu),
            Err(error) => {
                survey.rungs = rungs(|_| Some(error.clone()));
                machine.no_gpu = Some(error);
            }
        }
        survey
    }

    #[cfg(feature = "cuda")]
    fn in_this_process() -> (Self, crate::Result<GpuInfo>) {
        use crate::device::{Gpu, Launcher, find_cublas};

        let mut survey =
            Self { gpus: Gpu::all(), driver_is_stub: Gpu::driver_is_stub(), ..Self::default() };
        let gpu = Gpu::open();
        let cublas = match &gpu {
            Ok(gpu) => {
                survey.gpu_index = Gpu::chosen_index().ok();
                survey.rungs = rungs(|rung| Launcher::load(gpu, rung).err());
                gpu.cublas().map(|cublas| (cublas.file.clone(), Some(cublas.version.clone())))
            }
            Err(_) => find_cublas(|_| Ok(())).map(|(file, ())| (file, None)),
        };
        match cublas {
            Ok((file, version)) => survey.cublas = Some(FoundCublas { file, version }),
            Err(error) => survey.no_cublas = Some(error),
        }
        (survey, gpu.map(|gpu| gpu.info().clone()))
    }
}
