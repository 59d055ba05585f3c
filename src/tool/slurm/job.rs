//! A job on disk: its script, and what each task has left in its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde::Serialize;

use super::commands::{self, Queued};
use super::merge::Part;
use super::pace::Pace;
use super::script::{GATHER, quoted};
use super::tracking::{self, Tracker};
use super::{Plan, Work, options};
use crate::tool::files::{Destination, create_folder, read_text};
use crate::{Error, Result};

const SCRIPT: &str = "job.sh";
/// How long to tolerate an unresponsive controller, or a new file not yet visible on a network
/// disk.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum TaskState {
    /// With exit status 0, or 1 if a kernel failed.
    Finished {
        status: u8,
    },
    InQueue {
        detail: String,
    },
    Failed {
        detail: String,
    },
}

pub struct Job {
    pub plan: Plan,
    pub(super) script: PathBuf,
    /// The options in the script's `#SBATCH` lines.
    pub(super) directives: Vec<String>,
    pub folder: PathBuf,
    /// The path by which the user refers to the job.
    handle: PathBuf,
    tracker: Tracker,
}

fn failure(action: &str, path: &Path, error: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot {action} {}: {error}", path.display()))
}

impl Job {
    fn new(plan: Plan, text: &str, script: PathBuf, folder: PathBuf, handle: PathBuf) -> Self {
        let directives = options::in_script(text);
        Self { plan, script, directives, folder, handle, tracker: Tracker::default() }
    }

    /// Saves the script in the plan's folder, and submits it. `tell` gets the output of sbatch.
    pub fn start(plan: Plan, text: &str, tell: &dyn Fn(&str)) -> Result<Self> {
        let folder = PathBuf::from(&plan.folder);
        create_folder(&folder)?;
        let script = folder.join(SCRIPT);
        Destination::new(&script)?.write(text.as_bytes())?;
        let here = std::env::current_dir().unwrap_or_default();
        let handle = folder.strip_prefix(here).unwrap_or(&folder).to_owned();
        let job = Self::new(plan, text, script, folder, handle);

        for (index, call) in
            job.plan.calls_for(&job.plan.numbers(), &job.directives).iter().enumerate()
        {
            match job.submit(call, tell) {
                Ok(()) => {}
                Err(error) if index == 0 => {
                    // Nothing will run, so remove the files that would block the next attempt.
                    fs::remove_file(&job.script).and_then(|()| fs::remove_dir(&job.folder)).ok();
                    return Err(error);
                }
                // The other cards' tasks continue. These tasks will be reported as not run.
                Err(error) => tell(&format!("{error}\n")),
            }
        }
        Ok(job)
    }

    fn submit(&self, call: &[String], tell: &dyn Fn(&str)) -> Result<()> {
        // SBATCH_ACCOUNT and its kin override `#SBATCH` lines, but not the command line.
        let options = [&self.directives, call].concat();
        if let Some(submission) = commands::submit(&self.script, &options, &self.folder, tell)?
            && let Err(error) = tracking::record(&self.folder, &submission)
        {
            // The job is in the queue all the same.
            tell(&format!("warning: {}\n", failure("record the job's id in", &self.folder, error)));
        }
        Ok(())
    }

    /// `path` is a job's folder, or its script.
    pub fn open(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(|error| failure("read", path, error))?;
        let script = if path.is_dir() { absolute.join(SCRIPT) } else { absolute.clone() };
        let text = read_text(&script)?;
        let plan = Plan::in_script(&text).map_err(|why| failure("use", &script, why))?;
        let folder = if path.is_dir() { absolute } else { plan.folder.clone().into() };
        Ok(Self::new(plan, &text, script, folder, path.to_owned()))
    }

    /// The command that does `verb` to this job.
    pub fn command(&self, verb: &str) -> String {
        format!("gemmlab slurm {verb} {}", quoted(&self.handle.to_string_lossy()))
    }

    pub fn file(&self, task: usize, extension: &str) -> PathBuf {
        self.folder.join(format!("task-{task}.{extension}"))
    }

    /// Empty if there is no such file.
    pub fn text(&self, task: usize, extension: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(task, extension)).unwrap_or_default())
            .into_owned()
    }

    pub fn states(&self) -> Result<Vec<TaskState>> {
        // Read the files after the query: a task that has ended has written all its output.
        Ok(self.states_given(&self.queue()?))
    }

    /// Without asking Slurm, so a task that is still in the queue looks as if it had failed.
    pub fn states_on_disk(&self) -> Vec<TaskState> {
        self.states_given(&BTreeMap::new())
    }

    fn queue(&self) -> Result<BTreeMap<usize, Queued>> {
        match self.states_on_disk().iter().all(|state| matches!(state, TaskState::Finished { .. }))
        {
            true => Ok(BTreeMap::new()),
            false => self.tracker.queue(self),
        }
    }

    fn states_given(&self, queue: &BTreeMap<usize, Queued>) -> Vec<TaskState> {
        self.plan.numbers().into_iter().map(|task| self.state(task, queue.get(&task))).collect()
    }

    /// Whether the task has exited, or Slurm has written in its log that it was stopped.
    fn looks_stopped(&self, task: usize) -> bool {
        self.file(task, "status").exists() || self.text(task, "log").contains(" CANCELLED AT ")
    }

    fn state(&self, task: usize, queued: Option<&Queued>) -> TaskState {
        let status = self.text(task, "status").trim().parse::<u8>().ok();
        let part = Part::of(self, task);
        match (status, queued) {
            (Some(status @ (0 | 1)), _) if self.plan.work != Work::Measure || part.is_some() => {
                TaskState::Finished { status }
            }
            (_, Some(Queued { state, reason, .. })) if state == "PENDING" && reason != "None" => {
                TaskState::InQueue { detail: format!("{state} ({reason})") }
            }
            (_, Some(queued)) if !queued.has_ended() => {
                TaskState::InQueue { detail: queued.state.clone() }
            }
            _ => {
                let log = self.text(task, "log");
                // Slurm writes why it stopped a task into the log, which outlasts its record of the
                // job.
                let complaint =
                    log.lines().rfind(|line| line.contains("error")).or(log.lines().last());
                let words =
                    part.and_then(|part| part.first_error()).or(complaint.map(str::to_owned));
                let state = queued.map(|queued| queued.state.clone());
                let facts: Vec<_> = state.into_iter().chain(words).collect();
                let detail = if facts.is_empty() {
                    "the task saved no result".into()
                } else {
                    facts.join(": ")
                };
                TaskState::Failed { detail }
            }
        }
    }

    /// Waits until no task is in the queue. `tell` gets the states after each look at the files.
    pub fn follow(&self, tell: &mut dyn FnMut(&[TaskState])) -> Result<Vec<TaskState>> {
        let (start, mut pace) = (Instant::now(), Pace::default());
        let (mut queue, mut stopped) = (None, false);
        let (mut silent_since, mut ended_since) = (None, None);
        let patient =
            |since: &mut Option<_>| since.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        loop {
            if pace.query_is_due(start.elapsed(), stopped) {
                match self.queue() {
                    Ok(answer) => (queue, silent_since) = (Some(answer), None),
                    Err(_) if patient(&mut silent_since) => {}
                    Err(error) => {
                        return Err(error.with_help(format!(
                            "the job is still running: run `{}` later",
                            self.command("collect")
                        )));
                    }
                }
            }
            if let Some(queue) = &queue {
                let states = self.states_given(queue);
                tell(&states);
                let mut in_queue = self.plan.numbers();
                in_queue.retain(|task| matches!(states[task - 1], TaskState::InQueue { .. }));
                let unseen = |state: &_| matches!(state, TaskState::Failed { detail } if detail.starts_with("COMPLETED"));
                if in_queue.is_empty() && !(states.iter().any(unseen) && patient(&mut ended_since))
                {
                    return Ok(states);
                }
                stopped =
                    !in_queue.is_empty() && in_queue.iter().all(|&task| self.looks_stopped(task));
            }
            thread::sleep(Pace::pause(start.elapsed()));
        }
    }

    /// Submits these tasks again or, if none are named, all that have failed.
    pub fn rerun(&self, named: &[usize], tell: &dyn Fn(&str)) -> Result<()> {
        let usage = |message: String| Err(Error::usage(message));
        let states = self.states()?;
        let has_failed = |&task: &usize| {
            matches!(states.get(task.wrapping_sub(1)), Some(TaskState::Failed { .. }))
        };
        if let Some(task) = named.iter().find(|task| !has_failed(task)) {
            return usage(match states.get(task.wrapping_sub(1)) {
                None => format!(
                    "there is no task {task}: tasks are numbered from 1 to {}",
                    states.len()
                ),
                Some(TaskState::Finished { .. }) => {
                    format!("task {task} has finished, and its result is kept")
                }
                Some(_) => format!("task {task} is still in the queue"),
            });
        }
        create_folder(&self.folder)?;
        if self.folder.canonicalize().ok() != Path::new(&self.plan.folder).canonicalize().ok() {
            return usage(format!(
                "this job has been moved, and its tasks would write to {}",
                self.plan.folder
            ));
        }

        let mut tasks = self.plan.numbers();
        tasks.retain(|task| has_failed(task) && (named.is_empty() || named.contains(task)));
        for (&task, extension) in tasks.iter().flat_map(|task| [(task, "status"), (task, "log")]) {
            fs::remove_file(self.file(task, extension)).ok();
        }
        let calls = self.plan.calls_for(&tasks, &self.directives);
        calls.iter().try_for_each(|call| self.submit(call, tell))
    }

    /// Writes the grades from the marks that the tasks have saved, and returns the summary. It goes
    /// through the script, for the same modules and so the same nvcc.
    pub fn gather_grades(&self) -> Result<String> {
        let mut bash = Command::new("bash");
        let login = read_text(&self.script)?.starts_with("#!/bin/bash -l");
        bash.args(login.then_some("-l")).arg(&self.script).arg(GATHER).stderr(Stdio::inherit());
        let output = bash.output().map_err(|error| failure("run", &self.script, error))?;
        if !output.status.success() {
            return Err(Error::system(
                "the marks are saved, but the grades could not be written on this machine",
            )
            .with_help("fix the error above, or collect again inside a job, under `srun`"));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
