//! The grades as a table that Canvas or Moodle imports.
//!
//! Both erase a grade whose cell is empty, so a student who is to keep theirs gets no row.

use std::collections::HashMap;

use super::{AssignmentColumn, COMMENTS, Gradebook};
use crate::tool::check::rounded;
use crate::tool::grade::identity::plain;
use crate::tool::grade::roster::{identifies_people, is_canvas_assignment, number_in};
use crate::tool::grade::submissions::Lms;
use crate::tool::grade::{Grades, Roster, Student};

/// Begins a comment that gemmlab wrote.
const SIGNATURE: &str = "Marked with gemmlab";
/// What Canvas's importer wants after the name, in this order. It needs the first and the last.
const CANVAS_COLUMNS: [&str; 6] =
    ["ID", "SIS User ID", "SIS Login ID", "Integration ID", "Root Account", "Section"];
/// How Canvas and Moodle export a student with no grade.
const UNGRADED: [&str; 3] = ["", "-", "N/A"];

pub enum Cell {
    /// From the instructor's roster, to be left exactly as it was.
    Copied(String),
    Written(String),
}

/// What earlier grade books gave one person.
#[derive(Default)]
struct Earlier {
    grades: Vec<f64>,
    comments: Vec<String>,
}

impl Gradebook {
    /// What an instructor would not expect of the table.
    fn surprise(&self, possible: f64) -> Option<String> {
        let AssignmentColumn { heading, place, maximum } = &self.column;
        let assignments = self.roster.headings.iter().filter(|own| is_canvas_assignment(own));
        let assignments: Vec<_> = assignments.map(|heading| &heading[..]).collect();
        match (place, maximum) {
            (_, Some(maximum)) => (*maximum != possible).then(|| {
                format!("in the grade book, the course's {possible} points are scaled to the {maximum} of `{heading}`")
            }),
            (Some(_), None) => Some(format!(
                "the roster does not say what `{heading}` is out of, so the grades are out of the \
                course's {possible} points"
            )),
            (None, None) => (!assignments.is_empty()).then(|| {
                format!(
                    "`{heading}` will be a new assignment. For an existing one, give --column one \
                    of: {}",
                    assignments.join(", ")
                )
            }),
        }
    }

    /// By what identifies a person. `books` are the texts of earlier grade books.
    fn earlier(books: &[String]) -> HashMap<Vec<String>, Earlier> {
        let mut all = HashMap::<_, Earlier>::new();
        for book in books.iter().flat_map(|text| Roster::parse(text)) {
            let grade = book.column(&["grade"]).filter(|_| book.lms == Some(Lms::Moodle));
            for row in &book.people {
                let own = all.entry(Self::key(&book, row)).or_default();
                own.grades.extend(number_in(&row[grade.unwrap_or(row.len() - 1)]));
                own.comments.push(words_of_html(book.cell(row, COMMENTS)));
            }
        }
        all
    }

    fn key(roster: &Roster, row: &[String]) -> Vec<String> {
        if roster.lms.is_some() { vec![roster.id(row).to_owned()] } else { roster.handles(row) }
    }

    /// The headings and the rows. `comment` gives a student's feedback as HTML, and `earlier_books`
    /// are those that gemmlab has written for this assignment.
    pub fn table(
        &self,
        grades: &mut Grades,
        earlier_books: &[String],
        comment: impl Fn(&Grades, &Student) -> String,
    ) -> Vec<Vec<Cell>> {
        let (roster, submissions) = (&self.roster, self.match_students(grades));
        let (possible, earlier) = (grades.possible(), Self::earlier(earlier_books));
        let maximum = self.column.maximum.unwrap_or(possible);
        grades.warnings.extend(self.surprise(possible));

        let mut table = self.head(maximum);
        for (person, student) in roster.people.iter().zip(submissions) {
            let student = student.map(|index| &grades.students[index]);
            let Some(student) = student.filter(|own| grades.to_review(own).is_empty()) else {
                continue;
            };
            let scale = if maximum == possible { 1.0 } else { maximum / possible.max(1e-9) };
            let grade = rounded(grades.total(student) * scale);
            let earlier = earlier.get(&Self::key(roster, person));
            let held = self.column.place.map_or("", |place| person[place].trim());
            let is_ours = |held: f64| {
                let mut written = earlier.iter().flat_map(|own| &own.grades).chain([&grade]);
                written.any(|&own| rounded(own) == rounded(held))
            };
            if !UNGRADED.contains(&held) && !number_in(held).is_ok_and(is_ours) {
                let kept = format!("{} keeps `{held}`, in place of {grade}", roster.name(person));
                grades.kept.push(kept);
                continue;
            }

            let mut row = self.row(person, grade);
            let is_replaceable = |&at: &usize| match earlier {
                _ if person[at].trim().is_empty() => true,
                _ if !person[at].contains(SIGNATURE) => false,
                Some(earlier) => earlier.comments.contains(&words_of_html(&person[at])),
                None => words_of_html(&person[at]).starts_with(&plain(SIGNATURE)),
            };
            let comments = roster.column(COMMENTS).filter(|_| roster.lms == Some(Lms::Moodle));
            if let Some(at) = comments.filter(is_replaceable) {
                // Moodle's reader takes a backslash for an escape.
                let text = format!("{SIGNATURE}: {}", comment(grades, student));
                row[at] = Cell::Written(text.replace('\\', "&#92;"));
            }
            table.push(row);
        }
        table
    }

    /// The columns that say who a person is, each with its heading and its place in the roster. Any
    /// other would be imported too.
    fn canvas_columns(&self) -> impl Iterator<Item = (&str, Option<usize>)> {
        let all = CANVAS_COLUMNS.map(|heading| (heading, self.roster.column(&[&plain(heading)])));
        all.into_iter().filter(|&(heading, place)| place.is_some() || heading == "Section")
    }

    fn head(&self, maximum: f64) -> Vec<Vec<Cell>> {
        let AssignmentColumn { heading, place, .. } = &self.column;
        let heading = if place.is_some() { Cell::Copied } else { Cell::Written }(heading.clone());
        let copied = |text: &str| Cell::Copied(text.to_owned());
        let own = self.roster.headings.iter();
        match self.roster.lms {
            Some(Lms::Canvas) => {
                let headings = self.canvas_columns().map(|(heading, _)| heading);
                let blanks = self.canvas_columns().map(|_| "");
                vec![
                    ["Student"].into_iter().chain(headings).map(copied).chain([heading]).collect(),
                    (["    Points Possible"].into_iter().chain(blanks).map(copied))
                        .chain([Cell::Written(maximum.to_string())])
                        .collect(),
                ]
            }
            Some(Lms::Moodle) => vec![own.map(|own| copied(own)).collect()],
            None => {
                let own = own.filter(|own| identifies_people(own)).map(|own| copied(own));
                vec![own.chain([heading]).collect()]
            }
        }
    }

    fn row(&self, person: &[String], grade: f64) -> Vec<Cell> {
        let (roster, grade) = (&self.roster, Cell::Written(grade.to_string()));
        let copied = |place: usize| Cell::Copied(person[place].clone());
        match (roster.lms, self.column.place) {
            (Some(Lms::Moodle), Some(place)) => {
                let mut row: Vec<_> = (0..person.len()).map(copied).collect();
                row[place] = grade;
                row
            }
            (Some(Lms::Canvas), _) => {
                let name = roster.name(person);
                let is_exported = !roster.points_possible.is_empty() && name == person[0].trim();
                let name = if is_exported { copied(0) } else { Cell::Written(name) };
                let others = self.canvas_columns().map(|(_, place)| place);
                let others = others.map(|place| place.map_or(Cell::Written(String::new()), copied));
                [name].into_iter().chain(others).chain([grade]).collect()
            }
            _ => {
                let places =
                    (0..person.len()).filter(|&at| identifies_people(&roster.headings[at]));
                places.map(copied).chain([grade]).collect()
            }
        }
    }
}

/// Without the tags, which Moodle respells.
fn words_of_html(comment: &str) -> String {
    plain(&String::from_iter(comment.split(['<', '>']).step_by(2)))
}
