//! The grades as a table that Canvas or Moodle imports.
//!
//! Both erase a grade whose cell is empty, so a student who is to keep theirs gets no row.

use std::collections::{BTreeSet, HashMap};

use super::assignment_column::AssignmentColumn;
use super::identity::{Directory, plain};
use super::roster::{identifies_people, is_canvas_assignment, number_in};
use super::{Grades, Roster, Student};
use crate::course::rounded;
use crate::course::submissions::{Lms, Owner};
use crate::{Error, ErrorKind, Result};

/// Begins a comment that gemmlab wrote.
const SIGNATURE: &str = "Marked with gemmlab";
const COMMENTS: &[&str] = &["feedbackcomments"];
/// What Canvas's importer wants after the name, in this order. It needs the first and the last.
const CANVAS_COLUMNS: [&str; 6] =
    ["ID", "SIS User ID", "SIS Login ID", "Integration ID", "Root Account", "Section"];
/// How Canvas and Moodle export a student with no grade.
const UNGRADED: [&str; 3] = ["", "-", "N/A"];

pub struct Gradebook {
    roster: Roster,
    pub(super) directory: Directory,
    column: AssignmentColumn,
    /// A plain roster that only shows who is absent, if `roster` was made from the names of files.
    class_list: Option<Roster>,
}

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

fn refuse(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}

/// Canvas's file names are a roster of those who handed something in. Canvas names every file and
/// gives each person an ID, so this is `None` unless most of `owners` have one of their own.
fn roster_in_names(owners: &[&Owner]) -> Option<Roster> {
    let row = |owner: &&Owner| {
        let id = owner.canvas_id().filter(|id| id.parse::<u64>().is_ok())?;
        Some((id.to_owned(), vec![owner.person.clone(), id.to_owned()]))
    };
    let mut ids = BTreeSet::new();
    let mut roster = Roster::new(Some(Lms::Canvas), vec!["Student".into(), "ID".into()]);
    let rows = owners.iter().filter_map(row);
    roster.people = rows.filter_map(|(id, row)| ids.insert(id).then_some(row)).collect();
    (2 * roster.people.len() > owners.len()).then_some(roster)
}

/// Moodle translates the worksheet's headings, and the word before each participant's number.
fn is_translated_worksheet(roster: &Roster, owners: &[&Owner]) -> bool {
    let first_cells = roster.people.iter().map(|row| row[0].trim());
    let (words, numbers): (BTreeSet<_>, BTreeSet<_>) = first_cells
        .map(|cell| cell.split_at(cell.trim_end_matches(|c: char| c.is_ascii_digit()).len()))
        .unzip();
    let is_listed = |owner: &&Owner| match &owner.account {
        Some((Lms::Moodle, id)) => numbers.contains(&id[..]),
        _ => false,
    };
    let is_labelled = words.len() == 1 && !words.contains("");
    let may_be_identifier =
        plain(&roster.headings[0]) == "id" || !identifies_people(&roster.headings[0]);
    is_labelled && may_be_identifier && owners.iter().any(is_listed)
}

impl Gradebook {
    /// `None` if there is no roster, and the submissions are not from Canvas.
    pub fn new(
        given: Option<Roster>,
        column: Option<&str>,
        owners: &[&Owner],
    ) -> Result<Option<Self>> {
        let find = |roster| AssignmentColumn::find(roster, column).map_err(refuse);
        let plain_roster = given.as_ref().filter(|roster| roster.lms.is_none());
        if plain_roster.is_some_and(|roster| is_translated_worksheet(roster, owners)) {
            return Err(refuse(
                "the roster is Moodle's grading worksheet, but not in English".into(),
            )
            .with_help("set Moodle's language to English to download it, and to upload it"));
        }
        let from_names = roster_in_names(owners);
        if let Some(roster) = plain_roster.filter(|_| from_names.is_some())
            && let AssignmentColumn { place: Some(place), heading, maximum } = find(roster)?
            && (maximum.is_some() || roster.people.iter().any(|row| !row[place].trim().is_empty()))
        {
            return Err(refuse(format!(
                "the roster has grades or a maximum for `{heading}`, but not the `ID` column that \
                Canvas needs to import them"
            )));
        }
        let (roster, class_list) = match (given, from_names) {
            (Some(given), _) if given.lms.is_some() => (given, None),
            (given, Some(from_names)) => (from_names, given),
            (Some(given), None) => (given, None),
            (None, None) => return Ok(None),
        };
        let column = AssignmentColumn::find(&roster, column).map_err(refuse)?;
        let gradebook = Self { directory: Directory::of(&roster), column, roster, class_list };
        gradebook.check_letters(owners).map(|()| Some(gradebook))
    }

    /// Letters that were lost in reading matter only in a name that is needed, or in a comment.
    fn check_letters(&self, owners: &[&Owner]) -> Result<()> {
        let roster = &self.roster;
        let needs_names =
            roster.lms.is_none() && owners.iter().any(|own| self.directory.find(own).is_err());
        let cells = roster.people.iter().flat_map(|row| {
            [needs_names.then(|| roster.name(row)), Some(roster.cell(row, COMMENTS).to_owned())]
        });
        match cells.flatten().find(|cell| cell.contains('\u{fffd}')) {
            Some(cell) => {
                Err(refuse(format!("the roster is not UTF-8, so `{cell}` has lost letters"))
                    .with_help("save it as CSV UTF-8"))
            }
            None => Ok(()),
        }
    }

    /// The instructor's own list of the class.
    pub(super) fn listed(&self) -> &Roster {
        self.class_list.as_ref().unwrap_or(&self.roster)
    }

    /// For each person in `listed`, the indices of their submissions.
    pub(super) fn submissions_of_listed(
        &self,
        grades: &Grades,
        list: &Directory,
    ) -> Vec<Vec<usize>> {
        let mut submissions = vec![Vec::new(); self.listed().people.len()];
        for (index, Student { owner, .. }) in grades.students.iter().enumerate() {
            // A plain roster's IDs may be Canvas's too.
            let by_id = || owner.canvas_id().filter(|_| self.class_list.is_some());
            let people = list.find(owner).ok().or_else(|| Some(list.with_id(by_id()?)));
            people.into_iter().flatten().for_each(|person| submissions[person].push(index));
        }
        submissions
    }

    /// The index of each person's submission. This also lists the absent, and warns of what is unclear.
    fn match_students(&self, grades: &mut Grades) -> Vec<Option<usize>> {
        let (roster, list) = (&self.roster, Directory::of(self.listed()));
        let owners = grades.students.iter().map(|student| &student.owner);
        let unclear: BTreeSet<_> =
            owners.filter_map(|own| list.find(own).err()).flatten().collect();
        for (person, own) in self.submissions_of_listed(grades, &list).iter().enumerate() {
            let is_absent = own.is_empty() && !unclear.contains(&person);
            grades
                .absent
                .extend(is_absent.then(|| self.listed().name(&self.listed().people[person])));
        }

        let mut submissions = vec![Vec::new(); roster.people.len()];
        for (index, student) in grades.students.iter_mut().enumerate() {
            match self.directory.find(&student.owner) {
                Ok(people) => people.into_iter().for_each(|person| {
                    // Moodle says so in its worksheet, and not in the name of a file.
                    student.is_late |=
                        roster.cell(&roster.people[person], &["status"]).contains(" late");
                    submissions[person].push(index)
                }),
                Err(people) => grades.warnings.push(format!(
                    "`{}` fits {} people in the roster, so the grade book lacks that grade",
                    student.name(),
                    people.len()
                )),
            }
        }
        let only = |(row, submissions): (&Vec<String>, Vec<usize>)| {
            if let [first, second, ..] = submissions[..] {
                grades.warnings.push(format!(
                    "`{}` and `{}` are both {}, so the grade book has neither grade",
                    grades.students[first].name(),
                    grades.students[second].name(),
                    roster.name(row)
                ));
            }
            submissions.first().copied().filter(|_| submissions.len() == 1)
        };
        roster.people.iter().zip(submissions).map(only).collect()
    }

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
