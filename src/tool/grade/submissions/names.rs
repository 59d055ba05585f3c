//! What the name of a file says: whose it is, and which exercise it answers.

use std::path::Path;

const UUID_PARTS: [usize; 5] = [8, 4, 4, 4, 12];

pub fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case("zip"))
}

pub fn is_source(path: &Path) -> bool {
    source_stem(&path.to_string_lossy()).is_some()
}

fn strip_ending<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (start, own) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    let [own, ending] = [own, ending].map(|text| text.chars().flat_map(char::to_lowercase));
    own.eq(ending).then_some(start)
}

/// Notepad adds `.txt` to a name.
pub fn source_stem(name: &str) -> Option<&str> {
    strip_ending(name, ".cu").or_else(|| strip_ending(name, ".cu.txt"))
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Takes off one `-2`, ` (2)` or `-UUID`, by which Canvas and browsers tell copies apart.
fn strip_numbering(stem: &str) -> Option<&str> {
    if let Some((rest, digits)) = stem.strip_suffix(')').and_then(|start| start.rsplit_once('(')) {
        return number(digits).map(|_| rest.trim_end_matches([' ', '_', '+']));
    }
    let mut parts = stem.rsplitn(UUID_PARTS.len() + 1, '-');
    let is_next = |&length: &usize| {
        parts.next().is_some_and(|part| {
            part.len() == length && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    if UUID_PARTS.iter().rev().all(is_next) {
        return parts.next();
    }
    stem.rsplit_once('-').and_then(|(rest, digits)| number(digits).map(|_| rest))
}

/// The stem as it is, and then with each further number taken off.
fn readings(stem: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(stem), |stem| strip_numbering(stem))
}

/// What a file was called before its copies were numbered, in lower case.
pub fn first_name(name: &str) -> String {
    let name = strip_ending(name, ".txt").filter(|own| own.contains('.')).unwrap_or(name);
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    format!("{}{extension}", readings(stem).last().unwrap_or(stem)).to_lowercase()
}

/// The name of a `.cu` file that has the name of an exercise in it, as whole words.
#[derive(Debug, PartialEq)]
pub struct Answer<'a> {
    pub exercise: usize,
    /// What comes before the exercise's name, with its separator.
    pub prefix: &'a str,
    /// Whether only the number of a copy comes after it.
    pub is_plain: bool,
}

impl<'a> Answer<'a> {
    pub fn in_name(name: &'a str, exercises: &[&str]) -> Option<Self> {
        let stem = source_stem(name)?;
        let ending = |start: &'a str, is_plain| {
            let answers = exercises.iter().enumerate().filter_map(|(exercise, ending)| {
                let prefix = strip_ending(start, ending)?;
                let is_whole = !prefix.ends_with(char::is_alphanumeric);
                is_whole.then_some(Self { exercise, prefix, is_plain })
            });
            answers.min_by_key(|answer| answer.prefix.len())
        };
        let ends_word = |&at: &usize| match stem[..at].ends_with(char::is_numeric) {
            true => !stem[at..].starts_with(char::is_numeric),
            false => !stem[at..].starts_with(char::is_alphabetic),
        };
        let word_ends = stem.char_indices().rev().map(|(at, _)| at).filter(ends_word);
        (readings(stem).find_map(|start| ending(start, true)))
            .or_else(|| word_ends.into_iter().find_map(|end| ending(&stem[..end], false)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lms {
    Canvas,
    Moodle,
}

/// The name that Canvas or Moodle gives to what a student has uploaded.
#[derive(Debug, PartialEq)]
pub struct Upload<'a> {
    pub lms: Lms,
    pub person: &'a str,
    /// Canvas's user ID, or Moodle's participant or group ID.
    pub id: &'a str,
    pub is_late: bool,
    /// Canvas numbers the uploads of everyone in order.
    pub sequence: u64,
    /// The student's own name for it. It is empty for Moodle's folder.
    pub own_name: &'a str,
}

impl<'a> Upload<'a> {
    /// `NAME_ID_assignsubmission_file`, then nothing, `_`, or `_FILE`.
    pub fn from_moodle(name: &'a str) -> Option<Self> {
        let (owner, rest) = name.split_once("_assignsubmission_")?;
        let (person, id) =
            owner.rsplit_once('_').filter(|(_, id)| number(id).is_some()).unwrap_or((owner, ""));
        let own_name = rest.split_once('_').map_or("", |(_plugin, own)| own);
        Some(Self { lms: Lms::Moodle, person, id, is_late: false, sequence: 0, own_name })
    }

    /// `NAME[_LATE]_USER_ATTACHMENT_FILE`, where the file's name has at least `kept` bytes.
    pub fn from_canvas(name: &'a str, kept: usize) -> Option<Self> {
        let after = |(at, _): (usize, _)| {
            let (person, (id, rest)) = (&name[..at], name[at + 1..].split_once('_')?);
            let (sequence, own_name) = match rest {
                "text.html" | "link.html" => (0, rest),
                _ => rest.split_once('_').and_then(|(digits, own)| Some((number(digits)?, own)))?,
            };
            let on_time = (strip_ending(person, "_late").or_else(|| strip_ending(person, "-late")))
                .or_else(|| person.strip_prefix("LATE_"));
            let (person, is_late) = (on_time.unwrap_or(person), on_time.is_some());
            let is_id = number(id).is_some() || person == "anon";
            (is_id && !person.is_empty() && own_name.len() >= kept.max(1)).then_some(Self {
                lms: Lms::Canvas,
                person,
                id,
                is_late,
                sequence,
                own_name,
            })
        };
        let mut readings = name.match_indices('_').filter_map(after);
        let is_date =
            |own: &Self| matches!((number(own.id), own.sequence), (Some(2000..2100), 1..=12));
        let first = readings.next().filter(|first| !is_date(first))?;
        // A group may be named `team_1`, but hardly any user's ID is so short.
        let is_next = |next: &Self| first.id.len() <= 2 && next.id.len() > 2;
        Some(readings.next().filter(is_next).unwrap_or(first))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const EXERCISES: [&str; 5] = ["10_tiles", "scan", "block_scan", "lab-1", "lab-2"];

    #[test]
    fn a_name_is_read_as_the_exercise_that_it_fits_best() {
        let read = |name| {
            Answer::in_name(name, &EXERCISES)
                .map(|own| (EXERCISES[own.exercise], own.prefix, own.is_plain))
        };
        assert_eq!(read("a_Block_Scan (2)-1.CU"), Some(("block_scan", "a_", true)));
        assert_eq!(read("lab-2.cu"), Some(("lab-2", "", true)));
        assert_eq!(read("lab-1-2.cu.txt"), Some(("lab-1", "", true)));
        assert_eq!(read("scan-3f2b8c1e-7a4d-4e0b-9c55-001122334455.cu"), Some(("scan", "", true)));
        assert_eq!(read("my block_scan2 final.cu"), Some(("block_scan", "my ", false)));
        for other in ["rescan.cu", "scanner.cu", "scan.c", "lab-12.cu"] {
            assert_eq!(read(other), None, "{other}");
        }
    }

    #[test]
    fn the_rarer_names_of_canvas_and_moodle_are_read() {
        for (name, expected) in [
            ("doe--jane-late_101_9001_a.cu", ("doe--jane", "101", true, "a.cu")),
            ("LATE_anon_aB3xZ_9011_a.cu", ("anon", "aB3xZ", true, "a.cu")),
            ("team_1_101_9001_a.cu", ("team_1", "101", false, "a.cu")),
            ("doejane_101_text.html", ("doejane", "101", false, "text.html")),
            ("Jane Doe_55_assignsubmission_file", ("Jane Doe", "55", false, "")),
            ("Jane Doe_55_assignsubmission_file_", ("Jane Doe", "55", false, "")),
            ("Participant_55_assignsubmission_file_a_b.cu", ("Participant", "55", false, "a_b.cu")),
        ] {
            let own = Upload::from_moodle(name).or(Upload::from_canvas(name, 0)).unwrap();
            assert_eq!((own.person, own.id, own.is_late, own.own_name), expected);
        }
        assert_eq!(Upload::from_canvas("doe_2026_10_01_scan.cu", 0), None);
        assert_eq!(Upload::from_canvas("doe_101_10_tiles.cu", "10_tiles.cu".len()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_canvas_writes_is_read_back(
            person in "[a-kñ李]{1,9}", is_late: bool, id in 100..1_u64 << 60, sequence in 13..1_u64 << 40,
            own_name in "[0-9_a (İ)-]{0,9}\\.cu", noise in "[_0-9İẞ().cu-]{0,16}",
        ) {
            let (late, id) = (if is_late { "_LATE" } else { "" }, id.to_string());
            let name = format!("{person}{late}_{id}_{sequence}_{own_name}");
            let expected = Upload { lms: Lms::Canvas, person: &person, id: &id, is_late, sequence, own_name: &own_name };
            prop_assert_eq!(Upload::from_canvas(&name, 0), Some(expected));
            prop_assert!(Answer::in_name(&noise, &["cu"]).is_none_or(|answer| noise.starts_with(answer.prefix)));
        }
    }
}
