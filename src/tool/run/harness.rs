//! A program that is built once, and run in the simulator several times to be marked.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;
use typed_arena::Arena;
use wait_timeout::ChildExt;

use super::build::Build;
use super::channel::Channel;
use super::log::{Event, Log, Report};
use super::process::{Process, exit_code, overdue, tie_to_parent};
use super::request::{Harness, RunRequest};
use super::session::Session;
use crate::sim::Finding;
use crate::{Error, Result};

pub struct Built {
    build: Build,
    _folder: TempDir,
}

impl Built {
    /// The inner error is caused by the program itself.
    pub fn new(request: &RunRequest) -> Result<Result<Self, Finding>> {
        let folder = tempfile::tempdir().map_err(Error::system)?;
        let build = Build::new(request, folder.path(), &mut Log::new(&mut |_| ()))?;
        Ok(build.map(|build| Self { build, _folder: folder }))
    }

    pub fn run(&self, request: &RunRequest) -> Report {
        let mut ignore = |_: Event<'_>| ();
        let mut log = Log::new(&mut ignore);
        let ending = self.serve(request, &mut log);
        log.finish(ending.map(Some))
    }

    fn serve(&self, request: &RunRequest, log: &mut Log<'_>) -> Result<i32> {
        let (socket, theirs) = UnixStream::pair().map_err(Error::system)?;
        let (mut child, arena) = (self.start(request, theirs)?, Arena::new());
        let deadline = Instant::now() + request.time_limit;
        let ending =
            Channel::new(socket, Process::new(child.id(), request, deadline)).and_then(|channel| {
                Session::new(request, &self.build.library, channel, &arena, log).serve(|_| {
                    let left = deadline
                        .saturating_duration_since(Instant::now())
                        .max(Duration::from_secs(1));
                    let status = child.wait_timeout(left).map_err(Error::system)?;
                    status.map(exit_code).ok_or_else(|| overdue("program", request.time_limit))
                })
            });
        child.kill().and_then(|()| child.wait()).ok();
        ending
    }

    fn start(&self, request: &RunRequest, socket: UnixStream) -> Result<Child> {
        let [program, name] = self.build.names.clone();
        let launcher = request.harness.iter().flat_map(|harness| &harness.launcher);
        let mut words = launcher.cloned().chain([program]);
        // The program is linked with the library, whose path here may be one that cannot be preloaded.
        let environment = self
            .build
            .library
            .environment
            .iter()
            .filter(|(name, _)| *name != "LD_PRELOAD")
            .cloned();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg0(name).args(&request.arguments).envs(environment);
        if let Some(Harness { stdin, stdout, stderr, .. }) = &request.harness {
            let copy = |file: &File| file.try_clone().map_err(Error::system);
            command.stdin(copy(stdin)?).stdout(copy(stdout)?).stderr(copy(stderr)?);
        }
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::empty()).map_err(Error::system)?;
        tie_to_parent(command.env("GEMMLAB_SOCKET", socket.as_raw_fd().to_string()), Signal::KILL);
        command.spawn().map_err(|error| {
            Error::system(format!("cannot start the program: {error}"))
                .with_help("set TMPDIR to a folder from which programs may be run")
        })
    }
}
