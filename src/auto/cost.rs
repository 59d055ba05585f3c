//! Estimates how long a tuned build takes over a product: its waves of blocks from the table, at
//! least the time that DRAM needs, and the launches before and after it.

use super::table::{Line, REDUCTION, Table};
use crate::device::Call;
use crate::kernel::Split;
use crate::types::Card;
use crate::{Kernel, Result, Shape, Tiling};

/// The matrix-vector kernel reads A again for each column.
const MAX_VECTORS: usize = 8;
/// As the predictor has them: the share of DRAM's rate that a kernel gets, and the norm by which
/// times that overlap in part add up.
const DRAM_EFFICIENCY: f64 = 0.854;
const OVERLAP: f64 = 4.6;
/// A transposed copy takes as much memory as its matrix, so it must gain more than a rounding error.
const TRANSPOSING_PENALTY: f64 = 1.04;
/// The predictor underrates large tiles, with their one block on each SM. So each halving of the
/// tile, from 128×256 to 64×32, must gain this much.
const SMALLER_TILE_PENALTY: f64 = 1.01;

/// Of one build on one card.
pub struct Costs {
    pub kernel: &'static Kernel,
    pub tiling: Tiling,
    /// For one block alone on the card, and then for one block on each SM, for two, and so on.
    waves: Vec<Line>,
    reduction: Line,
    card: Card,
    sms: u32,
    /// Products that a GPU has timed, each with the ratio of that time to the estimate.
    measured: Vec<(Call, Split, f64)>,
    /// The mean of that ratio over all builds.
    usual_ratio: f64,
}

fn overlapped(a: f64, b: f64) -> f64 {
    (a.powf(OVERLAP) + b.powf(OVERLAP)).powf(OVERLAP.recip())
}

/// How unlike two products are, for the purpose of borrowing a measurement: the product of
/// the ratios of their sizes, so 1 if they are the same.
fn distance((a, a_split): (Call, Split), (b, b_split): (Call, Split)) -> f64 {
    let sizes = |call: Call, split: Split| {
        [call.shape.m, call.shape.n, call.shape.k, call.batch, split.slices() as usize]
    };
    let pairs = sizes(a, a_split).into_iter().zip(sizes(b, b_split));
    let kinds = |call: Call, split| {
        [split == Split::StreamK, call.a.transposed, call.b.transposed, call.has_plain_epilogue()]
    };
    let differences = kinds(a, a_split).into_iter().zip(kinds(b, b_split)).filter(|(a, b)| a != b);
    pairs.map(|(a, b)| a.max(b).max(1) as f64 / a.min(b).max(1) as f64).product::<f64>()
        * std::f64::consts::E.powi(differences.count() as i32)
}

impl Costs {
    /// For those that are in the table. The others do not run on this card.
    pub fn of_builds(
        table: &Table<'_>,
        sm: u32,
        sms: u32,
        builds: &[&'static Kernel],
    ) -> Result<Vec<Self>> {
        let (measurements, mut all) = (table.measurements(), Vec::new());
        // Cards of one compute capability share the table's rows, but not their memory.
        let is_same = |card: &&Card| (card.sm, card.multiprocessors) == (sm, sms);
        let card = Card::ALL.iter().find(is_same).copied().unwrap_or(Card::like(sm));
        for &kernel in builds {
            let waves = table.lines_of(kernel.name());
            if waves.is_empty() {
                continue;
            }
            let mut costs = Self {
                kernel,
                tiling: kernel.tiling_on(sm)?,
                waves,
                reduction: table.lines_of(REDUCTION)[0],
                card,
                sms: sms.max(1),
                measured: Vec::new(),
                usual_ratio: 1.0,
            };
            for own in measurements.iter().filter(|own| own.kernel == kernel.name()) {
                let call = Call::in_form(own.shape, kernel.precision(), own.form);
                let call = call.oriented_for(costs.tiling);
                costs.measured.push((call, own.split, 1e6 * own.ms / costs.ns(call, own.split)));
            }
            all.push(costs);
        }
        let ratios: Vec<_> = all.iter().flat_map(|own| &own.measured).map(|own| own.2).collect();
        let mean = ratios.iter().map(|ratio| ratio.ln() / ratios.len() as f64).sum::<f64>().exp();
        all.iter_mut().for_each(|costs| costs.usual_ratio = mean);
        Ok(all)
    }

    /// Each way to divide k, with its time in ns as estimated, and as measurements correct that.
    /// There is none if the build is not for such a product.
    pub fn options(&self, call: Call) -> impl Iterator<Item = (Split, f64, f64)> {
        let call = call.oriented_for(self.tiling);
        let applies = !self.tiling.is_matrix_vector() || call.shape.n <= MAX_VECTORS;
        let mut copies = call.repacking_for(self.tiling).into_iter().zip([call.a, call.b]);
        let transposes = copies.any(|(to, own)| to == Some(!own.transposed));
        let penalty = if transposes { TRANSPOSING_PENALTY } else { 1.0 };
        let area = f64::from(self.tiling.tile_rows * self.tiling.tile_cols);
        let penalty =
            penalty * SMALLER_TILE_PENALTY.powf((128.0 * 256.0 / area).log2().clamp(0.0, 4.0));
        let splits = self.tiling.splits(call.shape, call.batch, self.sms);
        splits.filter(move |_| applies).map(move |split| {
            let ns = penalty * self.ns(call, split);
            (split, ns, ns * self.correction(call, split))
        })
    }

    /// By how much the estimate was out on the most similar product that has been measured. That
    /// fades with distance, since an error on a very different shape misleads more than it helps.
    fn correction(&self, call: Call, split: Split) -> f64 {
        let ratios = (self.measured.iter())
            .map(|&(other, its_split, ratio)| (distance((call, split), (other, its_split)), ratio));
        let (distance, ratio) =
            ratios.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, 1.0));
        self.usual_ratio * (ratio / self.usual_ratio).powf(distance.sqrt().recip())
    }

    pub(super) fn ns(&self, call: Call, split: Split) -> f64 {
        let (tiling, shape @ Shape { m, n, k }) = (self.tiling, call.shape);
        let (tiles, sms) = (tiling.tile_count(shape, call.batch), u64::from(self.sms));
        let unit = u64::from(tiling.split_k_unit.max(1));
        let steps = (k as u64).div_ceil(unit);
        let sum_bytes = call.precision.accumulator().bytes() as f64;
        let c_elements = call.batch as f64 * m as f64 * n as f64;

        let sharing =
            tiling.sharing(shape, call.batch, self.sms).filter(|_| split == Split::StreamK);
        let (on_sms, partial_bytes, summed_bytes) = match sharing {
            Some(sharing) => {
                let [workers, sharers, shared] =
                    [sharing.workers, sharing.sharers, sharing.shared_tiles].map(u64::from);
                let depth = sharing.whole_waves * steps + (shared * steps).div_ceil(sharers);
                let starts = sharing.whole_waves as f64 + 1.0 + shared as f64 / sharers as f64;
                let blocks = workers * tiling.cluster();
                let bytes = sharing.partial_elements(tiling) as f64 * sum_bytes;
                let result = bytes * shared as f64 / (sharers + shared) as f64;
                (self.waves_ns(blocks, starts, depth * unit), bytes, bytes + result)
            }
            None => {
                let slices = u64::from(split.slices());
                let launch = tiling.launch_batch(shape, call.batch, slices as u32, sms as u32);
                let blocks = launch.grid.volume();
                let turns = (tiles * slices).div_ceil(blocks.max(1));
                let depth = turns * steps.div_ceil(slices) * unit;
                let bytes = if slices > 1 { slices as f64 * c_elements * sum_bytes } else { 0.0 };
                let summed = if slices > 1 { bytes + c_elements * sum_bytes } else { 0.0 };
                (self.waves_ns(blocks, turns as f64, depth), bytes, summed)
            }
        };

        let c_bytes = c_elements * call.output.bytes() as f64;
        let written = if split.slices() > 1 { partial_bytes } else { c_bytes + partial_bytes };
        let repacked = call.repacking_for(tiling).map(|to| to.is_some());
        let copies = [[repacked[0], false], [false, repacked[1]]].map(|own| call.bytes_of(own));
        let others = [2.0 * copies[0] as f64, 2.0 * copies[1] as f64, summed_bytes];
        overlapped(on_sms, self.dram_ns(self.read_bytes(call) + written))
            + others
                .into_iter()
                .filter(|&bytes| bytes > 0.0)
                .map(|own| self.pass_ns(own))
                .sum::<f64>()
    }

    /// For a grid whose blocks each start `starts` tiles, and go through `depth` of k in all.
    fn waves_ns(&self, blocks: u64, starts: f64, depth: u64) -> f64 {
        let of_row = |row: u64| {
            let line = self.waves[row as usize];
            line.start_ns * starts + line.ns_per_unit * depth as f64
        };
        let wave = |blocks: u64| if blocks == 0 { 0.0 } else { of_row(blocks) };
        let (on_busiest, resident) =
            (blocks.div_ceil(self.sms.into()), self.waves.len() as u64 - 1);
        let full = (on_busiest / resident) as f64 * wave(resident) + wave(on_busiest % resident);
        // A card with idle SMs has a higher clock, and more of L2's bandwidth for each of the others.
        let load = blocks as f64 / (on_busiest * u64::from(self.sms)).max(1) as f64;
        let idle = (of_row(0) / of_row(1)).min(1.0);
        full * (idle + (1.0 - idle) * load)
    }

    /// From DRAM. Each wave of blocks reads its rows of A and columns of B, unless L2 still has them.
    fn read_bytes(&self, call: Call) -> f64 {
        let distinct = call.bytes_of([true; 2]) as f64;
        let [down, across] = self.tiling.tiles(call.shape).map(|tiles| tiles.max(1) as f64);
        let wave = (f64::from(self.sms) * (self.waves.len() - 1) as f64).min(down * across);
        let group = self.tiling.abilities.map_or(1.0, |own| f64::from(own.group_m));
        let rows = group.max(wave / across).min(down).min(wave);
        let Shape { m, n, k } = call.shape;
        let lines = rows * m as f64 / down + wave / rows * n as f64 / across;
        let by_wave = lines * (k * call.precision.bytes()) as f64;
        let kept = (self.card.l2_mb * f64::from(1 << 20) / by_wave).min(1.0);
        let all = by_wave * down * across / wave * call.batch as f64;
        distinct + (all - distinct).max(0.0) * (1.0 - kept)
    }

    fn dram_ns(&self, bytes: f64) -> f64 {
        bytes / (self.card.dram_gb_per_s * DRAM_EFFICIENCY)
    }

    /// For a launch that only moves this many bytes.
    fn pass_ns(&self, bytes: f64) -> f64 {
        let Line { start_ns, .. } = self.reduction;
        let in_l2 = self.reduction.at(bytes / 1024.0 / f64::from(self.sms));
        overlapped(in_l2 - start_ns, self.dram_ns(bytes)) + start_ns
    }
}
