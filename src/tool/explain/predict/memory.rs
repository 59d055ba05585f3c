//! The traffic of a launch to L2 and to DRAM.

use super::constants::Architecture;
use super::counts::{Counts, Grid};
use crate::sim::SECTOR_BYTES;
use crate::types::{Card, WARP_SIZE};

/// One register of a warp.
const WORD_BYTES: f64 = 4.0 * WARP_SIZE as f64;
/// Shared memory can take nearly all of L1, but not this.
const MIN_L1_BYTES: f64 = 16384.0;

/// In bytes, for the whole grid.
pub struct Traffic {
    pub l2: f64,
    pub dram: f64,
    /// The share of each of those that is due to spills.
    pub spilled: [f64; 2],
    /// The share of L2's reads that go on to DRAM.
    pub l2_miss_rate: f64,
}

impl Traffic {
    /// `resident` blocks are on each SM at once.
    pub fn of(counts: &Counts, card: &Card, resident: f64) -> Self {
        let (grid, sms) = (&counts.grid, f64::from(card.multiprocessors));
        let l2_bytes = card.l2_mb * f64::from(1 << 20);
        let sectors = |of: fn(&_) -> f64| counts.total(of) * grid.blocks * SECTOR_BYTES as f64;
        let (l2_reads, l2_writes) =
            (sectors(|p| p.l2_read_sectors), sectors(|p| p.l2_write_sectors));
        let dram_reads = dram_reads(grid, grid.blocks.min(resident * sms), l2_bytes).min(l2_reads);

        // Spills are written through to L2, and are read back from the nearest level that holds them.
        let frames = grid.local_bytes * grid.warps_per_block * WARP_SIZE as f64 * resident;
        let l1_bytes = (1024.0 * Architecture::of(card).l1_kb - resident * grid.shared_bytes)
            .max(MIN_L1_BYTES);
        let overflow = |capacity: f64| (1.0 - capacity / frames.max(1.0)).max(0.0);
        let words = |of: fn(&_) -> f64| counts.total(of) * grid.blocks * WORD_BYTES;
        let (reloads, spills) = (words(|p| p.local_loads), words(|p| p.local_stores));
        let spills_in_l2 = spills + reloads * overflow(l1_bytes);
        let spills_in_dram = (spills + reloads) * overflow(l2_bytes / sms);
        let l2 = l2_reads + l2_writes + spills_in_l2;
        let dram = dram_reads + grid.written_bytes.min(l2_writes) + spills_in_dram;
        Self {
            l2,
            dram,
            spilled: [spills_in_l2 / l2.max(1.0), spills_in_dram / dram.max(1.0)],
            l2_miss_rate: dram_reads / l2_reads.max(1.0),
        }
    }
}

/// The blocks of a wave run together, so L2 fetches what they have in common once. The next wave
/// finds it there only if it fits.
fn dram_reads(grid: &Grid, blocks_in_wave: f64, l2_bytes: f64) -> f64 {
    let all = grid.blocks / grid.blocks_per_cluster;
    let wave = (blocks_in_wave / grid.blocks_per_cluster).max(1.0);
    let columns = wave.min(grid.clusters_in_row);
    let common =
        |rows: f64, columns: f64| rows * grid.row_common_bytes + columns * grid.column_common_bytes;
    let distinct = grid.read_bytes.min(all * grid.cluster_read_bytes);

    // What no row or column explains is shared by some other order of tiles, or not at all. It is
    // taken to grow as a power of the number of blocks: the square root for a well-ordered product.
    let own = (grid.cluster_read_bytes - common(1.0, 1.0)).max(1.0);
    let rest =
        (distinct - common(all / grid.clusters_in_row, grid.clusters_in_row)).clamp(own, own * all);
    let by_wave = common(wave / columns, columns) + own * wave.powf((rest / own).log(all.max(2.0)));

    let kept = (l2_bytes / by_wave).min(1.0);
    distinct + (by_wave * all / wave - distinct).max(0.0) * (1.0 - kept)
}
