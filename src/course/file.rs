//! The course file: which exercises there are, what each is worth, and what grading keeps private.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{CheckFlags, Demands};
use crate::files::{parse_toml, read_text};
use crate::sim::{Counters, FindingKind};
use crate::{Error, ErrorKind, Result, Shape};

const FORMAT: u32 = 1;
const BUILT_IN: &str = include_str!("../../kernels/exercises/course.toml");
/// The name and text of each built-in starter. The solutions are not in the program.
static STARTERS: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/starters.rs"));

const MAX_EXERCISES: usize = 200;
const MAX_SHAPES: usize = 32;
const MAX_SEEDS: usize = 8;
const MAX_SIZE: usize = 512;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Course {
    format: u32,
    /// Private shapes, which are checked in addition to the usual ones.
    #[serde(default, skip_serializing)]
    shapes: Vec<String>,
    #[serde(default, skip_serializing)]
    seeds: Vec<u64>,
    #[serde(default, skip_serializing)]
    pub limits: Limits,
    /// A command that confines the process which checks a submission.
    #[serde(default, skip_serializing)]
    pub sandbox: Vec<String>,
    #[serde(rename = "exercise", default)]
    pub exercises: Vec<Exercise>,
    /// The folder that its paths are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

/// For one exercise of one student.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub seconds: u64,
    pub memory_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 120, memory_mb: 2048 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Write,
    Debug,
    Optimize,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// With no starter, the name is that of a built-in exercise, which supplies the omitted fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exercise {
    pub name: String,
    pub title: Option<String>,
    pub kind: Option<Kind>,
    points: Option<f64>,
    starter: Option<PathBuf>,
    #[serde(skip_serializing)]
    solution: Option<PathBuf>,
    /// As for `gemmlab check`.
    flags: Option<String>,
    #[serde(skip_serializing)]
    pub starter_fails: Option<FindingKind>,
    pub hints: Option<Vec<String>>,
    size: Option<usize>,
    budget: Option<BTreeMap<String, u64>>,
}

impl Exercise {
    pub fn file_name(&self) -> String {
        format!("{}.cu", self.name)
    }

    pub fn points(&self) -> f64 {
        self.points.unwrap_or(1.0)
    }

    pub fn flags_text(&self) -> &str {
        self.flags.as_deref().unwrap_or("")
    }

    fn inherit(self, built_in: &Self) -> Self {
        let base = built_in.clone();
        Self {
            title: self.title.or(base.title),
            kind: self.kind.or(base.kind),
            points: self.points.or(base.points),
            flags: self.flags.or(base.flags),
            starter_fails: self.starter_fails.or(base.starter_fails),
            hints: self.hints.or(base.hints),
            size: self.size.or(base.size),
            budget: self.budget.or(base.budget),
            ..self
        }
    }

    fn validate(&self) -> Result<(), String> {
        let plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
        if !self.name.chars().all(plain) || !(1..=64).contains(&self.name.len()) {
            return Err("its name must be up to 64 letters, digits, `_` and `-`".into());
        }
        if !(0.0..=1e6).contains(&self.points()) {
            return Err("its points must be between 0 and a million".into());
        }
        if self.size.is_some_and(|size| !(1..=MAX_SIZE).contains(&size)) {
            return Err(format!("its size must be between 1 and {MAX_SIZE}"));
        }
        if let Some(name) = self
            .budget
            .iter()
            .flat_map(BTreeMap::keys)
            .find(|name| Counters::default().named(name).is_none())
        {
            return Err(format!(
                "its budget names `{name}`, which is not one of the counters that `gemmlab \
                 sim --json` prints"
            ));
        }
        CheckFlags::from_text(self.flags_text()).map(drop).map_err(|error| error.to_string())
    }
}

impl Course {
    pub fn built_in() -> Self {
        let mut course: Self = toml::from_str(BUILT_IN).expect("a test reads the built-in course");
        course
            .exercises
            .iter_mut()
            .for_each(|exercise| (exercise.starter, exercise.solution) = (None, None));
        course
    }

    pub fn read(path: &Path) -> Result<Self> {
        let course = Self::parse(&read_text(path)?)
            .map_err(|why| Error::new(ErrorKind::Usage, format!("{}: {why}", path.display())))?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..course })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (mut course, built_in) =
            (parse_toml::<Self>(text, FORMAT)?, Self::built_in().exercises);
        if course.exercises.is_empty() {
            course.exercises = built_in.clone();
        }
        if course.exercises.len() > MAX_EXERCISES
            || course.shapes.len() > MAX_SHAPES
            || course.seeds.len() > MAX_SEEDS
        {
            return Err(format!(
                "it may have at most {MAX_EXERCISES} exercises, {MAX_SHAPES} shapes and {MAX_SEEDS} seeds"
            ));
        }
        if !(1..=3600).contains(&course.limits.seconds)
            || !(512..=1 << 20).contains(&course.limits.memory_mb)
        {
            return Err("its limits must be 1 to 3600 seconds, and 512 to 1048576 MB".into());
        }
        course.private_shapes()?;

        let mut exercises: Vec<Exercise> = Vec::new();
        for mut exercise in std::mem::take(&mut course.exercises) {
            let name = exercise.name.clone();
            if exercise.starter.is_none() {
                let base = built_in.iter().find(|known| known.name == name);
                exercise = exercise.inherit(base.ok_or_else(|| {
                    format!("exercise `{name}` has no starter, and no built-in one has that name")
                })?);
            }
            if exercises.iter().any(|earlier| earlier.name.to_lowercase() == name.to_lowercase()) {
                return Err(format!("two exercises are named `{name}`"));
            }
            exercise.validate().map_err(|why| format!("exercise `{name}`: {why}"))?;
            exercises.push(exercise);
        }
        Ok(Self { exercises, ..course })
    }

    fn private_shapes(&self) -> Result<Vec<Shape>, String> {
        let parse = |text: &String| match text
            .parse::<Shape>()
            .map_err(|error| error.to_string())?
        {
            shape
                if [shape.m, shape.n, shape.k].iter().all(|size| (1..=MAX_SIZE).contains(size)) =>
            {
                Ok(shape)
            }
            shape => Err(format!(
                "each size of a shape must be between 1 and {MAX_SIZE}, but one shape is \
                 {shape}"
            )),
        };
        self.shapes.iter().map(parse).collect()
    }

    pub fn demands(&self, exercise: &Exercise) -> Demands {
        Demands {
            shapes: self.private_shapes().unwrap_or_default(),
            seeds: self.seeds.clone(),
            size: exercise.size.unwrap_or(128),
            budget: exercise.budget.clone().unwrap_or_default(),
        }
    }

    pub fn starter(&self, exercise: &Exercise) -> Result<String> {
        let built_in = || {
            STARTERS
                .iter()
                .find(|(file, _)| *file == exercise.file_name())
                .map(|(_, text)| (*text).to_owned())
        };
        match &exercise.starter {
            Some(path) => read_text(&self.folder.join(path)),
            None => Ok(built_in().expect("a test reads every built-in starter")),
        }
    }

    /// Keeps only the exercises whose starters can be recreated without a course file.
    pub fn with_built_in_starters_only(mut self) -> Self {
        self.exercises
            .retain(|exercise| STARTERS.iter().any(|(file, _)| *file == exercise.file_name()));
        self.exercises.iter_mut().for_each(|exercise| exercise.starter = None);
        self
    }

    /// The starter's path and the solution's, unless the exercise is built in.
    pub fn own_files(&self, exercise: &Exercise) -> Option<(PathBuf, Option<PathBuf>)> {
        Some((
            self.folder.join(exercise.starter.as_ref()?),
            exercise.solution.as_ref().map(|path| self.folder.join(path)),
        ))
    }

    /// What a student's folder holds: nothing private, and nothing that depends on the built-in course.
    pub fn public_text(&self) -> String {
        let mut public = self.clone();
        public
            .exercises
            .iter_mut()
            .for_each(|exercise| exercise.starter = Some(exercise.file_name().into()));
        toml::to_string(&public).expect("a course is plain data")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    #[test]
    fn the_built_in_course_is_valid_and_has_every_kind_and_starter() {
        let course = Course::built_in();
        assert_eq!(Course::parse(BUILT_IN).unwrap().exercises.len(), STARTERS.len());
        assert!(
            course
                .exercises
                .iter()
                .all(|exercise| course.starter(exercise).unwrap().contains("__global__"))
        );
        for kind in [Kind::Write, Kind::Debug, Kind::Optimize] {
            assert!(
                course.exercises.iter().filter(|exercise| exercise.kind == Some(kind)).count() >= 4
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_edited_course_is_refused_or_survives_being_handed_out(at: Index, length in 0..12_usize, filler in "[ -~\n]{0,3}") {
            let mut text: Vec<char> = BUILT_IN.chars().collect();
            let at = at.index(text.len() - length);
            text.splice(at..at + length, filler.chars());
            if let Ok(course) = Course::parse(&String::from_iter(text)) {
                prop_assert_eq!(Course::parse(&course.public_text()).unwrap().public_text(), course.public_text());
            }
        }
    }
}
