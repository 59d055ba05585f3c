//! The column of a roster that gets the grades, and what it is out of.

use crate::tool::grade::Roster;
use crate::tool::grade::identity::{plain, words};
use crate::tool::grade::roster::{
    identifies_people, is_canvas_assignment, number_in, title_and_bracket,
};
use crate::tool::grade::submissions::Lms;

/// The name of a new assignment.
const USUAL_HEADING: &str = "gemmlab";

pub struct AssignmentColumn {
    pub heading: String,
    /// Unset for a new one.
    pub place: Option<usize>,
    /// Unset for a new one, and in a roster that never has maximums.
    pub maximum: Option<f64>,
}

impl AssignmentColumn {
    pub fn find(roster: &Roster, wanted: Option<&str>) -> Result<Self, String> {
        let is_worksheet = roster.lms == Some(Lms::Moodle);
        let wanted = if is_worksheet { "Grade" } else { wanted.unwrap_or(USUAL_HEADING).trim() };
        if wanted.is_empty() || identifies_people(wanted) {
            return Err(format!("`{wanted}` cannot be the column of the grades"));
        }
        let Some(place) = place_of(&roster.headings, wanted)? else {
            return Ok(Self { heading: wanted.to_owned(), place: None, maximum: None });
        };
        let heading = roster.headings[place].clone();
        let stated = match is_worksheet {
            true => roster.cell(&roster.people[0], &["maximumgrade"]),
            false => roster.points_possible.get(place).map_or("", |cell| cell.trim()),
        };
        let maximum = match (stated, number_in(stated)) {
            ("", _) if is_worksheet => {
                return Err(
                    "the worksheet has no `Maximum grade`: the assignment must be graded in points"
                        .into(),
                );
            }
            ("", _) if roster.lms.is_some() || is_canvas_assignment(&heading) => {
                return Err(format!(
                    "the roster does not say what `{heading}` is out of. It needs Canvas's `ID` \
                    column and its `Points Possible` row"
                ));
            }
            ("", _) if ["Percentage", "Letter"].contains(&title_and_bracket(&heading).1) => {
                return Err(format!("`{heading}` is not in points. Export Moodle's real grades"));
            }
            ("", _) => None,
            _ if stated.starts_with('(') => {
                return Err(format!("Canvas computes `{wanted}` itself, so it cannot be imported"));
            }
            (_, Ok(maximum)) if maximum > 0.0 => Some(maximum),
            (_, number) => {
                let why = number.err().unwrap_or("leaves no points to give");
                return Err(format!(
                    "the roster's maximum for `{heading}`, `{stated}`, {why}. Write it as in \
                    1000.00"
                ));
            }
        };
        Ok(Self { heading, place: Some(place), maximum })
    }
}

/// An exact title comes before one that differs in its spaces or punctuation.
fn place_of(headings: &[String], wanted: &str) -> Result<Option<usize>, String> {
    for spell in [str::to_lowercase, plain] {
        let is_wanted = |&at: &usize| {
            let title = title_and_bracket(&headings[at]).0;
            let unlabelled =
                title.split_once(": ").filter(|_| !is_canvas_assignment(&headings[at]));
            let spellings = [&headings[at][..], title, unlabelled.map_or(title, |(_, own)| own)];
            spellings.into_iter().any(|own| spell(own) == spell(wanted) && !spell(own).is_empty())
        };
        match (0..headings.len()).filter(is_wanted).collect::<Vec<_>>()[..] {
            [] => {}
            [place] => return Ok(Some(place)),
            [first, ..] => {
                return Err(format!(
                    "several columns are named `{wanted}`: give one in full, as in `{}`",
                    headings[first]
                ));
            }
        }
    }
    // As a new assignment, it would get unscaled grades, and so would those who are excused.
    let padded = |text: &str| format!(" {} ", words(text));
    let is_near = |own: &&String| {
        is_canvas_assignment(own) && padded(title_and_bracket(own).0).contains(&padded(wanted))
    };
    if let Some(near) = headings.iter().find(is_near).filter(|_| wanted != USUAL_HEADING) {
        return Err(format!(
            "no column is named `{wanted}`, but one is `{near}`. Give that title in full, or one \
            that is less like it for a new assignment"
        ));
    }
    match headings.iter().find(|heading| heading.contains('\u{fffd}') && !wanted.is_ascii()) {
        Some(heading) => Err(format!(
            "the roster is not UTF-8, so `{heading}` may be `{wanted}`. Save it as CSV UTF-8"
        )),
        None => Ok(None),
    }
}
