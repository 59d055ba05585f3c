//! The lab as one self-contained page of HTML.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::basis::Basis;
use super::cells::verdict;
use super::layout::{figure, rough, short_count, size};
use super::page::{Bar, chart, head_with_style, tag};
use super::predicted::range;
use super::recorded;
use super::results::{machine, problems_and_warnings};
use super::roofline::{Point, roofline};
use super::scoreboard::{Entry, Scoreboard, loads_of};
use super::timed::{conditions, share_of_cublas};
use crate::tool::lab::PredictedRow;
use crate::types::Card;
use crate::workload::Contender;

const ROOFLINE_SIZE: (u32, u32) = (640, 480);

struct Page<'a> {
    board: &'a Scoreboard<'a>,
    /// Each rung's file once, though a GPU runs some in two types, and users' own kernels.
    modelled: Vec<&'a PredictedRow>,
}

/// `predictions` are all at the lab's size. They need not be of the lab's own contenders.
pub fn lab_page(board: &Scoreboard<'_>, predictions: &[PredictedRow]) -> String {
    let mut files = BTreeSet::new();
    let is_modelled = |own: &&PredictedRow| match own.contender {
        Contender::Kernel(kernel) => files.insert(kernel.file()),
        other => matches!(other, Contender::File(_)),
    };
    let page = Page { board, modelled: predictions.iter().filter(is_modelled).collect() };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            (head_with_style("gemmlab: the lab", include_str!("lab_page.css")))
            body {
                h1 { "Matrix multiplication, from a CPU to tensor cores" }
                (page.summary()) (page.speeds()) (page.ladder())
                @if !page.modelled.is_empty() { (page.traffic()) (page.roofline()) }
                (page.machine())
            }
        }
    };
    markup.into_string()
}

impl Page<'_> {
    fn card_name(&self) -> String {
        let (card, machine) = (self.board.card, &self.board.results.machine);
        let Card { name, multiprocessors, dram_gb_per_s, .. } = card;
        match machine.mig_slice().filter(|_| card == machine.card()) {
            Some(_) => format!(
                "{name}, scaled to this MIG slice's {multiprocessors} SMs and {dram_gb_per_s:.0} GB/s"
            ),
            None => name.to_owned(),
        }
    }

    fn has(&self, basis: Basis) -> bool {
        self.board.entries.iter().any(|own| own.speed.is_some_and(|(own, _)| own == basis))
    }

    fn summary(&self) -> Markup {
        let board = self.board;
        let cublas = board.results.published.iter().filter(|own| {
            board
                .highlights()
                .iter()
                .any(|shown| shown.contender.to_string() == own.contender.to_string())
        });
        let cublas: Vec<_> = cublas
            .map(|own| format!("{} GFLOP/s in {}", rough(own.gflops), own.contender.precision()))
            .collect();
        html! {
            section #summary {
                p {
                    "At size " (size(board.shape))
                    @match &board.results.machine.gpu {
                        Some(gpu) => { ", on the " (gpu.name) ":" }
                        None if let Some(place) = recorded::card_and_driver(board.results) => { ", with no GPU, so as recorded on an " (place) ":" }
                        None if self.has(Basis::Predicted) => { ", with no GPU, so predicted for the " (board.card.name) ":" }
                        None => { ", on the CPU alone." }
                    }
                }
                ul {
                    @for sentence in board.speed_ups().into_iter().chain(board.tiling_gain()) { li { (sentence) } }
                    @if !cublas.is_empty() { li { "cuBLAS's published speed on large matrices is " (cublas.join(" and ")) "." } }
                    @if let Some(sentence) = board.small_size() { li { b { (sentence) } } }
                    @if let Some(edits) = recorded::edits(board.results) { li { (edits) } }
                }
            }
        }
    }

    fn speeds(&self) -> Markup {
        let bar = |entry: &Entry| {
            let (basis, value) = entry.speed?;
            let figures = vec![basis.show(value), self.board.over_cpu(entry).unwrap_or_default()];
            let edit = if basis == Basis::RecordedBeforeEdit { ", before an edit" } else { "" };
            Some(Bar {
                label: format!("{}{edit}", entry.contender),
                value,
                figures,
                kind: basis.name(),
            })
        };
        let bars: Vec<_> = self.board.entries.iter().filter_map(bar).collect();
        html! {
            section #speeds {
                h2 { "Speed, and speed-up over the CPU" }
                p.key {
                    span { (tag("measured")) "on this machine, after the result was verified." }
                    @if let Some(place) = recorded::card_and_driver(self.board.results) {
                        span { (tag("recorded")) "in one run on an " (place) "." }
                    }
                    @if self.has(Basis::Predicted) {
                        span { (tag("predicted")) "for the " (self.card_name()) ", from simulated counts. " (self.board.uncertainty().unwrap_or_default()) }
                    }
                    @if self.has(Basis::Published) { span { (tag("published")) "by others, who timed that card on large matrices." } }
                }
                (chart(&bars, "GFLOP/s"))
            }
        }
    }

    fn ladder(&self) -> Markup {
        let on_gpu = self.board.results.machine.gpu.is_some();
        let has_records = !self.board.results.recorded.is_empty();
        let predicts = self.board.entries.iter().any(|entry| entry.predicted.is_some());
        let times = |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| figure(ratio) + "×");
        html! {
            section #ladder {
                h2 { "The ladder" (tag("measured")) @if has_records { (tag("recorded")) } @if predicts { (tag("predicted")) } }
                .scroll tabindex="0" { table {
                    thead { tr {
                        th { "kernel" } th.idea { "type" } th.idea { "idea" } th { "result" } th.number { "ms" }
                        @if on_gpu { th.number { "vs CPU, with" br; "copies" } th.number { "of cuBLAS" } }
                        @if has_records { th.number { "recorded ms" } th.number { "of cuBLAS" } }
                        @if predicts { th.number { "predicted ms" } th { "limited by" } }
                    } }
                    @for entry in &self.board.entries { @if let Some(row) = entry.row {
                        tr {
                            td { (entry.contender) } td.idea { (row.precision) } td.idea { (entry.idea()) } td { (verdict(row)) }
                            td.number.measured { (row.median_ms().map_or(String::new(), figure)) (entry.smaller_size(self.board.shape)) }
                            @if on_gpu {
                                td.number.measured { (times(row.speedup_with_copies)) }
                                td.number.measured { (share_of_cublas(row)) }
                            }
                            @if has_records {
                                td.number.recorded { @if let Some(own) = entry.recorded {
                                    (figure(own.timing.median_ms)) @if own.edited { br; "before an edit" }
                                } }
                                td.number.recorded { (entry.recorded.map_or(String::new(), recorded::share_of_cublas)) }
                            }
                            @if predicts {
                                @let prediction = entry.predicted.map(|own| &own.prediction);
                                td.number.predicted { @if let Some(own) = prediction { (rough(own.ms)) " (" (range(own)) ")" } }
                                td.word { @if let Some(own) = prediction { (own.limited_by) } }
                            }
                        }
                    } }
                } }
                @if on_gpu { p.key { (conditions(&Vec::from_iter(&self.board.results.rows))) } }
            }
        }
    }

    fn traffic(&self) -> Markup {
        let bars = |count: fn(&PredictedRow) -> f64, show: fn(f64) -> String| {
            let bar = |own: &&PredictedRow| {
                let (label, value) = (own.contender.to_string(), count(own));
                Bar { label, value, figures: vec![show(value)], kind: "simulated" }
            };
            self.modelled.iter().map(bar).collect::<Vec<_>>()
        };
        let wavefronts = |own: &PredictedRow| own.counters.shared_load_wavefronts as f64;
        html! {
            section #traffic {
                h2 { "What each rung loads" (tag("simulated")) }
                p { "Every rung does the same arithmetic. A tile that stays on the chip is loaded once and used many times. These are counts, not times." }
                .pair {
                    div { h3 { "From global memory, over the size of A and B" } (chart(&bars(loads_of, rough), "times")) }
                    div { h3 { "From shared memory" } (chart(&bars(wavefronts, |count| short_count(count as u64)), "wavefronts")) }
                }
            }
        }
    }

    fn roofline(&self) -> Markup {
        let label = |index: usize| match self.modelled[index].contender.kernel() {
            Some(kernel) => kernel.number().unwrap_or(0).to_string(),
            // Users' kernels come last, and get letters.
            None => {
                let earlier =
                    self.modelled[..index].iter().filter(|own| own.contender.kernel().is_none());
                char::from(b'A' + (earlier.count() % 26) as u8).to_string()
            }
        };
        let point = |(index, own): (usize, &&PredictedRow)| {
            let measured =
                own.measured_ms.map(|ms| (Basis::Measured, own.shape.flops() as f64 / ms / 1e6));
            // The counts are those of today's code, so the speed must be too.
            let record = self.board.results.record_of(own.contender).filter(|own| !own.edited);
            let (basis, gflops) = (measured.or(record.map(|own| (Basis::Recorded, own.gflops))))
                .or_else(|| Some((Basis::Predicted, own.prediction.gflops()?)))?;
            Some(Point { label: label(index), flops_per_byte: own.flops_per_byte, gflops, basis })
        };
        let points: Vec<_> = self.modelled.iter().enumerate().filter_map(point).collect();
        let bases: BTreeSet<_> = points.iter().map(|point| point.basis).collect();
        let filled = if bases.contains(&Basis::Recorded) { "recorded" } else { "measured" };
        let picture = roofline(&self.board.card, &points, ROOFLINE_SIZE);
        html! {
            section #roofline {
                h2 { "Roofline of the " (self.card_name()) (tag("model")) @for basis in &bases { (tag(basis.name())) } }
                .beside {
                    (PreEscaped(picture.replacen("<svg", r#"<svg role="img" aria-label="Roofline""#, 1)))
                    div {
                        p {
                            "The dashed lines are ceilings, from the card's published rates. Tiling moves a kernel to the \
                             right, where they are higher. It can lie above DRAM's because caches serve most of its loads. \
                             A filled dot is " (filled) ", and a ring is predicted."
                        }
                        p.legend { @for (index, own) in self.modelled.iter().enumerate() { span { b { (label(index)) } (own.contender) } } }
                    }
                }
            }
        }
    }

    fn machine(&self) -> Markup {
        let results = self.board.results;
        let toolkits = results.rows.iter().filter_map(|row| row.measured.toolkit.as_deref());
        html! {
            section #machine {
                h2 { "The machine" }
                pre {
                    (machine(&results.machine)) "gemmlab " (env!("CARGO_PKG_VERSION"))
                    @for toolkit in BTreeSet::from_iter(toolkits) { "; " (toolkit) }
                    "\n" (problems_and_warnings(results))
                }
            }
        }
    }
}
