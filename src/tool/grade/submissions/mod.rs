//! Divides what an instructor has downloaded among the students. Every file is either used or
//! listed as unused.

mod choice;
mod download;
mod includes;
mod names;
mod owned;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::choice::Choice;
use self::choice::{Chosen, Wanted};
pub use self::download::Download;
use self::download::cannot_grade;
use self::includes::Pool;
pub use self::names::Lms;
use self::names::{Answer, Upload, is_source, is_zip, source_stem};
use self::owned::Owned;
use self::tree::{Content, Entry};
use crate::Result;
use crate::tool::course::Course;
use crate::tool::course::MANIFEST;
use crate::tool::course::sources::{is_header, is_hidden};

const MAX_STUDENTS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrangement {
    /// The work of several students
    Class,
    /// One student's own files
    Student,
}

#[derive(Debug, Clone)]
pub struct Unused {
    /// From the top of the input.
    pub path: PathBuf,
    pub reason: String,
}

/// Who a file belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// Unique in the class, and safe as the name of a folder.
    pub name: OsString,
    /// The part of it to look for in a roster.
    pub person: String,
    pub account: Option<(Lms, String)>,
}

impl Owner {
    pub fn canvas_id(&self) -> Option<&str> {
        self.account.as_ref().filter(|(lms, _)| *lms == Lms::Canvas).map(|(_, id)| &id[..])
    }
}

pub struct Submission {
    pub owner: Owner,
    pub is_late: bool,
    /// One for each of the course's exercises.
    pub choices: Vec<Choice>,
    pub unused: Vec<Unused>,
}

#[derive(Default)]
pub struct Class {
    pub submissions: Vec<Submission>,
    /// The files that are nobody's.
    pub unowned: Vec<Unused>,
    pub warnings: Vec<String>,
}

/// The files of the input, with those of any folders that wrap the whole class left out of their paths.
struct Input<'a> {
    entries: &'a [Entry],
    wrapper: PathBuf,
    wanted: &'a Wanted<'a>,
}

struct Claim<'a> {
    owner: Owner,
    is_late: bool,
    file: Owned<'a>,
}

impl<'a> Input<'a> {
    fn answer_in<'p>(&self, path: &'p Path) -> Option<Answer<'p>> {
        Answer::in_name(path.file_name()?.to_str()?, &self.wanted.names)
    }

    fn claim(&self, entry: &'a Entry) -> Option<Claim<'a>> {
        let mut parts = entry.path.strip_prefix(&self.wrapper).ok()?.iter();
        let (top, below) = (parts.next().filter(|top| !is_hidden(top.as_ref()))?, parts.as_path());
        let (text, is_loose) = (top.to_string_lossy(), below == "" && !entry.is_folder());
        let answer = Answer::in_name(&text, &self.wanted.names).filter(|_| is_loose);
        let claim = |name: OsString, person: &str, path: PathBuf| Claim {
            owner: Owner { name, person: person.to_owned(), account: None },
            is_late: false,
            file: Owned { entry, path, sequence: None },
        };

        let plain = answer.as_ref().filter(|answer| answer.is_plain);
        let kept = plain.map_or(0, |answer| text.len() - answer.prefix.len());
        let is_file = is_loose || is_zip(top.as_ref()) || below == "" && text.contains('.');
        let from_canvas = || Upload::from_canvas(&text, kept).filter(|_| is_file);
        if let Some(Upload { lms, person, id, is_late, sequence, own_name }) =
            Upload::from_moodle(&text).or_else(from_canvas)
        {
            let name = format!("{person}_{id}").into();
            let path = Path::new(own_name).iter().chain(below).collect();
            let owner =
                Owner { name, person: person.to_owned(), account: Some((lms, id.to_owned())) };
            return Some(Claim {
                owner,
                is_late,
                file: Owned { entry, path, sequence: Some(sequence) },
            });
        }
        if !is_loose {
            let is_opened = is_zip(top.as_ref())
                && !(below == "" && matches!(entry.content, Content::Sealed(_)));
            let name = if is_opened { Path::new(top).file_stem()? } else { top };
            return Some(claim(name.to_owned(), &name.to_string_lossy(), below.to_owned()));
        }
        let person = answer.as_ref().map(|own| own.prefix.trim_end_matches(['_', '-', ' ', '.']));
        match (person, &self.wanted.names[..]) {
            (Some(""), names) if plain.is_some() || names.len() > 1 => None,
            (_, [only]) => {
                let stem = source_stem(&text)?;
                // A folder may have the same name, and be someone else's.
                let folder = self.wrapper.join(stem);
                let next = self.entries.partition_point(|other| other.path < folder);
                let is_taken =
                    self.entries.get(next).is_some_and(|other| other.path.starts_with(&folder));
                let name = if is_taken { top.to_owned() } else { stem.into() };
                Some(claim(
                    name,
                    person.filter(|own| !own.is_empty()).unwrap_or(stem),
                    format!("{only}.cu").into(),
                ))
            }
            _ => Some(claim(person?.into(), person?, text[answer?.prefix.len()..].into())),
        }
    }

    /// How many students have an answer, as far as the names of the files show.
    fn students_at_work(&self) -> usize {
        let works = |claim: &Claim<'_>| {
            let is_any_upload = claim.owner.account.is_some() && is_source(&claim.file.path);
            is_any_upload || self.answer_in(&claim.file.entry.path).is_some()
        };
        let claims: Vec<_> = self.entries.iter().filter_map(|entry| self.claim(entry)).collect();
        let (named, others): (Vec<_>, Vec<_>) = claims.iter().partition(|claim| works(claim));
        let lone_files =
            others.iter().filter(|claim| self.answer_in(&claim.file.path).is_some()).count();
        // One or two are more likely a student's own drafts.
        let lone_files = if lone_files > 2 { lone_files } else { 0 };
        named.iter().map(|claim| &claim.owner.name).collect::<BTreeSet<_>>().len() + lone_files
    }

    /// The answers that lie at the top under their own names.
    fn bare_answers(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let at_top = self.entries.iter().filter(|entry| entry.path.parent() == Some(&self.wrapper));
        at_top.filter_map(|entry| {
            let answer = self.answer_in(&entry.path).filter(|own| own.is_plain)?;
            answer.prefix.is_empty().then_some((answer.exercise, entry))
        })
    }

    /// Looks inside a folder or an archive that holds the whole class. In a plain folder, one folder
    /// is one student, unless Canvas or Moodle has named what is in it.
    fn unwrapped(self, mut is_archive: bool) -> Self {
        let mut sources =
            self.entries.iter().filter(|entry| is_source(&entry.path) && !is_hidden(&entry.path));
        let Some(first) = sources.next() else { return self };
        let common = sources.fold(first.path.parent().unwrap_or(&first.path), |common, entry| {
            common.ancestors().find(|folder| entry.path.starts_with(folder)).unwrap_or(common)
        });
        is_archive |= common.ancestors().any(is_zip);
        let inner = Self { wrapper: common.to_owned(), ..self };
        let claims = self.entries.iter().filter_map(|entry| self.claim(entry));
        let outer_owners: BTreeSet<_> = claims.map(|claim| claim.owner).collect();
        let is_one_plain_owner =
            outer_owners.len() == 1 && outer_owners.iter().all(|owner| owner.account.is_none());
        let has_accounts = || {
            inner
                .entries
                .iter()
                .filter_map(|entry| inner.claim(entry))
                .any(|claim| claim.owner.account.is_some())
        };
        let is_class = || inner.students_at_work() > inner.bare_answers().count().max(1);
        if is_one_plain_owner && (is_archive || has_accounts()) && is_class() {
            inner
        } else {
            self
        }
    }
}

impl Class {
    pub fn new(download: &Download, course: &Course, layout: Option<Arrangement>) -> Result<Self> {
        let Download { input, place, entries } = download;
        let refuse = |why: String| cannot_grade(input, why);
        let wanted = &Wanted::of(course);
        let whole = Input { entries, wrapper: PathBuf::new(), wanted };

        let (bare, others) = (whole.bare_answers().count(), whole.students_at_work());
        // A student may keep a backup of their work, or several in the folder that `gemmlab
        // exercises` made. A starter beside someone's work is the handout.
        let is_work = |(exercise, entry): (_, &Entry)| !wanted.is_starter(exercise, &entry.content);
        let backups = match entries.iter().any(|entry| entry.path == Path::new(MANIFEST)) {
            true => bare,
            false => whole.bare_answers().any(is_work).into(),
        };
        let likeliest =
            if bare > 0 && others <= backups { Arrangement::Student } else { Arrangement::Class };
        let mut class = match layout.unwrap_or(likeliest) {
            Arrangement::Class => Self::divided(&whole.unwrapped(place.is_file())),
            Arrangement::Student => {
                let name = if place.is_file() { place.file_stem() } else { place.file_name() };
                Self::of_one(&whole, name.unwrap_or("submission".as_ref()).to_owned())
            }
        };
        if layout.is_none() && bare > 0 && others > 0 {
            class.warnings.push(
                match likeliest {
                    Arrangement::Class => {
                        "a file at the top is named after an exercise, and is nobody's. If all \
                    the files are one student's, pass --layout student"
                    }
                    Arrangement::Student => {
                        "a file at the top is named after an exercise, so all the files are \
                    taken for one student's. If they are not, pass --layout class"
                    }
                }
                .to_owned(),
            );
        }
        match class.submissions.len() {
            0 => Err(refuse("it holds no submissions".into()).with_help(
                "give the download of Canvas or Moodle, or a folder for each \
                    student with a .cu file for each exercise",
            )),
            count if count > MAX_STUDENTS => {
                Err(refuse(format!("the limit is {MAX_STUDENTS} students")))
            }
            _ => Ok(class),
        }
    }

    fn of_one(input: &Input<'_>, name: OsString) -> Self {
        let files: Vec<_> = input.entries.iter().map(Owned::as_it_is).collect();
        let Chosen { choices, unused, .. } =
            choice::choose(&files, &Pool::new(&[], None), input.wanted);
        let owner = Owner { person: name.to_string_lossy().into_owned(), name, account: None };
        Self {
            submissions: vec![Submission { owner, is_late: false, choices, unused }],
            ..Self::default()
        }
    }

    fn divided(input: &Input<'_>) -> Self {
        let (mut claims, mut unowned) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for entry in input.entries {
            match input.claim(entry) {
                Some(claim) => claims.entry(claim.owner.name.clone()).or_default().push(claim),
                None => unowned.push(entry),
            }
        }
        let headers = unowned.iter().copied().filter(|entry| is_header(&entry.path));
        let headers: Vec<_> = headers.map(Owned::as_it_is).collect();
        let (common, mut included) = (Pool::new(&headers, None), BTreeSet::new());
        let mut class = Self::default();
        for claims in claims.into_values() {
            let (owner, is_late) =
                (claims[0].owner.clone(), claims.iter().any(|claim| claim.is_late));
            let files: Vec<_> = claims.into_iter().map(|claim| claim.file).collect();
            let Chosen { choices, unused, borrowed } =
                choice::choose(&files, &common, input.wanted);
            included.extend(borrowed);
            class.submissions.push(Submission { owner, is_late, choices, unused });
        }
        for entry in unowned.into_iter().filter(|entry| !included.contains(&entry.path)) {
            let is_code = is_source(&entry.path) || is_header(&entry.path);
            let reason = match entry.content {
                Content::Source(_) if is_code => Some("its name does not say whose it is".into()),
                _ => entry.reason_if_unused(),
            };
            class.unowned.extend(reason.map(|reason| Unused { path: entry.path.clone(), reason }));
        }
        class
    }
}
