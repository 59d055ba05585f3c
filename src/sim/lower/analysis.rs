//! Static analysis of a program, which determines how much the sanitizer must track.

use crate::sim::alu::MAX_SOURCES;
use crate::sim::dataflow::Dataflow;
use crate::sim::memory::{PARAMETER_SLOT, slot_of, start_of};
use crate::sim::program::{
    Access, Analysis, Collective, Instruction, MbarrierOp, Op, Ordering, Preset, Reg, Register,
    Space,
};
use crate::types::TensorMap;

/// The dataflow analysis gives up if it has not converged after this many passes.
pub const MAX_PASSES: usize = 16;

pub fn analyze(instructions: &mut [Instruction], registers: &[Register]) -> Analysis {
    let has_fences = instructions.iter().any(|instruction| {
        matches!(instruction.op, Op::Fence { .. })
            || instruction.accesses().any(|(access, ..)| access.ordering == Ordering::Fenced)
    });
    let (deciding, branch_inputs) = branch_inputs(instructions, registers.len());
    if has_fences {
        unmark_volatile_data(instructions, &deciding);
    }
    relax_first_guesses(instructions, registers.len());

    let all = || instructions.iter().flat_map(Instruction::accesses).map(|(access, ..)| access);
    let reaching = |space| {
        all().filter(move |access| match access.space {
            Space::Generic => true,
            Space::SharedCluster => space == Space::Shared,
            own => own == space,
        })
    };
    let unit = |space| reaching(space).map(|access| access.width.ilog2()).fold(2, u32::min);
    Analysis {
        blocks_communicate: reaching(Space::Global)
            .any(|access| access.ordering != Ordering::Plain),
        has_fences,
        has_wgmma: instructions.iter().any(|instruction| {
            matches!(
                instruction.op,
                Op::WgmmaWaitGroup(_)
                    | Op::Collective(
                        Collective::WgmmaFence
                            | Collective::WgmmaMmaAsync(_)
                            | Collective::WgmmaCommitGroup
                    )
            )
        }),
        suspects_parities: instructions.iter().any(|instruction| {
            matches!(instruction.op, Op::Mbarrier(_, MbarrierOp::Test { by_parity: true, .. }))
        }),
        shared_unit: unit(Space::Shared),
        global_unit: unit(Space::Global),
        written_pointers: written_pointers(instructions, registers)
            | written_tensors(instructions, registers),
        branch_inputs,
    }
}

/// The registers that branches depend on, and `Analysis::branch_inputs`.
fn branch_inputs(instructions: &[Instruction], registers: usize) -> (Vec<Reg>, Option<Vec<Reg>>) {
    let flow = Dataflow::new(instructions, registers);
    let branches = instructions.iter().filter(|instruction| {
        matches!(instruction.op, Op::Branch { .. } | Op::Exit | Op::Trap | Op::AssertFailed)
    });
    let conditions = branches.filter_map(|branch| Some(branch.guard?.predicate));
    let mut deciding = flow.slice(conditions, |Instruction { sources, guard, .. }| {
        sources.iter().chain(guard.as_ref().map(|guard| &guard.predicate))
    });
    deciding.retain(|&register| flow.writers(register).next().is_some());
    let is_counted = deciding.iter().flat_map(|&register| flow.writers(register)).all(|writer| {
        matches!(writer.op, Op::Alu(_) | Op::Load(Access { space: Space::Constant, .. }))
    });
    let inputs = is_counted.then(|| deciding.clone());
    (deciding, inputs)
}

/// A `volatile` load of a float that no branch depends on cannot be polling a flag. It reads the
/// data that a flag guards, and so needs the same order as a plain load.
fn unmark_volatile_data(instructions: &mut [Instruction], deciding: &[Reg]) {
    for Instruction { op, targets, .. } in instructions {
        if let Op::Load(access @ Access { space: Space::Global, ordering: Ordering::Volatile, .. }) =
            op
            && access.element.is_float()
            && !targets.iter().any(|target| deciding.contains(target))
        {
            access.ordering = Ordering::Plain;
        }
    }
}

/// A compare-and-swap loop takes its first guess from a plain load. A stale guess only costs
/// another iteration, so that load is not a race.
fn relax_first_guesses(instructions: &mut [Instruction], registers: usize) {
    let mut is_guess = vec![false; registers];
    for _ in 0..2 {
        for Instruction { op, targets, sources, .. } in instructions.iter_mut().rev() {
            let feeds_guess = targets.iter().any(|&target| is_guess[target as usize]);
            match (op, &sources[..]) {
                (Op::Atomic(..), &[_, expected, _]) => is_guess[expected as usize] = true,
                (Op::Alu(alu), &[source]) if alu.moves_bits && feeds_guess => {
                    is_guess[source as usize] = true
                }
                (Op::Load(access), _) if feeds_guess && access.space != Space::Constant => {
                    access.ordering = Ordering::Relaxed
                }
                _ => {}
            }
        }
    }
}

/// The bit of `Analysis::written_pointers` for the `word`th pointer from a parameter's `address`.
fn pointer_bit(address: u64, word: u64) -> u64 {
    1 << (address.wrapping_sub(start_of(PARAMETER_SLOT)) / 8 + word).min(63)
}

/// The pointers inside the tensor maps that TMA stores go through.
fn written_tensors(instructions: &[Instruction], registers: &[Register]) -> u64 {
    let maps = || {
        instructions.iter().filter_map(|instruction| match &instruction.op {
            Op::StoreBulk(copy) if copy.rank.is_some() => {
                Some((instruction.sources[1], copy.global.offset))
            }
            _ => None,
        })
    };
    if maps().next().is_none() {
        return 0;
    }
    let constants = constants(instructions, registers);
    maps().fold(0, |all, (base, offset)| {
        all | constants[base as usize].map_or(Analysis::ANY_POINTER, |base| {
            pointer_bit(base.wrapping_add(offset), TensorMap::ADDRESS_WORD)
        })
    })
}

/// The value of each register that is computed once, from constants alone.
fn constants(instructions: &[Instruction], registers: &[Register]) -> Vec<Option<u64>> {
    let mut writers = vec![0; registers.len()];
    instructions
        .iter()
        .flat_map(|instruction| &instruction.targets)
        .for_each(|&target| writers[target as usize] += 1);
    let constant = |register: &Register| match register.preset {
        Some(Preset::Constant(value)) => Some(value),
        _ => None,
    };
    let mut values: Vec<_> = registers.iter().map(constant).collect();
    for Instruction { op, targets, sources, .. } in instructions {
        if let Op::Alu(alu) = op
            && writers[targets[0] as usize] == 1
        {
            let mut inputs = [0; MAX_SOURCES];
            let known = inputs.iter_mut().zip(sources).try_for_each(|(input, &source)| {
                values[source as usize].map(|value| *input = value)
            });
            values[targets[0] as usize] = known.map(|()| alu.run_one(inputs));
        }
    }
    values
}

/// Follows pointer parameters to stores. Buffers that no store reaches need no race tracking, and
/// those are the ones that most loads go to.
fn written_pointers(instructions: &[Instruction], registers: &[Register]) -> u64 {
    let mut origins = vec![0_u64; registers.len()];
    for _ in 0..MAX_PASSES {
        let mut changed = false;
        for Instruction { op, targets, sources, .. } in instructions {
            for (index, &target) in (0..).zip(targets) {
                let origin = match op {
                    Op::Load(access) | Op::Atomic(access, _) if access.element.bits() < 64 => 0,
                    Op::Load(access) | Op::Atomic(access, _) => {
                        match registers[sources[0] as usize].preset {
                            Some(Preset::Constant(base)) if slot_of(base) == PARAMETER_SLOT => {
                                pointer_bit(base.wrapping_add(access.offset), index)
                            }
                            _ => Analysis::ANY_POINTER,
                        }
                    }
                    _ => sources.iter().fold(0, |all, &source| all | origins[source as usize]),
                };
                changed |= origin & !origins[target as usize] != 0;
                origins[target as usize] |= origin;
            }
        }
        if !changed {
            let stores = instructions.iter().flat_map(Instruction::accesses).filter(
                |&(access, _, writes)| {
                    writes && matches!(access.space, Space::Global | Space::Generic)
                },
            );
            return stores.fold(0, |all, (_, base, _)| all | origins[base as usize]);
        }
    }
    Analysis::ANY_POINTER
}
