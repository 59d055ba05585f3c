//! The marks and comments that an instructor has written. gemmlab only reads them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::identity::Directory;
use super::{FINISHED, Gradebook, Grades, LastRun, Mark, Student};
use crate::tool::course::Exercise;
use crate::tool::files::{Destination, fingerprint, parse_toml, read_text};
use crate::tool::grade::submissions::Owner;
use crate::{Error, Result};

const FORMAT: u32 = 1;
const FILE: &str = "manual.toml";
const TEMPLATE: &str = r#"# Your own marks and comments. `gemmlab grade` applies them on every run, and never changes this file.
format = 1

# [[mark]]
# student = "as in grades.csv"
# exercise = "its name"
# points = 7.5            # on the course's scale. Leave this out to keep the automatic mark
# comment = "This goes into the student's feedback."
"#;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Manual {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(rename = "mark")]
    marks: Vec<ManualMark>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ManualMark {
    student: String,
    exercise: String,
    points: Option<f64>,
    comment: Option<String>,
}

impl Manual {
    pub fn read(out: &Path, exercises: &[Exercise]) -> Result<Self> {
        let path = out.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let refuse = |why| Error::usage(format!("{}: {why}", path.display()));
        let (manual, mut seen) =
            (parse_toml::<Self>(&read_text(&path)?, FORMAT).map_err(refuse)?, BTreeSet::new());
        for ManualMark { student, exercise, points, .. } in &manual.marks {
            let most = exercises
                .iter()
                .find(|own| own.name == *exercise)
                .map_or(f64::MAX, Exercise::points);
            if !seen.insert((student, exercise)) {
                return Err(refuse(format!("`{student}` has two marks for `{exercise}`")));
            } else if points.is_some_and(|points| !(0.0..=most).contains(&points)) {
                return Err(refuse(format!(
                    "the points of `{student}` for `{exercise}` must be from 0 to {most}"
                )));
            }
        }
        Ok(manual)
    }

    pub fn write_template(out: &Path) -> Result<()> {
        Destination::write_if_absent(&out.join(FILE), TEMPLATE.as_bytes()).map(drop)
    }

    /// Warns of each mark that has no place. One that was given to an earlier answer goes to review.
    pub fn apply(
        &self,
        grades: &mut Grades,
        gradebook: Option<&Gradebook>,
        last_run: &LastRun,
        out: &Path,
    ) -> Result<()> {
        let (mut rows, seen) = (Rows::new(grades, gradebook), last_run.answers());
        let mut given_as = BTreeMap::new();
        for manual @ ManualMark { student, exercise, points, comment } in &self.marks {
            let Some(column) = grades.exercises.iter().position(|own| own.name == *exercise) else {
                grades.warnings.push(format!(
                    "{FILE} has a mark for `{exercise}`, but no exercise has that name"
                ));
                continue;
            };
            let Some(row) = rows.find(student, grades) else {
                grades.warnings.push(format!(
                    "{FILE} has a mark for `{student}`, but no student has that name, or several do"
                ));
                continue;
            };
            if let Some(points) = *points
                && let Some((other, others)) = given_as.insert((row, column), (student, points))
                && others != points
            {
                return Err(Error::usage(format!(
                    "{}: `{other}` and `{student}` are one submission, but have different \
                        points for `{exercise}`",
                    out.join(FILE).display()
                )));
            }

            let seen =
                seen.get(&[&grades.students[row].name()[..], exercise]).map(|own| own.to_string());
            let mark = &mut grades.students[row].marks[column];
            let is_current = manual.is_for(mark, seen.as_deref(), out)?;
            let start = if is_current { "" } else { "(on an earlier answer) " };
            let comments = mark.comment.take().into_iter();
            let comments = comments.chain(comment.iter().map(|own| format!("{start}{own}")));
            mark.comment = comments.reduce(|first, second| format!("{first}\n{second}"));
            match points {
                Some(points) if !is_current => {
                    mark.leave_for_review(&format!(
                        "This is not the answer to which the instructor gave {points} points."
                    ));
                    grades.warnings.push(format!(
                        "`{student}` has handed in another `{exercise}` since you marked it in \
                        {FILE}. It is left for review until you change that mark or its comment, \
                        or delete it"
                    ));
                }
                _ => mark.manual_points = points.or(mark.manual_points),
            }
        }
        Ok(())
    }
}

impl ManualMark {
    /// A new mark is for the answer that the instructor has `seen`, in the last run's results.
    fn is_for(&self, mark: &Mark, seen: Option<&str>, out: &Path) -> Result<bool> {
        let record = out.join(FINISHED).join(format!("{}.manual", fingerprint(self)));
        Destination::write_if_absent(&record, seen.unwrap_or(&mark.source).as_bytes())?;
        let answer = read_text(&record)?;
        // Stored records are empty where the answer had no file.
        Ok(answer == mark.source || answer.is_empty() && mark.file.is_none())
    }
}

/// Finds a student by the name in the grades, or by any in the roster.
struct Rows {
    by_name: HashMap<String, usize>,
    directory: Directory,
    by_person: Vec<Vec<usize>>,
}

impl Rows {
    fn new(grades: &Grades, gradebook: Option<&Gradebook>) -> Self {
        let names = grades.students.iter().map(|student| student.name().into_owned());
        let directory = gradebook.map(|own| Directory::of(own.listed())).unwrap_or_default();
        let by_person = gradebook.map(|own| own.submissions_of_listed(grades, &directory));
        Self {
            by_name: names.zip(0..).collect(),
            by_person: by_person.unwrap_or_default(),
            directory,
        }
    }

    /// Someone in the roster who has handed in nothing, or has done so by email, gets a new row.
    fn find(&mut self, name: &str, grades: &mut Grades) -> Option<usize> {
        if let Some(&row) = self.by_name.get(name) {
            return Some(row);
        }
        let [person] = self.directory.named(name)[..] else { return None };
        let rows = &mut self.by_person[person];
        if rows.is_empty() {
            // It becomes the name of a folder.
            let folder = name.replace(['/', '\0'], " ").trim_start_matches('.').into();
            let owner = Owner { name: folder, person: name.to_owned(), account: None };
            let nothing = Mark::missing("Nothing was handed in here.".into());
            let marks = vec![nothing; grades.exercises.len()];
            rows.push(grades.students.len());
            grades.students.push(Student { owner, is_late: false, marks, unused: Vec::new() });
        }
        rows.first().copied().filter(|_| rows.len() == 1)
    }
}
