//! `wgmma`. Each warp computes its 16 rows immediately, but the accumulators and the shared memory
//! that it read stay in use until `wgmma.wait_group` has waited for the whole warpgroup's batch.

use super::block::{Block, Step, Stop};
use super::descriptor::Part;
use super::multiply::Operand;
use crate::sim::WARP_SIZE;
use crate::sim::alu::TensorCore;
use crate::sim::finding::FindingKind;
use crate::sim::program::{Collective, LeftOperand, Op, WarpgroupProduct};
use crate::sim::sanitizer::Agent;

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
    Sum {
        batch: u32,
        pc: u32,
    },
}

/// The state of one warp's `wgmma` operations.
pub struct Products {
    /// The warpgroup's number in the cluster, its first warp, and itself as an agent.
    pub warpgroup: usize,
    pub first_warp: usize,
    agent: Agent,
    fences: u32,
    committed: u32,
    awaited: u32,
    uses: Vec<Use>,
}

impl Block<'_> {
    pub fn prepare_for_products(&mut self) {
        let layout = &self.grid.layout;
        let firsts = (0..layout.blocks).flat_map(|rank| layout.warps_of(rank).step_by(WARPS));
        for (warpgroup, first_warp) in firsts.enumerate() {
            let (agent, registers) = (self.order.new_agent(), self.program.registers.len());
            let uses = || vec![Use::Idle; registers];
            let new = || Products {
                warpgroup,
                first_warp,
                agent,
                fences: 0,
                committed: 0,
                awaited: 0,
                uses: uses(),
            };
            let warps = WARPS.min(layout.warps_per_block - layout.warp_in_block(first_warp));
            self.products.extend(std::iter::repeat_with(new).take(warps));
        }
    }

    pub fn time_of_open_products(&mut self, warp: usize) -> u32 {
        let Products { agent, committed, .. } = self.products[warp];
        self.order.time_of_batch(agent, committed)
    }

    /// Called before every instruction of a kernel that has a `wgmma`.
    pub fn watch_sums(&mut self, step: Step<'_>) {
        let (instruction, products) = (step.instruction, &mut self.products[step.warp]);
        if step.lanes == 0 || matches!(instruction.op, Op::Collective(Collective::StartProduct(_)))
        {
            return;
        }
        let uses = instruction.sources.iter().map(|&source| match products.uses[source as usize] {
            Use::Sum { batch, .. } if batch < products.awaited => Use::Idle,
            other => other,
        });
        let worst = uses.max().unwrap_or_default();
        // PTX is full of moves that ptxas removes, so a move does not count as a use. It only
        // propagates the state.
        let moves = matches!(&instruction.op, Op::Alu(alu) if alu.moves_bits);
        let new = if moves { worst } else { Use::Written { fences: products.fences } };
        instruction.targets.iter().for_each(|&target| products.uses[target as usize] = new);
        if let (Use::Sum { pc, .. }, false) = (worst, moves) {
            self.report_early_use_of_sums(step, pc);
        }
    }

    pub fn fence_products(&mut self, step: Step<'_>) {
        self.products[step.warp].fences += 1;
    }

    pub fn start_product(
        &mut self,
        step: Step<'_>,
        product: &WarpgroupProduct,
    ) -> Result<(), Stop> {
        let warp_in_block = self.grid.layout.warp_in_block(step.warp);
        if warp_in_block / WARPS >= self.grid.launch.block.volume() as usize / (WARPS * WARP_SIZE) {
            let message = "this warp executes wgmma but is not part of a complete warpgroup".to_owned();
            let help = "execute wgmma in a complete warpgroup, which is 128 consecutive threads that start at a multiple of 128";
            return Err(self.stop(step, FindingKind::Barrier, message, help));
        }
        let WarpgroupProduct { a, b, sum, negated } = product;
        let (sources, targets) = (&step.instruction.sources, &step.instruction.targets);
        let (adds, b_descriptor, a_registers) = (sources[1], sources[2], &sources[3..]);
        self.require_defined(step, adds, "the scale-d operand of this wgmma")?;
        let adds = self.warps[step.warp].registers.true_lanes(adds) != 0;
        self.claim_sums(step, adds);

        let depth = 32 / b.element.bytes();
        let mut left = match a {
            LeftOperand::Registers(fragment) => {
                Operand::from_registers(&self.warps[step.warp].registers, fragment, a_registers)
            }
            &LeftOperand::Shared(a) => {
                let rows = Part {
                    first: warp_in_block % WARPS * sum.rows,
                    count: sum.rows,
                    depth,
                    is_b: false,
                };
                self.read_described(step, a_registers[0], a, rows)?
            }
        };
        if *negated {
            left.numbers.iter_mut().for_each(|number| *number = -*number);
        }
        let right = self.read_described(
            step,
            b_descriptor,
            *b,
            Part { first: 0, count: sum.cols, depth, is_b: true },
        )?;

        let file = &mut self.warps[step.warp].registers;
        let mut sums = match adds {
            true => Operand::from_registers(file, sum, targets),
            false => Operand::zeros(sum.rows, sum.cols),
        };
        let core = TensorCore::new(self.grid.options.card.sm, b.element, sum.element);
        sums.add_product(&left, &right, core);
        sums.to_registers(file, sum, targets);
        self.counters[step.instruction.line as usize]
            .add_tensor_flops(b.element, sum.rows * sum.cols * depth);
        // Count the cost of this instruction toward the step limits.
        self.steps += sum.cols as u32;
        Ok(())
    }

    fn claim_sums(&mut self, step: Step<'_>, reads_them: bool) {
        let Products { fences, committed, ref mut uses, .. } = self.products[step.warp];
        let mut unfenced = fences == 0;
        for &target in &step.instruction.targets {
            let old = std::mem::replace(
                &mut uses[target as usize],
                Use::Sum { batch: committed, pc: step.pc },
            );
            unfenced |= reads_them && old == Use::Written { fences };
        }
        if unfenced {
            self.report_missing_wgmma_fence(step);
        }
    }

    pub fn commit_products(&mut self, step: Step<'_>) {
        self.products[step.warp].committed += 1;
        self.order.tick();
    }

    /// False if other warps of the warpgroup have yet to commit the batches that this one waits
    /// for.
    pub fn wait_for_products(&mut self, step: Step<'_>, pending: u32) -> bool {
        let Products { first_warp, agent, committed, awaited, .. } = self.products[step.warp];
        let batches = committed.saturating_sub(pending);
        let mut warpgroup =
            self.products[first_warp..].iter().take_while(|other| other.first_warp == first_warp);
        if warpgroup.any(|other| other.committed < batches) {
            self.stall(step);
            return false;
        }
        self.products[step.warp].awaited = awaited.max(batches);
        self.order.await_batches(step.warp, step.lanes, agent, batches);
        true
    }
}
