//! Standard output, and progress on standard error.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::Verdict;
use crate::tool::files::Destination;
use crate::tool::lab::{Results, Session, Task};
use crate::tool::report;
use crate::types::Card;
use crate::workload::Contender;
use crate::{Error, Result, Shape};

pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has closed the pipe.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::system(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn note(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Reports the error that stopped a command.
pub fn fail(error: &Error, json: bool) {
    note(&report::problem("error", error));
    if json {
        print(&report::to_json(&report::error_json(error))).ok();
    }
}

pub fn progress_bar(length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(length as u64).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

/// Runs the jobs under a progress bar or, where there is no terminal, with a line for each.
pub fn run_with_progress(session: Session, jobs: &[(Contender, Task)]) -> Results {
    let bar = progress_bar(jobs.len());
    let results = session.run(jobs, &mut |done, contenders, task| {
        let next = &report::notes::work(contenders, task);
        bar.set_position(done as u64);
        bar.set_message(next.to_owned());
        if bar.is_hidden() {
            note(&report::notes::step(done, jobs.len(), next));
        }
    });
    bar.finish_and_clear();
    results
}

/// Predicts the kernels among `jobs` that have not failed, and adds cuBLAS's published speed.
pub fn predict(results: &mut Results, jobs: &[(Contender, Shape)], card: Card) {
    let kernels = results.worth_predicting(jobs);
    note(&report::notes::predicting(kernels.len(), card.name));
    results.predict(&kernels, card);
    results.add_published(jobs.iter().map(|job| job.0), card);
}

/// Prints `text`, and saves the results even if that fails.
pub fn finish(results: &Results, text: &str, destination: Option<Destination>) -> Result<Verdict> {
    let printed = print(text);
    if let Some(destination) = destination {
        let as_json = destination
            .path()
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        destination.write(
            if as_json { report::to_json(results) } else { report::to_csv(results) }.as_bytes(),
        )?;
    }
    printed.map(|()| results.failure())
}

/// Where `--report` writes, checked before the work begins.
pub fn page_destination(path: Option<&Path>) -> Result<Option<Destination>> {
    path.map(|path| Destination::with_extension(path, &["html", "htm"])).transpose()
}

pub fn save_page(destination: &Destination, page: &str) -> Result<()> {
    destination.write(page.as_bytes())?;
    note(&report::notes::saved("The report is", destination.path()));
    Ok(())
}
