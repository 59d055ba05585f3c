//! Writes scripts for sbatch. Whatever a user has typed is quoted, so that it stays text.

use std::borrow::Cow;

use super::plan::path_text;
use super::tracking::record_name;
use super::{Plan, Site, Work};
use crate::{Error, Result};

/// The argument that makes a grading script gather the marks.
pub const GATHER: &str = "gather";

pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only NUL is ever refused")
}

fn words(words: &[String]) -> String {
    words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
}

/// For the user to copy. `words` would put quotes around every `--name=value`.
fn command_line(options: &[String]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.+=:,%".contains(c);
    let shown = |option: &String| match option.chars().all(plain) {
        true => option.clone(),
        false => quoted(option).into_owned(),
    };
    options.iter().map(shown).collect::<Vec<_>>().join(" ")
}

/// sbatch reads these lines itself. It knows quotes and backslashes, and expands nothing.
fn directive(option: &str) -> String {
    let escaped = |text: &str| match text.contains([' ', '#', '"', '\'', '\\']) {
        true => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        false => text.to_owned(),
    };
    let parts: Vec<_> = option.splitn(2, '=').map(escaped).collect();
    format!("#SBATCH {}\n", parts.join("="))
}

/// The script's preamble, up to where gemmlab can be called. `own` are options added to the site's.
fn opening(site: &Site, name: &str, own: &[String], remarks: &str) -> Result<String> {
    // Only a login shell is sure to have `module`.
    let mut text = format!("#!/bin/bash{}\n", if site.modules.is_empty() { "" } else { " -l" });
    let options = [&[format!("--job-name={name}")][..], own, &site.options()?].concat();
    text.extend(options.iter().map(|option| directive(option)));
    text += &format!("{remarks}\n");
    if !site.modules.is_empty() {
        text += &format!("module load {} || exit 2\n", words(&site.modules));
    }
    Ok(text + &format!("cd {} || exit 2\n", quoted(&path_text(".".as_ref())?)))
}

fn program() -> Result<String> {
    let path = std::env::current_exe().map_err(Error::system)?;
    Ok(quoted(&path_text(&path)?).into_owned())
}

/// One command, whose output goes wherever Slurm puts it.
pub fn plain(site: &Site, gres: Option<&str>, arguments: &[String]) -> Result<String> {
    let gres = Vec::from_iter(gres.map(|gres| format!("--gres={gres}")));
    let opening = opening(site, &format!("gemmlab-{}", arguments[0]), &gres, "")?;
    Ok(format!("{opening}{} {}\n", program()?, words(arguments)))
}

/// A job array whose tasks save their results in the plan's folder. `gather` is the command that
/// writes the grades.
pub fn array(site: &Site, plan: &Plan, gather: &[String]) -> Result<String> {
    let calls = plan.calls_for(&plan.numbers(), &[]);
    let mut remarks = String::from("#\n# Saved as job.sh, this is run by:\n");
    let own = match &calls[..] {
        [only] => {
            remarks += "#   sbatch job.sh\n";
            &only[..]
        }
        _ => {
            remarks.extend(
                calls.iter().map(|call| format!("#   sbatch {} job.sh\n", command_line(call))),
            );
            &[]
        }
    };
    remarks += "#   gemmlab slurm collect job.sh\n";

    let outputs = match plan.work {
        Work::Measure => r#"--json --output "$part.csv" >"$part.json""#,
        Work::Single | Work::Grade => r#">"$part.out""#,
    };
    let tasks = plan.tasks.iter().zip(1..);
    let cases: String = tasks
        .map(|(task, number)| {
            format!("{number}) \"$gemmlab\" {} {outputs} ;;\n", words(&task.arguments))
        })
        .collect();
    let gather = match plan.work {
        Work::Grade => {
            format!("[ \"${{1-}}\" = {GATHER} ] && exec \"$gemmlab\" {}\n", words(gather))
        }
        Work::Single | Work::Measure => String::new(),
    };
    Ok(format!(
        r#"{opening}gemmlab={program}
folder={folder}
{gather}
task=${{SLURM_ARRAY_TASK_ID:?submit this script as its top lines say}}
part=$folder/task-$task
mkdir -p "$folder" || exit 2
# This is how gemmlab finds the job in the queue, whoever submitted it.
record=$folder/{record}
[ -z "${{SLURM_ARRAY_JOB_ID-}}" ] || [ -e "$record" ] || echo "${{SLURM_CLUSTER_NAME-}}" >"$record"
# A task that has ended with status 0 or 1 has its result, and keeps it.
grep -qsx '[01]' "$part.status" && exit 0

case $task in
{cases}*) exit 2 ;;
esac
status=$?
echo $status >"$part.status"
exit $status

{plan}
"#,
        opening = opening(site, &plan.name, own, &remarks)?,
        program = program()?,
        record = record_name("${SLURM_ARRAY_JOB_ID-}"),
        folder = quoted(&plan.folder),
        plan = plan.as_comment(),
    ))
}
