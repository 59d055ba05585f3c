//! The process of a program that is being served, and its limits.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::request::RunRequest;
use crate::{Error, ErrorKind, Result};

const MAX_HOST_BYTES: u64 = 8 << 30;

pub struct Process {
    pub id: u32,
    pub time_limit: Duration,
    pub deadline: Instant,
    max_bytes: u64,
}

impl Process {
    pub fn new(id: u32, request: &RunRequest, deadline: Instant) -> Self {
        let max_bytes = if request.on_gpu { u64::MAX } else { MAX_HOST_BYTES };
        Self { id, time_limit: request.time_limit, deadline, max_bytes }
    }

    pub fn signal(&self, signal: Signal) {
        Pid::from_raw(self.id as i32).map(|pid| kill_process(pid, signal));
    }

    pub fn check_memory(&self) -> Result<()> {
        let (pid, Ok(mut system)) = (sysinfo::Pid::from_u32(self.id), System::new()) else {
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
}

/// `what` is "program" or "command".
pub fn overdue(what: &str, limit: Duration) -> Error {
    let seconds = limit.as_secs();
    let message = format!("the {what} was still running after {seconds} s, and was stopped");
    Error::unavailable(message).with_help("if it is only slow, raise --timeout")
}

/// As a shell would give it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// The command gets `signal` when the thread that starts it ends.
pub fn tie_to_parent(command: &mut Command, signal: Signal) {
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || {
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(signal))?;
            Ok(())
        });
    }
}
