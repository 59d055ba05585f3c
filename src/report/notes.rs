//! The short lines that go to standard error while a command runs.

use std::path::Path;

use crate::course::Edition;
use crate::course::grading::{Grades, Student};
use crate::lab::{Contender, Task};

use super::layout::{paragraph, plural};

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

pub fn no_course_chosen() -> String {
    format!(
        "no exercises were chosen, so these marks are for built-in exercises 1 to {} (edition {}), \
        and there is no grade book. For one, pass --course, or --edition {1} for these exercises \
        or --edition {} for all {}",
        Edition::FIRST.last_number(),
        Edition::FIRST,
        Edition::LATEST,
        Edition::LATEST.last_number()
    )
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
    if !grades.students.iter().any(Student::has_a_mark) {
        return Some(
            "no answer to an exercise of the course was found, so there is no grade book. Is \
            --course correct?"
                .into(),
        );
    }
    (!names.is_empty()).then(|| {
        format!(
            "these students get 0, since nothing that they handed in has a kernel: {}",
            names.join("; ")
        )
    })
}
