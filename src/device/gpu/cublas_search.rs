//! Finds cuBLAS wherever a toolkit, a module, conda or pip has put it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, iter};

use super::cublas_bindings::Library;
use super::errors;
use crate::kernel::nvcc::Nvcc;
use crate::{Error, Result};

/// Set by hand, by environment modules (EasyBuild's and NVIDIA's HPC SDK's among them), or by conda.
const ROOTS: [&str; 6] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "EBROOTCUDA", "NVHPC_ROOT", "CONDA_PREFIX"];

/// The search is lazy, since each of the later locations needs a child process.
fn folders() -> impl Iterator<Item = PathBuf> {
    let named =
        ROOTS.iter().filter_map(env::var_os).filter(|root| !root.is_empty()).map(PathBuf::from);
    let usual = [
        Some("/usr/local/cuda".into()),
        env::home_dir().map(|home| home.join(".local/share/gemmlab/cuda")),
    ];
    let of_nvcc = iter::once_with(|| Some(Nvcc::find().ok()??.path.parent()?.parent()?.to_owned()));
    let roots = named.chain(usual.into_iter().chain(of_nvcc).flatten());
    let in_toolkits =
        roots.flat_map(|root| ["lib64", "lib", "math_libs/lib64"].map(|folder| root.join(folder)));
    let in_wheels = iter::once_with(python_path).flatten().flat_map(|packages| {
        ["nvidia/cu13/lib", "nvidia/cublas/lib"].map(|folder| packages.join(folder))
    });
    in_toolkits.chain(in_wheels)
}

fn python_path() -> Vec<PathBuf> {
    let output =
        Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let listing = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing)
        .lines()
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .collect()
}

/// Newest first: wherever the loader looks, and then in each folder.
fn candidates() -> Box<dyn Iterator<Item = PathBuf>> {
    if let Some(path) = env::var_os("GEMMLAB_LIBCUBLAS") {
        return Box::new(iter::once(path.into()));
    }
    let names = [13, 12, 11].map(|major| PathBuf::from(format!("libcublas.so.{major}")));
    let by_loader = names.clone().into_iter();
    Box::new(
        by_loader
            .chain(folders().flat_map(move |folder| names.clone().map(|name| folder.join(name)))),
    )
}

/// The first file that loads and that `start` accepts, with the result of `start`.
pub fn find_cublas<T>(start: impl Fn(Library) -> Result<T>) -> Result<(String, T)> {
    let (mut not_loaded, mut not_started) = (None, None);
    for path in candidates() {
        // SAFETY: cuBLAS's initialisers have no preconditions.
        match unsafe { Library::new(&path) }.map(&start) {
            Ok(Ok(started)) => return Ok((path.display().to_string(), started)),
            // It may be newer than the driver or older than the card, and the next one may not be.
            Ok(Err(error)) => {
                not_started
                    .get_or_insert(error.during(format!("{} did not start", path.display())));
            }
            Err(error) => not_loaded = not_loaded.or(Some(errors::loader_message(&error))),
        }
    }
    let message = not_started.as_ref().map_or_else(
        || format!("cuBLAS was not found ({})", not_loaded.unwrap_or_default()),
        Error::to_string,
    );
    let help = not_started.as_ref().and_then(Error::help).unwrap_or(
        "try `module load cuda`, `pip install nvidia-cublas-cu12` or `scripts/install-nvcc.sh --full`, or set GEMMLAB_LIBCUBLAS to a libcublas.so no newer than the driver",
    );
    Err(Error::unavailable(message).with_help(help))
}
