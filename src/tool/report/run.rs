//! What `run` says around the program's own output.

use std::path::Path;

use indicatif::HumanDuration;
use serde_json::{Value, json};

use super::findings::{diagnostics, findings_json};
use super::layout::{count, paragraph, plural, printable, rough, table};
use crate::sim::{Counters, Finding};
use crate::tool::files::read_text;
use crate::tool::run::{LaunchSite, Note, PredictedSum, Progress, Report, RunRequest};
use crate::tool::user_kernel::{Source, shortened};

const MAX_WARNING_LINES: usize = 40;

pub fn compiler_warnings(text: &str) -> String {
    text.lines().take(MAX_WARNING_LINES).map(|line| printable(line) + "\n").collect::<String>()
        + "\n"
}

pub fn run_finding(finding: &Finding) -> String {
    let file = finding.line.as_ref().and_then(|line| line.file.as_deref()).map(Path::new);
    let here = std::env::current_dir().unwrap_or_default();
    let source = Source {
        path: file.map_or("the program".to_owned(), |file| {
            file.strip_prefix(here).unwrap_or(file).display().to_string()
        }),
        text: file.and_then(|file| read_text(file).ok()).unwrap_or_default(),
    };
    printable(&diagnostics(std::slice::from_ref(finding), &source))
}

pub fn run_note(note: &Note) -> String {
    printable(&paragraph(&format!("note: {note}")))
}

pub fn slow_simulation() -> String {
    paragraph(
        "note: simulating is far slower than a GPU. A smaller size \
         finds the same mistakes: a matrix product at 256 takes 1/64 \
         of the time at 1024. Set it in the source, with -D, or in \
         the program's arguments after `--`. Ctrl-C stops the run.",
    )
}

pub fn run_progress(progress: &Progress<'_>) -> String {
    let Progress { kernel, launches, fraction_done, elapsed, left } = progress;
    let text = format!("Simulating launch {launches}, {kernel}");
    match left {
        // An estimate from the first few blocks is too rough to show.
        _ if elapsed.as_secs() == 0 => text,
        None => format!("{text}: no block has finished after {}", HumanDuration(*elapsed)),
        Some(left) => {
            format!(
                "{text}: {:.0}% done, about {} left",
                100.0 * fraction_done,
                HumanDuration(*left)
            )
        }
    }
}

/// `gpu` is the name of the real GPU, if the program ran on one.
pub fn run_summary(report: &Report, request: &RunRequest, gpu: Option<&str>) -> String {
    let findings = match report.findings.len() {
        0 => "no findings".to_owned(),
        some => plural(some as u64, "finding"),
    };
    let verdict = match (report.exit_status, gpu) {
        (None, _) => String::new(),
        (Some(status), Some(gpu)) => paragraph(&format!(
            "The program exited with status {status} on the {gpu}, with {findings}. Only calls and launches \
             that fail are found there. Races, missing waits, uninitialised memory and accesses just past a \
             buffer were not checked: --device sim checks them."
        )),
        (Some(status), None) => {
            format!("The program exited with status {status}, with {findings}.\n")
        }
    };
    traffic(&report.launches, request.card.name) + &verdict
}

fn traffic(sites: &[LaunchSite], card: &str) -> String {
    // A library's kernels are told apart by the line that calls them.
    let label = |site: &LaunchSite| match (shortened(&site.kernel), &site.line) {
        (name, Some(line)) if name.ends_with("<…>") => format!("{name} at {line}"),
        (name, _) => name,
    };
    let mut kernels: Vec<(String, Vec<&LaunchSite>)> = Vec::new();
    for (name, site) in sites.iter().map(|site| (label(site), site)) {
        match kernels.iter_mut().find(|(known, _)| *known == name) {
            Some((_, own)) => own.push(site),
            None => kernels.push((name, vec![site])),
        }
    }
    if kernels.is_empty() {
        return String::new();
    }
    let row = |(name, sites): &(String, Vec<&LaunchSite>)| {
        let own = || sites.iter();
        let launches: u64 = own().map(|site| site.count).sum();
        let mut cells =
            vec![printable(name), count(launches), count(own().map(|site| site.reused).sum())];
        let mean = |of: fn(&Counters) -> u64| {
            let total = own().map(|site| site.counters.as_ref().map(of)).sum::<Option<u64>>();
            total.map_or("-".to_owned(), |total| count(total / launches))
        };
        cells.extend([
            mean(|c| c.global_load_sectors),
            mean(|c| c.global_store_sectors),
            mean(|c| c.shared_load_requests + c.shared_store_requests),
            mean(|c| c.shared_load_conflicts + c.shared_store_conflicts),
            mean(|c| c.atomic_requests),
        ]);
        cells
    };
    let headings = [
        "kernel",
        ">launches",
        ">reused",
        ">load sectors",
        ">store sectors",
        ">shared requests",
        ">conflicts",
        ">atomics",
    ];
    format!(
        "\nSimulated on the {card}. Traffic is the mean of a launch, and a sector is 32 bytes of global memory.\n\n{}\n{}",
        table(&headings, kernels.iter().map(row)),
        predicted_times(&kernels, card)
    )
}

fn predicted_times(kernels: &[(String, Vec<&LaunchSite>)], card: &str) -> String {
    let row = |(name, sites): &(String, Vec<&LaunchSite>)| {
        let sites = sites.iter().filter(|site| site.predicted.is_some());
        let sum = sites.clone().filter_map(|site| site.predicted).reduce(PredictedSum::plus)?;
        let launches = sites.map(|site| site.count).sum::<u64>() as f64;
        let [mean, low, high] = [sum.ms, sum.low_ms, sum.high_ms].map(|ms| rough(ms / launches));
        Some(vec![
            printable(name),
            mean,
            format!("{low} to {high}"),
            rough(sum.ms),
            sum.limited_by.to_string(),
        ])
    };
    let rows: Vec<_> = kernels.iter().filter_map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "Predicted for the {card}, not measured. Copies between the host and the GPU are left out.\n\n{}\n",
        table(&["kernel", ">ms per launch", ">range", ">ms in all", "limited by"], rows)
    )
}

pub fn run_json(report: &Report, request: &RunRequest, gpu: Option<&str>) -> Value {
    let launch = |site: &LaunchSite| {
        json!({
            "kernel": site.kernel,
            "file": site.line.as_ref().and_then(|line| line.file.as_deref()),
            "line": site.line.as_ref().map(|line| line.line),
            "grid": site.launch.map(|launch| launch.grid),
            "block": site.launch.map(|launch| launch.block),
            "dynamic_shared_bytes": site.launch.map(|launch| launch.dynamic_shared_bytes),
            "count": site.count,
            "reused": site.reused,
            "counters": site.counters,
            "prediction": site.predicted,
        })
    };
    json!({
        "device": if gpu.is_some() { "gpu" } else { "sim" },
        "gpu": gpu.unwrap_or(request.card.name),
        "exit_status": report.exit_status,
        "findings": findings_json(&report.findings),
        "notes": report.notes.iter().map(Note::to_string).collect::<Vec<_>>(),
        "launches": report.launches.iter().map(launch).collect::<Vec<_>>(),
        "error": report.error,
    })
}
