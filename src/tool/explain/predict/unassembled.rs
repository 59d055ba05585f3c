//! A guess at a kernel's machine code from its PTX, for when there is no disassembler.

use crate::sim::{Cost, OpKind, Work};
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
            OpKind::Access { joined_bytes: bytes, .. } | OpKind::Local { bytes } => bytes as u32,
            OpKind::WaitForCopies(groups) => groups.min(u32::MAX as usize) as u32,
            OpKind::Branch(target) => kept.partition_point(|&(line, ..)| line < target) as u32,
            _ => 0,
        };
        let waits = match cost.operation {
            OpKind::Branch(target) => target <= line,
            OpKind::Access { store, .. } => store,
            operation => operation == OpKind::Barrier,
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
    matches!(operation, OpKind::Access { .. })
        && counters.shared_load_requests > 0
        && counters.merged_shared_load_requests == 0
}

fn unit_of(cost: &Cost) -> Option<Unit> {
    Some(match cost.operation {
        OpKind::Move => return None,
        _ if is_merged_away(cost) => return None,
        OpKind::Integer => Unit::Integer,
        OpKind::Float => Unit::Float,
        OpKind::Half => Unit::Half,
        OpKind::Double => Unit::Double,
        OpKind::Mma { .. } | OpKind::Wgmma => Unit::Tensor,
        OpKind::Access { .. } | OpKind::Fragment | OpKind::Atomic => Unit::Memory,
        OpKind::Local { .. } => Unit::Local,
        OpKind::Shuffle => Unit::Shuffle,
        OpKind::Copy => Unit::Copy,
        OpKind::CommitCopies => Unit::CommitCopies,
        OpKind::WaitForCopies(_) => Unit::WaitForCopies,
        OpKind::BulkCopy => Unit::BulkCopy,
        OpKind::WaitForMbarrier => Unit::WaitForMbarrier,
        OpKind::Barrier => Unit::Barrier,
        OpKind::Branch(_) => Unit::Branch,
    })
}
