//! The two commands of Slurm that gemmlab calls.

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Error, ErrorKind, Result};

/// From "JOB STATE CODES" in squeue's manual. In any other, a task may yet run.
const ENDED: [&str; 10] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

pub struct Queued {
    job: u64,
    pub state: String,
    /// Why it waits.
    pub reason: String,
}

impl Queued {
    pub fn has_ended(&self) -> bool {
        ENDED.contains(&&self.state[..])
    }
}

/// Its standard output and error, or `None` if it is not installed.
fn call(command: &mut Command) -> Result<Option<[String; 2]>> {
    let name = command.get_program().display().to_string();
    let output = match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == NotFound => return Ok(None),
        other => other.map_err(|error| {
            Error::new(ErrorKind::System, format!("cannot run {name}: {error}"))
        })?,
    };
    let said =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if !output.status.success() {
        return Err(Error::new(
            ErrorKind::System,
            format!("{name} failed:\n{}", said.concat().trim_end()),
        ));
    }
    Ok(Some(said))
}

/// Returns the output of sbatch, which names the job. The logs go in `folder`.
pub fn submit(script: &Path, options: &[String], folder: &Path) -> Result<String> {
    // The name of a log is a pattern, in which %% stands for % and nothing stands for a backslash.
    let pattern = folder.to_string_lossy().replace('%', "%%");
    if pattern.contains('\\') {
        let message =
            format!("Slurm cannot keep logs in {}, which has a backslash", folder.display());
        return Err(Error::new(ErrorKind::Usage, message).with_help("choose another --dir"));
    }
    let mut sbatch = Command::new("sbatch");
    sbatch.args(options).arg(format!("--output={pattern}/task-%a.log")).arg(script);
    let said = call(&mut sbatch).map_err(|error| match error.to_string().contains("(gres)") {
        true => error.with_help(
            "`sinfo -o '%P %G'` lists the GPU types; if the partition provides a GPU without a \
         request, pass --gpu-type none",
        ),
        false => error,
    })?;
    said.map(|said| said.concat()).ok_or_else(|| {
        Error::new(ErrorKind::System, "sbatch was not found, so nothing was submitted").with_help(
            "run this on the cluster's login node; without --submit, it prints the script",
        )
    })
}

/// The latest attempt of each task of the jobs with this name. Slurm drops a task from its records
/// a few minutes after it ends.
pub fn queue(name: &str) -> Result<BTreeMap<usize, Queued>> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--all", "--array", "--states=all", "--format=%K %F %T %r"]);
    // A user's own defaults could filter the job out.
    for (variable, _) in
        env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SQUEUE_"))
    {
        squeue.env_remove(variable);
    }
    let [listing, _] = call(squeue.arg(format!("--name={name}")))?.unwrap_or_default();
    let entry = |line: &str| {
        let [task, job, state, reason] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((
            task.parse().ok()?,
            Queued { job: job.parse().ok()?, state: state.into(), reason: reason.into() },
        ))
    };
    let mut entries: Vec<(usize, Queued)> = listing.lines().filter_map(entry).collect();
    entries.sort_by_key(|(_, queued)| (!queued.has_ended(), queued.job));
    Ok(entries.into_iter().collect())
}
