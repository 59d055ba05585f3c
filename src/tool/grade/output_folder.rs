//! What the folder of grades holds from earlier runs, all of which were for one assignment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Status;
use super::identity::plain;
use super::roster::title_and_bracket;
use crate::tool::course::Course;
use crate::tool::files::fingerprint;
use crate::tool::grade::Class;
use crate::tool::user_kernel::tokens_of;
use crate::{Error, Result};

/// The folder of saved marks.
pub const FINISHED: &str = "finished";
pub const GRADES_JSON: &str = "grades.json";

/// What tells two assignments apart, besides the names of their exercises and students.
#[derive(Default, Serialize, Deserialize)]
pub struct Assignment {
    column: Option<String>,
    /// The fingerprint of the code of each starter that is the course's own.
    starters: BTreeMap<String, String>,
}

/// The part of `grades.json` that a later run needs.
#[derive(Default, Deserialize)]
pub struct LastRun {
    #[serde(default)]
    assignment: Assignment,
    students: Vec<LastStudent>,
}

#[derive(Deserialize)]
struct LastStudent {
    name: String,
    exercises: Vec<LastMark>,
}

#[derive(Deserialize)]
struct LastMark {
    name: String,
    status: Status,
    points: Option<f64>,
    /// The fingerprint of the answer.
    answer: Option<String>,
}

impl LastMark {
    fn is_a_mark(&self) -> bool {
        self.points.is_some_and(|points| points > 0.0 || self.status != Status::Missing)
    }
}

impl Assignment {
    pub fn new(course: &Course, column: Option<&str>) -> Self {
        let own = course.exercises.iter().filter(|exercise| !exercise.is_built_in());
        let starters = own.filter_map(|exercise| {
            Some((exercise.name.clone(), fingerprint(&tokens_of(&course.starter(exercise).ok()?))))
        });
        Self { column: column.map(str::to_owned), starters: starters.collect() }
    }

    /// A run that names no column belongs to the one that was named before.
    pub fn continuing(self, last: &LastRun) -> Self {
        Self { column: self.column.or(last.assignment.column.clone()), ..self }
    }
}

/// Either may be given with or without Canvas's ID.
fn is_one_column(first: &str, second: &str) -> bool {
    let is_title_of = |title, own| plain(title) == plain(title_and_bracket(own).0);
    plain(first) == plain(second) || is_title_of(first, second) || is_title_of(second, first)
}

fn refuse(out: &Path, why: &str) -> Error {
    Error::usage(format!("{} holds {why}", out.display()))
}

impl LastRun {
    /// `out` must be new, empty, or from an earlier run.
    pub fn in_folder(out: &Path) -> Result<Self> {
        // Test in this order, since another task of the same job may be creating the folder.
        if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some())
            && !out.join(FINISHED).is_dir()
        {
            return Err(refuse(out, "other files besides grades").with_help("choose another --out"));
        }
        let path = out.join(GRADES_JSON);
        if !path.exists() {
            return Ok(Self::default());
        }
        let read = || Ok::<_, std::io::Error>(serde_json::from_slice(&fs::read(&path)?)?);
        read().map_err(|why| {
            refuse(out, &format!("a {GRADES_JSON} that cannot be read: {why}"))
                .with_help("delete it, or choose another --out")
        })
    }

    fn marks(&self) -> impl Iterator<Item = (&str, &LastMark)> {
        self.students.iter().flat_map(|own| own.exercises.iter().map(|mark| (&own.name[..], mark)))
    }

    /// The fingerprint of each answer that the instructor has seen, by student and exercise.
    pub fn answers(&self) -> BTreeMap<[&str; 2], &str> {
        let marks = self.marks();
        marks
            .filter_map(|(name, mark)| Some(([name, &mark.name], mark.answer.as_deref()?)))
            .collect()
    }

    /// Refuses to replace the grades of another assignment, or those of most of the class.
    pub fn check_is_continued(
        &self,
        now: &Assignment,
        course: &Course,
        class: &Class,
        out: &Path,
    ) -> Result<()> {
        // A run with the wrong course leaves nothing that is worth keeping.
        if !self.marks().any(|(_, mark)| mark.is_a_mark()) {
            return Ok(());
        }
        let exercises: BTreeSet<_> = self.marks().map(|(_, mark)| &mark.name).collect();
        let wanted: BTreeSet<_> = course.exercises.iter().map(|own| &own.name).collect();
        let names: BTreeSet<_> =
            class.submissions.iter().map(|own| own.owner.name.to_string_lossy()).collect();
        let handed_in =
            |own: &&LastStudent| own.exercises.iter().any(|mark| mark.status != Status::Missing);
        let (still_here, gone): (Vec<_>, Vec<_>) =
            self.students.iter().filter(handed_in).partition(|own| names.contains(&own.name[..]));
        let Assignment { column, starters } = &self.assignment;
        let changed = starters
            .iter()
            .find(|&(name, then)| now.starters.get(name).is_some_and(|own| own != then));

        let why = if let Some(name) = exercises.difference(&wanted).next() {
            format!("a course with the exercise `{name}`")
        } else if let Some(name) = wanted.difference(&exercises).next() {
            format!("a course without the exercise `{name}`")
        } else if let Some((name, _)) = changed {
            format!("a course with another starter for `{name}`")
        } else if let Some((then, now)) = column.as_ref().zip(now.column.as_ref())
            && !is_one_column(then, now)
        {
            format!("the assignment `{then}`")
        } else if gone.len() > still_here.len() {
            format!("other students, such as `{}`", gone[0].name)
        } else {
            return Ok(());
        };
        Err(refuse(out, &format!("the grades of {why}")).with_help(format!(
            "give each assignment an --out of its own. If this is the same one, delete {} and \
            grade again",
            out.join(GRADES_JSON).display()
        )))
    }
}
