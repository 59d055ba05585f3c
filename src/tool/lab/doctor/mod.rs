//! Collects the facts about this machine that `problems.rs` draws conclusions from.

mod problems;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;

pub use self::problems::Problem;
use self::survey::Survey;
pub use self::survey::serve;
use crate::kernel::nvcc::{Nvcc, on_path, output_of};
use crate::tool::lab::Machine;

/// The variables that affect what gemmlab finds. No others go into a bug report.
const VARIABLES: [&str; 14] = [
    "CONDA_PREFIX",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "GEMMLAB_GPU_INDEX",
    "GEMMLAB_LIBCUBLAS",
    "GEMMLAB_LIBCUDA",
    "LD_LIBRARY_PATH",
    "LOADEDMODULES",
    "MATMUL_NUM_THREADS",
    "NVCC",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
];

#[derive(Serialize)]
pub struct Examination {
    pub os: &'static str,
    pub machine: Machine,
    #[serde(flatten)]
    pub survey: Survey,
    pub nvcc: Option<Compiler>,
    /// Why the nvcc that was found does not run.
    pub nvcc_error: Option<String>,
    /// An nvcc that is installed where gemmlab does not look.
    pub stray_nvcc: Option<PathBuf>,
    pub has_sbatch: bool,
    pub allocation: Option<Allocation>,
    pub variables: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
pub struct Compiler {
    pub path: String,
    pub release: (u32, u32),
    pub on_path: bool,
    /// Its error output, if it could not compile an empty kernel.
    pub failure: Option<String>,
}

#[derive(Serialize)]
pub struct Allocation {
    pub job: String,
    pub partition: Option<String>,
    pub nodes: Option<String>,
    pub memory_mb: Option<String>,
    /// As Slurm wrote it: a count, or a list of numbers.
    pub gpus: Option<String>,
    /// `salloc` can leave its shell on the login node.
    pub on_its_node: bool,
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

impl Examination {
    pub fn of_this_machine() -> Self {
        let mut machine = Machine::without_gpu();
        let survey = Survey::take(&mut machine);
        let found = Nvcc::find();
        Self {
            os: env::consts::OS,
            machine,
            survey,
            nvcc: found.as_ref().ok().and_then(Option::as_ref).map(Compiler::tried),
            stray_nvcc: matches!(found, Ok(None)).then(stray_nvcc).flatten(),
            nvcc_error: found.err(),
            has_sbatch: on_path("sbatch".as_ref()).is_some(),
            allocation: Allocation::current(),
            variables: VARIABLES.iter().filter_map(|&name| Some((name, variable(name)?))).collect(),
        }
    }
}

impl Compiler {
    fn tried(nvcc: &Nvcc) -> Self {
        let compile = || {
            let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
            let source = folder.path().join("empty.cu");
            fs::write(&source, "__global__ void empty() {}\n")
                .map_err(|error| error.to_string())?;
            output_of(&mut nvcc.command(&source, "sm_75", &source.with_extension("ptx")))
        };
        Self {
            path: nvcc.path.to_string_lossy().into_owned(),
            release: nvcc.release,
            on_path: on_path("nvcc".as_ref()).is_some(),
            failure: compile().err(),
        }
    }
}

/// Looks where conda, the toolkit's installers and Linux distributions put it.
fn stray_nvcc() -> Option<PathBuf> {
    let versions = |parent: &Path| {
        let folders = fs::read_dir(parent).into_iter().flatten().flatten();
        folders.filter(|folder| folder.file_name().to_string_lossy().starts_with("cuda"))
    };
    let parents = ["/usr/local".into(), "/opt".into()].into_iter().chain(env::home_dir());
    let installed = parents.flat_map(|parent: PathBuf| versions(&parent)).map(|entry| entry.path());
    let roots = env::var_os("CONDA_PREFIX").map(PathBuf::from).into_iter().chain(installed);
    roots.map(|root| root.join("bin/nvcc")).find(|path| path.is_file() && path.to_str().is_some())
}

impl Allocation {
    fn current() -> Option<Self> {
        let gpus = ["SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS"];
        Some(Self {
            job: variable("SLURM_JOB_ID")?,
            partition: variable("SLURM_JOB_PARTITION"),
            nodes: variable("SLURM_JOB_NODELIST"),
            memory_mb: variable("SLURM_MEM_PER_NODE"),
            gpus: gpus.into_iter().find_map(variable),
            on_its_node: variable("SLURMD_NODENAME").is_some(),
        })
    }
}
