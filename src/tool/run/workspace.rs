//! The files and processes of a run, none of which may outlive gemmlab.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, io, thread};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process, setrlimit, waitid,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;

use crate::{Error, Result};

/// The whole path of a socket must be shorter than 108 bytes.
const MAX_FOLDER_BYTES: usize = 64;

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
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
        // LD_PRELOAD has no way to quote a space or a colon, and nvcc passes paths through a shell.
        let is_plain =
            |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
        let parent = Some(std::path::absolute(env::temp_dir())?).filter(|path| {
            path.to_str().is_some_and(|path| is_plain(path) && path.len() <= MAX_FOLDER_BYTES)
        });
        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        let signals = Signals::new([SIGINT, SIGTERM])?;
        let folder = tempfile::Builder::new()
            .prefix("gemmlab-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent.unwrap_or("/tmp".into()))?;
        clean_up_on(signals, folder.path().to_owned());
        Ok(Self { folder, interrupted })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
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

/// At the first of these signals, kills every descendant, removes `folder` and dies of it.
pub fn clean_up_on(mut signals: Signals, folder: PathBuf) {
    // Orphans then become our children, where `kill_descendants` finds them.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
    thread::spawn(move || {
        let signal = signals.forever().next().unwrap_or(SIGTERM);
        // The second round catches a compiler that was started during the first.
        for _ in 0..2 {
            kill_descendants();
            fs::remove_dir_all(&folder).ok();
        }
        signal_hook::low_level::emulate_default_handler(signal).ok();
    });
}

pub fn kill_descendants() {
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
