//! Speeds that were recorded on a real card. They are always called that, and name the card.

use super::basis::Basis;
use super::cells::choice;
use super::layout::{figure, paragraph, size, table};
use super::timed::share_with_margin;
use crate::tool::lab::{RecordedRow, Results};

pub fn basis(record: &RecordedRow) -> Basis {
    if record.edited { Basis::RecordedBeforeEdit } else { Basis::Recorded }
}

/// Such as `NVIDIA H100 80GB HBM3 with driver 535.216.01`. All records come from one run.
pub fn card_and_driver(results: &Results) -> Option<String> {
    let gpu = &results.recorded.first()?.gpu;
    Some(match &gpu.driver {
        Some(version) => format!("{} with driver {version}", gpu.name),
        None => format!("{} with a driver for CUDA {}", gpu.name, gpu.driver_cuda),
    })
}

pub fn share_of_cublas(record: &RecordedRow) -> String {
    share_with_margin(record.contender, record.share_of_cublas, record.share_of_cublas_range)
}

/// Says which records are of other code than today's, if any are.
pub fn edits(results: &Results) -> Option<String> {
    let edited = || results.recorded.iter().filter(|own| own.edited);
    let names: Vec<_> = edited().map(|own| own.contender.to_string()).collect();
    let new_choice = |own: &RecordedRow| {
        Some(format!(" {} now chooses {}.", own.contender, choice(own.new_choice.as_ref()?)))
    };
    Some(format!(
        "Edited since the recording, so the speed shown is that of the earlier code: {}.{} \
         `gemmlab bench --predict --kernels {}` predicts the speed of today's code.",
        names.join(", "),
        edited().filter_map(new_choice).collect::<String>(),
        names.first()?
    ))
}

pub fn section(results: &Results) -> String {
    let Some(place) = card_and_driver(results) else { return String::new() };
    let cells = |own: &RecordedRow| {
        vec![
            own.contender.to_string(),
            own.contender.precision().to_string(),
            size(own.shape),
            figure(own.timing.median_ms),
            own.timing.iterations.to_string(),
            figure(own.gflops),
            share_of_cublas(own),
            basis(own).label().to_owned(),
        ]
    };
    let chose = |own: &RecordedRow| {
        let (size, choice) = (size(own.shape), choice(own.choice.as_ref()?));
        Some(format!("At {size}, {} chose {choice}.\n", own.contender))
    };
    let headings =
        ["kernel", "type", ">size", ">ms", ">runs", ">GFLOP/s", ">of cuBLAS", "speed is"];
    format!(
        "{}\n{}\n{}{}",
        paragraph(&format!(
            "Recorded on an {place}, not measured here. Each row shows the median of its runs, and \
             ± is the 95% confidence interval of its ratio to cuBLAS."
        )),
        table(&headings, results.recorded.iter().map(cells)),
        results.recorded.iter().filter_map(chose).collect::<String>(),
        edits(results).map_or(String::new(), |edits| paragraph(&edits))
    )
}

#[cfg(test)]
mod tests;
