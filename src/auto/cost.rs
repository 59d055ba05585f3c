//! Estimates which tile and split-K factor finish a product soonest. The cost is a rough count of
//! cycles on the busiest SM, useful only for comparing plans with each other.

use crate::card::Card;
use crate::{Precision, Shape, Tiling};

/// The bytes that one SM moves to or from L2 per cycle.
const BYTES_PER_CYCLE: f64 = 64.0;
/// From the start of a block to its first multiply-add.
const PROLOGUE_CYCLES: f64 = 1500.0;
/// The barrier or wait that ends each step along k.
const STEP_CYCLES: f64 = 30.0;
/// With fewer threads each warp scheduler has only one warp, and cannot hide its latency.
const BUSY_THREADS: u64 = 256;
const LONE_WARP_SLOWDOWN: f64 = 1.1;
/// The second launch of split-K, which reduces the partial products.
const LAUNCH_CYCLES: f64 = 5000.0;

pub struct Costs {
    precision: Precision,
    multiprocessors: u64,
    multiply_adds_per_cycle: f64,
}

impl Costs {
    pub fn new(sm: u32, multiprocessors: u32, precision: Precision) -> Self {
        let card = Card::like(sm);
        let tensor_speedup = card.tensor_tflops / card.f32_tflops;
        let speedup = match precision {
            Precision::F32 | Precision::F64 => 1.0,
            Precision::F16 | Precision::Bf16 => tensor_speedup,
            Precision::Tf32 => tensor_speedup / 2.0,
            Precision::Tf32x3 => tensor_speedup / 6.0,
        };
        let multiply_adds_per_cycle = f64::from(card.f32_lanes) * speedup;
        Self { precision, multiprocessors: multiprocessors.max(1).into(), multiply_adds_per_cycle }
    }

    /// The best split-K factor for this tiling, and its cost.
    pub fn best_split(&self, tiling: Tiling, shape: Shape) -> (u32, f64) {
        let tiles: u64 = tiling.tiles(shape).iter().product();
        // Use split-K only if the grid would leave SMs idle, which also keeps the workspace small.
        let room =
            if tiles < self.multiprocessors { 2 * self.multiprocessors / tiles.max(1) } else { 1 };
        let splits = 1..=tiling.max_splits(shape.k).min(room as u32);
        let costs = splits.map(|splits| (splits, self.cycles(tiling, shape, tiles, splits.into())));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("one split is always possible")
    }

    fn cycles(&self, tiling: Tiling, shape: Shape, tiles: u64, splits: u64) -> f64 {
        let (rows, cols) = (f64::from(tiling.tile_rows), f64::from(tiling.tile_cols));
        let unit = u64::from(tiling.slice_unit.max(1));
        let steps = (shape.k as u64).div_ceil(unit).div_ceil(splits);
        let depth = (steps * unit) as f64;
        let fetched = rows + cols / tiling.cluster() as f64;
        // Copying and multiplying overlap, but never fully: adding them favours the larger tile.
        let copied = depth * fetched * self.precision.bytes() as f64 + 4.0 * rows * cols;
        let block = PROLOGUE_CYCLES
            + steps as f64 * STEP_CYCLES
            + depth * rows * cols / self.multiply_adds_per_cycle
            + copied / BYTES_PER_CYCLE;
        let blocks = (tiles * splits).div_ceil(self.multiprocessors);
        let is_busy = blocks * u64::from(tiling.threads_x * tiling.threads_y) >= BUSY_THREADS;
        let product = blocks as f64 * block * if is_busy { 1.0 } else { LONE_WARP_SLOWDOWN };
        if splits == 1 {
            return product;
        }
        let summed = 4.0 * (splits + 1) as f64 * shape.m as f64 * shape.n as f64;
        product + LAUNCH_CYCLES + summed / self.multiprocessors as f64 / BYTES_PER_CYCLE
    }
}
