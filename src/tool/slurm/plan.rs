//! A job's tasks. The plan is stored in one comment of its script, so the script is all that is
//! needed to collect the results or to rerun a task.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::options;
use crate::tool::files::fingerprint;
use crate::{Error, Result};

const FORMAT: u32 = 1;
const COMMENT: &str = "# For `gemmlab slurm collect`: ";
/// Slurm's default MaxArraySize allows no higher number.
const MAX_TASKS: usize = 1000;
/// The hexadecimal digits that end a job's name.
const NAME_DIGITS: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// One command, whose output is shown as it is.
    Single,
    /// Parts of `lab` or `bench`, whose rows are merged.
    Measure,
    /// Parts of a class. A final `grade` gathers their marks.
    Grade,
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub label: String,
    pub gres: Option<String>,
    /// The arguments for gemmlab. Once the script is written, only the script holds them.
    #[serde(skip)]
    pub arguments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    format: u32,
    /// The name of the job in Slurm, unless the user gives it another.
    pub name: String,
    pub folder: String,
    pub work: Work,
    /// Task 1 comes first.
    pub tasks: Vec<Task>,
    /// Further files that receive the merged results, each in the format of its extension.
    pub copies: Vec<PathBuf>,
    /// How many tasks of one sbatch call may run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_running: Option<NonZeroU32>,
}

/// An absolute path, for a script.
pub fn path_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|error| Error::usage(format!("{}: {error}", path.display())))?;
    let text = absolute.into_os_string().into_string();
    text.map_err(|path| {
        Error::usage(format!(
            "{} is not valid UTF-8, so it cannot be used in a script",
            path.display()
        ))
    })
}

impl Plan {
    /// `folder` must be new or empty. With none, a new name is found.
    pub fn new(
        work: Work,
        tasks: Vec<Task>,
        folder: Option<&Path>,
        copies: &[PathBuf],
        max_running: Option<NonZeroU32>,
    ) -> Result<Self> {
        if tasks.len() > MAX_TASKS {
            return Err(Error::usage(format!(
                "the job would have {} tasks, and the limit is {MAX_TASKS}",
                tasks.len()
            )));
        }
        let calls: Vec<_> = tasks.iter().map(|task| (&task.gres, &task.arguments)).collect();
        let stem = format!("gemmlab-{}", tasks[0].arguments[0]);
        // Two scripts that are printed before either has run must not share a folder.
        let usual = format!("{stem}-{}", &fingerprint(&calls)[..4]);
        let mut names = [usual.clone()].into_iter().chain((2..).map(|n| format!("{usual}-{n}")));
        let folder = match folder {
            Some(folder)
                if folder.is_file()
                    || folder.read_dir().is_ok_and(|mut all| all.next().is_some()) =>
            {
                return Err(Error::usage(format!("{} is not an empty folder", folder.display()))
                    .with_help(
                        "choose another --dir; to finish the job in it, use `gemmlab slurm rerun`",
                    ));
            }
            Some(folder) => folder.to_owned(),
            None => {
                names.find(|name| !Path::new(name).exists()).expect("the names never end").into()
            }
        };
        let folder = path_text(&folder)?;
        let name = format!("{stem}-{}", &fingerprint(&(&folder, &calls))[..NAME_DIGITS]);
        let copies = copies.iter().map(|path| path_text(path).map(PathBuf::from));
        Ok(Self {
            format: FORMAT,
            name,
            folder,
            work,
            tasks,
            copies: copies.collect::<Result<_>>()?,
            max_running,
        })
    }

    /// Whether `name` has the form that `new` gives.
    pub fn is_a_name(name: &str) -> bool {
        let digits = name.strip_prefix("gemmlab-").and_then(|rest| rest.split_once('-'));
        digits.is_some_and(|(_, digits)| {
            digits.len() == NAME_DIGITS && digits.chars().all(|digit| digit.is_ascii_hexdigit())
        })
    }

    pub fn as_comment(&self) -> String {
        format!("{COMMENT}{}", serde_json::to_string(self).expect("a plan is plain data"))
    }

    pub fn in_script(script: &str) -> Result<Self, String> {
        // The last, since a quoted argument above it could hold anything.
        let line = script.lines().rev().find_map(|line| line.strip_prefix(COMMENT));
        let line = line.ok_or("it is not the script of a job array that `gemmlab slurm` wrote")?;
        let damaged = |error: serde_json::Error| format!("its last line is damaged: {error}");
        match serde_json::from_str::<serde_json::Value>(line).map_err(damaged)?["format"].as_u64() {
            Some(other) if other != u64::from(FORMAT) => {
                Err(format!("it has format {other}, and this gemmlab reads format {FORMAT}"))
            }
            _ => serde_json::from_str(line).map_err(damaged).and_then(|plan: Self| {
                match plan.tasks.len() {
                    1..=MAX_TASKS => Ok(plan),
                    count => Err(format!("its last line is damaged: it lists {count} tasks")),
                }
            }),
        }
    }

    pub fn numbers(&self) -> Vec<usize> {
        (1..=self.tasks.len()).collect()
    }

    /// Slurm gives the same GPU type to every task of one sbatch call, so each type needs its own
    /// call. Returns the options of each call. An edit to the script's `directives` outranks the plan.
    pub fn calls_for(&self, numbers: &[usize], directives: &[String]) -> Vec<Vec<String>> {
        let limit = match options::value(directives, "array") {
            Some(array) => array.split_once('%').map(|(_, limit)| format!("%{limit}")),
            None => self.max_running.map(|limit| format!("%{limit}")),
        };
        let limit = limit.unwrap_or_default();
        // Only a job on several types of GPU cannot keep its request in the script.
        let several_types = self.tasks.iter().any(|task| task.gres != self.tasks[0].gres);
        let in_script = !several_types && options::gpu_request(directives).is_some();
        let gres = |number: usize| self.tasks[number - 1].gres.as_ref().filter(|_| !in_script);
        let call = |numbers: &[usize]| {
            let range = |run: &[usize]| match run {
                [first, .., last] => format!("{first}-{last}"),
                _ => run[0].to_string(),
            };
            let ranges: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect();
            let gres = gres(numbers[0]).map(|gres| format!("--gres={gres}"));
            [format!("--array={}{limit}", ranges.join(","))].into_iter().chain(gres).collect()
        };
        numbers.chunk_by(|&a, &b| gres(a) == gres(b)).map(call).collect()
    }
}
