//! Finds a job's tasks in Slurm's queue, whatever they are called and whichever cluster has them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::commands::{self, Queued, Submission};
use super::{Job, Plan, options};
use crate::Result;

/// The file that records a submission. It holds the cluster's name, or nothing for the local one.
pub fn record_name(id: &str) -> String {
    format!("submission-{id}")
}

pub fn record(folder: &Path, Submission { id, cluster }: &Submission) -> io::Result<()> {
    fs::write(folder.join(record_name(&id.to_string())), cluster.as_deref().unwrap_or(""))
}

fn records(folder: &Path) -> impl Iterator<Item = (Submission, PathBuf)> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.strip_prefix(&record_name(""))?.parse().ok()?;
        let cluster = fs::read_to_string(entry.path()).ok()?.trim().to_owned();
        let cluster = Some(cluster).filter(|name| !name.is_empty());
        Some((Submission { id, cluster }, entry.path()))
    })
}

#[derive(Default)]
pub struct Tracker {
    local_cluster: OnceCell<Option<String>>,
}

impl Tracker {
    /// `--clusters` needs Slurm's accounting database, so the local cluster must go unnamed.
    fn unless_local(&self, cluster: Option<String>) -> Option<String> {
        cluster
            .filter(|name| self.local_cluster.get_or_init(commands::cluster).as_ref() != Some(name))
    }

    /// The latest attempt of each task. Slurm forgets a task a few minutes after it ends.
    pub fn queue(&self, job: &Job) -> Result<BTreeMap<usize, Queued>> {
        // What has no record yet is where sbatch would send the script.
        let usual = options::value(&job.directives, "clusters")
            .map(str::to_owned)
            .or_else(|| commands::CLUSTER_VARIABLES.iter().find_map(|name| env::var(name).ok()));
        let usual = self.unless_local(usual.filter(|name| !name.is_empty()));

        // One query for each cluster and user. A job may be collected by someone who did not submit it.
        let me = rustix::process::getuid().as_raw();
        let users = |file: &Path| [me, fs::metadata(file).map_or(me, |facts| facts.uid())];
        let mut queries: BTreeMap<_, BTreeSet<u64>> =
            users(&job.script).map(|user| ((usual.clone(), user), BTreeSet::new())).into();
        for (Submission { id, cluster }, file) in records(&job.folder) {
            let cluster = self.unless_local(cluster);
            for user in users(&file) {
                queries.entry((cluster.clone(), user)).or_default().insert(id);
            }
        }

        let script = job.script.canonicalize().ok();
        // A task that the user submitted under another name has no record until it starts. Its
        // script identifies it, unless its name shows that the file then held another job.
        let runs_the_script = |queued: &Queued| {
            !queued.has_ended()
                && !Plan::is_a_name(&queued.name)
                && queued.script.canonicalize().is_ok_and(|path| Some(path) == script)
        };
        let mut attempts = Vec::new();
        for ((cluster, user), ids) in queries {
            attempts.extend(commands::queue(cluster.as_deref(), user)?.into_iter().filter(
                |queued| {
                    ids.contains(&queued.id)
                        || queued.name == job.plan.name
                        || runs_the_script(queued)
                },
            ));
        }
        attempts.sort_by_key(|queued| (!queued.has_ended(), queued.id));
        Ok(attempts.into_iter().map(|queued| (queued.task, queued)).collect())
    }
}
