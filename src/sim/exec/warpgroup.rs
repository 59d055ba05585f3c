//! `wgmma`. Each warp computes its 16 rows immediately, but the accumulators and the shared memory
//! that it read stay in use until `wgmma.wait_group` has waited for the whole warpgroup's batch.

use super::core::Core;
use super::descriptor::{Part, Warpgroup, read_shared_operand};
use super::multiply::Operand;
use super::step::{Executed, Step};
use crate::sim::WARP_SIZE;
use crate::sim::alu::TensorCore;
use crate::sim::finding::FindingKind;
use crate::sim::program::{Collective, LeftOperand, Op, Wgmma};

const WARPS: usize = 4;

/// What last wrote a register. The variants are in increasing order of hazard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    #[default]
    Idle,
    /// A value from an ordinary instruction, when the warp had executed this many `wgmma.fence`s.
    Written {
        fences: u32,
    },
    Accumulator {
        batch: u32,
        pc: u32,
    },
}

/// The state of one warp's `wgmma` operations.
#[derive(Clone)]
struct WgmmaState {
    group: Warpgroup,
    fences: u32,
    committed: u32,
    awaited: u32,
    uses: Vec<Use>,
}

/// By warp. Empty unless the kernel has a `wgmma`.
#[derive(Default)]
pub struct Warpgroups(Vec<WgmmaState>);

impl Warpgroups {
    pub fn prepare(&mut self, core: &mut Core<'_>) {
        let layout = &core.grid.layout;
        let firsts = (0..layout.blocks).flat_map(|rank| layout.warps_of(rank).step_by(WARPS));
        for (number, first_warp) in firsts.enumerate() {
            let group = Warpgroup { number, first_warp, agent: core.order.new_agent() };
            let uses = vec![Use::Idle; core.program.registers.len()];
            let state = WgmmaState { group, fences: 0, committed: 0, awaited: 0, uses };
            let warps = WARPS.min(layout.warps_per_block - layout.warp_in_block(first_warp));
            self.0.extend(std::iter::repeat_n(state, warps));
        }
    }

    /// Called before every instruction of a kernel that has a `wgmma`.
    pub fn track_accumulators(&mut self, core: &mut Core<'_>, step: Step<'_>) {
        let (instruction, wgmma) = (step.instruction, &mut self.0[step.warp]);
        if step.lanes == 0 || matches!(instruction.op, Op::Collective(Collective::WgmmaMmaAsync(_)))
        {
            return;
        }
        let uses = instruction.sources.iter().map(|&source| match wgmma.uses[source as usize] {
            Use::Accumulator { batch, .. } if batch < wgmma.awaited => Use::Idle,
            other => other,
        });
        let worst = uses.max().unwrap_or_default();
        // PTX is full of moves that ptxas removes, so a move does not count as a use. It only
        // propagates the state.
        let moves = matches!(&instruction.op, Op::Alu(alu) if alu.moves_bits);
        let new = if moves { worst } else { Use::Written { fences: wgmma.fences } };
        instruction.targets.iter().for_each(|&target| wgmma.uses[target as usize] = new);
        if let (Use::Accumulator { pc, .. }, false) = (worst, moves) {
            core.reporter.report_early_accumulator_use(step, pc);
        }
    }

    pub fn fence(&mut self, step: Step<'_>) {
        self.0[step.warp].fences += 1;
    }

    /// Returns the flops.
    pub fn mma_async(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        wgmma: &Wgmma,
    ) -> Executed<u64> {
        let warp_in_block = core.grid.layout.warp_in_block(step.warp);
        if warp_in_block / WARPS >= core.grid.launch.block.volume() as usize / (WARPS * WARP_SIZE) {
            let message =
                "this warp executes wgmma but is not part of a complete warpgroup".to_owned();
            let help = "execute wgmma in a complete warpgroup, which is 128 consecutive threads that start at a multiple of 128";
            return Err(core.reporter.stop(step, FindingKind::Barrier, message, help));
        }
        let Wgmma { a, b, accumulator, negated } = wgmma;
        let (sources, targets) = (&step.instruction.sources, &step.instruction.targets);
        let (accumulates, b_descriptor, a_registers) = (sources[1], sources[2], &sources[3..]);
        core.require_defined(step, accumulates, "the scale-d operand of this wgmma")?;
        let accumulates = core.warps[step.warp].registers.true_lanes(accumulates) != 0;
        self.claim_accumulators(core, step, accumulates);

        let WgmmaState { group, committed, .. } = self.0[step.warp];
        let depth = 32 / b.element.bytes();
        let mut left = match a {
            LeftOperand::Registers(fragment) => {
                Operand::from_registers(&core.warps[step.warp].registers, fragment, a_registers)
            }
            &LeftOperand::Shared(a) => {
                let rows = Part {
                    first: warp_in_block % WARPS * accumulator.rows,
                    count: accumulator.rows,
                    depth,
                    is_b: false,
                };
                read_shared_operand(core, step, group, committed, a_registers[0], a, rows)?
            }
        };
        if *negated {
            left.numbers.iter_mut().for_each(|number| *number = -*number);
        }
        let cols = Part { first: 0, count: accumulator.cols, depth, is_b: true };
        let right = read_shared_operand(core, step, group, committed, b_descriptor, *b, cols)?;

        let file = &mut core.warps[step.warp].registers;
        let mut acc = match accumulates {
            true => Operand::from_registers(file, accumulator, targets),
            false => Operand::zeros(accumulator.rows, accumulator.cols),
        };
        let tensor_core =
            TensorCore::new(core.grid.options.card.sm, b.element, accumulator.element);
        acc.add_product(&left, &right, tensor_core);
        acc.to_registers(file, accumulator, targets);
        let products = accumulator.rows * accumulator.cols * depth;
        core.meter.counters(step).add_tensor_flops(b.element, products);

        // Count the cost of this instruction toward the step limits.
        core.steps += accumulator.cols as u32;
        Ok(2 * products as u64)
    }

    fn claim_accumulators(&mut self, core: &mut Core<'_>, step: Step<'_>, reads_them: bool) {
        let WgmmaState { fences, committed, ref mut uses, .. } = self.0[step.warp];
        let mut unfenced = fences == 0;
        for &target in &step.instruction.targets {
            let claim = Use::Accumulator { batch: committed, pc: step.pc };
            let old = std::mem::replace(&mut uses[target as usize], claim);
            unfenced |= reads_them && old == Use::Written { fences };
        }
        if unfenced {
            core.reporter.report_missing_wgmma_fence(step);
        }
    }

    pub fn commit_group(&mut self, core: &mut Core<'_>, step: Step<'_>) {
        self.0[step.warp].committed += 1;
        core.order.tick();
    }

    /// False if other warps of the warpgroup have yet to commit the batches that this one waits
    /// for.
    pub fn wait_group(&mut self, core: &mut Core<'_>, step: Step<'_>, pending: u32) -> bool {
        let WgmmaState { group, committed, awaited, .. } = self.0[step.warp];
        let batches = committed.saturating_sub(pending);
        let mut warpgroup = self.0[group.first_warp..]
            .iter()
            .take_while(|other| other.group.number == group.number);
        if warpgroup.any(|other| other.committed < batches) {
            core.stall(step);
            return false;
        }
        self.0[step.warp].awaited = awaited.max(batches);
        core.order.await_batches(step.warp, step.lanes, group.agent, batches);
        true
    }
}
