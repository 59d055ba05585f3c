//! The problems that a machine can have, and how to fix each.

use std::path::Path;

use serde::Serialize;

use super::Examination;
use crate::kernel::nvcc::HOW_TO_GET;

/// By major release of CUDA, from `crt/host_config.h` of 12.2 and 13.0.
const GCC_FOR_CUDA: [(u32, u32); 2] = [(12, 12), (13, 15)];

#[derive(Serialize)]
pub struct Problem {
    pub kind: &'static str,
    pub message: String,
    pub fix: String,
}

fn problem(kind: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Problem {
    Problem { kind, message: message.into(), fix: fix.into() }
}

impl Examination {
    pub fn problems(&self) -> Vec<Problem> {
        if self.os == "macos" {
            return vec![problem(
                "macos",
                "macOS has neither an NVIDIA driver nor nvcc",
                "the lab, `explain` and the CPU ladder work here; edit and check kernels in \
                 Google Colab, as described in docs/colab.md",
            )];
        }
        let all = [
            self.missing_gpu(),
            self.missing_nvcc(),
            self.nvcc_off_path(),
            self.failing_nvcc(),
            self.nvcc_incompatible_with_gpu(),
            self.missing_cublas(),
        ];
        all.into_iter().flatten().collect()
    }

    fn missing_gpu(&self) -> Option<Problem> {
        let error = self.machine.no_gpu.as_ref()?;
        let advice = error.help().unwrap_or("check the output of `nvidia-smi`");
        // Slurm can empty this variable itself, so a job without a GPU is checked for first.
        let hidden = self.variables.get("CUDA_VISIBLE_DEVICES").is_some_and(String::is_empty);
        Some(match &self.allocation {
            _ if self.survey.driver_is_stub => problem("stub-driver", error.to_string(), advice),
            _ if !self.survey.gpus.is_empty() => problem("gpu-unusable", error.to_string(), advice),
            Some(job) if !job.on_its_node => problem(
                "outside-allocation",
                format!("job {} has a node, but this shell is not on it", job.job),
                "put `srun` before each command, or start a shell there with `srun --pty bash`",
            ),
            Some(job) if job.gpus.is_none() => problem(
                "job-without-gpu",
                format!("job {} did not request a GPU", job.job),
                "resubmit with --gres=gpu:1, on a partition that has GPUs: `sinfo -o '%P %G'` \
                 lists them",
            ),
            None if self.has_sbatch && !hidden => problem(
                "login-node",
                "this looks like a login node: it has Slurm, but no GPU and no job",
                "run `gemmlab slurm --partition NAME --submit lab`; `sinfo -o '%P %G'` lists the partitions and their GPUs",
            ),
            _ if hidden => problem(
                "gpus-hidden",
                "CUDA_VISIBLE_DEVICES is empty, which hides every GPU",
                "run `unset CUDA_VISIBLE_DEVICES`",
            ),
            _ => problem("no-gpu", error.to_string(), advice),
        })
    }

    fn missing_nvcc(&self) -> Option<Problem> {
        const NEEDED: &str = "`check`, `sim` and the exercises need it for .cu files";
        Some(match (&self.nvcc_error, &self.stray_nvcc) {
            _ if self.nvcc.is_some() => return None,
            (Some(why), _) => problem("nvcc-broken", why.trim(), HOW_TO_GET),
            _ if self.variables.get("NVCC").is_some_and(|name| name == "none") => problem(
                "nvcc-missing",
                format!("NVCC=none turns nvcc off; {NEEDED}"),
                "run `unset NVCC`",
            ),
            (_, Some(path)) => problem(
                "nvcc-off-path",
                format!("there is an nvcc at {}, but it is not on PATH", path.display()),
                put_on_path(path),
            ),
            _ => problem("nvcc-missing", format!("no nvcc was found; {NEEDED}"), HOW_TO_GET),
        })
    }

    /// Ignores an nvcc that the user has named, or that `install-nvcc.sh` installed for gemmlab
    /// alone.
    fn nvcc_off_path(&self) -> Option<Problem> {
        let nvcc = self.nvcc.as_ref().filter(|nvcc| !nvcc.on_path)?;
        let meant = self.variables.contains_key("NVCC") || nvcc.path.contains("/share/gemmlab/");
        (!meant).then(|| {
            let message = "gemmlab finds nvcc, but your shell does not, since it is not on PATH";
            problem("nvcc-off-path", message, put_on_path(nvcc.path.as_ref()))
        })
    }

    fn failing_nvcc(&self) -> Option<Problem> {
        let nvcc = self.nvcc.as_ref()?;
        let (said, (major, minor)) = (nvcc.failure.as_ref()?, nvcc.release);
        if !said.contains("unsupported GNU version") && !said.contains("unsupported clang version")
        {
            let message = format!("nvcc cannot compile an empty kernel: {}", said.trim());
            let fix = "check that g++ is installed, or run scripts/install-nvcc.sh, which installs \
                 nvcc with a compatible g++";
            return Some(problem("nvcc-broken", message, fix));
        }
        let known = GCC_FOR_CUDA.iter().find(|(cuda, _)| *cuda == major);
        let gcc = known.map_or(11, |&(_, gcc)| gcc);
        Some(problem(
            "host-compiler-too-new",
            format!("the C++ compiler is too new for nvcc {major}.{minor}"),
            format!(
                "select an older compiler with `export NVCC_APPEND_FLAGS='-ccbin g++-{gcc}'` \
                 or `module load gcc/{gcc}`, or run scripts/install-nvcc.sh, which installs \
                 nvcc with a compatible g++"
            ),
        ))
    }

    fn nvcc_incompatible_with_gpu(&self) -> Option<Problem> {
        let (gpu, (major, minor)) = (self.machine.gpu.as_ref()?, self.nvcc.as_ref()?.release);
        let (driver_major, driver_minor) = gpu.driver_cuda.split_once('.')?;
        let driver = (driver_major.parse().ok()?, driver_minor.parse().ok()?);
        let (kind, why, release) = if major >= 13 && gpu.sm < 75 {
            (
                "nvcc-dropped-card",
                format!("no longer compiles for the {}", gpu.name),
                driver.min((12, 2)),
            )
        } else if (major, minor) > driver {
            let why = format!("is newer than the driver, which supports CUDA {}", gpu.driver_cuda);
            ("nvcc-newer-than-driver", why, driver)
        } else {
            return None;
        };
        let release = format!("{}.{}", release.0, release.1);
        Some(problem(
            kind,
            format!(
                "nvcc {major}.{minor} {why}, so kernels that you write or edit cannot run on this GPU"
            ),
            format!(
                "use nvcc {release}: `module load cuda/{release}`, or `export NVCC=$(scripts/install-nvcc.sh --version {release})`"
            ),
        ))
    }

    /// It matters only where there is a GPU to compare it on.
    fn missing_cublas(&self) -> Option<Problem> {
        let error = self.survey.no_cublas.as_ref().filter(|_| self.machine.gpu.is_some())?;
        Some(problem("cublas-missing", error.to_string(), error.help()?))
    }
}

fn put_on_path(nvcc: &Path) -> String {
    let folder = nvcc.parent().unwrap_or(nvcc).to_string_lossy();
    let quoted = shlex::try_quote(&folder).expect("a path has no NUL");
    format!("run `export PATH={quoted}:\"$PATH\"`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tool::lab::Machine;
    use crate::tool::lab::doctor::Survey;

    #[test]
    fn a_mac_is_sent_to_colab_and_not_to_install_nvcc() {
        let on = |os| Examination {
            os,
            machine: Machine::without_gpu(),
            survey: Survey::default(),
            nvcc: None,
            nvcc_error: None,
            stray_nvcc: None,
            has_sbatch: false,
            allocation: None,
            variables: Default::default(),
        };
        let [mac, linux] = ["macos", "linux"].map(|os| on(os).problems());
        assert!(matches!(&mac[..], [only] if only.kind == "macos" && only.fix.contains("Colab")));
        assert!(matches!(&linux[..], [only] if only.kind == "nvcc-missing"));
    }
}
