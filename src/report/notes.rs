//! The short lines that go to standard error while a command runs.

use std::path::Path;

use crate::course::Edition;
use crate::course::grading::Grades;
use crate::lab::{Contender, Task};

use super::layout::{paragraph, plural, printable};

pub fn warning(text: &str) -> String {
    format!("warning: {text}\n")
}

/// `what` begins the sentence, as in "The plot is".
pub fn saved(what: &str, path: &Path) -> String {
    format!("{what} in {}.\n", path.display())
}

pub fn work(contenders: &[Contender], task: Task) -> String {
    let who = match contenders {
        [only] => only.to_string(),
        [first, others @ ..] => format!("{first} and {}", plural(others.len() as u64, "other")),
        [] => String::new(),
    };
    if let Task::Measure { shape, .. } = task { format!("{who} at {shape}") } else { who }
}

pub fn step(done: usize, total: usize, next: &str) -> String {
    format!("[{}/{total}] {next}\n", done + 1)
}

pub fn compiling(builds: usize) -> String {
    format!("Compiling {}\n", plural(builds as u64, "more build"))
}

pub fn predicting(launches: usize, card: &str) -> String {
    match launches {
        0 => String::new(),
        _ => format!("Predicting {} on the {card}\n", plural(launches as u64, "time")),
    }
}

pub fn edit_is_not_used(rung: &str, file: &str) -> String {
    paragraph(&format!(
        "note: `{rung}` means gemmlab's built-in copy, which differs from your file. To use yours, \
            pass {file}"
    ))
}

pub fn checking(exercise: &str) -> String {
    format!("Checking {exercise}\n")
}

pub fn exercises_added(count: usize, folder: &Path) -> String {
    let added = plural(count as u64, "exercise");
    format!("Added {added} to {}. No file of yours was changed.\n\n", folder.display())
}

/// `later` is a file that answers an exercise which the first edition lacks.
pub fn edition_chosen(edition: Edition, later: Option<&Path>) -> String {
    let why = match later {
        Some(file) => format!("{} was handed in", printable(&file.to_string_lossy())),
        None => "no later one was handed in".to_owned(),
    };
    paragraph(&format!(
        "Grading built-in exercises 1 to {} (edition {edition}), because {why}. To choose, pass \
            a course file that sets `edition`.",
        edition.last_number()
    ))
}

pub fn watching(file: &Path) -> String {
    format!("\nWatching {}. Press Ctrl-C to stop.\n", file.display())
}

pub fn separator() -> String {
    format!("\n{}\n", "-".repeat(72))
}

pub fn following(collect_command: &str) -> String {
    format!(
        "Following the job. Ctrl-C leaves it running, and `{collect_command}` collects its \
     results.\n"
    )
}

pub fn files_saved(names: &[&str], folder: &Path) -> String {
    saved(&format!("{} are", names.join(", ")), folder)
}

pub fn nothing_to_plot(path: &Path) -> String {
    format!("Nothing was timed, so {} was not written.\n", path.display())
}

pub fn not_confined(why: &str) -> String {
    format!(
        "the checks are NOT confined, so an #include in a \
            submission can read any file that you can: {why}"
    )
}

pub fn table_kept(path: &Path, kept: &Path) -> String {
    format!(
        "{} may have been edited, so it is kept as {}. Marks survive a regrade only in manual.toml",
        path.display(),
        kept.display()
    )
}

pub fn unanswered(grades: &Grades) -> Option<String> {
    let names: Vec<_> =
        grades.students.iter().filter(|own| !own.has_answered()).map(|own| own.name()).collect();
    match names.len() {
        0 => None,
        count if count == grades.students.len() => Some(
            "no file is named after an exercise of the course, so there \
            is no grade book. Is --course correct?"
                .into(),
        ),
        _ => Some(format!(
            "these students get 0, since nothing that they \
            handed in is an answer: {}",
            names.join("; ")
        )),
    }
}
