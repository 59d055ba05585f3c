//! The files and processes of a run, none of which may outlive gemmlab.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process, setrlimit, waitid,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tempfile::TempDir;

use crate::{Error, Result};

/// How long processes have to remove their half-written files, as make and gcc do.
const TIME_TO_TIDY: Duration = Duration::from_secs(1);
/// The whole path of a socket must be shorter than 108 bytes.
const MAX_FOLDER_BYTES: usize = 80;

/// TMPDIR, or /tmp if that path is too long for a socket or needs quoting. LD_PRELOAD has no way to
/// quote a space or a colon, and nvcc passes paths through a shell.
pub fn plain_temp_dir() -> PathBuf {
    let is_plain = |path: &str| {
        path.len() <= MAX_FOLDER_BYTES
            && path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c))
    };
    let own = std::path::absolute(env::temp_dir()).ok();
    own.filter(|path| path.to_str().is_some_and(is_plain)).unwrap_or("/tmp".into())
}

/// A temporary folder, for a command that starts other programs.
/// Dropping it, or an interrupt, removes it and kills every descendant.
pub struct Workspace {
    folder: TempDir,
    cleaner: Cleaner,
}

impl Workspace {
    pub fn new(parent: &Path) -> Result<Self> {
        Self::create(parent)
            .map_err(|error| Error::system(error).during("cannot create a temporary folder"))
    }

    fn create(parent: &Path) -> io::Result<Self> {
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
        let interruption = Interruption::new()?;
        let folder = tempfile::Builder::new()
            .prefix("gemmlab-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        Ok(Self { cleaner: interruption.clean_up(folder.path().to_owned()), folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // What an interrupt does to the compiler or the program is not worth a report.
        self.cleaner.wait_if_interrupted();
        kill_descendants();
    }
}

/// SIGINT and SIGTERM, which from now on wait to be handled.
pub struct Interruption {
    signals: Signals,
    has_come: Arc<AtomicBool>,
}

pub struct Cleaner(Arc<AtomicBool>);

impl Interruption {
    pub fn new() -> io::Result<Self> {
        let has_come = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&has_come))?;
        }
        Ok(Self { signals: Signals::new([SIGINT, SIGTERM])?, has_come })
    }

    /// When it comes, kills every descendant, removes `folder` and dies of the signal.
    pub fn clean_up(self, folder: PathBuf) -> Cleaner {
        let Self { mut signals, has_come } = self;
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
        Cleaner(has_come)
    }
}

impl Cleaner {
    /// After an interruption this never returns, so that the process lives until it has cleaned up.
    pub fn wait_if_interrupted(&self) {
        while self.0.load(Ordering::Relaxed) {
            thread::park();
        }
    }
}

fn refresh(system: &mut System) {
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
}

fn living_descendants(system: &mut System, own: sysinfo::Pid) -> Vec<Pid> {
    refresh(system);
    let parent_of = |&pid: &sysinfo::Pid| system.process(pid)?.parent();
    let is_descendant = |pid| {
        std::iter::successors(parent_of(pid), parent_of)
            .take(system.processes().len())
            .any(|above| above == own)
    };
    let living =
        system.processes().iter().filter(|(_, process)| process.status() != ProcessStatus::Zombie);
    living
        .filter(|(pid, _)| is_descendant(*pid))
        .filter_map(|(pid, _)| Pid::from_raw(pid.as_u32() as i32))
        .collect()
}

/// Returns how many were running.
pub fn kill_descendants() -> usize {
    let (Ok(mut system), Ok(own)) = (System::new(), sysinfo::get_current_pid()) else { return 0 };
    let (mut living, started) = (living_descendants(&mut system, own), Instant::now());
    let running = living.len();
    for &pid in &living {
        kill_process(pid, Signal::TERM).ok();
    }
    while !living.is_empty() && started.elapsed() < TIME_TO_TIDY {
        thread::sleep(Duration::from_millis(10));
        living = living_descendants(&mut system, own);
    }

    let mut dead = HashSet::new();
    loop {
        refresh(&mut system);
        let children = system.processes().values().filter(|process| process.parent() == Some(own));
        let pids = children.filter_map(|process| Pid::from_raw(process.pid().as_u32() as i32));
        let killed: Vec<_> = pids
            .filter(|&pid| dead.insert(pid) && kill_process(pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return running;
        }
        for pid in killed {
            // Another thread may be waiting for it too, and must find it.
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).ok();
        }
    }
}
