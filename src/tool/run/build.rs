//! Compiles the user's files, and the runtime that stands in for CUDA's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::compiler::{CHANNEL, Compiler, STREAMS, unsupported_toolkit};
use super::log::{Event, Log};
use super::request::RunRequest;
use crate::kernel::nvcc::{self};
use crate::sim::{Finding, Memory};
use crate::tool::files::read_source;
use crate::tool::nvcc::{OwnFiles, find_nvcc, includable, write_with_headers};
use crate::types::Card;
use crate::{Error, Result};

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
const RUNTIME_HEADERS: [(&str, &str); 2] = [
    ("runtime/channel.hpp", include_str!("runtime/channel.hpp")),
    ("runtime/api.hpp", include_str!("runtime/api.hpp")),
];
/// A card's bus is not on record, so this and the memory's clock multiply to its bandwidth.
const BUS_BITS: f64 = 1024.0;

pub struct Build {
    pub executable: PathBuf,
    /// What the program needs to find its libraries.
    pub environment: Option<(&'static str, OsString)>,
    /// What ptxas gives a thread of each kernel, by its symbol.
    pub registers: FxHashMap<String, u32>,
    pub own_files: OwnFiles,
    /// The runtime of CUDA 13 has other codes for a launch that fails.
    pub nvcc_major: u32,
}

impl Build {
    /// The inner error is caused by the program itself.
    pub fn new(
        request: &RunRequest,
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
            nvcc_major: compiler.nvcc.release.0,
            own_files: OwnFiles::new(&request.files, &request.preprocessor, &compiler.nvcc, folder),
        }))
    }

    pub fn read_executable(&self) -> Result<Vec<u8>> {
        fs::read(&self.executable).map_err(Error::system)
    }
}

fn extension_of(file: &Path) -> Result<&'static str> {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("cu") => Ok("cu"),
        Some("cpp" | "cc" | "cxx") => Ok("cpp"),
        Some("c") => Ok("c"),
        _ => Err(Error::usage(format!("{} is not a .cu, .cpp or .c file", file.display()))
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
