//! Builds `runtime/` into the shared library that every process of a run preloads. For the
//! simulator it stands in for CUDA's libraries, and for a GPU it watches them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rayon::prelude::*;

use super::compiler::PER_THREAD;
use super::request::RunRequest;
use super::toolkit::{Functions, Toolkit};
use crate::sim::Memory;
use crate::tool::nvcc::{OwnFiles, run_in, write_files};
use crate::types::Card;
use crate::{Error, Result};

const CHANNEL: &str =
    concat!(include_str!("runtime/channel.cpp"), include_str!("runtime/preload.cpp"));
const STREAMS: &str = include_str!("runtime/streams.cpp");
/// Compiled as one file, which takes a third of the time.
const CORE: [&str; 12] = [
    // Flags from the environment must not rename its functions.
    "#undef CUDA_API_PER_THREAD_DEFAULT_STREAM\n",
    CHANNEL,
    include_str!("runtime/signals.cpp"),
    include_str!("runtime/clocks.cpp"),
    include_str!("runtime/host.cpp"),
    include_str!("runtime/host_functions.cpp"),
    include_str!("runtime/nvtx.cpp"),
    include_str!("runtime/api.cpp"),
    STREAMS,
    include_str!("runtime/graphs.cpp"),
    include_str!("runtime/device.cpp"),
    include_str!("runtime/driver.cpp"),
];
const CUBLAS: &str =
    concat!(include_str!("runtime/cublas.cpp"), include_str!("runtime/cublas_vectors.cpp"));
const HEADERS: [(&str, &str); 2] = [
    ("runtime/channel.hpp", include_str!("runtime/channel.hpp")),
    ("runtime/api.hpp", include_str!("runtime/api.hpp")),
];
/// Needing no library but C's, it can be loaded into any process, quickly.
const COMPILER_FLAGS: &str = "-Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics,-fno-builtin,-ftls-model=initial-exec";
/// A program for another release then gets far enough to be told so.
const RUNTIMES: [&str; 3] = ["libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13"];
/// Parts of the names of the functions that return something other than a status.
const NO_STATUS: [&str; 3] = ["cudaGetError", "ChannelDesc", "GetStatus"];
/// Parts of the names of cuBLAS's calls that take a handle. Those of its first interface return nothing.
const HAS_HANDLE: [&str; 7] = ["_v2", "Ex", "Batched", "Hgemm", "geam", "Vector", "Matrix"];
/// A card's bus is not on record, so this and the memory's clock multiply to its bandwidth.
const BUS_BITS: f64 = 1024.0;

pub struct Library {
    pub folder: PathBuf,
    /// What a process needs to use it.
    pub environment: Vec<(&'static str, OsString)>,
    pub own_files: OwnFiles,
    pub nvcc_major: u32,
}

impl Library {
    pub const FILE: &str = "libgemmlab.so";
    pub const SOCKET: &str = "socket";
    /// These run on the host, so the real ones are used.
    pub const UNREPLACED: [&str; 2] = ["curand", "nvToolsExt"];
}

pub struct LibraryBuilder<'a> {
    pub request: &'a RunRequest,
    pub toolkit: &'a Toolkit,
    pub folder: &'a Path,
}

impl LibraryBuilder<'_> {
    /// The part that does not depend on which functions are called.
    pub fn compile_core(&self) -> Result<()> {
        let paths = [
            ("GEMMLAB", env::current_exe().map_err(Error::system)?),
            ("FOLDER", self.folder.to_owned()),
            ("LIBRARY", self.folder.join(Library::FILE)),
            ("SOCKET", self.folder.join(Library::SOCKET)),
        ];
        let define = |(name, path): (&str, PathBuf)| {
            let bytes = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}"));
            format!("#define {name}_PATH \"{}\"\n", String::from_iter(bytes))
        };
        let mut text = paths.map(define).concat();
        text += &match self.request.on_gpu {
            true => [CHANNEL, include_str!("runtime/gpu.cpp")].concat(),
            false => {
                let timeline = format!("#define KEEPS_TIMELINE {}\n", self.request.keeps_timeline);
                card_macros(&self.request.card) + &timeline + &CORE.concat()
            }
        };
        self.compile("core", &text)
    }

    /// The parts for these functions. Returns their names.
    pub fn compile_for(&self, functions: &Functions) -> Result<Vec<&'static str>> {
        let units =
            if self.request.on_gpu { self.watchers(functions) } else { self.stand_ins(functions) };
        units.par_iter().map(|(name, text)| self.compile(name, text).map(|()| *name)).collect()
    }

    fn stand_ins(&self, functions: &Functions) -> Vec<(&'static str, String)> {
        let uses = |wanted: &str| functions.iter().any(|&(library, _)| library == wanted);
        // A toolkit may have a library without its header.
        let given =
            |header: &str, text: &str| format!("#if __has_include(<{header}>)\n{text}#endif\n");
        let mut units = Vec::new();
        if uses("cublas") || uses("cublasLt") {
            let lt = if uses("cublasLt") { include_str!("runtime/cublas_lt.cpp") } else { "" };
            units.push(("cublas", given("cublas_v2.h", &[CUBLAS, lt].concat())));
        }
        if uses("curand") {
            units.push(("curand", given("curand.h", include_str!("runtime/curand.cpp"))));
        }
        if functions.iter().any(|(_, name)| name.ends_with("_ptsz") || name.ends_with("_ptds")) {
            units.push(("per_thread", format!("{PER_THREAD}{STREAMS}")));
        }
        // A call is refused only if it is made, since many programs have paths that they never take.
        let is_refused = |(library, _): &&(&str, String)| !Library::UNREPLACED.contains(library);
        let refusals =
            functions.iter().filter(is_refused).map(|(_, name)| format!("REFUSE({name})\n"));
        units.push((
            "refusals",
            include_str!("runtime/refusals.cpp").to_owned() + &String::from_iter(refusals),
        ));
        units
    }

    fn watchers(&self, functions: &Functions) -> Vec<(&'static str, String)> {
        let watch = |(library, name): &(&str, String)| {
            let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
            let is_launch =
                name.starts_with("__cudaLaunch") || name == "__cudaPushCallConfiguration";
            let name_of = match *library {
                _ if has(&NO_STATUS) => return None,
                "cudart" if name.starts_with("cuda") || is_launch => "cudaGetErrorName",
                "cublas" if has(&HAS_HANDLE) => "cublasGetStatusName",
                _ => return None,
            };
            let file = self.toolkit.libraries.get(library)?.file_name()?.display();
            Some(format!("WATCH({name}, \"{file}\", \"{name_of}\")\n"))
        };
        let watches = String::from_iter(functions.iter().filter_map(watch));
        vec![("watchers", include_str!("runtime/watchers.cpp").to_owned() + &watches)]
    }

    /// Before anything is compiled.
    pub fn write_headers(&self) -> Result<()> {
        write_files(self.folder, &HEADERS)
    }

    fn compile(&self, name: &str, text: &str) -> Result<()> {
        let source = format!("runtime/{name}.cpp");
        write_files(self.folder, &[(&source, text)])?;
        let per_thread = text.starts_with(PER_THREAD).then_some("--default-stream=per-thread");
        let flags = [
            "--compile",
            "--std=c++17",
            COMPILER_FLAGS,
            &source,
            "-o",
            &format!("runtime/{name}.o"),
        ];
        self.run_nvcc(flags.into_iter().chain(per_thread).map(str::to_owned))
    }

    fn run_nvcc(&self, arguments: impl IntoIterator<Item = String>) -> Result<()> {
        let ran = run_in(self.folder, self.toolkit.nvcc.bare_command().args(arguments))?;
        ran.map(drop).map_err(|messages| {
            Error::system(format!(
                "gemmlab's runtime does not build with this CUDA toolkit:\n{}",
                messages.trim()
            ))
            .with_help(
                "it is tested with nvcc 12.2 and 13.0; `scripts/install-nvcc.sh` installs either",
            )
        })
    }

    /// Links the core with `units`, and gives the library the names under which programs ask for it.
    pub fn link(&self, units: &[&str]) -> Result<()> {
        let (folder, on_gpu) = (self.folder, self.request.on_gpu);
        let (mut replaced, mut real) = (Vec::new(), Vec::new());
        for (&library, path) in
            self.toolkit.libraries.iter().filter(|&(&library, _)| library != "cuda")
        {
            let name = path.file_name().unwrap_or_default().display().to_string();
            match on_gpu || Library::UNREPLACED.contains(&library) {
                true => real.push((name, path.clone())),
                false => replaced.push(name),
            }
        }
        replaced.extend(
            RUNTIMES.into_iter().chain(["libcuda.so.1"]).filter(|_| !on_gpu).map(str::to_owned),
        );
        replaced.sort_unstable();
        replaced.dedup();

        // The loader wants each library to define a version that is named after it.
        let versions: String = replaced.iter().map(|name| format!("{name} {{}};\n")).collect();
        write_files(folder, &[("lib/versions", &format!("gemmlab {{}};\n{versions}"))])?;
        // With the runtime's name it is taken for that, whatever folders a program searches.
        let name = if on_gpu {
            Library::FILE.to_owned()
        } else {
            format!("libcudart.so.{}", self.toolkit.nvcc.release.0)
        };
        let flags = format!(
            "--shared --no-device-link --cudart=none -Xcompiler=-static-libgcc \
             -Xlinker=--as-needed,--version-script=lib/versions,-soname={name} -o {}",
            Library::FILE
        );
        let objects = units.iter().chain(&["core"]).map(|unit| format!("runtime/{unit}.o"));
        self.run_nvcc(
            flags
                .split(' ')
                .map(str::to_owned)
                .chain(objects)
                .chain(["-ldl", "-lpthread"].map(str::to_owned)),
        )?;

        let links = replaced.into_iter().map(|name| (name, folder.join(Library::FILE))).chain(real);
        links
            .into_iter()
            .try_for_each(|(name, target)| symlink(target, folder.join("lib").join(name)))
            .map_err(Error::system)
    }

    pub fn finish(&self, own_files: OwnFiles) -> Result<Library> {
        let file = self.folder.join(Library::FILE);
        let mut environment = vec![
            with_first("LD_PRELOAD", [file.clone()])?,
            with_first("LD_LIBRARY_PATH", [self.folder.join("lib")])?,
            // AddressSanitizer refuses to start unless it is the first library.
            with_first("ASAN_OPTIONS", ["verify_asan_link_order=0".into()])?,
        ];
        if !self.request.on_gpu {
            environment.push(("NVTX_INJECTION64_PATH", file.into()));
            // A script may call gemmlab itself, which must not take this library for a driver.
            environment.push(("GEMMLAB_LIBCUDA", "none".into()));
        }
        let (folder, nvcc_major) = (self.folder.to_owned(), self.toolkit.nvcc.release.0);
        fs::remove_dir_all(folder.join("runtime")).map_err(Error::system)?;
        Ok(Library { folder, environment, own_files, nvcc_major })
    }
}

/// A variable that is a list with colons, with these entries before its own.
pub fn with_first(
    name: &'static str,
    first: impl IntoIterator<Item = PathBuf>,
) -> Result<(&'static str, OsString)> {
    let own = env::var_os(name).filter(|own| !own.is_empty());
    let entries = first.into_iter().chain(own.iter().flat_map(env::split_paths));
    Ok((name, env::join_paths(entries).map_err(Error::system)?))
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
