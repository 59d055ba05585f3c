//! Distinguishes an infinite loop from a long one.

use super::Options;
use super::block::{Block, Step, Stop};
use crate::sim::{Finding, Lanes, lanes_of};

/// Most blocks finish in fewer steps than this, so they never pay for the check.
const FIRST_CHECK: u32 = 1 << 16;
/// About a tenth of a second.
const WATCH_INTERVAL: u32 = 1 << 20;

/// An earlier program counter of some lanes, and the registers that determine their branches.
pub struct Snapshot {
    steps: u32,
    pc: u32,
    lanes: u32,
    branch_inputs: Vec<Lanes>,
}

impl Block<'_> {
    /// To be called as `step` jumps back, so that the finding points at the loop.
    #[inline]
    pub fn check_progress(&mut self, step: Step<'_>) -> Result<(), Stop> {
        let max_steps = self.grid.options.max_steps.min(Options::MAX_STEPS);
        // The blocks of a cluster share one count.
        let max_steps = (max_steps * self.grid.layout.blocks as u32).min(Options::MAX_STEPS);
        if self.steps > max_steps {
            let message =
                format!("the block is still in this loop after {max_steps} warp instructions");
            Err(self.report_timeout(step, message))
        } else if self.steps > FIRST_CHECK && self.repeats_itself(step) {
            Err(self.report_timeout(step, Finding::INFINITE_LOOP.to_owned()))
        } else if self.steps - self.steps_when_watched > WATCH_INTERVAL {
            self.steps_when_watched = self.steps;
            (self.grid.may_go_on)(&self.findings).then_some(()).ok_or(Stop)
        } else {
            Ok(())
        }
    }

    /// Brent's cycle detection: a new snapshot is taken each time the step count doubles.
    fn repeats_itself(&mut self, Step { warp, pc, lanes, .. }: Step<'_>) -> bool {
        let Some(branch_inputs) = &self.program.analysis.branch_inputs else { return false };
        let warp = &mut self.warps[warp];
        let rows = branch_inputs.iter().map(|&register| warp.registers.row(register));
        match &warp.snapshot {
            Some(old) if self.steps / 2 < old.steps => {
                (old.pc, old.lanes) == (pc, lanes)
                    && rows
                        .zip(&old.branch_inputs)
                        .all(|(now, then)| lanes_of(lanes).all(|lane| now[lane] == then[lane]))
            }
            _ => {
                warp.snapshot = Some(Snapshot {
                    steps: self.steps,
                    pc,
                    lanes,
                    branch_inputs: rows.copied().collect(),
                });
                false
            }
        }
    }
}
