//! The short lines that go to standard error while a command runs.

use std::path::Path;

use crate::Shape;
use crate::sim::Finding;
use crate::tool::check::{Calling, Guess};
use crate::tool::course::Edition;
use crate::tool::grade::{Grades, Student};
use crate::tool::lab::Task;
use crate::tool::nvcc::NEEDS_CPP20;
use crate::tool::user_kernel::Subject;
use crate::workload::Contender;

use super::layout::{paragraph, plural};

pub fn warning(text: &str) -> String {
    format!("warning: {text}\n")
}

/// What the user did not choose about how their kernel is compiled and called. It may be empty.
pub fn on_call(subject: &Subject, calling: Option<&Calling>) -> String {
    let call = calling.and_then(|calling| {
        let (name, guess) = (&subject.name.written, guessed(calling)?);
        Some(format!("{name} is called with {}, where {guess}", calling.signature))
    });
    let notes = subject.needs_cpp20.then(|| NEEDS_CPP20.to_owned()).into_iter().chain(call);
    notes.map(|note| paragraph(&format!("note: {note}"))).collect()
}

pub(super) fn guessed(calling: &Calling) -> Option<String> {
    let describe = |guess: &Guess| match guess {
        Guess::Block => "the block (--block)",
        Guess::Grid => "the grid (--tile, --grid-x or --grid)",
        Guess::Args => "what each parameter is (--args)",
    };
    let parts: Vec<_> = calling.guessed.iter().map(describe).collect();
    Some(match parts.split_last()? {
        (only, []) => format!("gemmlab guessed {only}"),
        (last, others) => format!("gemmlab guessed {} and {last}", others.join(", ")),
    })
}

/// For a kernel that `explain` has no finding for at the size that it was asked about.
pub fn fails_at(subject: &Subject, shape: Shape, finding: &Finding) -> String {
    let name = &subject.name.written;
    paragraph(&format!(
        "warning: {name} fails as a product at {shape} ({}), and `gemmlab check` shows why",
        finding.kind
    ))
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
