//! `grid.sync()`, in a cooperative launch.
//!
//! One thread of each block adds to a counter in the driver's workspace, and polls it until its top
//! bit flips. Here the addition suspends the block instead. Once every block is suspended, the bit
//! is flipped and they all resume.

use super::Block;
use crate::sim::Error;
use crate::sim::exec::barrier::Barriers;
use crate::sim::exec::copies::Copies;
use crate::sim::exec::grid::Grid;
use crate::sim::exec::mbarrier::Mbarriers;
use crate::sim::exec::storage::OnChip;
use crate::sim::exec::tally::Tally;
use crate::sim::exec::warp::Warp;
use crate::sim::finding::{Finding, FindingKind};
use crate::sim::memory::WORKSPACE_SLOT;
use crate::sim::sanitizer::{AcrossBlocks, Order};

/// `grid_workspace`, in the toolkit's `cooperative_groups/details/driver_abi.h`, ends with the counter.
pub const WORKSPACE_BYTES: usize = 8;

/// What a block keeps while it waits. Its accesses to global memory have been merged by then.
pub struct Suspended {
    index: u64,
    /// The atomic addition.
    pc: u32,
    warps: Vec<Warp>,
    order: Order,
    memory: OnChip,
    barriers: Barriers,
    copies: Copies,
    mbarriers: Mbarriers,
}

impl<'a> Block<'a> {
    pub(super) fn suspend(&mut self, pc: u32) -> Suspended {
        use std::mem::{replace, take};
        self.core.order.forget_fences();
        Suspended {
            index: self.index,
            pc,
            warps: take(&mut self.core.warps),
            order: replace(&mut self.core.order, Order::new(0)),
            memory: self.core.storage.replace_on_chip(OnChip::default()),
            barriers: take(&mut self.barriers),
            copies: take(&mut self.copies),
            mbarriers: take(&mut self.mbarriers),
        }
    }

    fn resume(grid: &'a Grid<'a>, state: Suspended) -> Self {
        let Suspended { index, pc: _, warps, order, memory, barriers, copies, mbarriers } = state;
        let mut block = Self { barriers, copies, mbarriers, ..Self::new(grid, index) };
        (block.core.warps, block.core.order) = (warps, order);
        block.core.storage.replace_on_chip(memory);
        block
    }
}

impl Grid<'_> {
    /// Runs every block from one grid barrier to the next, for as long as `goes_on` allows.
    pub fn run_cooperatively(
        &mut self,
        tally: &mut Tally,
        mut goes_on: impl FnMut(&mut Tally, u64) -> bool,
    ) -> Result<(), Error> {
        let (clusters, cluster_blocks) = (self.layout.clusters.volume(), self.layout.blocks as u64);
        tally.outcome.blocks_run = clusters * cluster_blocks;
        let mut waiting = Vec::new();
        loop {
            let mut states = std::mem::take(&mut waiting).into_iter();
            for index in 0..clusters {
                let block = states
                    .next()
                    .map_or_else(|| Block::new(self, index), |state| Block::resume(self, state));
                let (finished, suspended) = block.run();
                waiting.extend(suspended);
                tally.add(self, finished, 1)?;
                if !goes_on(tally, (index + 1) * cluster_blocks) {
                    return Ok(());
                }
            }
            if (waiting.len() as u64) < clusters {
                tally
                    .outcome
                    .findings
                    .extend(waiting.first().map(|block| self.deadlock_at_grid_barrier(block)));
                tally.outcome.finished = waiting.is_empty();
                return Ok(());
            }
            self.release_grid_barrier();
            tally.across_blocks = AcrossBlocks::new(self.program.analysis.global_unit);
        }
    }

    fn release_grid_barrier(&mut self) {
        let workspace = self.memory.buffers.get_mut(&WORKSPACE_SLOT).expect("a block waits on it");
        workspace.bytes[WORKSPACE_BYTES - 1] ^= 0x80;
    }

    fn deadlock_at_grid_barrier(&self, waiting: &Suspended) -> Finding {
        let message = "deadlock: this grid barrier waits for blocks that have exited".to_owned();
        let help = "every block of the grid must reach grid.sync(), so do not return before it";
        let line = self.program.instructions[waiting.pc as usize].line;
        Finding {
            line: Some(self.program.lines[line as usize].clone()),
            thread: Some(self.layout.identify(waiting.index, 0)),
            ..Finding::new(FindingKind::Barrier, message, help)
        }
    }
}
