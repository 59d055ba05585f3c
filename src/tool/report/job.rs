//! Reports of a Slurm job: the state of each task, and its cards side by side.

use maud::{DOCTYPE, html};
use serde_json::{Value, json};

use super::basis::Basis;
use super::layout::{figure, printable, size, table};
use super::page::{Bar, chart, head, tag};
use super::plot::plot_of_speeds;
use crate::Precision;
use crate::tool::slurm::{Job, Merged, Speed, TaskState};

pub fn script_json(script: &str) -> Value {
    json!({ "script": script })
}

pub fn task_line(number: usize, label: &str, now: &TaskState) -> String {
    format!("task {number} ({label}): {}\n", state_text(now))
}

fn state_text(state: &TaskState) -> String {
    match state {
        TaskState::Finished { status: 0 } => "finished".to_owned(),
        TaskState::Finished { .. } => "finished, but a kernel failed".to_owned(),
        TaskState::InQueue { detail } => detail.clone(),
        TaskState::Failed { detail } => format!("failed: {}", printable(detail)),
    }
}

/// The tasks that have no result, and what to do about them.
pub fn unfinished(job: &Job, merged: &Merged) -> String {
    let mut text = String::new();
    for task in merged.tasks.iter().filter(|task| !matches!(task.state, TaskState::Finished { .. }))
    {
        text += &task_line(task.task, &task.label, &task.state);
    }
    if merged.tasks.iter().any(|task| matches!(task.state, TaskState::Failed { .. })) {
        let rerun = job.command("rerun");
        text += &format!(
            "help: `{rerun}` reruns the failed tasks; add task numbers to rerun only those\n"
        );
    }
    text
}

fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.fold(Vec::new(), |mut known, value| {
        if !known.contains(&value) {
            known.push(value);
        }
        known
    })
}

/// Headings, and then a row for each size and kernel with a column for each card.
fn grid(speeds: &[Speed]) -> (Vec<&str>, Vec<Vec<String>>) {
    let cards = distinct(speeds.iter().map(|speed| &speed.card[..]));
    let row = |(shape, kernel): (_, &String)| {
        let cell = |card: &&str| {
            let found = speeds.iter().find(|speed| {
                (&speed.card[..], speed.shape, &speed.kernel) == (card, shape, kernel)
            });
            match found.map(|speed| (speed.gflops, &speed.error)) {
                Some((Some(gflops), _)) => figure(gflops),
                Some((_, Some(error))) => error.kind().to_string(),
                Some(_) => "only simulated".to_owned(),
                None => String::new(),
            }
        };
        [size(shape), kernel.clone()].into_iter().chain(cards.iter().map(cell)).collect()
    };
    let rows = distinct(speeds.iter().map(|speed| (speed.shape, &speed.kernel)))
        .into_iter()
        .map(row)
        .collect();
    (cards, rows)
}

pub fn cards(speeds: &[Speed]) -> String {
    let (cards, rows) = grid(speeds);
    let cards: Vec<_> = cards.iter().map(|card| format!(">{card}")).collect();
    let headings: Vec<_> =
        [">size", "kernel"].into_iter().chain(cards.iter().map(String::as_str)).collect();
    format!(
        "Measured GFLOP/s. Each result was verified, and is the median of its runs.\n\n{}",
        table(&headings, rows)
    )
}

/// `None` if nothing was timed.
pub fn cards_plot(speeds: &[Speed]) -> Option<String> {
    let point = |speed: &Speed| {
        Some((
            format!("{}, {}", speed.kernel, speed.card),
            speed.shape,
            speed.gflops?,
            Basis::Measured,
        ))
    };
    plot_of_speeds("Measured", speeds.iter().filter_map(point))
}

pub fn cards_page(merged: &Merged) -> String {
    let speeds = merged.speeds();
    let (cards, rows) = grid(&speeds);
    let bars = |shape, precision| {
        let alike =
            || speeds.iter().filter(|speed| (speed.shape, speed.precision) == (shape, precision));
        let kernels = distinct(alike().map(|speed| &speed.kernel));
        let in_order = kernels
            .into_iter()
            .flat_map(|kernel| alike().filter(move |speed| speed.kernel == *kernel));
        let bar = |speed: &Speed| {
            let (label, value) = (format!("{}, {}", speed.kernel, speed.card), speed.gflops?);
            Some(Bar { label, value, figures: vec![figure(value)], kind: "measured" })
        };
        in_order.filter_map(bar).collect::<Vec<_>>()
    };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            (head("gemmlab: cards compared"))
            body {
                h1 { "Comparison of the cards" }
                p { (tag("measured")) "Speeds are in GFLOP/s. Each result was verified, and is the median of its runs. A CPU row was measured on that card's node." }
                @if !merged.is_complete() { p { b { "Some tasks have no result: see the end of the page." } } }
                .scroll { table #speeds {
                    tr { th { "size" } th { "kernel" } @for card in &cards { th.number { (card) } } }
                    @for row in &rows { tr { td { (row[0]) } td { (row[1]) } @for cell in &row[2..] { td.number.measured { (cell) } } } }
                } }
                @for shape in distinct(speeds.iter().map(|speed| speed.shape)) {
                    @for precision in Precision::ALL {
                        @let bars = bars(shape, precision);
                        @if !bars.is_empty() { section { h3 { (shape) ", with A and B in " (precision) } (chart(&bars, "GFLOP/s")) } }
                    }
                }
                h2 { "The tasks" }
                .scroll { table #tasks {
                    tr { th { "task" } th { "description" } th { "state" } th { "GPU" } th { "driver's CUDA" } th { "CPU" } }
                    @for task in &merged.tasks {
                        tr {
                            td { (task.task) } td { (task.label) } td { (state_text(&task.state)) }
                            @for fact in ["/gpu/name", "/gpu/driver_cuda", "/cpu"] {
                                td { (task.machine.as_ref().and_then(|machine| machine.pointer(fact)?.as_str()).unwrap_or("")) }
                            }
                        }
                    }
                } }
            }
        }
    };
    markup.into_string()
}
