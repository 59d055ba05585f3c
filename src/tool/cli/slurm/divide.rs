//! Divides a gemmlab command line into the tasks of a job.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use crate::tool::cli::options::DeviceChoice;
use crate::tool::cli::{Cli, grade, user_files};
use crate::tool::files::{Destination, read_source};
use crate::tool::slurm::{Site, Task, Work, options};
use crate::{Contender, Error, Result};

/// The flags that name an output file, with its allowed extensions. In a sweep the file gets the
/// merged results.
const SAVES: [(&str, &[&str]); 3] =
    [("output", &["json", "csv"]), ("plot", &["svg"]), ("report", &["html", "htm"])];

pub struct Divided {
    pub site: Site,
    pub work: Work,
    pub tasks: Vec<Task>,
    /// The command that writes the grades once every part is marked.
    pub gather: Vec<String>,
    pub copies: Vec<PathBuf>,
    pub json: bool,
}

/// A call that clap has accepted.
struct CommandLine {
    command: clap::Command,
    matches: ArgMatches,
}

impl CommandLine {
    fn parse(words: &[String]) -> Result<Self> {
        let name = &words[0][..];
        if !["lab", "bench", "check", "grade"].contains(&name) {
            return Err(Error::usage(format!("`gemmlab slurm` does not run `{name}`")).with_help(
                "it runs lab, bench, check and grade; use collect or rerun on a job that it \
                 created",
            ));
        }
        let mut cli = Cli::command();
        let all = ["gemmlab"].into_iter().chain(words.iter().map(String::as_str));
        let matches = cli.try_get_matches_from_mut(all).unwrap_or_else(|error| error.exit());
        let known =
            cli.find_subcommand(name).cloned().zip(matches.subcommand_matches(name).cloned());
        let (command, matches) = known.expect("clap has just matched it");
        Ok(Self { command, matches })
    }

    /// The values as typed, or none if the flag was not given.
    fn values(&self, id: &str) -> Vec<String> {
        let typed = self.matches.ids().any(|known| known == id)
            && self.matches.value_source(id) == Some(ValueSource::CommandLine);
        let values = typed.then(|| self.matches.get_raw(id)).into_iter().flatten().flatten();
        values.map(|value| value.to_string_lossy().into_owned()).collect()
    }

    fn has(&self, id: &str) -> bool {
        !self.values(id).is_empty()
    }

    /// A card that was requested by name must be measured or fail, and never be simulated.
    fn device_flag(&self, gres: Option<&str>) -> &'static [&'static str] {
        match gres.is_some_and(options::names_a_gpu) && !self.has("device") {
            true => &["--device", "gpu"],
            false => &[],
        }
    }

    /// The same call, with `added` in place of the flags in `left_out`.
    fn changed(&self, left_out: &[&str], added: &[&str]) -> Vec<String> {
        let mut words = vec![self.command.get_name().to_owned()];
        for argument in self
            .command
            .get_arguments()
            .filter(|argument| !left_out.contains(&argument.get_id().as_str()))
        {
            for value in self.values(argument.get_id().as_str()) {
                match argument.get_long() {
                    None if let Some(flag) = argument.get_short() => {
                        words.push(format!("-{flag}{value}"))
                    }
                    None if value.starts_with('-') => words.push(format!("./{value}")),
                    None => words.push(value),
                    Some(flag) if !argument.get_action().takes_values() => {
                        words.push(format!("--{flag}"))
                    }
                    Some(flag) if value.starts_with('-') => words.push(format!("--{flag}={value}")),
                    Some(flag) => words.extend([format!("--{flag}"), value]),
                }
            }
        }
        words.into_iter().chain(added.iter().map(|&word| word.to_owned())).collect()
    }

    /// Reports now the errors that would otherwise appear only after the wait in the queue.
    fn check_now(&self) -> Result<()> {
        if self.has("watch") || self.has("part") {
            return Err(Error::usage("a job accepts neither --watch nor --part"));
        }
        let (files, names): (Vec<_>, Vec<_>) =
            self.values("kernels").into_iter().partition(|name| user_files::is_file(name));
        let files =
            [files, self.values("file"), self.values("with"), self.values("measured")].concat();
        files.iter().try_for_each(|file| read_source(file.as_ref()).map(drop))?;
        Contender::select(&names)?;
        SAVES.iter().try_for_each(|(id, endings)| {
            self.values(id)
                .iter()
                .try_for_each(|path| Destination::with_extension(path.as_ref(), endings).map(drop))
        })
    }
}

impl Divided {
    pub fn new(words: &[String], site: Site, parts: usize, json: bool) -> Result<Self> {
        let call = CommandLine::parse(words)?;
        call.check_now()?;
        let json = json || call.has("json");
        if words[0] == "grade" {
            return Self::grading(&call, site.without_gpu(), parts, json);
        }
        let device = call.matches.get_one::<DeviceChoice>("device");
        let site = if matches!(device, Some(DeviceChoice::Sim | DeviceChoice::Cpu)) {
            site.without_gpu()
        } else {
            site
        };
        let (cards, sizes) = (site.gres()?, call.values("sizes"));

        if cards.len() == 1 && sizes.len() <= 1 {
            let mut arguments = words.to_vec();
            arguments.splice(
                1..1,
                call.device_flag(cards[0].as_deref()).iter().map(|&word| word.to_owned()),
            );
            if json && !call.has("json") {
                arguments.insert(1, "--json".to_owned());
            }
            let tasks = vec![Task { label: words[0].clone(), gres: cards[0].clone(), arguments }];
            return Ok(Self {
                site,
                work: Work::Single,
                tasks,
                gather: Vec::new(),
                copies: Vec::new(),
                json,
            });
        }
        if words[0] == "check" {
            return Err(Error::usage("`check` runs on one type of GPU at a time"));
        }
        if call.has("csv") {
            return Err(Error::usage("a sweep prints a table or JSON, not CSV")
                .with_help("it also saves results.csv in its folder, or pass --output FILE.csv"));
        }

        let sizes: Vec<_> =
            if sizes.is_empty() { vec![None] } else { sizes.iter().map(Some).collect() };
        let task = |gres: &Option<String>, size: Option<&String>| {
            let mut added = size.map_or(Vec::new(), |size| vec!["--sizes", size]);
            added.extend(call.device_flag(gres.as_deref()));
            let at = size.map_or(String::new(), |size| format!(" at {size}"));
            let on = gres.as_ref().map_or(String::new(), |gres| format!(" on {gres}"));
            let arguments = call.changed(&["sizes", "json", "output", "plot", "report"], &added);
            Task { label: format!("{}{at}{on}", words[0]), gres: gres.clone(), arguments }
        };
        let tasks =
            cards.iter().flat_map(|gres| sizes.iter().map(|&size| task(gres, size))).collect();
        let copies = SAVES.iter().flat_map(|(id, _)| call.values(id)).map(PathBuf::from).collect();
        Ok(Self { site, work: Work::Measure, tasks, gather: Vec::new(), copies, json })
    }

    fn grading(call: &CommandLine, site: Site, parts: usize, json: bool) -> Result<Self> {
        let args = grade::Args::from_arg_matches(&call.matches).expect("clap has just matched it");
        let parts = parts.min(args.count_students()?);
        let gres = site.gres()?.remove(0);
        let task = |index| Task {
            label: format!("share {index} of {parts}"),
            gres: gres.clone(),
            arguments: call.changed(&["json"], &["--part", &format!("{index}/{parts}")]),
        };
        let (tasks, gather) = ((1..=parts).map(task).collect(), call.changed(&["json"], &[]));
        Ok(Self { site, work: Work::Grade, tasks, gather, copies: Vec::new(), json })
    }
}
