//! The program's process and files, none of which may outlive gemmlab.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process, setrlimit, waitid,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::build::Build;
use super::request::{Harness, RunRequest};
use crate::{Error, ErrorKind, Result};

const MAX_HOST_BYTES: u64 = 8 << 30;

/// A temporary folder, for a command that starts other programs.
/// Dropping it, or an interrupt, removes it and kills every descendant.
pub struct Workspace {
    folder: TempDir,
    interrupted: Arc<AtomicBool>,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        Self::create()
            .map_err(|error| Error::system(error).during("cannot create a temporary folder"))
    }

    fn create() -> io::Result<Self> {
        // Orphans then become our children, where `kill_descendants` finds them.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();

        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        let folder = tempfile::Builder::new().prefix("gemmlab-").tempdir()?;
        let path = folder.path().to_owned();
        thread::spawn(move || {
            let signal = signals.forever().next().unwrap_or(SIGTERM);
            // The second round catches a compiler that was started during the first.
            for _ in 0..2 {
                kill_descendants();
                fs::remove_dir_all(&path).ok();
            }
            signal_hook::low_level::emulate_default_handler(signal).ok();
        });
        Ok(Self { folder, interrupted })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A program that has started needs no file, so even SIGKILL then leaves none.
    pub fn remove_files(&self) {
        fs::remove_dir_all(self.folder()).ok();
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // What an interrupt does to the compiler or the program is not worth a report.
        while self.interrupted.load(Ordering::Relaxed) {
            thread::park();
        }
        kill_descendants();
    }
}

fn kill_descendants() {
    let (Ok(mut system), Ok(own)) = (System::new(), sysinfo::get_current_pid()) else { return };
    let mut dead = HashSet::new();
    loop {
        let only_processes = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_processes);
        let children = system.processes().values().filter(|process| process.parent() == Some(own));
        let pids = children.filter_map(|process| Pid::from_raw(process.pid().as_u32() as i32));
        let killed: Vec<_> = pids
            .filter(|&pid| dead.insert(pid) && kill_process(pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            // Another thread may be waiting for it too, and must find it.
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).ok();
        }
    }
}

pub struct Process {
    child: Child,
    pub time_limit: Duration,
    pub deadline: Instant,
    max_bytes: u64,
}

impl Process {
    /// The program inherits `socket`, and our standard streams unless it has a harness.
    pub fn start(request: &RunRequest, build: &Build, socket: UnixStream) -> Result<Self> {
        let launcher = request.harness.iter().flat_map(|harness| &harness.launcher);
        let mut words = launcher.cloned().chain([build.executable.clone().into()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        if let Some(Harness { stdin, stdout, stderr, .. }) = &request.harness {
            let copy = |file: &fs::File| file.try_clone().map_err(Error::system);
            command.stdin(copy(stdin)?).stdout(copy(stdout)?).stderr(copy(stderr)?);
        }
        let name = Path::new(".").join(request.files[0].file_stem().unwrap_or_default());
        command.arg0(name).args(&request.arguments).envs(build.environment.clone());
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::empty()).map_err(Error::system)?;
        command.env("GEMMLAB_SOCKET", socket.as_raw_fd().to_string());
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        let child = command.spawn().map_err(|error| {
            Error::system(format!("cannot start the program: {error}"))
                .with_help("set TMPDIR to a folder from which programs may be run")
        })?;
        Ok(Self {
            child,
            time_limit: request.time_limit,
            deadline: Instant::now() + request.time_limit,
            max_bytes: if request.on_gpu { u64::MAX } else { MAX_HOST_BYTES },
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).ok();
    }

    pub fn check_memory(&self) -> Result<()> {
        let (pid, Ok(mut system)) = (sysinfo::Pid::from_u32(self.child.id()), System::new()) else {
            return Ok(());
        };
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        if system.process(pid).is_some_and(|process| process.memory() > self.max_bytes) {
            let message = format!(
                "the program uses more than {} GB of host memory, which is the limit",
                MAX_HOST_BYTES >> 30
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message)
                .with_help("use a smaller size, or look for a loop that keeps allocating"));
        }
        Ok(())
    }

    pub fn overdue(&self) -> Error {
        let seconds = self.time_limit.as_secs();
        let message = format!("the program was still running after {seconds} s, and was stopped");
        Error::unavailable(message).with_help("if it is only slow, raise --timeout")
    }

    /// Returns the exit status, as a shell would give it.
    pub fn wait(&mut self) -> Result<i32> {
        let left =
            self.deadline.saturating_duration_since(Instant::now()).max(Duration::from_secs(1));
        let status =
            self.child.wait_timeout(left).map_err(Error::system)?.ok_or_else(|| self.overdue())?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
