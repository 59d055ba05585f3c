//! Compiles a user's `.cu` file, or a kernel with other constants, to PTX. No host code is built or run.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::preprocessor::without_line_directives;
use super::{HEADERS, NEEDS_CPP20, OwnFiles, Preprocessor, compile_in, includable, recipe};
use crate::kernel::nvcc::{self, Nvcc};
use crate::sim::{Finding, FindingKind, Line, Target};
use crate::tool::files::{read_source, read_text, start_of};
use crate::types::Card;
use crate::{Error, ErrorKind, Precision, Result};

/// A template whose instance for a kernel's type has that type in its name.
pub const PROBE: &str = "gemmlab_probe";
/// A file that uses CuTe can take a minute or two.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_LOG_BYTES: u64 = 16 << 20;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// How nvcc, gcc and the C library report a fault of the machine. nvcc may then blame a line of the source.
const MACHINE_FAULTS: [&str; 9] = [
    "died due to signal",
    "signal terminated program",
    "No space left on device",
    "Disk quota exceeded",
    "Cannot allocate memory",
    "Resource temporarily unavailable",
    "Too many open files",
    "Input/output error",
    "Stale file handle",
];
/// How they report that they have reached a limit on their own memory, time or files.
const EXHAUSTION: [&str; 3] = ["out of memory", "memory exhausted", "limit exceeded"];
/// The release of nvcc that added sm_100 and sm_120.
const FIRST_FOR_BLACKWELL: (u32, u32) = (12, 8);
/// In a folder of its own, so that gemmlab's headers do not hide the user's.
const COPY: &str = "copy/source.cu";
/// For a toolkit that was installed without them.
pub const FALLBACK_HEADERS: [(&str, &str); 3] = [
    ("cuda_profiler_api.h", include_str!("fallbacks/cuda_profiler_api.h")),
    ("nvToolsExt.h", include_str!("fallbacks/nvToolsExt.h")),
    ("nvtx3/nvToolsExt.h", include_str!("fallbacks/nvtx3/nvToolsExt.h")),
];

pub struct Compilation {
    nvcc: Nvcc,
    /// What to assemble for.
    arch: String,
    folder: TempDir,
    pub needs_cpp20: bool,
}

impl Compilation {
    /// The inner error is caused by the file itself. `instance`, such as `gemm<32>`, is
    /// instantiated.
    pub fn run(
        source: &Path,
        preprocessor: &Preprocessor,
        instance: Option<&str>,
        precision: Precision,
        card: &Card,
    ) -> Result<Result<Self, Finding>> {
        let path = &includable(source)?;
        let instantiation =
            instance.map_or(String::new(), |name| format!("auto gemmlab_instance = &{name};\n"));
        // Findings and listings show the file as it is saved, so its own numbering is the useful one.
        let copy = without_line_directives(&read_source(source)?)
            .map(|text| format!("#line 1 \"{path}\"\n{text}"));
        let (included, preprocessor) = match copy {
            Some(_) => (COPY, &preprocessor.searching_beside(path.as_ref())),
            None => (&path[..], preprocessor),
        };
        let wrapper = format!(
            "{}template <class> __global__ void {PROBE}() {{}}\n{instantiation}",
            preprocessor.wrapper_for(included)
        );
        let mut files = vec![("wrapper.cu", &wrapper[..])];
        files.extend(copy.as_deref().map(|text| (COPY, text)));
        match Self::of_files(&files, preprocessor, precision, target_for(card), card.sm)? {
            Ok(compilation) => Ok(Ok(compilation)),
            Err(messages) => attribute_errors(&messages, path, preprocessor, instance).map(Err),
        }
    }

    /// Makes PTX for `target` from the first of `files`, each a name and a text, to run on a card of
    /// compute capability `sm`. The inner error is what nvcc printed.
    pub fn of_files(
        files: &[(&str, &str)],
        preprocessor: &Preprocessor,
        precision: Precision,
        target: Target,
        sm: u32,
    ) -> Result<Result<Self, String>> {
        let nvcc = find_nvcc(sm)?;
        let folder = tempfile::tempdir().map_err(Error::system)?;
        write_with_headers(folder.path(), files)?;

        let newest_sm = newest_sm(&nvcc);
        let target = Target { sm: target.sm.clamp(nvcc.oldest_sm(), newest_sm), ..target };
        let mut command =
            nvcc.command(files[0].0.as_ref(), &target.to_string(), "kernel.ptx".as_ref());
        // As in `run`, a kernel may call the standard library's constexpr functions, such as std::span's.
        command
            .args(["--keep", "--expt-relaxed-constexpr"])
            .arg(recipe::flag_for(&precision.to_string()));
        preprocessor.apply_to(&mut command);
        let arch = Target { sm: Card::like(sm).sm.min(newest_sm), ..target }.to_string();
        let needs_cpp20 =
            compile_in(folder.path(), &mut command)?.map(|said| said.contains(NEEDS_CPP20));
        Ok(needs_cpp20.map(|needs_cpp20| Self { nvcc, arch, folder, needs_cpp20 }))
    }

    /// The text of `source` and of the user's own headers, with macros expanded.
    pub fn preprocessed(&self, source: &Path, preprocessor: &Preprocessor) -> String {
        let own_files = OwnFiles::new(&[source], preprocessor, &self.nvcc, self.folder.path());
        let bytes = fs::read(self.folder.path().join("wrapper.cpp1.ii")).unwrap_or_default();
        let mut is_own = false;
        // A marker such as `# 12 "file.h" 1` names the file of the lines that follow it.
        let keep =
            |line: &&str| match line.strip_prefix("# ").and_then(|marker| marker.split('"').nth(1))
            {
                Some(file) => {
                    is_own = own_files.contains(file);
                    false
                }
                None => is_own,
            };
        String::from_utf8_lossy(&bytes).split_inclusive('\n').filter(keep).collect()
    }

    fn ptx_path(&self) -> std::path::PathBuf {
        self.folder.path().join("kernel.ptx")
    }

    pub fn ptx(&self) -> Result<String> {
        // nvcc puts its temporary folder before a name that a header's `#line` gives.
        let folder = format!("\"{}/", self.folder.path().display());
        Ok(read_text(&self.ptx_path()).map_err(Error::system)?.replace(&folder, "\""))
    }

    /// What [`Self::registers`] has assembled.
    pub fn cubin(&self) -> Result<Vec<u8>> {
        fs::read(self.ptx_path().with_extension("cubin")).map_err(Error::system)
    }

    pub fn release(&self) -> String {
        format!("{}.{}", self.nvcc.release.0, self.nvcc.release.1)
    }

    /// Inline PTX is first checked here, when it is assembled. The inner error is what ptxas says.
    pub fn registers(&self, symbol: &str) -> Result<Result<u32, String>> {
        let mut command = self.nvcc.assembler("kernel.ptx".as_ref(), &self.arch);
        let messages = match run_in(self.folder.path(), &mut command)? {
            Ok(report) => {
                return nvcc::registers_of(symbol, &report).map(Ok).map_err(Error::system);
            }
            Err(messages) => messages,
        };
        let is_error = |line: &&str| line.contains("error") || line.contains("fatal");
        let errors: Vec<_> = messages.lines().filter(is_error).take(10).collect();
        match errors.iter().any(|error| error.starts_with("ptxas")) {
            true => Ok(Err(errors.join("\n"))),
            false => Err(Error::system(format!("ptxas did not run:\n{}", messages.trim()))),
        }
    }
}

/// An nvcc that can compile for a card of compute capability `sm`.
pub fn find_nvcc(sm: u32) -> Result<Nvcc> {
    let nvcc = Nvcc::find().map_err(Error::system)?.ok_or_else(|| {
        Error::system("compiling a .cu file needs nvcc, and none was found")
            .with_help(nvcc::HOW_TO_GET)
    })?;
    if sm < nvcc.oldest_sm() {
        return Err(Error::system(format!("nvcc {} cannot compile for sm_{sm}", nvcc.release.0))
            .with_help("use nvcc 12, or another card"));
    }
    Ok(nvcc)
}

/// Hopper's own instructions need a target that no other card runs.
pub fn target_for(card: &Card) -> Target {
    Target { sm: card.sm, exclusive: card.sm == 90 }
}

/// A card that is newer than this runs PTX for this architecture.
pub fn newest_sm(nvcc: &Nvcc) -> u32 {
    if nvcc.release < FIRST_FOR_BLACKWELL { Card::H100.sm } else { u32::MAX }
}

/// Writes `files`, and the headers that any file may include.
pub fn write_with_headers(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    write_files(folder, &[HEADERS, &FALLBACK_HEADERS, files].concat())
}

pub fn write_files(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    let write = |(name, text): &(&str, &str)| {
        let path = folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)
    };
    files.iter().try_for_each(write).map_err(Error::system)
}

/// Runs nvcc, with its temporary files in `folder`. Either inner result is what it printed. The
/// outer error is the machine's: nvcc was killed, say, or the disk is full.
pub fn run_in(folder: &Path, command: &mut Command) -> Result<Result<String, String>> {
    let mut run = || {
        let log = tempfile::tempfile_in(folder)?;
        command.current_dir(folder).env("TMPDIR", ".").stdin(Stdio::null());
        let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(format!(
                "nvcc was still compiling after {} s",
                TIME_LIMIT.as_secs()
            )));
        };
        Ok((status, start_of(log, MAX_LOG_BYTES)?))
    };
    let (status, messages) = run().map_err(Error::system)?;
    // A shell, through which nvcc runs its tools, adds 128 to the number of a signal.
    let was_killed = status.code().is_none_or(|code| (129..=192).contains(&code));
    // The source must not speak for a tool. Its lines are quoted with an indent, and a diagnostic
    // about it starts with its path.
    let report_of = |all: &[&str], ignored_starts: &[char]| {
        let mut lines = messages.lines().filter(|line| !line.starts_with(ignored_starts));
        lines.find(|line| all.iter().any(|words| line.contains(words)))
    };
    let fault = report_of(&MACHINE_FAULTS, &[' ']);
    if status.success() {
        Ok(Ok(messages))
    } else if let Some(line) = report_of(&EXHAUSTION, &[' ', '/']) {
        Err(Error::new(ErrorKind::OutOfMemory, format!("nvcc has reached a limit. {line}")))
    } else if was_killed || fault.is_some() || messages.trim().is_empty() {
        let said = fault.unwrap_or(messages[..messages.floor_char_boundary(500)].trim());
        Err(Error::system(format!("nvcc was stopped before it finished ({status}). {said}")))
    } else {
        Ok(Err(messages))
    }
}

pub(super) fn errors_in(messages: &str) -> impl Iterator<Item = &str> {
    messages.lines().filter(|line| line.contains("error:") || line.contains("error #"))
}

/// Returns a finding if the errors are in the user's file. Otherwise the arguments or the toolkit
/// caused them.
pub fn attribute_errors(
    messages: &str,
    path: &str,
    preprocessor: &Preprocessor,
    instance: Option<&str>,
) -> Result<Finding> {
    let messages = &messages[..messages.floor_char_boundary(MAX_MESSAGE_BYTES)];
    // nvcc writes `file(12): error`, and its preprocessor `file:12:3: error` or `from file:12`.
    let line_in = |text: &str| {
        text.split_once(path)?.1.get(1..)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let errors = || errors_in(messages);
    let line = errors().find_map(line_in).or_else(|| messages.lines().find_map(line_in));
    let message = messages.trim().to_owned();

    let folder = Path::new(path)
        .parent()
        .and_then(Path::to_str)
        .filter(|folder| folder.len() > 1)
        .unwrap_or(path);
    // nvcc 13 has ptxas check inline PTX at once, as for `wgmma` on a card that lacks it.
    let bad_ptx = messages.lines().any(|line| {
        line.starts_with("ptxas error")
            || line.starts_with("ptxas ") && line.contains(".ptx, line ")
    });
    // A name that `#line` gives is not the full path of a file, as those of the toolkit's headers are.
    let is_renamed = |error: &str| {
        let file = Path::new(error.split(['(', ':']).next().unwrap_or(error));
        let is_generated = error.starts_with("wrapper.cu") || error.contains("tmpxft_");
        file.extension().is_some() && !is_generated && !(file.is_absolute() && file.exists())
    };
    let is_own = |error: &str| {
        error.starts_with(folder)
            || is_renamed(error)
            || preprocessor.folders().iter().any(|folder| Path::new(error).starts_with(folder))
    };
    if line.is_some() || bad_ptx || errors().any(is_own) {
        let line = line.map(|line| Line::new(Some(path.into()), line));
        return Ok(Finding {
            line,
            ..Finding::new(
                FindingKind::CompileError,
                message,
                "fix the first error; the others often follow from it",
            )
        });
    }
    Err(match instance.filter(|_| errors().any(|error| error.starts_with("wrapper.cu"))) {
        Some(name) => Error::usage(format!("cannot instantiate `{name}`:\n{message}")),
        None => Error::system(format!("nvcc failed for a reason outside your file:\n{message}"))
            .with_help(nvcc::HOW_TO_GET),
    })
}
