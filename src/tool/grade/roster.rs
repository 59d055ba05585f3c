//! A class list, as Canvas or Moodle exports it or as a spreadsheet saves it.

use std::cmp::Reverse;
use std::path::Path;

use super::identity::plain;
use crate::tool::files::read_text;
use crate::tool::grade::submissions::Lms;
use crate::{Error, Result};

/// A spreadsheet may have a title above the headings.
const MAX_TITLE_ROWS: usize = 20;
/// Headings, as `plain` spells them.
const FULL_NAMES: [&str; 4] = ["fullname", "name", "student", "studentname"];
const FIRST_NAMES: [&str; 2] = ["firstname", "givenname"];
const LAST_NAMES: [&str; 3] = ["lastname", "surname", "familyname"];
const EMAILS: [&str; 2] = ["emailaddress", "email"];
const IDS: [&str; 9] = [
    "id",
    "idnumber",
    "studentid",
    "userid",
    "username",
    "login",
    "netid",
    "sisuserid",
    "sisloginid",
];

pub struct Roster {
    /// Set for Canvas's grade book and Moodle's grading worksheet, which have the IDs that are in
    /// the names of the files.
    pub lms: Option<Lms>,
    pub headings: Vec<String>,
    /// The same, as `plain` spells them.
    keys: Vec<String>,
    /// Canvas's row of that name, if there is one.
    pub points_possible: Vec<String>,
    /// Each has a cell for each heading, exactly as in the file.
    pub people: Vec<Vec<String>>,
}

pub fn identifies_people(heading: &str) -> bool {
    [&FULL_NAMES[..], &FIRST_NAMES, &LAST_NAMES, &EMAILS, &IDS]
        .concat()
        .contains(&&plain(heading)[..])
}

/// Canvas adds the assignment's ID in brackets, and Moodle the type of the grade.
pub fn title_and_bracket(heading: &str) -> (&str, &str) {
    let parts = heading.strip_suffix([')', '）']).and_then(|start| start.rsplit_once(['(', '（']));
    parts.map_or((heading, ""), |(title, bracket)| (title.trim_end(), bracket))
}

pub fn is_canvas_assignment(heading: &str) -> bool {
    title_and_bracket(heading).1.parse::<u64>().is_ok()
}

/// With a point or a comma before its decimals, and any separator of thousands. The error says why
/// it is not one number.
pub fn number_in(cell: &str) -> Result<f64, &'static str> {
    let text = cell.replace(|c: char| c.is_whitespace() || "'’".contains(c), "");
    let digits = match text.rfind(['.', ',']).map(|at| text.split_at(at)) {
        None => text.clone(),
        Some((start, end)) if start.contains(&end[..1]) => text.replace(&end[..1], ""),
        Some((start, end)) if end.len() == 4 && matches!(start.parse(), Ok(1..1000)) => {
            return Err("may have either decimals or thousands");
        }
        Some((start, end)) => format!("{}.{}", start.replace(['.', ','], ""), &end[1..]),
    };
    digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("is not a number")
}

impl Roster {
    pub fn new(lms: Option<Lms>, headings: Vec<String>) -> Self {
        let keys = headings.iter().map(|heading| plain(heading)).collect();
        Self { lms, headings, keys, points_possible: Vec::new(), people: Vec::new() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).map_err(|why| {
            Error::usage(format!("{}: {why}", path.display())).with_help(
                "give Canvas's grade book or Moodle's grading worksheet, exported in English, or a \
                 CSV file with a column such as Name, Email, Username or ID",
            )
        })
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let rows_with = |delimiter| {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(delimiter).has_headers(false).flexible(true);
            let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
            records.map(|row| Vec::from_iter(row.iter().map(str::to_owned)))
        };
        // Canvas and Excel use semicolons where numbers have decimal commas.
        let starts = b",;\t".iter().flat_map(|&delimiter| {
            rows_with(delimiter).take(MAX_TITLE_ROWS).enumerate().filter_map(move |(at, row)| {
                let is_known =
                    |cell: &&String| identifies_people(cell) || plain(cell) == "identifier";
                let known = Some(row.iter().filter(is_known).count()).filter(|&count| count > 0)?;
                let filled = row.iter().filter(|cell| !cell.trim().is_empty()).count();
                Some((Reverse((known, filled)), at, delimiter))
            })
        });
        let (_, at, delimiter) = starts.min().ok_or("no heading in it says who a student is")?;
        let mut rows = rows_with(delimiter).skip(at);

        let headings = rows.next().unwrap_or_default();
        let mut roster =
            Self::new(None, headings.iter().map(|own| own.trim().to_owned()).collect());
        for mut row in rows {
            if row.iter().skip(headings.len()).any(|cell| !cell.trim().is_empty()) {
                return Err(format!(
                    "the row of `{}` has more cells than there are headings",
                    row[0]
                ));
            }
            row.resize(headings.len(), String::new());
            if roster.is_points_possible(&row) {
                roster.points_possible = row;
            // Canvas adds a student for the instructor's own trials.
            } else if !["", "Student, Test"].contains(&&roster.name(&row)[..]) {
                roster.people.push(row);
            }
        }
        roster.lms = roster.exporter();
        if roster.people.is_empty() { Err("it lists no students".into()) } else { Ok(roster) }
    }

    /// In another language, it is the row that has points but no ID.
    fn is_points_possible(&self, row: &[String]) -> bool {
        let has_points = |(heading, cell): (&String, &String)| {
            is_canvas_assignment(heading) && cell.contains(|c: char| c.is_ascii_digit())
        };
        row.iter().any(|cell| plain(cell) == "pointspossible")
            || self.points_possible.is_empty()
                && self.column(&["id"]).is_some_and(|at| row[at].trim().is_empty())
                && self.headings.iter().zip(row).any(has_points)
    }

    fn exporter(&self) -> Option<Lms> {
        let has = |names: &[&str]| self.column(names).is_some();
        let is_from_canvas = !self.points_possible.is_empty()
            || has(&["sisuserid", "sisloginid"])
            || has(&["student", "lastname"]) && has(&["section"]);
        let moodle = (has(&["identifier"]) && has(&["grade"])).then_some(Lms::Moodle);
        (has(&["id"]) && is_from_canvas).then_some(Lms::Canvas).or(moodle)
    }

    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.keys.iter().position(|key| key == name))
    }

    /// Empty if there is no such column.
    pub fn cell<'a>(&self, row: &'a [String], names: &[&str]) -> &'a str {
        self.column(names).and_then(|column| row.get(column)).map_or("", |cell| cell.trim())
    }

    pub fn name(&self, row: &[String]) -> String {
        let [first, last] = [&FIRST_NAMES[..], &LAST_NAMES].map(|names| self.cell(row, names));
        let both = format!("{first} {last}");
        // Canvas puts the name first, whatever it calls it.
        let unnamed = row.first().filter(|_| self.lms == Some(Lms::Canvas)).map(|own| own.trim());
        let others = [&EMAILS[..], &IDS, &["identifier"]].map(|names| self.cell(row, names));
        let names = [self.cell(row, &FULL_NAMES), both.trim()].into_iter().chain(unnamed);
        names.chain(others).find(|name| !name.is_empty()).unwrap_or("").to_owned()
    }

    /// What a person's folder or file may be called.
    pub fn handles(&self, row: &[String]) -> Vec<String> {
        let email = self.cell(row, &EMAILS);
        let own = IDS.map(|id| self.cell(row, &[id])).into_iter();
        let own = own.chain([email, email.split('@').next().unwrap_or("")]);
        own.filter(|own| !own.is_empty()).map(str::to_owned).chain([self.name(row)]).collect()
    }

    /// Moodle writes `Participant 123`, and a data frame `123.0`.
    pub fn id<'a>(&self, row: &'a [String]) -> &'a str {
        let cell = self.cell(row, &["identifier", "id"]);
        let whole = cell.strip_suffix(".0").unwrap_or(cell);
        whole.trim_start_matches(|c: char| !c.is_ascii_digit())
    }

    pub fn group<'a>(&self, row: &'a [String]) -> &'a str {
        self.cell(row, &["group"])
    }
}
