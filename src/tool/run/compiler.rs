//! nvcc, set up for one program, and what its messages mean.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::request::RunRequest;
use crate::kernel::nvcc::Nvcc;
use crate::sim::{Finding, Target};
use crate::tool::nvcc::{attribute_errors, compile_in, includable, newest_sm, target_for};
use crate::{Error, Result};

pub const CHANNEL: &str = include_str!("runtime/channel.cpp");
pub const STREAMS: &str = include_str!("runtime/streams.cpp");
pub const PER_THREAD: &str = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1\n";
/// The starts of the names of headers that are packaged apart from nvcc.
const LIBRARY_HEADERS: [&str; 12] = [
    "cublas",
    "curand",
    "cufft",
    "cusparse",
    "cusolver",
    "cudnn",
    "npp",
    "nvrtc",
    "nvtx",
    "nvToolsExt",
    "nccl",
    "cuda.h",
];

/// nvcc, set up for one program.
pub struct Compiler<'a> {
    pub request: &'a RunRequest,
    pub folder: &'a Path,
    pub nvcc: Nvcc,
    pub uses_openmp: bool,
}

impl Compiler<'_> {
    /// Makes `NAME.o`. Either result is what nvcc printed.
    pub fn compile(&self, name: &str, text: &str) -> Result<Result<String, String>> {
        fs::write(self.folder.join(name), text).map_err(Error::system)?;
        let mut command = self.command();
        // Level 1 has only lines, and level 2 has the sizes of variables too.
        let level = if name.starts_with("runtime/") || self.request.on_gpu { 1 } else { 2 };
        command.args([
            "--compile",
            &format!("-Xcompiler=-g{level},-gz=none"),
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
            let sm = self.request.card.sm.min(newest_sm(&self.nvcc));
            let real = Target { sm, ..target_for(&self.request.card) }.to_string();
            let ptx = real.replace("sm_", "compute_");
            let uncompressed = if self.nvcc.release.0 >= 13 {
                "--no-compress"
            } else {
                "-Xfatbin=-compress=false"
            };
            command
                .args([&real, &ptx].map(|code| format!("-gencode=arch={ptx},code={code}")))
                .args([uncompressed, "--generate-line-info", "--resource-usage"])
                .args(["--extended-lambda", "--expt-relaxed-constexpr"]);
        }
        self.request.preprocessor.apply_to(&mut command);
        compile_in(self.folder, &mut command)
    }

    pub fn command(&self) -> Command {
        let mut command = self.nvcc.bare_command();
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
            let help = match header.starts_with("cublas") || header == "cuda.h" {
                true => "`scripts/install-nvcc.sh --full` installs it",
                false if header.to_lowercase().starts_with("nvt") => {
                    "NVTX only labels a profile, so remove its \
                     calls or install conda-forge's cuda-nvtx-dev"
                }
                false => {
                    "of CUDA's libraries, the simulator serves \
                     only Thrust, CUB and cuBLAS's GEMM calls"
                }
            };
            let message =
                format!("the program includes {header}, which this CUDA toolkit does not have");
            return Err(Error::unavailable(message).with_help(help));
        }
        let needs_linking = ["Unresolved extern function", "requires separate compilation"];
        if let Some(line) =
            messages.lines().find(|line| needs_linking.iter().any(|text| line.contains(text)))
        {
            let message = format!(
                "gemmlab does not support separate compilation of device code (-rdc), which the program needs:\n{line}"
            );
            return Err(Error::unavailable(message).with_help(
                "define each __device__ function in a header, \
                 and launch kernels only from the host",
            ));
        }
        attribute_errors(messages, &includable(file)?, &self.request.preprocessor, None)
    }
}

pub fn unsupported_toolkit(messages: &str) -> Error {
    Error::system(format!(
        "gemmlab's runtime does not build with this CUDA toolkit:\n{}",
        messages.trim()
    ))
    .with_help("it is tested with nvcc 12.2 and 13.0; `scripts/install-nvcc.sh` installs either")
}
