//! Rows that were timed.

use super::layout::{bar_chart, figure, paragraph, size, table};
use super::results::verdict;
use crate::Precision;
use crate::card::Card;
use crate::lab::{Machine, Row, Timing};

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

    let copies = Precision::ALL.iter().filter_map(|&precision| {
        let ms = rows
            .iter()
            .filter(|row| row.precision == precision)
            .find_map(|row| row.measured.copies_ms)?;
        Some(format!("{} ms in {precision}", figure(ms)))
    });
    let copies: Vec<_> = copies.collect();
    if !copies.is_empty() {
        text += "\n";
        text += &paragraph(&format!(
            "Copying A and B to the GPU and C back takes {}. \"vs CPU\" is the kernel alone; \"with copies\" adds that time.",
            copies.join(" and ")
        ));
    }
    text
}

fn cells(row: &Row, with_size: bool) -> Vec<String> {
    let size = row.shape.filter(|_| with_size).map_or(String::new(), size);
    let threads = row.threads.map_or(String::new(), |threads| threads.to_string());
    let mut cells = vec![row.contender.to_string(), row.precision.to_string(), size, threads];
    let Some(Timing { median_ms, min_ms, max_ms, iterations }) = row.measured.timing else {
        cells.push(verdict(row));
        return cells;
    };
    let times =
        |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{}x", figure(ratio)));
    cells.extend([
        figure(median_ms),
        if iterations > 1 {
            format!("{:.1}%", 100.0 * (max_ms - min_ms) / median_ms)
        } else {
            String::new()
        },
        iterations.to_string(),
        row.gflops.map_or(String::new(), figure),
        times(row.speedup_over_cpu),
        times(row.speedup_with_copies),
        row.share_of_cublas.map_or(String::new(), |share| format!("{:.1}%", 100.0 * share)),
    ]);
    cells
}

/// One chart for each precision, since tensor cores would flatten every f32 bar.
pub fn charts(rows: &[&Row]) -> String {
    if rows.iter().filter(|row| row.gflops.is_some()).count() < 2 {
        return String::new();
    }
    let chart = |precision| {
        let bars = rows
            .iter()
            .filter(|row| row.precision == precision)
            .filter_map(|row| Some((row.contender.to_string(), row.gflops?)));
        let bars: Vec<_> = bars.collect();
        (!bars.is_empty())
            .then(|| format!("Speed in {precision}:\n\n{}", bar_chart(&bars, "GFLOP/s")))
    };
    Precision::ALL.into_iter().filter_map(chart).collect::<Vec<_>>().join("\n")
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
