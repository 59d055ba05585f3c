//! The screens of `lab`, `bench` and `verify`.

use super::basis::speed_chart;
use super::cells::{choice, verdict};
use super::layout::{paragraph, plural, printable, table};
use super::scoreboard::{Entry, Scoreboard};
use super::{predicted, recorded, simulated, timed};
use crate::tool::lab::{Machine, Place, Results, Row};
use crate::types::Form;
use crate::workload::Contender;
use crate::{Error, ErrorKind, Precision};

/// What `lab --verbose` prints.
pub fn lab(board: &Scoreboard<'_>) -> String {
    screen(board.results, Some(board))
}

pub fn bench(results: &Results) -> String {
    screen(results, None)
}

/// The lab has a `board`, and gets charts.
fn screen(results: &Results, board: Option<&Scoreboard<'_>>) -> String {
    let (simulated, timed): (Vec<_>, Vec<_>) =
        shown_rows(results).partition(|row| row.device == Place::Sim);
    let mut sections = vec![machine(&results.machine), form(results)];
    // The lab is one table, although its slow rows have smaller sizes.
    for rows in timed.chunk_by(|a, b| board.is_some() || a.shape == b.shape) {
        sections.extend([timed::section(rows), choices(rows)]);
    }
    for rows in simulated.chunk_by(|a, b| a.shape == b.shape) {
        // A file that failed its check was not simulated at this size. Its error follows.
        if rows.iter().all(|row| matches!(row.contender, Contender::File(_)) && row.error.is_some())
        {
            continue;
        }
        sections.extend([simulated::section(rows), choices(rows)]);
        sections.extend(board.map(|_| simulated::chart(rows)));
    }
    sections.extend([recorded::section(results), predicted::section(results)]);
    let unpredicted = results.unpredicted.iter();
    sections.push(grouped(unpredicted.map(|(own, why)| (*own, format!("not predicted: {why}\n")))));
    if let Some(board) = board {
        sections.extend(Precision::ALL.map(|precision| chart_in(precision, board)));
        let lessons = board.tiling_gain().into_iter().chain(board.small_size());
        sections.push(lessons.map(|sentence| paragraph(&sentence)).collect());
        if results.rows.iter().any(|row| row.precision == Precision::F64) {
            sections.push(timed::about_f64(&results.machine));
        }
    }
    join(sections, results)
}

/// A published figure takes the place of a row that says that cuBLAS needs a GPU.
fn shown_rows(results: &Results) -> impl Iterator<Item = &Row> {
    results.rows.iter().filter(|row| {
        let name = row.contender.to_string();
        !results.published.iter().any(|own| own.contender.to_string() == name)
    })
}

/// One chart for each type, since tensor cores flatten every f32 bar.
fn chart_in(precision: Precision, board: &Scoreboard<'_>) -> String {
    let bar = |entry: &Entry| Some((entry.contender.to_string(), entry.speed?));
    let alike = board.entries.iter().filter(|entry| entry.contender.precision() == precision);
    match &alike.filter_map(bar).collect::<Vec<_>>()[..] {
        [] | [_] => String::new(),
        bars => format!("Speed in {precision}:\n\n{}", speed_chart(bars)),
    }
}

pub fn verify(results: &Results) -> String {
    let rows = results.rows.iter().map(|row| {
        let cases = row.measured.cases.map_or(String::new(), |cases| cases.to_string());
        vec![
            row.contender.to_string(),
            row.device.to_string(),
            verdict(row),
            cases,
            row.measured.digest.clone().unwrap_or_default(),
        ]
    });
    join(
        vec![
            machine(&results.machine),
            form(results),
            table(&["kernel", "device", "result", ">cases", "digest"], rows),
        ],
        results,
    )
}

/// Nothing, for the rungs' own kind of product.
fn form(results: &Results) -> String {
    let Form { layout, c_type, batch, .. } = results.form;
    match results.form.is_plain() {
        true => String::new(),
        false => format!("Layout {layout}, C in {c_type}, batch of {batch}.\n"),
    }
}

pub fn choices(rows: &[&Row]) -> String {
    let line = |row: &&Row| {
        Some(format!("{} chose {}.\n", row.contender, choice(row.measured.choice.as_ref()?)))
    };
    rows.iter().filter_map(line).collect()
}

fn join(mut sections: Vec<String>, results: &Results) -> String {
    sections.push(problems_and_warnings(results));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub fn machine(machine: &Machine) -> String {
    let Machine { cpu, cpus, cpu_threads, gpu, no_gpu, nvidia_tf32_override } = machine;
    let crowding = if cpus < cpu_threads {
        format!(", which share {}", plural(*cpus as u64, "CPU"))
    } else {
        String::new()
    };
    let mut text = format!(
        "CPU: {cpu}; matrixmultiply uses {}{crowding}\n",
        plural(*cpu_threads as u64, "thread")
    );
    if let Some(gpu) = gpu {
        let driver = gpu.driver.as_ref().map_or(String::new(), |version| format!(" {version}"));
        text += &format!(
            "GPU: {}, sm_{}, {:.0} GB; driver{driver} for CUDA {}\n",
            gpu.name,
            gpu.sm,
            gpu.memory_bytes as f64 / f64::from(1 << 30),
            gpu.driver_cuda
        );
        text.extend(nvidia_tf32_override.iter().map(|value| {
            format!("NVIDIA_TF32_OVERRIDE={value}, which can change what cuBLAS computes\n")
        }));
    }
    text.extend(no_gpu.iter().map(no_gpu_line));
    text
}

/// Having no GPU is normal, so only a driver that fails gets its help. `doctor` has the rest.
pub fn no_gpu_line(error: &Error) -> String {
    match error.kind() {
        ErrorKind::NoGpu => format!("No GPU: {error}\n"),
        _ => paragraph(super::errors::problem("No GPU", error).trim_end()),
    }
}

/// Explains the rows that have no figures, and those whose figures are in doubt.
pub fn problems_and_warnings(results: &Results) -> String {
    let problem = |row: &Row| {
        let text = super::errors::problem("", row.error.as_ref()?);
        Some((row.contender, printable(&text[": ".len()..])))
    };
    let warnings = results.rows.iter().flat_map(|row| {
        row.measured.warnings.iter().map(|warning| (row.contender, super::notes::warning(warning)))
    });
    let warnings: String = grouped(warnings).lines().map(paragraph).collect();
    grouped(shown_rows(results).filter_map(problem)) + &warnings
}

/// Each distinct text once, after the names of the contenders that it is about.
fn grouped(notes: impl Iterator<Item = (Contender, String)>) -> String {
    let mut groups = Vec::<(Vec<String>, String)>::new();
    for (contender, text) in notes {
        let name = contender.to_string();
        match groups.iter_mut().find(|(_, known)| *known == text) {
            Some((names, _)) if names.contains(&name) => {}
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], text)),
        }
    }
    groups.into_iter().map(|(names, text)| format!("{}: {text}", names.join(", "))).collect()
}
