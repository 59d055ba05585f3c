//! Finding and running nvcc. build.rs includes this file too, so it imports nothing from the crate.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The flags that affect the PTX, besides the architecture. The snapshot's hash covers them.
pub const FLAGS: [&str; 3] = ["--ptx", "--generate-line-info", "--std=c++17"];

pub const HOW_TO_GET: &str = "scripts/install-nvcc.sh installs nvcc without root (the wheel has it as \
    `gemmlab-install-nvcc`); on a cluster try `module load cuda`; if it is installed, set NVCC to its path";

pub struct Nvcc {
    pub path: PathBuf,
    /// (major, minor)
    pub release: (u32, u32),
    /// The C++ compiler that nvcc preprocesses with. `None` leaves the choice to nvcc.
    pub host_compiler: Option<PathBuf>,
}

impl Nvcc {
    /// `Ok(None)` if there is no nvcc, or if `NVCC=none` asks to do without.
    pub fn find() -> Result<Option<Self>, String> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let under = |root: Option<PathBuf>| {
            root.map(|root| root.join("bin/nvcc")).filter(|path| path.is_file())
        };

        let path = match variable("NVCC") {
            Some(name) if name == "none" => None,
            Some(name) => Some(on_path(&name).unwrap_or(name.into())),
            None => under(variable("CUDA_HOME").map(PathBuf::from))
                .or_else(|| under(variable("CUDA_PATH").map(PathBuf::from)))
                .or_else(|| on_path("nvcc".as_ref()))
                .or_else(|| under(Some("/usr/local/cuda".into())))
                .or_else(|| {
                    under(env::home_dir().map(|home| home.join(".local/share/gemmlab/cuda")))
                }),
        };
        path.map(|path| Self::at(&path)).transpose()
    }

    fn at(path: &Path) -> Result<Self, String> {
        // It is run from other folders.
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        let banner = output_of(Command::new(&path).arg("--version"))?;
        let release = (|| {
            let (major, minor) =
                banner.split_once("release ")?.1.split(',').next()?.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        })();
        let release = release.ok_or_else(|| {
            format!("the output of {} --version is not that of nvcc", path.display())
        })?;
        // conda's nvcc comes with a g++ that is old enough for it, which the system's may not be.
        let companion = path.with_file_name(format!("{}-conda-linux-gnu-g++", env::consts::ARCH));
        Ok(Self { path, release, host_compiler: Some(companion).filter(|path| path.is_file()) })
    }

    /// The oldest architecture that this nvcc still compiles for.
    pub fn oldest_sm(&self) -> u32 {
        if self.release.0 >= 13 { 75 } else { 70 }
    }

    /// The folder above `bin`.
    #[allow(dead_code, reason = "build.rs does not use it")]
    pub fn toolkit(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// nvcc with its host compiler, and no input yet.
    pub fn bare_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("-Wno-deprecated-gpu-targets");
        if let Some(compiler) = &self.host_compiler {
            command.arg("-ccbin").arg(compiler);
        }
        command
    }

    /// The command that compiles `source` for `arch`, such as `sm_80`, to the file `ptx`.
    pub fn command(&self, source: &Path, arch: &str, ptx: &Path) -> Command {
        let mut command = self.bare_command();
        command.args(FLAGS).arg(format!("-arch={}", arch.replace("sm_", "compute_")));
        command.arg(source).arg("-o").arg(ptx);
        command
    }

    /// How many registers a thread of `kernel` gets when `ptx` is assembled for `arch`.
    #[allow(dead_code, reason = "only build.rs uses it")]
    pub fn registers(&self, ptx: &Path, kernel: &str, arch: &str) -> Result<u32, String> {
        registers_of(kernel, &output_of(&mut self.assembler(ptx, arch))?)
    }

    /// The command that assembles `ptx` for `arch`, and reports each kernel's resources.
    pub fn assembler(&self, ptx: &Path, arch: &str) -> Command {
        let mut command = self.bare_command();
        command.args(["--cubin", "--resource-usage", "-arch", arch]).arg(ptx);
        command.arg("-o").arg(ptx.with_extension("cubin"));
        command
    }
}

pub fn registers_of(kernel: &str, report: &str) -> Result<u32, String> {
    let count = registers_in(report).find(|&(name, _)| name == kernel).map(|(_, count)| count);
    count
        .ok_or_else(|| format!("found no kernel named `{kernel}` in what ptxas reports:\n{report}"))
}

/// Each kernel in the output of `--resource-usage`, with the registers of one of its threads.
pub fn registers_in(report: &str) -> impl Iterator<Item = (&str, u32)> {
    report.split("entry function '").skip(1).filter_map(|entry| {
        let (kernel, rest) = entry.split_once('\'')?;
        Some((kernel, rest.split_once("Used ")?.1.split(' ').next()?.parse().ok()?))
    })
}

pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// All that a command printed: as the error, if it failed.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}
