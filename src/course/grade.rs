//! Grades a class. Each mark is saved immediately under a fingerprint of its inputs, so that an
//! interrupted or repeated run does only the remaining work.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::submissions::{Files, Submission};
use super::{Course, Exercise, Job};
use crate::files::{Destination, fingerprint};
use crate::kernel::nvcc::{HOW_TO_GET, Nvcc};
use crate::sim::FindingKind;
use crate::{Error, ErrorKind, Result};

const FINISHED: &str = "finished";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    Missing,
    OverLimit,
    /// The simulator could not check it, which is not the student's fault.
    NeedsReview,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mark {
    pub status: Status,
    /// The kind of each finding.
    pub findings: Vec<FindingKind>,
    pub feedback: String,
}

impl Mark {
    pub fn new(status: Status, feedback: String) -> Self {
        Self { status, findings: Vec::new(), feedback }
    }

    /// `None` until someone has reviewed it.
    pub fn points(&self, exercise: &Exercise) -> Option<f64> {
        match self.status {
            Status::Passed => Some(exercise.points()),
            Status::NeedsReview => None,
            _ => Some(0.0),
        }
    }
}

pub struct Student {
    pub name: OsString,
    /// One for each of the course's exercises.
    pub marks: Vec<Mark>,
}

pub struct Grades {
    pub nvcc: String,
    pub exercises: Vec<Exercise>,
    pub students: Vec<Student>,
}

impl Grades {
    pub fn possible(&self) -> f64 {
        self.exercises.iter().map(Exercise::points).sum()
    }

    pub fn total(&self, student: &Student) -> f64 {
        // An empty sum would be -0.
        student
            .marks
            .iter()
            .zip(&self.exercises)
            .filter_map(|(mark, exercise)| mark.points(exercise))
            .fold(0.0, |total, points| total + points)
    }
}

pub struct Grader {
    course: Course,
    submissions: Vec<Submission>,
    finished: PathBuf,
    nvcc: String,
}

impl Grader {
    /// `out` must be new, empty, or from an earlier run.
    pub fn new(folder: &Path, course: Course, out: &Path) -> Result<Self> {
        let submissions = Self::submissions(folder, &course, out)?;
        let nvcc = Nvcc::find().map_err(Error::system)?.ok_or_else(|| {
            Error::system("grading needs nvcc, and none was found").with_help(HOW_TO_GET)
        })?;
        let finished = out.join(FINISHED);
        fs::create_dir_all(&finished).map_err(|error| {
            Error::new(ErrorKind::Usage, format!("cannot create {}: {error}", out.display()))
        })?;
        Ok(Self {
            course,
            submissions,
            finished,
            nvcc: format!("{}.{}", nvcc.release.0, nvcc.release.1),
        })
    }

    fn submissions(folder: &Path, course: &Course, out: &Path) -> Result<Vec<Submission>> {
        let submissions =
            Submission::all_in(folder, course, &out.canonicalize().unwrap_or_default())?;
        // Test in this order, since another task of the same job may be creating the folder.
        if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some())
            && !out.join(FINISHED).is_dir()
        {
            let message = format!("{} holds other files besides grades", out.display());
            return Err(Error::new(ErrorKind::Usage, message).with_help("choose another --out"));
        }
        Ok(submissions)
    }

    /// Needs no nvcc, and writes nothing.
    pub fn count_students(folder: &Path, course: &Course, out: &Path) -> Result<usize> {
        Ok(Self::submissions(folder, course, out)?.len())
    }

    /// Keeps the `index`th of every `count` students.
    pub fn keep_share(&mut self, index: usize, count: usize) {
        self.submissions =
            std::mem::take(&mut self.submissions).into_iter().skip(index).step_by(count).collect();
    }

    pub fn jobs(&self) -> usize {
        self.submissions.len() * self.course.exercises.len()
    }

    /// `done` is called after each job.
    pub fn run(self, at_once: usize, done: &(dyn Fn() + Sync)) -> Result<Grades> {
        self.check_toolchain()?;
        let exercises = &self.course.exercises;
        let jobs: Vec<_> = self
            .submissions
            .iter()
            .flat_map(|submission| exercises.iter().map(move |exercise| (submission, exercise)))
            .collect();
        let marks = rayon::ThreadPoolBuilder::new()
            .num_threads(at_once)
            .build()
            .map_err(Error::system)?
            .install(|| {
                let mark =
                    |(submission, exercise)| self.mark(submission, exercise).inspect(|_| done());
                jobs.into_par_iter().with_max_len(1).map(mark).collect::<Result<Vec<_>>>()
            })?;
        let students = self.submissions.into_iter().zip(marks.chunks(exercises.len()));
        let students = students
            .map(|(submission, marks)| Student { name: submission.name, marks: marks.to_vec() })
            .collect();
        Ok(Grades { nvcc: self.nvcc, exercises: self.course.exercises, students })
    }

    /// A broken toolkit or sandbox, or limits that are too tight, would otherwise fail the whole class.
    fn check_toolchain(&self) -> Result<()> {
        let naive = crate::ladder().next().expect("there is a first rung").source();
        let job = Job {
            file: "naive.cu".into(),
            flags: String::new(),
            demands: Default::default(),
            limits: self.course.limits,
        };
        let mark = job
            .run(&Files { source: naive.into(), headers: Default::default() }, &self.course.sandbox)
            .map_err(|error| Error::system(format!("cannot check a submission: {error}")))?;
        if mark.status != Status::Passed {
            return Err(Error::system(format!(
                "a kernel that is known to be correct fails on this machine: {}",
                mark.feedback.trim()
            ))
            .with_help(
                "check that nvcc works, and that the course's limits and sandbox allow it to run",
            ));
        }
        Ok(())
    }

    fn mark(&self, submission: &Submission, exercise: &Exercise) -> Result<Mark> {
        let file = exercise.file_name();
        let files = match submission.files_for(&file) {
            Ok(Some(files)) => files,
            Ok(None) => return Ok(Mark::new(Status::Missing, format!("There is no {file}."))),
            Err(why) => {
                return Ok(Mark::new(
                    Status::NeedsReview,
                    format!("The submission cannot be read: {why}."),
                ));
            }
        };
        let job = Job {
            file,
            flags: exercise.flags_text().to_owned(),
            demands: self.course.demands(exercise),
            limits: self.course.limits,
        };
        let inputs = (&job, &files, &self.course.sandbox, &self.nvcc, env!("CARGO_PKG_VERSION"));
        let saved = self.finished.join(format!("{}.json", fingerprint(&inputs)));
        if let Some(mark) =
            fs::read(&saved).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok())
        {
            return Ok(mark);
        }
        let mark = job
            .run(&files, &self.course.sandbox)
            .map_err(|error| Error::system(format!("cannot check a submission: {error}")))?;
        Destination::new(&saved)?
            .write(&serde_json::to_vec(&mark).expect("a mark is plain data"))?;
        Ok(mark)
    }
}
