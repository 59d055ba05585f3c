//! `run`: builds a user's whole program, and serves its CUDA calls.
//!
//! The program is linked against `runtime/` in place of the CUDA runtime, and runs as a child
//! process. Each call comes over a socket to a `Session`, which owns the simulator.

mod allocation_calls;
mod allocations;
mod arch_macro;
mod buffers;
mod build;
mod caller;
mod causes;
mod channel;
mod codes;
mod compiler;
mod copies;
mod crashes;
mod cublas;
mod cublas_checks;
mod cublas_operand;
mod dispatch;
mod guards;
mod host_accesses;
mod host_functions;
mod issuer;
mod kernel_findings;
mod launch_status;
mod launches;
mod lines;
mod link;
mod log;
mod modules;
mod on_gpu;
mod process;
mod races;
mod request;
mod reuse;
mod rows;
mod session;
mod snapshots;
mod streams;
#[cfg(test)]
mod tests;
mod timing;
mod unfilled;
mod variables;

use std::path::Path;

use self::build::Build;
pub use self::log::{Event, LaunchSite, Note, PredictedSum, Progress, Report};
use self::log::{Log, Observer};
use self::on_gpu::GpuSession;
pub use self::process::Workspace;
pub use self::request::{Harness, RunRequest, Sabotage};
use self::session::Session;
use crate::Result;
use crate::sim::Finding;

/// A program that is built once, to be run in the simulator several times.
pub struct Built {
    build: Build,
    executable: Vec<u8>,
}

impl Built {
    /// The inner error is caused by the program itself. `folder` must outlast the runs.
    pub fn new(request: &RunRequest, folder: &Path) -> Result<Result<Self, Finding>> {
        match Build::new(request, folder, &mut Log::new(&mut |_| ()))? {
            Ok(build) => Ok(Ok(Self { executable: build.read_executable()?, build })),
            Err(finding) => Ok(Err(finding)),
        }
    }

    pub fn run(&self, request: &RunRequest) -> Report {
        let mut ignore = |_: Event<'_>| ();
        let mut log = Log::new(&mut ignore);
        let ending = Session::start(request, &self.build, &self.executable, &mut log)
            .and_then(Session::serve);
        log.finish(ending.map(Some))
    }
}

/// Passes each finding and note to `observe` as it happens. This takes over the handling of Ctrl-C
/// and kills every child of this process, so it is for the command alone.
pub fn run<'a>(request: &RunRequest, observe: &'a mut Observer<'a>) -> Report {
    let mut log = Log::new(observe);
    let ending = build_and_run(request, &mut log);
    log.finish(ending)
}

/// Returns the exit status, unless the program does not compile.
fn build_and_run(request: &RunRequest, log: &mut Log<'_>) -> Result<Option<i32>> {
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
