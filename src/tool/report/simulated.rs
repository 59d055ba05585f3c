//! Rows that were simulated, all at one shape.

use super::cells::verdict;
use super::layout::{bar_chart, count, figure, paragraph, table};
use crate::Contender;
use crate::sim::{Counters, SECTOR_BYTES};
use crate::tool::lab::Row;

/// A count must fall by this factor to be listed as a reduction.
const NOTABLE: f64 = 1.3;
const NAMES: [&str; 3] = ["sectors", "requests", "shared"];
const LEGEND: &str = "A request is one load from global memory by a warp of 32 threads, and a sector is an aligned \
 32 bytes that it fetches. Loads from shared memory are served on the chip, and cost much \
 less. A rung that reduces no count is faster because it hides latency, which the predicted \
 times show.";

fn is_auto(row: &Row) -> bool {
    matches!(row.contender, Contender::Auto(_))
}

fn counts(counters: &Counters) -> [u64; 3] {
    [counters.global_load_sectors, counters.global_load_requests, counters.shared_load_requests]
}

pub fn section(rows: &[&Row]) -> String {
    let mut previous = None;
    let cells = rows.iter().map(|row| {
        let mut cells = vec![row.contender.to_string(), verdict(row)];
        if let Some(now) = row.measured.simulated.as_ref().map(counts) {
            cells.extend(now.map(count));
            // Only rungs are compared with one another.
            if is_auto(row) || matches!(row.contender, Contender::File(_)) {
                return cells;
            }
            cells.push(previous.replace(now).map_or(String::new(), |before| cuts(before, now)));
        }
        cells
    });
    let shape = rows[0].shape.map_or(String::new(), |shape| format!(" at {shape}"));
    let headings = [
        "kernel",
        "result",
        ">sectors",
        ">requests",
        ">shared loads",
        "reduction from the row above",
    ];
    let mut legend = LEGEND.to_owned();
    if rows.iter().any(|row| is_auto(row)) {
        legend += " `auto` runs the tuned kernels. For a small product it chooses small tiles, which \
         load more data but keep more SMs busy.";
    }
    format!(
        "Simulated{shape}, from the PTX that a GPU would run. These are counts, not \
         times.\n\n{}\n{}",
        table(&headings, cells),
        paragraph(&legend),
    )
}

fn cuts(before: [u64; 3], now: [u64; 3]) -> String {
    let factors = (0..NAMES.len())
        .filter(|&index| now[index] > 0)
        .map(|index| (NAMES[index], before[index] as f64 / now[index] as f64));
    let cuts: Vec<_> = factors
        .filter(|&(_, factor)| factor >= NOTABLE)
        .map(|(name, factor)| format!("{name} ÷{factor:.1}").replace(".0", ""))
        .collect();
    cuts.join(", ")
}

pub fn chart(rows: &[&Row]) -> String {
    // How many times a rung loads each byte of its inputs.
    let fetches = |row: &Row| {
        let [a, b, _] = row.shape?.bytes_of_each(row.precision);
        Some((
            row.contender.to_string(),
            (row.measured.simulated?.global_load_sectors * SECTOR_BYTES) as f64 / (a + b) as f64,
        ))
    };
    let bars: Vec<_> =
        rows.iter().filter(|row| !is_auto(row)).filter_map(|row| fetches(row)).collect();
    if bars.len() < 2 {
        return String::new();
    }
    let lesson = format!(
        "Why tiling matters: every rung does the same {} million FLOPs, but a tile that is \
         kept on the chip is loaded once and reused many times. The chart shows how many \
         times each rung loads A and B (simulated):",
        figure(rows[0].shape.map_or(0.0, |shape| shape.flops() as f64 / 1e6)),
    );
    format!("{}\n{}", paragraph(&lesson), bar_chart(&bars, "times").replace(" 1 times", " once"))
}
