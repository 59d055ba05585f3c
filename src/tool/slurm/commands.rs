//! The commands of Slurm that gemmlab calls.

use std::env;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::options;
use crate::{Error, Result};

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

/// Each is the same as `--clusters`.
pub const CLUSTER_VARIABLES: [&str; 2] = ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"];
const GPU_VARIABLES: [&str; 4] =
    ["SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK"];

/// The job array that one call of sbatch made.
pub struct Submission {
    pub id: u64,
    pub cluster: Option<String>,
}

/// One task of a job array.
pub struct Queued {
    pub id: u64,
    pub task: usize,
    pub name: String,
    pub script: PathBuf,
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
        other => other.map_err(|error| Error::system(format!("cannot run {name}: {error}")))?,
    };
    let said =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if !output.status.success() {
        return Err(Error::system(format!("{name} failed:\n{}", said.concat().trim_end())));
    }
    Ok(Some(said))
}

fn variables() -> impl Iterator<Item = String> {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok())
}

/// The environment variables that sbatch would prefer to a script's `#SBATCH` lines.
pub fn variables_set() -> Vec<String> {
    variables().filter(|name| name.starts_with("SBATCH_") || name == "SLURM_CLUSTERS").collect()
}

/// `tell` gets what sbatch would have printed. The logs go in `folder`. There is no submission to
/// return after `--quiet` or `--test-only`.
pub fn submit(
    script: &Path,
    options: &[String],
    folder: &Path,
    tell: &dyn Fn(&str),
) -> Result<Option<Submission>> {
    // The name of a log is a pattern, in which %% stands for % and nothing stands for a backslash.
    let pattern = folder.to_string_lossy().replace('%', "%%");
    if pattern.contains('\\') {
        let message =
            format!("Slurm cannot keep logs in {}, which has a backslash", folder.display());
        return Err(Error::usage(message).with_help("choose another --dir"));
    }
    let mut sbatch = Command::new("sbatch");
    sbatch.args(options).arg(format!("--output={pattern}/task-%a.log")).arg("--parsable");
    // An option overrides its own variable, but not these: one would make sbatch block, and the
    // others add to the request or conflict with it.
    sbatch.arg(script).env_remove("SBATCH_WAIT");
    if options::gpu_request(options).is_some() {
        GPU_VARIABLES.iter().for_each(|name| _ = sbatch.env_remove(name));
    }
    if options::value(options, "cpus-per-task").is_some() {
        sbatch.env_remove("SBATCH_CPUS_PER_GPU");
    }
    let said = call(&mut sbatch).map_err(|error| match error.to_string().contains("(gres)") {
        true => error.with_help(
            "`sinfo -o '%P %G'` lists the GPU types; if the partition provides a GPU without a \
         request, pass --gpu-type none",
        ),
        false => error,
    })?;
    let [listing, remarks] = said.ok_or_else(|| {
        Error::system("sbatch was not found, so nothing was submitted").with_help(
            "run this on the cluster's login node; without --submit, it prints the script",
        )
    })?;
    let mut submission = None;
    // A site's wrapper around sbatch may print lines of its own.
    for line in listing.lines() {
        let (id, cluster) = line.split_once(';').map_or((line, None), |(id, on)| (id, Some(on)));
        let Ok(id) = id.parse() else {
            tell(&format!("{line}\n"));
            continue;
        };
        let on = cluster.map_or(String::new(), |name| format!(" on cluster {name}"));
        tell(&format!("Submitted batch job {id}{on}\n"));
        submission = Some(Submission { id, cluster: cluster.map(str::to_owned) });
    }
    tell(&remarks);
    Ok(submission)
}

/// The tasks of one user's job arrays. Given a single user, squeue loads only that user's jobs,
/// whereas a name or a list of ids only filters the whole queue.
pub fn queue(cluster: Option<&str>, user: u32) -> Result<Vec<Queued>> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--all", "--array", "--states=all", &format!("--user={user}")]);
    squeue.arg("--format=%K|%F|%T|%r|%j|%o").args(cluster.map(|name| format!("--clusters={name}")));
    // A user's own defaults could filter the job out.
    for name in variables().filter(|name| name.starts_with("SQUEUE_") || name == "SLURM_CLUSTERS") {
        squeue.env_remove(name);
    }
    let [listing, _] = call(&mut squeue)?.unwrap_or_default();
    let entry = |line: &str| {
        let [task, id, state, reason, name, script] = line.splitn(6, '|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Queued {
            id: id.parse().ok()?,
            task: task.parse().ok()?,
            name: name.into(),
            script: script.into(),
            state: state.into(),
            reason: reason.into(),
        })
    };
    Ok(listing.lines().filter_map(entry).collect())
}

/// The name of the cluster that this machine belongs to.
pub fn cluster() -> Option<String> {
    let mut scontrol = Command::new("scontrol");
    let [listing, _] =
        call(scontrol.args(["show", "config"]).env_remove("SLURM_CLUSTERS")).ok()??;
    let line = listing.lines().find(|line| line.starts_with("ClusterName"))?;
    Some(line.split_once('=')?.1.trim().to_owned())
}
