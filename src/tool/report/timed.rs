//! Rows that were timed.

use super::cells::verdict;
use super::layout::{figure, paragraph, size, table};
use crate::Precision;
use crate::tool::lab::{Machine, Row};
use crate::types::Card;
use crate::workload::{Contender, Timing};

const HEADINGS: [&str; 11] = [
    "kernel",
    "type",
    ">size",
    ">threads",
    ">ms",
    ">spread",
    ">runs",
    ">GFLOP/s",
    ">vs CPU",
    ">with copies",
    ">of cuBLAS",
];

pub fn section(rows: &[&Row]) -> String {
    let one_shape = rows[0].shape.filter(|_| rows.iter().all(|row| row.shape == rows[0].shape));
    let mut text = match one_shape {
        Some(shape) => format!(
            "Measured at {shape}. Each row was verified, and shows the median of its runs.\n\n"
        ),
        None => "Measured after verification, as the median of each row's runs. Slow rows use a \
         smaller size.\n\n"
            .to_owned(),
    };
    let cells: Vec<_> = rows.iter().map(|row| cells(row, one_shape.is_none())).collect();
    // A column that no row fills is left out.
    let filled: Vec<_> = (0..HEADINGS.len())
        .filter(|&at| cells.iter().any(|row| row.get(at).is_some_and(|cell| !cell.is_empty())))
        .collect();
    let kept = |row: Vec<String>| filled.iter().filter_map(|&at| row.get(at).cloned()).collect();
    text += &table(
        &filled.iter().map(|&at| HEADINGS[at]).collect::<Vec<_>>(),
        cells.iter().cloned().map(kept),
    );
    match conditions(rows) {
        conditions if conditions.is_empty() => text,
        conditions => format!("{text}\n{}", paragraph(&conditions)),
    }
}

/// The copies, the ratios and the sensors, for rows that a GPU has timed.
pub fn conditions(rows: &[&Row]) -> String {
    let copies = Precision::ALL.iter().filter_map(|&precision| {
        let mut alike = rows.iter().filter(|row| row.precision.stored() == precision);
        Some(format!("{} ms in {precision}", figure(alike.find_map(|row| row.measured.copies_ms)?)))
    });
    let copies: Vec<_> = copies.collect();
    let range = |reading: fn(&Row) -> Option<f64>| {
        let all = || rows.iter().filter_map(|row| reading(row));
        let [low, high] =
            [all().reduce(f64::min)?, all().reduce(f64::max)?].map(|own| figure(own.round()));
        Some(if low == high { low } else { format!("{low} to {high}") })
    };
    let sentences = [
        (!copies.is_empty()).then(|| {
            format!(
                "Copying A and B to the GPU and C back takes {}, which \"with copies\" adds to the kernel's time.",
                copies.join(", ")
            )
        }),
        rows.iter().any(|row| row.share_of_cublas_range.is_some()).then(|| {
            "Kernels take turns with cuBLAS, and ± is the 95% confidence interval of their ratio.".to_owned()
        }),
        range(|row| row.measured.clock_mhz).map(|mhz| format!("The GPU's clock was {mhz} MHz.")),
        range(|row| row.measured.power_w).map(|watts| format!("It drew {watts} W.")),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

pub fn share_of_cublas(row: &Row) -> String {
    share_with_margin(row.contender, row.share_of_cublas, row.share_of_cublas_range)
}

/// Such as `103.2% ±0.4`, by the longer side of the interval.
pub fn share_with_margin(
    contender: Contender,
    share: Option<f64>,
    range: Option<[f64; 2]>,
) -> String {
    let Some(share) = share else { return String::new() };
    let range = range.filter(|_| !matches!(contender, Contender::Cublas(_)));
    let margin = range.map(|[low, high]| (share - low).max(high - share));
    let margin = margin.map_or(String::new(), |margin| format!(" ±{:.1}", 100.0 * margin));
    format!("{:.1}%{margin}", 100.0 * share)
}

fn cells(row: &Row, with_size: bool) -> Vec<String> {
    let size = row.shape.filter(|_| with_size).map_or(String::new(), size);
    let threads = row.threads.map_or(String::new(), |threads| threads.to_string());
    let mut cells = vec![row.contender.to_string(), row.precision.to_string(), size, threads];
    let Some(timing @ Timing { median_ms, iterations, .. }) = row.measured.timing else {
        cells.push(verdict(row));
        return cells;
    };
    let times =
        |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{}x", figure(ratio)));
    cells.extend([
        figure(median_ms),
        if iterations > 1 { format!("{:.1}%", 100.0 * timing.spread()) } else { String::new() },
        iterations.to_string(),
        row.gflops.map_or(String::new(), figure),
        times(row.speedup_over_cpu),
        times(row.speedup_with_copies),
        share_of_cublas(row),
    ]);
    cells
}

pub fn about_f64(machine: &Machine) -> String {
    let rate = |card: Card| {
        format!(
            "1/{:.0} of its f32 rate, or {} GFLOP/s",
            1.0 / card.f64_share,
            figure(1e3 * card.f32_tflops * card.f64_share)
        )
    };
    let own = machine
        .gpu
        .as_ref()
        .map_or(String::new(), |_| format!(" This GPU is most like the {}.", machine.card().name));
    paragraph(&format!(
        "Some cards gain little in f64 because they have only two FP64 cores per SM. \
         According to their data sheets, a T4 runs f64 at {}, and an L4 at {}, which is no \
         faster than a CPU with a few cores. An H100 runs it at {}.{own}",
        rate(Card::T4),
        rate(Card::L4),
        rate(Card::H100)
    ))
}
