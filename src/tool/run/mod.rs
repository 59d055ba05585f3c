//! `run`: builds a user's whole program, and serves its CUDA calls.
//!
//! The program is linked against `runtime/` in place of the CUDA runtime, and runs as a child
//! process. Each call comes over a socket to a `Session`, which owns the simulator.

mod allocation_calls;
mod allocations;
mod arch_macro;
mod build;
mod causes;
mod channel;
mod codes;
mod copies;
mod crashes;
mod cublas;
mod cublas_checks;
mod dispatch;
mod downloads;
mod guards;
mod host_functions;
mod host_memory;
mod kernel_findings;
mod launches;
mod lines;
mod link;
mod log;
mod modules;
mod on_gpu;
mod process;
mod races;
mod reuse;
mod session;
mod streams;
#[cfg(test)]
mod tests;
mod timing;
mod unfilled;
mod variables;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::build::Build;
pub use self::log::{Event, LaunchSite, Note, PredictedSum, Progress, Report};
use self::log::{Log, Observer};
use self::on_gpu::GpuSession;
pub use self::process::Workspace;
use self::session::Session;
use crate::Result;
use crate::sim::Finding;
use crate::tool::nvcc::Preprocessor;
use crate::types::card::Card;

pub struct Request {
    pub files: Vec<PathBuf>,
    pub preprocessor: Preprocessor,
    pub arguments: Vec<OsString>,
    pub card: Card,
    /// Whether to use the real CUDA runtime, on a GPU that is like `card`.
    pub on_gpu: bool,
    pub time_limit: Duration,
    /// For a program that is marked, and not watched.
    pub harness: Option<Harness>,
}

pub struct Harness {
    /// A command that is given the program and its arguments, and replaces itself with it.
    pub launcher: Vec<OsString>,
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
    pub sabotage: Option<Sabotage>,
}

/// What is taken from a program, to see whether its output depends on that.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    /// Launches and cuBLAS's products succeed without doing anything.
    IdleKernels,
    /// A kernel finds only zeros in its arrays. Buffers of a few scalars are left alone.
    ZeroedArrays,
}

/// A program that is built once, to be run in the simulator several times.
pub struct Built {
    build: Build,
    executable: Vec<u8>,
}

impl Built {
    /// The inner error is caused by the program itself. `folder` must outlast the runs.
    pub fn new(request: &Request, folder: &Path) -> Result<Result<Self, Finding>> {
        match Build::new(request, folder, &mut Log::new(&mut |_| ()))? {
            Ok(build) => Ok(Ok(Self { executable: build.read_executable()?, build })),
            Err(finding) => Ok(Err(finding)),
        }
    }

    pub fn run(&self, request: &Request) -> Report {
        let mut ignore = |_: Event<'_>| ();
        let mut log = Log::new(&mut ignore);
        let ending = Session::start(request, &self.build, &self.executable, &mut log)
            .and_then(Session::serve);
        log.finish(ending.map(Some))
    }
}

/// Passes each finding and note to `observe` as it happens. This takes over the handling of Ctrl-C
/// and kills every child of this process, so it is for the command alone.
pub fn run<'a>(request: &Request, observe: &'a mut Observer<'a>) -> Report {
    let mut log = Log::new(observe);
    let ending = build_and_run(request, &mut log);
    log.finish(ending)
}

/// Returns the exit status, unless the program does not compile.
fn build_and_run(request: &Request, log: &mut Log<'_>) -> Result<Option<i32>> {
    let workspace = Workspace::new()?;
    let build = match Build::new(request, workspace.folder(), log)? {
        Ok(build) => build,
        Err(finding) => {
            log.finding(finding);
            return Ok(None);
        }
    };
    arch_macro::note_uses_on_host(request, log);
    let executable = build.read_executable()?;
    if request.on_gpu {
        let session = GpuSession::start(request, &build, &executable, log)?;
        workspace.remove_files();
        return session.serve().map(Some);
    }
    let session = Session::start(request, &build, &executable, log)?;
    workspace.remove_files();
    session.serve().map(Some)
}
