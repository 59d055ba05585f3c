//! The process between gemmlab and the command. If gemmlab is killed outright, it is still there to
//! kill all that the command has started, and to remove the run's folder.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::{env, fs, io};

use rustix::process::{Pid, Signal, WaitOptions, wait};
use signal_hook::consts::{SIGHUP, SIGQUIT};
use signal_hook::iterator::Signals;

use super::library::Library;
use super::process::{exit_code, tie_to_parent};
use super::workspace::Interruption;
use crate::{Error, Result};

pub const KEEPER_COMMAND: &str = "run-keeper";
/// The file in which the keeper says why the command did not start.
const FAILURE: &str = "failure";
/// These watch a real GPU.
const NVIDIA_TOOLS: [&str; 7] =
    ["ncu", "nv-nsight-cu-cli", "nsys", "nvprof", "compute-sanitizer", "cuda-memcheck", "cuda-gdb"];

/// Starts a keeper for `words`, which has the program, its name for itself and its arguments.
pub fn start(library: &Library, words: &[OsString]) -> Result<Child> {
    let mut command = Command::new(env::current_exe().map_err(Error::system)?);
    command.arg(KEEPER_COMMAND).arg(&library.folder);
    for (name, value) in &library.environment {
        command.arg(OsString::from_iter([format!("{name}=").into(), value.clone()]));
    }
    tie_to_parent(command.arg("--").args(words), Signal::TERM);
    command.spawn().map_err(Error::system)
}

/// Once the keeper has exited.
pub fn check_started(library: &Library, program: &Path) -> Result<()> {
    let Ok(why) = fs::read_to_string(library.folder.join(FAILURE)) else { return Ok(()) };
    let help = if program.starts_with(&library.folder) {
        "set TMPDIR to a folder from which programs may be run"
    } else if NVIDIA_TOOLS.iter().any(|tool| program.ends_with(tool)) {
        "NVIDIA's tools need a GPU. Run the program itself: gemmlab checks its memory accesses, \
         --metrics gives Nsight Compute's counts, and --timeline a trace"
    } else if program.extension().is_some_and(|extension| extension == "cu") {
        "name source files before `--`, and leave that out if the program has no arguments"
    } else {
        "start a program in this folder with ./, and a pipeline with `sh -c`"
    };
    Err(Error::usage(format!("cannot run {}: {why}", program.display())).with_help(help))
}

/// Returns the command's exit status, as a shell would give it. Each of `variables` is `NAME=VALUE`.
pub fn keep(folder: &Path, variables: &[OsString], words: &[OsString]) -> i32 {
    let run = || -> io::Result<i32> {
        let [program, name, arguments @ ..] = words else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let cleaner = Interruption::new()?.clean_up(folder.to_owned());
        let mut command = Command::new(program);
        for variable in variables {
            let mut parts = variable
                .as_bytes()
                .splitn(2, |&byte| byte == b'=')
                .map(std::ffi::OsStr::from_bytes);
            command.env(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        }
        tie_to_parent(command.arg0(name).args(arguments), Signal::KILL);
        let child = Pid::from_child(&command.spawn()?);
        // A terminal sends these to gemmlab too, and its death is what counts, as nohup may ignore them.
        let _outlived = Signals::new([SIGHUP, SIGQUIT])?;
        // Orphans become our children, and are reaped here too.
        let status = loop {
            match rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))? {
                Some((pid, status)) if pid == child => break status,
                _ => {}
            }
        };
        cleaner.wait_if_interrupted();
        Ok(exit_code(ExitStatus::from_raw(status.as_raw())))
    };
    run().unwrap_or_else(|error| {
        fs::write(folder.join(FAILURE), error.to_string()).ok();
        2
    })
}
