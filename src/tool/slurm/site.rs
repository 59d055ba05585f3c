//! What a job asks of one cluster, and the site files that say so.

use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;

use super::options;
use crate::tool::files::{parse_toml, read_text};
use crate::{Error, Result};

const FORMAT: u32 = 1;
const BUILT_IN: [(&str, &str); 2] = [
    ("class", include_str!("../../../sites/class.toml")),
    ("quest", include_str!("../../../sites/quest.toml")),
];
const ANY_GPU: &str = "any";
const ANY_GRES: &str = "gpu:1";
const NO_GPU: &str = "none";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    #[serde(rename = "format")]
    _format: u32,
    pub partition: Option<String>,
    /// For jobs that need no GPU.
    pub cpu_partition: Option<String>,
    pub account: Option<String>,
    pub gpu_types: Vec<String>,
    pub time: Option<String>,
    pub mem: Option<String>,
    pub cpus: Option<u16>,
    /// How many tasks of one sbatch call may run at once.
    pub max_running: Option<NonZeroU32>,
    pub modules: Vec<String>,
    /// Any other options for sbatch.
    pub sbatch: Vec<String>,
}

impl Site {
    /// `name` is that of a built-in site, or of a file.
    pub fn named(name: &Path) -> Result<Self> {
        let text = match BUILT_IN.iter().find(|(known, _)| name == Path::new(known)) {
            Some((_, text)) => (*text).to_owned(),
            None => read_text(name).map_err(|error| {
                error.with_help("--site takes class, quest, or a file like those in sites/")
            })?,
        };
        parse_toml(&text, FORMAT).map_err(|why| Error::usage(format!("{}: {why}", name.display())))
    }

    pub fn without_gpu(self) -> Self {
        let partition = self.cpu_partition.clone().or(self.partition);
        Self { partition, gpu_types: vec![NO_GPU.to_owned()], ..self }
    }

    /// The value of `--gres` for each type of GPU, with whatever the user's own `--gres` adds.
    pub fn gres(&self) -> Result<Vec<Option<String>>> {
        let own = options::value(&self.sbatch, "gres");
        let own_gpus = options::gpu_request(&self.sbatch);
        let mut all = Vec::new();
        let any = self.gpu_types.is_empty().then_some(ANY_GPU);
        for name in self.gpu_types.iter().map(|name| name.trim()).chain(any) {
            let plain = |c: char| c.is_ascii_alphanumeric() || "_-.+".contains(c);
            let gpu = match (name, own_gpus) {
                (NO_GPU, _) | (ANY_GPU, Some(_)) => None,
                (ANY_GPU, None) => Some(ANY_GRES.to_owned()),
                (_, Some(option)) => {
                    return Err(Error::usage(format!(
                        "{option} and the GPU type {name} both say which GPUs to use"
                    ))
                    .with_help("remove that option, or pass --gpu-type any to use it"));
                }
                _ if !name.is_empty() && name.chars().all(plain) => Some(format!("gpu:{name}:1")),
                _ => {
                    return Err(Error::usage(format!("{name:?} is not a type of GPU"))
                        .with_help("give only the type, such as a100, and not gpu:a100:1"));
                }
            };
            // sbatch keeps only its last --gres, so the two must be one list.
            let gres =
                gpu.into_iter().chain(own.map(str::to_owned)).reduce(|a, b| format!("{a},{b}"));
            if !all.contains(&gres) {
                all.push(gres);
            }
        }
        Ok(all)
    }

    /// Refuses the options that would be overridden in a job array, or in one that gemmlab submits.
    pub fn check_for_array(&self, submitted: bool) -> Result<()> {
        let reserved = [
            (
                "array",
                true,
                "gemmlab numbers the tasks",
                "to limit how many run at once, pass --max-running N, or set max_running in the site file",
            ),
            (
                "output",
                submitted,
                "gemmlab reads each task's log from the job's folder",
                "choose that folder with --dir",
            ),
            ("wait", submitted, "--submit already waits for the job", "remove that option"),
        ];
        for (name, applies, why, help) in reserved {
            if let Some(option) =
                self.sbatch.iter().find(|option| applies && options::is(option, name))
            {
                return Err(Error::usage(format!(
                    "{option} cannot be passed to sbatch, because {why}"
                ))
                .with_help(help));
            }
        }
        Ok(())
    }

    /// What sbatch is told for every task, apart from `--gres`.
    pub fn options(&self) -> Result<Vec<String>> {
        let cpus = self.cpus.map(|count| count.to_string());
        let named = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("mem", &self.mem),
            ("cpus-per-task", &cpus),
        ];
        let options =
            named.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let checked = |option: String| match &option {
            // A line break would end the comment that holds it, and the rest would run.
            _ if option.contains(char::is_control) => Err(Error::usage(format!(
                "{option:?} contains a line break or another control character"
            ))),
            _ if !option.starts_with("--")
                || option.ends_with('=')
                || options::is(&option, "gres") && !option.contains('=') =>
            {
                Err(Error::usage(format!("{option:?} is not an option of the form --name=value")))
            }
            _ => Ok(option),
        };
        let mut all: Vec<_> =
            options.chain(self.sbatch.iter().cloned()).map(checked).collect::<Result<_>>()?;
        all.retain(|option| !options::is(option, "gres"));
        Ok(all)
    }
}
