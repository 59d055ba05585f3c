//! What the lab's screen and its page both show: each contender's best-known speed, and what those
//! speeds teach.

use super::basis::Basis;
use super::cells::verdict;
use super::layout::{count, rough, size};
use super::recorded;
use crate::kernel::products;
use crate::sim::{Counters, SECTOR_BYTES};
use crate::tool::lab::{PredictedRow, RecordedRow, Results, Row};
use crate::types::Card;
use crate::workload::Contender;
use crate::{CpuRung, Kernel, Precision, Shape, ladder};

/// The best rung that does not tile, from which tiling's gain is counted.
const UNTILED: u32 = 2;
/// With fewer blocks than this for each SM, many SMs idle for much of the time.
const FEWEST_BLOCKS_PER_SM: f64 = 1.5;

pub struct Entry<'a> {
    pub contender: Contender,
    pub row: Option<&'a Row>,
    pub recorded: Option<&'a RecordedRow>,
    pub predicted: Option<&'a PredictedRow>,
    /// In GFLOP/s.
    pub speed: Option<(Basis, f64)>,
}

pub struct Scoreboard<'a> {
    pub results: &'a Results,
    pub shape: Shape,
    /// The one that records and predictions are for.
    pub card: Card,
    pub entries: Vec<Entry<'a>>,
}

impl Entry<'_> {
    pub fn idea(&self) -> String {
        let choice = match self.speed {
            Some((Basis::Measured, _)) => self.row.and_then(|row| row.measured.choice.as_ref()),
            _ if let Some(record) = self.recorded => record.choice.as_ref(),
            _ => self.predicted.and_then(|own| own.choice.as_ref()),
        };
        match self.contender {
            Contender::Kernel(kernel) => kernel.summary().to_owned(),
            Contender::Auto(_) => {
                choice.map_or("The tuned kernels".to_owned(), |own| format!("Runs {}", own.kernel))
            }
            Contender::Cublas(_) => "NVIDIA's library".to_owned(),
            Contender::Cpu(rung, _) => rung.summary().to_owned(),
            Contender::File(_) => "Your kernel".to_owned(),
            _ => "From gemmlab's linear algebra".to_owned(),
        }
    }

    /// Where its speed on `card` comes from, or why it has none.
    pub fn basis(&self, card: Card) -> String {
        let runs = |kernel: &Kernel| kernel.target_for(card.sm).is_some();
        let needs_another = match self.contender {
            Contender::Kernel(kernel) => !runs(kernel),
            Contender::Auto(precision) => {
                !products().any(|own| own.precision() == precision && runs(own))
            }
            _ => false,
        };
        match (self.speed, self.row.filter(|row| row.error.is_some())) {
            (Some((basis, _)), _) => basis.label().to_owned(),
            (None, Some(failed)) => verdict(failed),
            (None, None) if needs_another => format!("not on the {}", card.name),
            (None, None) => "not predicted".to_owned(),
        }
    }

    /// Such as ` at 512`, for a slow CPU rung that was not timed at `shape`.
    pub fn smaller_size(&self, shape: Shape) -> String {
        let timed_at = self.row.filter(|row| row.gflops.is_some()).and_then(|row| row.shape);
        timed_at
            .filter(|&own| own != shape)
            .map_or(String::new(), |own| format!(" at {}", size(own)))
    }

    fn share_of_cublas(&self) -> Option<f64> {
        self.recorded.map_or_else(|| self.row?.share_of_cublas, |own| own.share_of_cublas)
    }

    fn rung(&self) -> Option<u32> {
        self.contender.kernel()?.number()
    }

    pub fn gflops(&self) -> f64 {
        self.speed.map_or(0.0, |(_, gflops)| gflops)
    }
}

pub fn loads_of(predicted: &PredictedRow) -> f64 {
    loads(predicted.contender, predicted.shape, &predicted.counters)
}

/// The bytes that it fetches from global memory, over the size of A and B.
fn loads(contender: Contender, shape: Shape, counters: &Counters) -> f64 {
    let [a, b, _] = shape.bytes_of_each(contender.precision());
    counters.global_load_sectors as f64 * SECTOR_BYTES as f64 / (a + b) as f64
}

impl<'a> Scoreboard<'a> {
    pub fn new(results: &'a Results, shape: Shape, card: Card) -> Self {
        let speed_of = |own: &RecordedRow| (recorded::basis(own), own.gflops);
        let mut entries = Vec::<Entry>::new();
        for row in &results.rows {
            let is_same = |other: Contender| other.to_string() == row.contender.to_string();
            let predicted = results.predictions.iter().find(|own| is_same(own.contender));
            let of_prediction = predicted.filter(|_| row.error.is_none());
            let recorded = results.record_of(row.contender);
            let speed = (row.gflops.map(|gflops| (Basis::Measured, gflops)))
                .or(recorded.map(speed_of))
                .or_else(|| Some((Basis::Predicted, of_prediction?.prediction.gflops()?)));
            let entry =
                Entry { contender: row.contender, row: Some(row), recorded, predicted, speed };
            // A second row is a fault that only the full size showed.
            match entries.iter_mut().find(|own| is_same(own.contender)) {
                Some(earlier) => *earlier = entry,
                None => entries.push(entry),
            }
        }
        // cuBLAS has no row of its own without a GPU.
        entries.extend(results.recorded.iter().filter(|own| !own.contender.is_kernel()).map(
            |own| Entry {
                contender: own.contender,
                row: None,
                recorded: Some(own),
                predicted: None,
                speed: Some(speed_of(own)),
            },
        ));
        entries.extend(results.published.iter().map(|own| Entry {
            contender: own.contender,
            row: None,
            recorded: None,
            predicted: None,
            speed: Some((Basis::Published, own.gflops)),
        }));
        Self { results, shape, card, entries }
    }

    /// The size at which loads are counted, if not the lab's own. Only a prediction counts them at
    /// that size, so with records they are those of the verification.
    pub fn counted_at(&self) -> Option<Shape> {
        let first_recorded = self.entries.iter().find(|own| own.recorded.is_some())?;
        first_recorded.row?.shape
    }

    /// The bytes that it fetches from global memory, over the size of A and B.
    pub fn loads(&self, entry: &Entry) -> Option<f64> {
        let Some(shape) = self.counted_at() else { return entry.predicted.map(loads_of) };
        // At that size `auto` runs another kernel than the one whose speed is shown.
        let row =
            entry.row.filter(|row| row.shape == Some(shape) && row.measured.choice.is_none())?;
        Some(loads(entry.contender, shape, row.measured.simulated.as_ref()?))
    }

    fn fastest(&self, wanted: impl Fn(&Entry) -> bool) -> Option<&Entry<'a>> {
        let candidates = self.entries.iter().filter(|entry| entry.speed.is_some() && wanted(entry));
        candidates.max_by(|a, b| a.gflops().total_cmp(&b.gflops()))
    }

    fn baseline(&self) -> Option<&Entry<'a>> {
        self.fastest(|entry| {
            matches!(
                entry.contender,
                Contender::Cpu(CpuRung::Baseline, _) | Contender::Operation { on_cpu: true, .. }
            )
        })
    }

    /// Such as `~310×`.
    pub fn over_cpu(&self, entry: &Entry) -> Option<String> {
        let (basis, gflops) = entry.speed?;
        let ratio = gflops / self.baseline()?.gflops();
        Some(
            if ratio < 1.0 && basis == Basis::Measured { rough(ratio) } else { basis.show(ratio) }
                + "×",
        )
    }

    fn best_tiled_rung(&self) -> Option<&Entry<'a>> {
        self.fastest(|own| {
            own.rung() > Some(UNTILED) && own.contender.precision() == Precision::F32
        })
    }

    /// The few that tell the story, slowest type first.
    pub fn highlights(&self) -> Vec<&Entry<'a>> {
        let of = |own: &Entry, precision| own.contender.precision() == precision;
        let on_tensor_cores = self.fastest(|own| own.rung().is_some() && !of(own, Precision::F32));
        let has_bf16 = self.fastest(|own| of(own, Precision::Bf16)).is_some();
        let landmarks = [self.baseline(), self.best_tiled_rung(), on_tensor_cores];
        let is_shown = |own: &&Entry| match own.contender {
            _ if own.speed.is_none() => false,
            // bf16 speaks for the tensor cores, where there is that type.
            Contender::Auto(_) | Contender::Cublas(_) => {
                let charted = [Precision::F32, Precision::F32Emulated, Precision::Bf16];
                !has_bf16 || charted.into_iter().any(|precision| of(own, precision))
            }
            Contender::File(_) => true,
            _ => {
                own.rung().is_some_and(|number| number <= UNTILED + 1)
                    || landmarks.iter().flatten().any(|&other| std::ptr::eq(other, *own))
            }
        };
        let mut shown: Vec<_> = self.entries.iter().filter(is_shown).collect();
        shown.sort_by_key(|own| (!of(own, Precision::F32), own.contender.precision().bytes() == 2));
        shown
    }

    /// Of the fastest kernel in f32, of the fastest of all, and of a user's own.
    pub fn speed_ups(&self) -> Vec<String> {
        let is_ours = |own: &Entry| {
            matches!(own.contender, Contender::Operation { on_cpu: false, .. })
                || own.contender.is_kernel() && !matches!(own.contender, Contender::File(_))
        };
        let in_f32 =
            self.fastest(|own| is_ours(own) && own.contender.precision() == Precision::F32);
        let mut chosen: Vec<_> = [in_f32, self.fastest(is_ours)].into_iter().flatten().collect();
        chosen.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let files = self.entries.iter().filter(|own| matches!(own.contender, Contender::File(_)));
        let sentence = |entry: &Entry| {
            let (basis, gflops) = entry.speed?;
            let (verb, cpu) = match basis {
                Basis::Measured => ("ran", "the"),
                Basis::Recorded => ("was recorded", "this"),
                Basis::RecordedBeforeEdit => ("was recorded, before an edit,", "this"),
                _ => ("is predicted to run", "the"),
            };
            Some(format!(
                "In {}, {} {verb} at {} GFLOP/s: {} the speed of {cpu} CPU{}.",
                entry.contender.precision(),
                entry.contender,
                basis.show(gflops),
                self.over_cpu(entry)?,
                entry.share_of_cublas().map_or(String::new(), |share| format!(
                    ", and {:.1}% of cuBLAS's",
                    100.0 * share
                ))
            ))
        };
        chosen.into_iter().chain(files).filter_map(sentence).collect()
    }

    pub fn tiling_gain(&self) -> Option<String> {
        let (before, after) =
            (self.fastest(|own| own.rung() == Some(UNTILED))?, self.best_tiled_rung()?);
        let basis = before.speed?.0.max(after.speed?.0);
        let loads =
            self.loads(before).zip(self.loads(after)).map_or(String::new(), |(before, after)| {
                format!(
                    "cut the loads from global memory {}× (simulated) and ",
                    rough(before / after)
                )
            });
        Some(format!(
            "Tiling {loads}made the f32 product {}× as fast ({}), from {} to {}.",
            basis.show(after.gflops() / before.gflops()),
            basis.label(),
            before.contender,
            after.contender
        ))
    }

    /// Why the later rungs may look slow, if the size is the reason.
    pub fn small_size(&self) -> Option<String> {
        let is_timed = |own: &Entry| own.speed.is_some_and(|(basis, _)| basis == Basis::Measured);
        let sms = match &self.results.machine.gpu {
            Some(gpu) if is_timed(self.fastest(|own| own.rung().is_some())?) => gpu.multiprocessors,
            _ => self.fastest(|own| own.rung().is_some()).map(|_| self.card.multiprocessors)?,
        };
        let tiling = ladder().last()?.tiling().ok()?;
        let blocks: u64 = tiling.tiles(self.shape).iter().product();
        ((blocks as f64) < FEWEST_BLOCKS_PER_SM * f64::from(sms)).then(|| {
            format!(
                "Size {} is too small to fill the card: the later rungs' {}×{} tiles make only {} \
                 block{} for its {sms} SMs, so they can look slower than earlier rungs. cuBLAS needs \
                 large matrices too. Try --size 4096.",
                size(self.shape),
                tiling.tile_rows,
                tiling.tile_cols,
                count(blocks),
                if blocks == 1 { "" } else { "s" }
            )
        })
    }

    /// How far the predictions may be off.
    pub fn uncertainty(&self) -> Option<String> {
        let all = || self.results.predictions.iter().map(|own| &own.prediction);
        let low = all().map(|own| own.low_ms / own.ms).reduce(f64::min)?;
        let high = all().map(|own| own.high_ms / own.ms).reduce(f64::max)?;
        Some(format!(
            "A real card may take {low:.1} to {high:.1} times the predicted time, so only a GPU can \
             tell whether a kernel beats cuBLAS."
        ))
    }
}
