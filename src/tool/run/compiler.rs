//! nvcc, set up for one program, and what its messages mean.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::request::RunRequest;
use super::toolkit::Toolkit;
use crate::sim::{Finding, Target};
use crate::tool::nvcc::{attribute_errors, compile_in, includable, newest_sm, target_for};
use crate::{Error, Result};

pub const PER_THREAD: &str = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1\n";
/// The starts of the names of headers that are packaged apart from nvcc.
const LIBRARY_HEADERS: [&str; 11] = [
    "cublas", "curand", "cufft", "cusparse", "cusolver", "cudnn", "npp", "nvrtc", "nvtx", "nccl",
    "cuda.h",
];

/// nvcc, set up for one program.
pub struct Compiler<'a> {
    pub request: &'a RunRequest,
    pub folder: &'a Path,
    pub toolkit: &'a Toolkit,
    pub uses_openmp: bool,
    pub links_device_code: bool,
}

impl Compiler<'_> {
    /// Makes `NAME.o`. Either result is what nvcc printed.
    pub fn compile(&self, name: &str, text: &str) -> Result<Result<String, String>> {
        fs::write(self.folder.join(name), text).map_err(Error::system)?;
        let mut command = self.command();
        // Level 1 has only lines, and level 2 has the sizes of variables too.
        let level = if self.request.on_gpu { 1 } else { 2 };
        command.args([
            "--compile",
            &format!("-Xcompiler=-g{level},-gz=none,-Wno-psabi"),
            name,
            "-o",
            &format!("{name}.o"),
        ]);
        // nvcc includes its header before the text, so the macro alone would come too late.
        command.args(text.contains(PER_THREAD).then_some("--default-stream=per-thread"));
        if !name.ends_with(".c") {
            command.arg("--std=c++17");
        }
        if name.ends_with(".cu") {
            command.args(["--generate-line-info", "--extended-lambda", "--expt-relaxed-constexpr"]);
        }
        self.request.preprocessor.apply_to(&mut command);
        compile_in(self.folder, &mut command)
    }

    pub fn command(&self) -> Command {
        let mut command = self.toolkit.nvcc.bare_command();
        let sm = self.request.card.sm.min(newest_sm(&self.toolkit.nvcc));
        let real = Target { sm, ..target_for(&self.request.card) }.to_string();
        let ptx = real.replace("sm_", "compute_");
        command.args([&real, &ptx].map(|code| format!("-gencode=arch={ptx},code={code}")));
        command.args(self.links_device_code.then_some("--relocatable-device-code=true"));
        command.args(self.uses_openmp.then_some("-Xcompiler=-fopenmp"));
        command
    }

    pub fn explain(&self, messages: &str, file: &Path) -> Result<Finding> {
        let missing = messages.lines().find_map(|line| {
            line.split_once("fatal error: ")?.1.strip_suffix(": No such file or directory")
        });
        if let Some(header) =
            missing.filter(|header| LIBRARY_HEADERS.iter().any(|start| header.starts_with(start)))
        {
            let help =
                match ["cublas", "curand", "cuda.h"].iter().any(|own| header.starts_with(own)) {
                    true => "`scripts/install-nvcc.sh --full` installs it",
                    false => "docs/run.md lists the libraries that the simulator serves",
                };
            let message =
                format!("the program includes {header}, which this CUDA toolkit does not have");
            return Err(Error::unavailable(message).with_help(help));
        }
        attribute_errors(messages, &includable(file)?, &self.request.preprocessor, None)
    }
}
