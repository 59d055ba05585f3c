//! Estimates which tile and split-K factor finish a product soonest, from a table of predicted
//! times that `calibration/fit.rs` makes.

use crate::card::Card;
use crate::{Kernel, Shape, Tiling};

pub const TABLE_HEADING: &str = "# Written by calibration/fit.rs. Do not edit.\n\
    # Compute capability, build, blocks on each SM, and their predicted ns: at k = 0, and for each k.\n";
/// The row for the second launch of split-K, which adds up the partial products.
pub const REDUCTION: &str = "reduction";

/// The predictor underrates a pipelined kernel with one block on each SM, as the largest tiles have,
/// by about this much. Plans that are closer are a tie.
const TIE: f64 = 1.2;

/// The index of the best build, and its split-K factor. The largest tile wins a tie, since it reads
/// least from DRAM, which the table leaves out.
pub fn best_plan<'a>(
    builds: impl Iterator<Item = (&'a Costs, Tiling)>,
    shape: Shape,
) -> Option<(usize, u32)> {
    let plan = |(build, (costs, tiling)): (usize, (&Costs, Tiling))| {
        let (splits, ns) = costs.best_split(tiling, shape);
        Plan { build, tile_area: tiling.tile_rows * tiling.tile_cols, splits, ns }
    };
    let plans: Vec<_> = builds.enumerate().map(plan).collect();
    let least = plans.iter().map(|plan| plan.ns).fold(f64::INFINITY, f64::min);
    let tied = plans.iter().filter(|plan| plan.ns <= TIE * least);
    let best = tied.min_by(|a, b| b.tile_area.cmp(&a.tile_area).then(a.ns.total_cmp(&b.ns)))?;
    Some((best.build, best.splits))
}

/// Split-K is considered only if the grid would leave SMs idle, which also keeps the workspace small.
pub fn most_splits(tiling: Tiling, shape: Shape, multiprocessors: u32) -> u32 {
    let (tiles, sms) = (tiling.tiles(shape).iter().product::<u64>(), u64::from(multiprocessors));
    let room = if tiles < sms { 2 * sms / tiles.max(1) } else { 1 };
    tiling.max_splits(shape.k).min(room as u32)
}

struct Plan {
    build: usize,
    tile_area: u32,
    splits: u32,
    ns: f64,
}

#[derive(Clone, Copy)]
struct Line {
    start_ns: f64,
    ns_per_unit: f64,
}

impl Line {
    fn at(self, units: f64) -> f64 {
        self.start_ns + units * self.ns_per_unit
    }
}

/// Of one build on one card.
pub struct Costs {
    /// For a wave of one block on each SM, of two, and so on. Empty for a rung.
    waves: Vec<Line>,
    reduction: Line,
    multiprocessors: u64,
    /// Of an element of a partial product.
    element_bytes: usize,
}

fn rows_of(sm: u32, name: &str) -> Vec<Line> {
    let start = format!("{} {name} ", Card::like(sm).sm);
    let read = |row: &str| {
        let mut numbers =
            row.strip_prefix(&start)?.split(' ').skip(1).map(|text| text.parse().ok());
        Some(Line { start_ns: numbers.next()??, ns_per_unit: numbers.next()?? })
    };
    include_str!("costs.txt").lines().filter_map(read).collect()
}

impl Costs {
    pub fn new(sm: u32, multiprocessors: u32, kernel: &Kernel) -> Self {
        Self {
            waves: rows_of(sm, kernel.name()),
            reduction: rows_of(sm, REDUCTION)[0],
            multiprocessors: multiprocessors.max(1).into(),
            element_bytes: kernel.precision().accumulator().bytes(),
        }
    }

    /// The best split-K factor for this tiling, and its cost. A build that is not in the table is
    /// chosen only if no other is.
    fn best_split(&self, tiling: Tiling, shape: Shape) -> (u32, f64) {
        if self.waves.is_empty() {
            return (1, f64::INFINITY);
        }
        let tiles: u64 = tiling.tiles(shape).iter().product();
        let splits = 1..=most_splits(tiling, shape, self.multiprocessors as u32);
        let costs = splits.map(|splits| (splits, self.ns(tiling, shape, tiles, splits.into())));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("one split is always possible")
    }

    fn ns(&self, tiling: Tiling, shape: Shape, tiles: u64, splits: u64) -> f64 {
        let unit = u64::from(tiling.slice_unit.max(1));
        let depth = ((shape.k as u64).div_ceil(unit).div_ceil(splits) * unit) as f64;
        let wave = |blocks: u64| {
            blocks.checked_sub(1).map_or(0.0, |row| self.waves[row as usize].at(depth))
        };
        let (blocks, resident) =
            ((tiles * splits).div_ceil(self.multiprocessors), self.waves.len() as u64);
        let product = (blocks / resident) as f64 * wave(resident) + wave(blocks % resident);
        if splits == 1 {
            return product;
        }
        let elements = (splits + 1) as f64 * shape.m as f64 * shape.n as f64;
        let summed_kb = elements * self.element_bytes as f64 / 1024.0;
        product + self.reduction.at(summed_kb / self.multiprocessors as f64)
    }
}
