//! The ways to divide a product along k, so that it occupies every SM: split-K and Stream-K.
//! kernels/include/schedule.cuh is the kernels' side.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Tiling;
use crate::Shape;
use crate::types::{Dim3, Launch};

/// A shorter share than this would cost more to start and to store than it saves.
const MIN_SHARE_STEPS: u64 = 2;
/// Each part of a tile costs as much traffic as the whole tile's result.
const MAX_SHARERS_PER_TILE: u64 = 8;

/// How a product is divided along k.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    /// Split-K: every tile, into this many slices.
    Slices(u32),
    /// Only the tiles of the last wave, evenly among all SMs.
    StreamK,
}

impl Split {
    /// Each block takes the whole of k.
    pub const NONE: Self = Self::Slices(1);

    pub(crate) fn slices(self) -> u32 {
        if let Self::Slices(count) = self { count } else { 1 }
    }
}

/// As it ends a contender's name.
impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slices(count) => write!(f, "{count}"),
            Self::StreamK => f.write_str("stream"),
        }
    }
}

/// A launch with Stream-K. Where there are clusters, it counts those, and their tiles as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sharing {
    /// The size of the grid. Each first computes `whole_waves` tiles alone.
    pub workers: u32,
    pub whole_waves: u64,
    pub shared_tiles: u32,
    pub sharers: u32,
}

impl Sharing {
    pub fn launch(self, tiling: Tiling) -> Launch {
        tiling.on_grid(Dim3([self.workers * tiling.cluster() as u32, 1, 1]))
    }

    /// Of all the slots for parts of tiles.
    pub fn partial_elements(self, tiling: Tiling) -> usize {
        let slots = (self.sharers + self.shared_tiles - 1) as usize;
        slots * tiling.cluster() as usize * (tiling.tile_rows * tiling.tile_cols) as usize
    }
}

impl Tiling {
    /// The largest split-K factor that leaves no split empty.
    pub(crate) fn max_splits(self, k: usize) -> u32 {
        match self.split_k_unit {
            0 => 1,
            unit => (k as u32).div_ceil(unit).clamp(1, Launch::MAX_GRID.0[2]),
        }
    }

    /// `None` if the kernel has no Stream-K, or the last wave leaves nothing to share.
    pub(crate) fn sharing(self, shape: Shape, batch: usize, sms: u32) -> Option<Sharing> {
        let workers = u64::from(sms * self.abilities?.stream_k_blocks) / self.cluster();
        let tiles = self.tile_count(shape, batch) / self.cluster();
        let shared_tiles = tiles.checked_rem(workers)?;
        let steps = shared_tiles * (shape.k as u64).div_ceil(self.split_k_unit.max(1).into());
        let sharers = workers.min(MAX_SHARERS_PER_TILE * shared_tiles).min(steps / MIN_SHARE_STEPS);
        (sharers > shared_tiles && steps < 1 << 31).then_some(Sharing {
            workers: if tiles < workers { sharers } else { workers } as u32,
            whole_waves: tiles / workers,
            shared_tiles: shared_tiles as u32,
            sharers: sharers as u32,
        })
    }

    /// Those that are worth trying, from none at all. Split-K is only for a grid that would leave
    /// SMs idle, which also keeps its workspace small.
    pub(crate) fn splits(
        self,
        shape: Shape,
        batch: usize,
        sms: u32,
    ) -> impl Iterator<Item = Split> {
        let (tiles, all) = (self.tile_count(shape, batch), u64::from(sms));
        let room = if tiles < all { 2 * all / tiles.max(1) } else { 1 };
        let slices = (1..=self.max_splits(shape.k).min(room as u32)).map(Split::Slices);
        slices.chain(self.sharing(shape, batch, sms).map(|_| Split::StreamK))
    }
}
