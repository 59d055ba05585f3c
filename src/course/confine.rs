//! Checks one submission in a process of its own, under limits, in a folder that holds only a copy.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getrlimit, kill_current_process_group, kill_process_group,
    setrlimit,
};
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

use super::file::Limits;
use super::submissions::Files;
use super::{Demands, Mark, Status};

/// The hidden subcommand that checks a submission.
pub const WORKER_COMMAND: &str = "grade-worker";
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_MARK_BYTES: u64 = 1 << 20;

/// The worker's input, sent as one line. The private part of the course is never written to disk.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub file: String,
    pub flags: String,
    pub demands: Demands,
    pub limits: Limits,
}

/// nvcc inherits the limits. This process and its children exit when the grader does.
pub fn limit_this_process(Limits { seconds, memory_mb }: Limits) -> io::Result<()> {
    let limits = [
        (Resource::Data, memory_mb << 20),
        (Resource::Fsize, MAX_FILE_BYTES),
        (Resource::Cpu, seconds + 5),
        (Resource::Core, 0),
    ];
    for (resource, wanted) in limits {
        let limit = Some(getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    std::thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        kill_current_process_group(Signal::KILL).ok();
    });
    Ok(())
}

impl Job {
    /// An error is always caused by the machine, never by the submission.
    pub fn run(&self, files: &Files, sandbox: &[String]) -> io::Result<Mark> {
        let scratch = tempfile::tempdir()?;
        let [work, temporary, out, log] =
            ["work", "tmp", "out", "log"].map(|name| scratch.path().join(name));
        fs::create_dir(&temporary)?;
        for (name, bytes) in files.headers.iter().chain([(&self.file, &files.source)]) {
            let path = work.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&work))?;
            fs::write(path, bytes)?;
        }

        let folder = scratch.path().to_string_lossy();
        let mut words = sandbox
            .iter()
            .map(|word| word.replace("{folder}", &folder).into())
            .chain([std::env::current_exe()?.into_os_string()]);
        let mut child = Command::new(words.next().unwrap_or_default())
            .args(words)
            .arg(WORKER_COMMAND)
            .current_dir(&work)
            .env("TMPDIR", &temporary)
            .env("RAYON_NUM_THREADS", "1")
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(File::create(&out)?)
            .stderr(File::create(&log)?)
            .process_group(0)
            .spawn()?;
        // The pipe stays open until the end. If the worker has already died, its exit status shows
        // that.
        let mut input = child.stdin.take().expect("it is piped");
        writeln!(input, "{}", serde_json::to_string(self)?).ok();
        let status = child.wait_timeout(Duration::from_secs(self.limits.seconds))?;
        kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
        child.wait()?;

        let (printed, log) = (read_start(&out)?, read_start(&log)?);
        let Limits { seconds, memory_mb } = self.limits;
        let (started, mark) = printed.split_once('\n').unwrap_or_default();
        Ok(match (status, serde_json::from_str::<Mark>(mark)) {
            (_, Ok(mark)) => Mark {
                feedback: mark.feedback.replace(&format!("{}/", work.display()), ""),
                ..mark
            },
            (None, _) => Mark::new(
                Status::OverLimit,
                format!("The check was stopped at the time limit of {seconds} s."),
            ),
            (Some(status), _) if started != WORKER_COMMAND => {
                return Err(io::Error::other(format!(
                    "the worker did not start ({status}): {}",
                    log.trim()
                )));
            }
            _ if log.contains("memory allocation") => Mark::new(
                Status::OverLimit,
                format!("The check exceeded the memory limit of {memory_mb} MB."),
            ),
            (Some(status), _) => Mark::new(
                Status::NeedsReview,
                format!("The check ended early ({status}). {}", log.lines().next().unwrap_or("")),
            ),
        })
    }
}

fn read_start(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_MARK_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
