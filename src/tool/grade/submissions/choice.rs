//! Chooses which of a student's files answers each exercise. docs/grading.md states the rules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Unused;
use super::includes::{Gathered, Pool};
use super::names::{Answer, is_source};
use super::owned::Owned;
use super::tree::Content;
use crate::tool::course::{Course, Edition, Files};
use crate::tool::files::fingerprint;
use crate::tool::user_kernel::{is_same_code, tokens_of};

/// For one exercise of one student.
const MAX_CANDIDATES: usize = 64;

pub enum Choice {
    Missing,
    /// Someone must look.
    Unclear {
        why: String,
        /// Of all that the student handed in.
        fingerprint: String,
    },
    Found {
        /// From the top of the input.
        path: PathBuf,
        files: Files,
        /// Why someone must look if it does not pass.
        doubt: Option<String>,
    },
}

/// What a course asks to be handed in.
pub struct Wanted<'a> {
    pub names: Vec<&'a str>,
    kernels: Vec<String>,
    starters: Vec<Option<String>>,
    /// A student's folder has every built-in exercise, whichever the course grades.
    built_in_files: BTreeSet<String>,
}

impl<'a> Wanted<'a> {
    pub fn of(course: &'a Course) -> Self {
        let (exercises, built_in) = (&course.exercises, Course::built_in(Edition::LATEST));
        Self {
            names: exercises.iter().map(|own| &own.name[..]).collect(),
            kernels: exercises.iter().map(|own| own.public_demands().kernel().to_owned()).collect(),
            starters: exercises.iter().map(|own| course.starter(own).ok()).collect(),
            built_in_files: built_in.exercises.iter().map(|own| own.file_name()).collect(),
        }
    }

    pub fn is_starter(&self, exercise: usize, content: &Content) -> bool {
        let both = self.starters[exercise].as_ref().zip(content.text());
        both.is_some_and(|(starter, text)| is_same_code(starter, &text))
    }
}

#[derive(Clone)]
struct Candidate {
    index: usize,
    /// The error says why it cannot be graded.
    gathered: Result<Gathered, String>,
}

impl Candidate {
    fn included(&self) -> &[usize] {
        self.gathered.as_ref().map_or(&[], |own| &own.included)
    }
}

/// One student's files, and why each is not used.
struct Chooser<'a> {
    pool: Pool<'a>,
    wanted: &'a Wanted<'a>,
    reasons: Vec<Option<String>>,
}

pub struct Chosen {
    /// One for each exercise.
    pub choices: Vec<Choice>,
    pub unused: Vec<Unused>,
    /// Those of the common headers that an answer includes.
    pub borrowed: Vec<PathBuf>,
}

/// `common` has the headers that are nobody's.
pub fn choose(files: &[Owned<'_>], common: &Pool<'_>, wanted: &Wanted<'_>) -> Chosen {
    let reasons = files.iter().map(|own| own.entry.reason_if_unused()).collect();
    let mut chooser = Chooser { pool: Pool::new(files, Some(common)), wanted, reasons };
    let (mut named, mut others) = (vec![Vec::new(); wanted.names.len()], Vec::new());
    for (index, own) in files.iter().enumerate() {
        let name = own.name();
        let is_for_another = |answer: &Answer<'_>| {
            wanted.built_in_files.contains(&*name) && !(answer.is_plain && answer.prefix.is_empty())
        };
        match Answer::in_name(&name, &wanted.names)
            .filter(|it| own.can_answer() && !is_for_another(it))
        {
            Some(answer) => named[answer.exercise].push(index),
            None => others.push(index),
        }
    }
    let mut candidates: Vec<_> = named.iter().map(|own| chooser.gather(own)).collect();
    let included: BTreeSet<_> = candidates.iter().flatten().flat_map(Candidate::included).collect();
    let has_named = named.iter().any(|own| !own.is_empty());
    others.retain(|index| {
        !(included.contains(index)
            || has_named && wanted.built_in_files.contains(&*files[*index].name()))
    });

    // With one exercise, the answer needs no particular name.
    if let [only] = &mut candidates[..]
        && !only.iter().any(|own| chooser.is_work(0, own))
    {
        let sources = others.iter().copied().filter(|&index| files[index].can_answer());
        only.extend(chooser.gather(&Vec::from_iter(sources)));
        let placed: BTreeSet<_> =
            only.iter().flat_map(|own| own.included().iter().chain([&own.index])).collect();
        others.retain(|index| !placed.contains(index));
    }
    let strays: Vec<_> = others.into_iter().filter(|&index| chooser.is_stray(index)).collect();

    let mut borrowed = Vec::new();
    let mut choices = Vec::new();
    for (exercise, candidates) in candidates.into_iter().enumerate() {
        choices.push(chooser.choose(exercise, candidates, &strays, &mut borrowed).unwrap_or_else(
            |why| {
                let contents =
                    Vec::from_iter(files.iter().map(|own| (own.name(), own.entry.content.text())));
                Choice::Unclear { why, fingerprint: fingerprint(&contents) }
            },
        ));
    }
    let unused = files
        .iter()
        .zip(chooser.reasons)
        .filter_map(|(own, reason)| Some(Unused { path: own.entry.path.clone(), reason: reason? }));
    Chosen { choices, unused: unused.collect(), borrowed }
}

impl<'a> Chooser<'a> {
    fn file(&self, index: usize) -> &'a Owned<'a> {
        &self.pool.files[index]
    }

    fn shown(&self, index: usize) -> std::path::Display<'a> {
        self.file(index).entry.path.display()
    }

    fn gather(&self, indices: &[usize]) -> Vec<Candidate> {
        let candidate = |&index: &usize| match indices.len() {
            ..=MAX_CANDIDATES => Candidate { index, gathered: self.pool.gather(index) },
            count => Candidate { index, gathered: Err(format!("it is one of {count} candidates")) },
        };
        indices.iter().take(MAX_CANDIDATES).map(candidate).collect()
    }

    fn mentions(&self, index: usize, word: &str) -> bool {
        self.file(index).entry.content.text().is_some_and(|text| text.contains(word))
    }

    fn has_kernel(&self, index: usize) -> bool {
        self.mentions(index, "__global__")
    }

    fn is_starter(&self, exercise: usize, index: usize) -> bool {
        self.wanted.is_starter(exercise, &self.file(index).entry.content)
    }

    /// Whether it has a kernel, or may have one, that is not the starter's.
    fn is_work(&self, exercise: usize, candidate: &Candidate) -> bool {
        let mut parts = candidate.included().iter().chain([&candidate.index]);
        let is_new = |&index: &usize| self.has_kernel(index) && !self.is_starter(exercise, index);
        !self.is_starter(exercise, candidate.index)
            && (candidate.gathered.is_err() || parts.any(is_new))
    }

    /// Whether a file that no exercise has claimed may hold an answer.
    fn is_stray(&self, index: usize) -> bool {
        let own = self.file(index);
        match &own.entry.content {
            Content::Sealed(_) => true,
            Content::Unreadable(_) => is_source(&own.path),
            _ => {
                let mut exercises = 0..self.wanted.names.len();
                self.has_kernel(index) && !exercises.any(|at| self.is_starter(at, index))
            }
        }
    }

    /// Why `stray` needs a look.
    fn concern(&self, stray: usize) -> String {
        match &self.file(stray).entry.content {
            Content::Sealed(why) | Content::Unreadable(why) => {
                format!("{}: {why}", self.shown(stray))
            }
            _ => format!("{} may be the answer, under another name", self.shown(stray)),
        }
    }

    fn gives_way_to(&self, exercise: usize, own: &Candidate, other: &Candidate) -> bool {
        let has_exact_name = |candidate: &Candidate| {
            let wanted = format!("{}.cu", self.wanted.names[exercise]);
            self.file(candidate.index).name().eq_ignore_ascii_case(&wanted)
        };
        let is_part = other.included().contains(&own.index) && !has_exact_name(own);
        let is_harness = own.included().contains(&other.index) && has_exact_name(other);
        is_part || is_harness || self.file(other.index).replaces(self.file(own.index))
    }

    fn is_same(&self, first: &Candidate, second: &Candidate) -> bool {
        let [first, second] = [first, second].map(|own| {
            let parts = [&own.index].into_iter().chain(own.included());
            Vec::from_iter(parts.map(|&index| self.file(index).entry.content.text()))
        });
        first.len() == second.len()
            && first.into_iter().zip(second).all(|(first, second)| {
                first.zip(second).is_some_and(|(first, second)| is_same_code(&first, &second))
            })
    }

    /// A file that has no reason by now is part of another answer.
    fn give_reason(&mut self, candidates: &[Candidate], reason: &str) {
        for own in candidates {
            self.reasons[own.index].iter_mut().for_each(|own| reason.clone_into(own));
        }
    }

    /// The error says why someone must look.
    fn choose(
        &mut self,
        exercise: usize,
        all: Vec<Candidate>,
        strays: &[usize],
        borrowed: &mut Vec<PathBuf>,
    ) -> Result<Choice, String> {
        let mut best: Vec<_> = all.iter().filter(|own| self.is_work(exercise, own)).collect();
        if best.is_empty() {
            if let Some(&stray) = strays.first() {
                let why = self.concern(stray);
                self.give_reason(&all, &why);
                return Err(why);
            }
            best = all.iter().filter(|own| self.is_starter(exercise, own.index)).collect();
        }
        if best.is_empty() {
            best = all.iter().collect();
        }
        let is_kept =
            |own: &&Candidate| !best.iter().any(|to| self.gives_way_to(exercise, own, to));
        // Files that include each other all give way.
        let kept: Vec<_> = best.iter().copied().filter(is_kept).collect();
        let best = if kept.is_empty() { best } else { kept };
        let Some(&chosen) =
            best.iter().min_by_key(|own| self.file(own.index).path.as_os_str().len())
        else {
            return self.in_another_format(exercise).map_or(Ok(Choice::Missing), Err);
        };

        let index = chosen.index;
        let rival = best.iter().find(|own| own.index != index && !self.is_same(own, chosen));
        let tie = rival.map(|own| {
            format!("both {} and {} may be the answer", self.shown(index), self.shown(own.index))
        });
        let reason =
            tie.clone().unwrap_or_else(|| format!("{} is graded in its place", self.shown(index)));
        self.give_reason(&all, &reason);
        tie.map_or(Ok(()), Err)?;

        let is_sealed = |stray: usize| matches!(self.file(stray).entry.content, Content::Sealed(_));
        let is_later = |stray: usize| self.file(stray).sequence > self.file(index).sequence;
        let gathered = match strays.iter().find(|&&stray| is_sealed(stray) && is_later(stray)) {
            Some(&stray) => Err(self.concern(stray)),
            None => chosen.gathered.clone().map_err(|why| format!("{}: {why}", self.shown(index))),
        };
        let kernel = &self.wanted.kernels[exercise];
        let has_its_kernel = |stray: usize| {
            let text = self.file(stray).entry.content.text();
            text.is_some_and(|text| tokens_of(&text).contains(&&kernel[..]))
        };
        let rival = strays.iter().find(|&&stray| is_sealed(stray) || has_its_kernel(stray));
        let rival = rival.map(|&stray| self.concern(stray));

        self.reasons[index] = gathered.as_ref().err().cloned();
        let Gathered { files, used, borrowed: common, .. } = gathered?;
        used.into_iter().for_each(|index| self.reasons[index] = None);
        borrowed.extend(common);
        let doubt = files.doubt().or(rival);
        Ok(Choice::Found { path: self.file(index).entry.path.clone(), files, doubt })
    }

    fn in_another_format(&self, exercise: usize) -> Option<String> {
        let is_named_so = |own: &Owned<'_>| {
            let name = Path::new(&*own.name()).with_extension("cu");
            let answer = Answer::in_name(name.to_str()?, &self.wanted.names)?;
            let is_file = own.entry.content != Content::EmptyFolder;
            (is_file && answer.exercise == exercise && answer.is_plain).then(|| {
                format!(
                    "{} has the exercise's name, but is not a .cu file",
                    own.entry.path.display()
                )
            })
        };
        self.pool.files.iter().find_map(is_named_so)
    }
}
