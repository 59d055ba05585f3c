//! Compiles a user's `.cu` file, or a kernel with other constants, to PTX. No host code is built or run.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::nvcc::{self, Nvcc};
use super::{HEADERS, recipe};
use crate::card::Card;
use crate::sim::{Finding, FindingKind, Line, Target};
use crate::{Error, ErrorKind, Precision, Result};

/// A template whose instance for a kernel's type has that type in its name.
pub const PROBE: &str = "gemmlab_probe";
/// A file that uses CuTe can take a minute or two.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_MESSAGE_BYTES: u64 = 16 << 10;
/// The release of nvcc that added sm_100 and sm_120.
const FIRST_FOR_BLACKWELL: (u32, u32) = (12, 8);

pub struct Compilation {
    nvcc: Nvcc,
    /// What to assemble for.
    arch: String,
    folder: TempDir,
}

fn system(error: impl ToString) -> Error {
    Error::new(ErrorKind::System, error.to_string())
}

impl Compilation {
    /// The inner error is caused by the file itself. `instance`, such as `gemm<32>`, is
    /// instantiated.
    pub fn run(
        source: &Path,
        instance: Option<&str>,
        precision: Precision,
        card: &Card,
    ) -> Result<Result<Self, Finding>> {
        let path = std::path::absolute(source).map_err(system)?;
        let path = path.to_str().filter(|path| !path.contains(['"', '\n', '\\'])).ok_or_else(|| {
            Error::new(ErrorKind::Usage, "C++ cannot include a path with a double quote, a backslash or a line break in it").with_help("rename the file or its folder")
        })?;

        // nvcc passes its arguments through a shell, so the user's path is only ever in an #include.
        let instantiation =
            instance.map_or(String::new(), |name| format!("auto gemmlab_instance = &{name};\n"));
        let wrapper = format!(
            "#include \"{path}\"\ntemplate <class> __global__ void {PROBE}() {{}}\n{instantiation}"
        );
        // Hopper's own instructions need a target that no other card runs.
        let target = Target { sm: card.sm, exclusive: card.sm == 90 };
        match Self::of_text(&wrapper, "wrapper.cu", precision, target, card.sm)? {
            Ok(compilation) => Ok(Ok(compilation)),
            Err(messages) => attribute_errors(&messages, path, instance).map(Err),
        }
    }

    /// Makes PTX for `target`, to run on a card of compute capability `sm`. The inner error is what
    /// nvcc printed.
    pub fn of_text(
        text: &str,
        file: &str,
        precision: Precision,
        target: Target,
        sm: u32,
    ) -> Result<Result<Self, String>> {
        let nvcc = Nvcc::find().map_err(system)?.ok_or_else(|| {
            system("compiling a .cu file needs nvcc, and none was found")
                .with_help(nvcc::HOW_TO_GET)
        })?;
        if sm < nvcc.oldest_sm() {
            return Err(system(format!("nvcc {} cannot compile for sm_{sm}", nvcc.release.0))
                .with_help("use nvcc 12, or another card"));
        }
        let folder = tempfile::tempdir().map_err(system)?;
        HEADERS
            .iter()
            .chain(&[(file, text)])
            .try_for_each(|(name, text)| {
                let path = folder.path().join(name);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, text)
            })
            .map_err(system)?;

        // PTX for an older architecture runs on a card that is newer than nvcc.
        let newest_sm = if nvcc.release < FIRST_FOR_BLACKWELL { Card::H100.sm } else { u32::MAX };
        let target = Target { sm: target.sm.clamp(nvcc.oldest_sm(), newest_sm), ..target };
        let mut command = nvcc.command(file.as_ref(), &target.to_string(), "kernel.ptx".as_ref());
        command.arg("-I.").arg(recipe::flag_for(&precision.to_string()));
        let arch = Target { sm: Card::like(sm).sm.min(newest_sm), ..target }.to_string();
        Ok(run_in(folder.path(), &mut command).map_err(system)?.map(|()| Self {
            nvcc,
            arch,
            folder,
        }))
    }

    fn ptx_path(&self) -> std::path::PathBuf {
        self.folder.path().join("kernel.ptx")
    }

    pub fn ptx(&self) -> Result<String> {
        crate::files::read_text(&self.ptx_path())
    }

    pub fn release(&self) -> String {
        format!("{}.{}", self.nvcc.release.0, self.nvcc.release.1)
    }

    /// Inline PTX is first checked here, when it is assembled. The error is what ptxas says.
    pub fn registers(&self, symbol: &str) -> Result<u32, String> {
        self.nvcc.registers(&self.ptx_path(), symbol, &self.arch).map_err(|messages| {
            let errors: Vec<_> = messages
                .lines()
                .filter(|line| line.contains("error") || line.contains("fatal"))
                .take(10)
                .collect();
            errors.join("\n")
        })
    }
}

/// The inner error is what the command printed.
fn run_in(folder: &Path, command: &mut Command) -> io::Result<Result<(), String>> {
    let log = File::create(folder.join("log"))?;
    let mut child = command
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        child.kill().and_then(|()| child.wait())?;
        return Err(io::Error::other(format!(
            "nvcc was still compiling after {} s",
            TIME_LIMIT.as_secs()
        )));
    };
    let mut messages = Vec::new();
    File::open(folder.join("log"))?.take(MAX_MESSAGE_BYTES).read_to_end(&mut messages)?;
    Ok(if status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&messages).into_owned()) })
}

/// Returns a finding if the errors are in the user's file. Otherwise the arguments or the toolkit
/// caused them.
fn attribute_errors(messages: &str, path: &str, instance: Option<&str>) -> Result<Finding> {
    // nvcc writes `file(12): error`, and its preprocessor `file:12:3: error` or `from file:12`.
    let line_in = |text: &str| {
        text.split_once(path)?.1.get(1..)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let errors =
        || messages.lines().filter(|line| line.contains("error:") || line.contains("error #"));
    let line = errors().find_map(line_in).or_else(|| messages.lines().find_map(line_in));
    let message = messages.trim().to_owned();

    let folder = Path::new(path)
        .parent()
        .and_then(Path::to_str)
        .filter(|folder| folder.len() > 1)
        .unwrap_or(path);
    // nvcc 13 has ptxas check inline PTX at once, as for `wgmma` on a card that lacks it.
    let bad_ptx = messages.lines().any(|line| line.starts_with("ptxas kernel.ptx, line "));
    if line.is_some() || bad_ptx || errors().any(|error| error.starts_with(folder)) {
        let line = line.map(|line| Line { file: Some(path.into()), line, kernel_line: line });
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
        Some(name) => {
            Error::new(ErrorKind::Usage, format!("cannot instantiate `{name}`:\n{message}"))
        }
        None => system(format!("nvcc failed for a reason outside your file:\n{message}"))
            .with_help(nvcc::HOW_TO_GET),
    })
}
