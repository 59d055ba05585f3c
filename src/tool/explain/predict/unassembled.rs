//! A guess at a kernel's machine code from its PTX, for when there is no disassembler.

use crate::sim::{Cost, Operation, Work};
use crate::tool::nvcc::machine_code::{Instruction, Unit};

const GLOBAL_SCOREBOARD: u32 = 1;

/// ptxas is taken to issue global loads as early as it can, and to join the shared loads that the
/// simulator's `merged` counters do.
pub fn instructions(work: &Work) -> Vec<Instruction> {
    let kept: Vec<_> =
        work.lines.iter().filter_map(|(&line, cost)| Some((line, cost, unit_of(cost)?))).collect();
    let instruction = |&(line, cost, unit): &(u32, &Cost, Unit)| {
        let counters = &cost.counters;
        let operand = match cost.operation {
            Operation::Access { joined_bytes: bytes, .. } | Operation::Local { bytes } => {
                bytes as u32
            }
            Operation::WaitForCopies(groups) => groups.min(u32::MAX as usize) as u32,
            Operation::Branch(target) => kept.partition_point(|&(line, ..)| line < target) as u32,
            _ => 0,
        };
        let waits = match cost.operation {
            Operation::Branch(target) => target <= line,
            Operation::Access { store, .. } => store,
            operation => operation == Operation::Barrier,
        };
        Instruction {
            cycles: 2,
            sets: if counters.global_load_requests > 0 { GLOBAL_SCOREBOARD } else { 0 },
            waits: if waits { GLOBAL_SCOREBOARD } else { 0 },
            ..Instruction::new(unit, line, operand)
        }
    };
    kept.iter().map(instruction).collect()
}

fn is_merged_away(Cost { counters, operation, .. }: &Cost) -> bool {
    matches!(operation, Operation::Access { .. })
        && counters.shared_load_requests > 0
        && counters.merged_shared_load_requests == 0
}

fn unit_of(cost: &Cost) -> Option<Unit> {
    Some(match cost.operation {
        Operation::Move => return None,
        _ if is_merged_away(cost) => return None,
        Operation::Integer => Unit::Integer,
        Operation::Float => Unit::Float,
        Operation::Half => Unit::Half,
        Operation::Double => Unit::Double,
        Operation::Mma { .. } | Operation::Wgmma => Unit::Tensor,
        Operation::Access { .. } | Operation::Fragment | Operation::Atomic => Unit::Memory,
        Operation::Local { .. } => Unit::Local,
        Operation::Shuffle => Unit::Shuffle,
        Operation::Copy => Unit::Copy,
        Operation::CommitCopies => Unit::CommitCopies,
        Operation::WaitForCopies(_) => Unit::WaitForCopies,
        Operation::BulkCopy => Unit::BulkCopy,
        Operation::WaitForMbarrier => Unit::WaitForMbarrier,
        Operation::Barrier => Unit::Barrier,
        Operation::Branch(_) => Unit::Branch,
    })
}
