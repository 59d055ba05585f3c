//! The roster that the grades go into, and whose submission each of its rows gets.

mod column;
mod table;

use std::collections::BTreeSet;

use self::column::AssignmentColumn;
pub use self::table::Cell;
use super::identity::{Directory, plain};
use super::roster::identifies_people;
use super::{Grades, Roster, Student};
use crate::tool::grade::submissions::{Lms, Owner};
use crate::{Error, Result};

const COMMENTS: &[&str] = &["feedbackcomments"];

pub struct Gradebook {
    roster: Roster,
    directory: Directory,
    column: AssignmentColumn,
    /// A plain roster that only shows who is absent, if `roster` was made from the names of files.
    class_list: Option<Roster>,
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
        let find = |roster| AssignmentColumn::find(roster, column).map_err(Error::usage);
        let plain_roster = given.as_ref().filter(|roster| roster.lms.is_none());
        if plain_roster.is_some_and(|roster| is_translated_worksheet(roster, owners)) {
            return Err(Error::usage(
                "the roster is Moodle's grading worksheet, but not in English",
            )
            .with_help("set Moodle's language to English to download it, and to upload it"));
        }
        let from_names = roster_in_names(owners);
        if let Some(roster) = plain_roster.filter(|_| from_names.is_some())
            && let AssignmentColumn { place: Some(place), heading, maximum } = find(roster)?
            && (maximum.is_some() || roster.people.iter().any(|row| !row[place].trim().is_empty()))
        {
            return Err(Error::usage(format!(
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
        let column = AssignmentColumn::find(&roster, column).map_err(Error::usage)?;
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
                Err(Error::usage(format!("the roster is not UTF-8, so `{cell}` has lost letters"))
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
}
