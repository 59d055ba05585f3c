//! Finds `.shared` instructions that are given a generic address. Only the low 32 bits of an address
//! count there, and in the simulator those are the same for both kinds, so running cannot show it.

use super::analysis::MAX_PASSES;
use crate::sim::alu::Formula;
use crate::sim::program::{Instruction, Op, Register, Space};

/// A bit for each thing that a register may hold.
const OFFSET: u8 = 1;
const GENERIC: u8 = 2;
const UNKNOWN: u8 = 4;

pub fn trap_generic_addresses(instructions: &mut [Instruction], registers: &[Register]) {
    let Some(holds) = contents(instructions, registers) else { return };
    for instruction in instructions {
        if instruction.addresses().any(|(access, base)| {
            matches!(access.space, Space::Shared | Space::SharedCluster)
                && holds[base as usize] == GENERIC
        }) {
            instruction.op = Op::GenericAddressAsShared;
        }
    }
}

/// `None` if the analysis does not converge.
fn contents(instructions: &[Instruction], registers: &[Register]) -> Option<Vec<u8>> {
    let start = |register: &Register| if register.preset.is_some() { OFFSET } else { 0 };
    let mut holds: Vec<_> = registers.iter().map(start).collect();
    for _ in 0..MAX_PASSES {
        let mut changed = false;
        for instruction in instructions {
            let source = |index| instruction.sources.get(index).map(|&at| holds[at as usize]);
            let formula = instruction.formula().map(|(formula, _)| formula);
            let result = match (formula, [0, 1, 2].map(source)) {
                (Some(Formula::SharedToGeneric), _) => GENERIC,
                _ if !matches!(instruction.op, Op::Alu(_)) => OFFSET,
                (Some(Formula::Copy | Formula::Convert { .. }), [Some(only), ..])
                | (Some(Formula::Add), [Some(only), Some(OFFSET), _])
                | (Some(Formula::Add), [Some(OFFSET), Some(only), _])
                | (Some(Formula::MultiplyAdd), [Some(OFFSET), Some(OFFSET), Some(only)]) => only,
                _ if instruction.sources.iter().all(|&at| holds[at as usize] <= OFFSET) => OFFSET,
                _ => UNKNOWN,
            };
            for &target in &instruction.targets {
                changed |= result & !holds[target as usize] != 0;
                holds[target as usize] |= result;
            }
        }
        if !changed {
            return Some(holds);
        }
    }
    None
}
