//! `setmaxnreg`: the warps of a block redistribute the registers that it was launched with.

use super::core::Core;
use super::step::Step;
use crate::sim::{Card, Dim3, WARP_SIZE};

const MAX_REGISTERS: u32 = 256;

/// What ptxas gives each thread of such a kernel: all that its launch bounds leave room for.
fn registers_at_launch(core: &Core<'_>) -> u32 {
    let threads = core.program.max_threads.map_or(core.grid.launch.block, Dim3).volume();
    let blocks = core.program.min_blocks.unwrap_or(1);
    let warps = threads.div_ceil(WARP_SIZE as u64).saturating_mul(blocks.into());
    let mut counts = (8..=MAX_REGISTERS).rev().step_by(8);
    counts.find(|&count| Card::warps_with_registers(count) >= warps).unwrap_or(MAX_REGISTERS)
}

/// False if the warp must wait for others to release registers.
pub fn set_register_count(core: &mut Core<'_>, step: Step<'_>, count: u32) -> bool {
    let (layout, at_launch) = (&core.grid.layout, registers_at_launch(core));
    let others = layout.warps_of(layout.rank_of(step.warp)).filter(|&warp| warp != step.warp);
    let held: u32 = others.map(|warp| core.warps[warp].register_count.unwrap_or(at_launch)).sum();
    if held + count > at_launch * layout.warps_per_block as u32 {
        // This replaces any other stalled wait, because those warps may be waiting for this
        // one.
        core.stalled = Some((step.pc, step.first_thread()));
        return false;
    }
    core.warps[step.warp].register_count = Some(count);
    true
}
