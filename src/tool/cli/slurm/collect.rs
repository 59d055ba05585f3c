//! Following a job, and showing and saving what it has finished.

use std::fs;
use std::path::Path;

use crate::tool::cli::{Verdict, output};
use crate::tool::files::Destination;
use crate::tool::report;
use crate::tool::slurm::{Job, Merged, TaskState, Work};
use crate::{ErrorKind, Result};

const RESULTS: [&str; 3] = ["results.json", "results.csv", "report.html"];

/// Prints each change of state, and streams the log of a single-task job.
pub fn follow(job: &Job) -> Result<Vec<TaskState>> {
    output::note(&report::notes::following(&job.command("collect")));
    let (mut before, mut shown) = (Vec::new(), 0);
    job.follow(&mut |states| {
        if job.plan.work == Work::Single {
            let log = fs::read(job.file(1, "log")).unwrap_or_default();
            output::note(&String::from_utf8_lossy(log.get(shown..).unwrap_or(&log)));
            shown = log.len();
        }
        for (index, (task, now)) in job.plan.tasks.iter().zip(states).enumerate() {
            if before.get(index) != Some(now) {
                output::note(&report::task_line(index + 1, &task.label, now));
            }
        }
        before = states.to_vec();
    })
}

pub fn collect(job: &Job, states: Vec<TaskState>, json: bool) -> Result<Verdict> {
    let kernel_failed = states.contains(&TaskState::Finished { status: 1 });
    let merged = Merged::of(job, states);
    let text = match job.plan.work {
        Work::Single => job.text(1, "out"),
        Work::Grade if merged.is_complete() => job.gather_grades()?,
        Work::Measure if !merged.speeds().is_empty() => {
            let in_folder = RESULTS.map(|name| job.folder.join(name));
            in_folder.iter().chain(&job.plan.copies).try_for_each(|path| save(&merged, path))?;
            output::note(&report::notes::files_saved(&RESULTS, &job.folder));
            report::cards(&merged.speeds())
        }
        Work::Grade | Work::Measure => String::new(),
    };
    // A single task's own JSON is more detailed than the merged one.
    let own_json = job.plan.work == Work::Single && text.starts_with('{');
    output::print(&if json && !own_json { report::to_json(&merged) } else { text })?;
    output::note(&report::unfinished(job, &merged));
    Ok(if merged.is_complete() {
        kernel_failed.then_some(ErrorKind::Fault)
    } else {
        Some(ErrorKind::System)
    })
}

fn save(merged: &Merged, path: &Path) -> Result<()> {
    let destination = Destination::with_extension(path, &["json", "csv", "svg", "html", "htm"])?;
    let text = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => Some(report::to_json(merged)),
        Some("csv") => Some(merged.csv.clone()),
        Some("svg") => report::cards_plot(&merged.speeds()),
        _ => Some(report::cards_page(merged)),
    };
    if text.is_none() {
        output::note(&report::notes::nothing_to_plot(path));
    }
    text.map_or(Ok(()), |text| destination.write(text.as_bytes()))
}
