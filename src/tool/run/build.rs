//! Compiles the user's files, and the runtime that stands in for CUDA's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Request;
use super::log::{Event, Log};
use crate::kernel::nvcc::{self, Nvcc};
use crate::sim::{Finding, Memory, Target};
use crate::tool::files::read_source;
use crate::tool::nvcc::{
    OwnFiles, attribute_errors, compile_in, find_nvcc, includable, newest_sm, target_for,
    write_with_headers,
};
use crate::types::card::Card;
use crate::{Error, ErrorKind, Result};

/// Compiled as one file, which takes a third of the time.
const RUNTIME: [&str; 8] = [
    // Flags from the environment must not rename its functions.
    "#undef CUDA_API_PER_THREAD_DEFAULT_STREAM\n",
    CHANNEL,
    include_str!("runtime/signals.cpp"),
    include_str!("runtime/host.cpp"),
    include_str!("runtime/host_functions.cpp"),
    include_str!("runtime/api.cpp"),
    STREAMS,
    include_str!("runtime/device.cpp"),
];
pub const CHANNEL: &str = include_str!("runtime/channel.cpp");
pub const STREAMS: &str = include_str!("runtime/streams.cpp");
pub const PER_THREAD: &str = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1\n";
const RUNTIME_HEADERS: [(&str, &str); 2] = [
    ("runtime/channel.hpp", include_str!("runtime/channel.hpp")),
    ("runtime/api.hpp", include_str!("runtime/api.hpp")),
];
/// A card's bus is not on record, so this and the memory's clock multiply to its bandwidth.
const BUS_BITS: f64 = 1024.0;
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

pub struct Build {
    pub executable: PathBuf,
    /// What the program needs to find its libraries.
    pub environment: Option<(&'static str, OsString)>,
    /// What ptxas gives a thread of each kernel, by its symbol.
    pub registers: FxHashMap<String, u32>,
    pub own_files: OwnFiles,
}

/// nvcc, set up for one program.
pub struct Compiler<'a> {
    pub request: &'a Request,
    pub folder: &'a Path,
    pub nvcc: Nvcc,
    uses_openmp: bool,
}

impl Build {
    /// The inner error is caused by the program itself.
    pub fn new(
        request: &Request,
        folder: &Path,
        log: &mut Log<'_>,
    ) -> Result<Result<Self, Finding>> {
        let (mut uses_openmp, mut registers_memory) = (false, false);
        let mut units = Vec::new();
        for (number, file) in request.files.iter().enumerate() {
            let extension = extension_of(file)?;
            let source = read_source(file)?;
            uses_openmp |= source.contains("omp.h");
            registers_memory |= source.contains("cudaHostRegister");
            let text = request.preprocessor.wrapper_for(&includable(file)?);
            units.push((format!("unit{number}.{extension}"), text));
        }
        if !request.on_gpu {
            let macros = card_macros(&request.card)
                + &format!("#define REGISTERS_MEMORY {registers_memory}\n");
            units.push(("runtime/runtime.cpp".to_owned(), macros + &RUNTIME.concat()));
        }
        let compiler = Compiler { request, folder, nvcc: find_nvcc(request.card.sm)?, uses_openmp };
        write_with_headers(folder, &RUNTIME_HEADERS)?;
        let compiled: Vec<_> =
            units.par_iter().map(|(name, text)| compiler.compile(name, text)).collect();

        let mut registers = FxHashMap::default();
        for (at, (messages, (unit, _))) in compiled.into_iter().zip(&units).enumerate() {
            let messages = match (messages?, request.files.get(at)) {
                (Ok(messages), _) => messages,
                (Err(messages), Some(file)) => {
                    return compiler.explain(&for_the_user(&messages, unit), file).map(Err);
                }
                (Err(messages), None) => return Err(unsupported_toolkit(&messages)),
            };
            registers.extend(
                nvcc::registers_in(&messages).map(|(kernel, count)| (kernel.to_owned(), count)),
            );
            let warnings = for_the_user(&messages, unit);
            if !warnings.is_empty() && at < request.files.len() {
                (log.observe)(Event::CompilerWarnings(&warnings));
            }
        }
        if let Err(finding) =
            compiler.link(units.iter().map(|(name, _)| format!("{name}.o")).collect())?
        {
            return Ok(Err(finding));
        }

        let libraries = ["lib64", "lib"].map(|name| compiler.nvcc.toolkit().join(name));
        let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let inherited =
            std::env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
        let library_path =
            std::env::join_paths(inherited.chain(libraries)).ok().filter(|_| request.on_gpu);
        Ok(Ok(Self {
            executable: folder.join("program"),
            environment: library_path.map(|path| ("LD_LIBRARY_PATH", path)),
            registers,
            own_files: OwnFiles::new(&request.files, &request.preprocessor, &compiler.nvcc, folder),
        }))
    }

    pub fn read_executable(&self) -> Result<Vec<u8>> {
        fs::read(&self.executable).map_err(Error::system)
    }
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

    fn explain(&self, messages: &str, file: &Path) -> Result<Finding> {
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
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("the program includes {header}, which this CUDA toolkit does not have"),
            )
            .with_help(help));
        }
        let needs_linking = ["Unresolved extern function", "requires separate compilation"];
        if let Some(line) =
            messages.lines().find(|line| needs_linking.iter().any(|text| line.contains(text)))
        {
            let message = format!(
                "gemmlab does not support separate compilation of device code (-rdc), which the program needs:\n{line}"
            );
            return Err(Error::new(ErrorKind::Unavailable, message).with_help(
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

fn extension_of(file: &Path) -> Result<&'static str> {
    match file
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
        .unwrap_or_default()
        .to_str()
    {
        Some("cu") => Ok("cu"),
        Some("cpp" | "cc" | "cxx") => Ok("cpp"),
        Some("c") => Ok("c"),
        _ => Err(Error::new(
            ErrorKind::Usage,
            format!("{} is not a .cu, .cpp or .c file", file.display()),
        )
        .with_help("headers need not be named, and the program's own arguments go after `--`")),
    }
}

/// Leaves out ptxas's resource usage, and the lines about `unit`, the wrapper of the user's file.
fn for_the_user(messages: &str, unit: &str) -> String {
    let noise = ["bytes stack frame", &format!("from {unit}:"), &format!("of \"{unit}\"")];
    let is_noise =
        |line: &str| line.starts_with("ptxas info") || noise.iter().any(|text| line.contains(text));
    messages.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// For `runtime/device.cpp`.
fn card_macros(card: &Card) -> String {
    let numbers = [
        ("SM", card.sm.into()),
        ("MULTIPROCESSORS", card.multiprocessors.into()),
        ("MAX_WARPS", card.max_warps),
        ("MAX_BLOCKS", card.max_blocks),
        ("SHARED_KB", card.shared_kb),
        ("SHARED_KB_PER_BLOCK", card.shared_kb_per_block),
        ("MEMORY_BYTES", Memory::DEFAULT_CAPACITY),
        ("CLOCK_KHZ", (1e3 * card.boost_mhz()) as u64),
        ("L2_BYTES", (card.l2_mb * f64::from(1 << 20)) as u64),
        ("BUS_BITS", BUS_BITS as u64),
        ("MEMORY_CLOCK_KHZ", (card.dram_gb_per_s * 1e6 / (2.0 * BUS_BITS / 8.0)) as u64),
    ];
    let macros = numbers.map(|(name, value)| format!("#define CARD_{name} {value}\n")).concat();
    format!("{macros}#define CARD_NAME \"{}\"\n", card.name)
}
