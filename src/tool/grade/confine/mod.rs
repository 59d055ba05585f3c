//! What a worker gives up before it touches a submission. Its children inherit all of it.

#[cfg(target_os = "linux")]
mod linux;
mod toolchain;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_current_process_group, setrlimit};

#[cfg(target_os = "linux")]
use self::linux::{restrict_files, restrict_program};
use super::{Job, Started};
use crate::tool::course::Limits;

const MAX_FILE_BYTES: u64 = 256 << 20;
/// All that a student's program gets of the environment, which may hold passwords.
const PROGRAM_VARIABLES: [&str; 3] = ["GEMMLAB_PROGRAM", "GEMMLAB_SOCKET", "LD_LIBRARY_PATH"];

fn wanted(Limits { seconds, memory_mb }: Limits) -> [(Resource, u64); 4] {
    [
        (Resource::Data, memory_mb << 20),
        (Resource::Fsize, MAX_FILE_BYTES),
        (Resource::Cpu, seconds + 5),
        (Resource::Core, 0),
    ]
}

/// If so, running out of something says nothing about the submission.
pub fn is_machine_tighter(limits: Limits) -> bool {
    let is_lower =
        |(resource, wanted)| getrlimit(resource).maximum.is_some_and(|most| most < wanted);
    wanted(limits).into_iter().any(is_lower) || getrlimit(Resource::As).current.is_some()
}

/// No other thread may have started. This process and its children exit when the grader does.
pub fn this_worker(job: &Job) -> io::Result<Started> {
    for (resource, wanted) in wanted(job.limits) {
        let limit = Some(getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    let is_restricted = match &job.readable {
        Some(readable) => {
            let writable = [std::env::current_dir()?, std::env::temp_dir(), "/dev/null".into()];
            let mut paths = toolchain::paths();
            paths.extend(readable.iter().map(Into::into));
            restrict_files(&paths, &writable)?
        }
        None => false,
    };
    // A student's program then cannot reach this process's memory or files through /proc.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    std::thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        kill_current_process_group(Signal::KILL).ok();
    });
    let can_read = job.secrets.iter().find(|path| std::fs::File::open(path).is_ok()).cloned();
    Ok(Started { is_restricted, can_read })
}

/// Replaces this process with a student's program, and so returns only if that fails.
pub fn become_program(program: &OsString, arguments: &[OsString]) -> io::Error {
    let kept = PROGRAM_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command
        .arg0(std::env::args_os().next().unwrap_or_default())
        .args(arguments)
        .env_clear()
        .envs(kept);
    restrict_program().err().unwrap_or_else(|| command.exec())
}

#[cfg(not(target_os = "linux"))]
fn restrict_files(_: &[std::path::PathBuf], _: &[std::path::PathBuf]) -> io::Result<bool> {
    Ok(false)
}

#[cfg(not(target_os = "linux"))]
fn restrict_program() -> io::Result<()> {
    Err(io::Error::other("a program can be confined only on Linux"))
}
