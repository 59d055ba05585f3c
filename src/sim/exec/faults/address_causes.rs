//! Works out why an address is out of bounds, from the registers that it was computed from.

use super::FindingText;
use crate::sim::alu::Formula;
use crate::sim::dataflow::Dataflow;
use crate::sim::exec::grid::Grid;
use crate::sim::exec::registers::Registers;
use crate::sim::exec::storage::find_in;
use crate::sim::memory::{LOCAL_SLOT, slot_of};
use crate::sim::program::{Instruction, Preset, Reg, Space};
use crate::sim::types::Type;

/// An unsigned index this close to 2^32 has gone below zero.
const JUST_BELOW_ZERO: std::ops::Range<i32> = -(1 << 24)..0;

pub struct BadAddress<'a> {
    pub grid: &'a Grid<'a>,
    pub instruction: &'a Instruction,
    pub registers: &'a Registers,
    pub lane: usize,
    pub address: u64,
}

impl BadAddress<'_> {
    /// `access` is like "this thread reads 4 bytes".
    pub fn cause(&self, access: &str) -> Option<FindingText> {
        let flow = self.grid.program.dataflow();
        let (message, help) = self.instruction.addresses().find_map(|(operand, base)| {
            match operand.space {
                Space::Generic if self.is_shared_offset(base, &flow) => Some((
                    format!("{access} at an offset into shared memory, but the instruction has no .shared, so it needs a generic address"),
                    "add .shared to the instruction, or pass it the pointer itself, without __cvta_generic_to_shared()",
                )),
                Space::Generic | Space::Global => self.overflow(access, base, &flow),
                _ => None,
            }
        })?;
        Some(FindingText { message, help, ..FindingText::default() })
    }

    fn is_shared_offset(&self, base: Reg, flow: &Dataflow<'_>) -> bool {
        let mut presets = self.grid.program.presets_of(flow.inputs(base));
        slot_of(self.address) == 0
            && presets.any(|preset| matches!(preset, Preset::SharedAddress(_)))
            && find_in(&self.grid.shared, self.address, 1).is_some()
    }

    fn value(&self, register: Reg) -> u64 {
        self.registers.row(register)[self.lane]
    }

    fn bits(&self, register: Reg) -> u32 {
        self.grid.program.registers[register as usize].ty.bits()
    }

    fn overflow(
        &self,
        access: &str,
        base: Reg,
        flow: &Dataflow<'_>,
    ) -> Option<(String, &'static str)> {
        let mut wide = flow.inputs(base);
        wide.retain(|&register| self.bits(register) == 64);
        let (pointer, name) = wide.iter().rev().find_map(|&register| {
            let address = self.grid.memory.translate(self.value(register));
            let (name, bytes, offset) = self.grid.owner(address)?;
            (slot_of(address) > LOCAL_SLOT && (0..bytes as i64).contains(&offset))
                .then(|| (self.value(register), name))
        })?;
        let distance = self.grid.memory.untranslate(self.address).wrapping_sub(pointer) as i64;

        let widenings = wide.iter().flat_map(|&register| flow.writers(register));
        let mut indexes = widenings.flat_map(|writer| {
            let ty = writer.formula().map(|(_, ty)| ty).filter(|ty| ty.bits() == 32);
            writer.sources.iter().filter_map(move |&source| Some((source, ty?)))
        });
        indexes.find_map(|(index, ty)| {
            let (value, is_signed) = (self.value(index) as i32, ty == Type::Signed(32));
            let because = format!("{access} outside {name}, because its index");
            if let Some(sum) = self.overflow_behind(index, is_signed, flow) {
                let help = "compute the index in 64 bits: cast an operand to size_t before the multiplication, as in `(size_t)row * width + col`";
                return Some((format!("{because} overflows 32 bits: {sum}"), help));
            }
            (!is_signed && JUST_BELOW_ZERO.contains(&value) && distance > i32::MAX.into()).then(|| (
                format!("{because} is {value}, which as an unsigned int overflows to {}", value as u32),
                "check the index before subtracting from it: threadIdx and blockIdx are unsigned, so an expression with them is never below zero",
            ))
        })
    }

    /// A step on the way to `index` whose result does not fit.
    fn overflow_behind(&self, index: Reg, is_signed: bool, flow: &Dataflow<'_>) -> Option<String> {
        // A hash overflows on purpose, but is then masked or divided into its range.
        let is_negative = is_signed && (self.value(index) as i32) < 0;
        let steps = flow.slice([index], |writer| {
            writer.sources_if(match writer.formula() {
                Some((Formula::Divide, ty)) => is_negative && ty == Type::Signed(32),
                Some((Formula::Copy, _)) => true,
                other => other.is_some_and(|(_, ty)| ty.bits() == 32 && !ty.is_float()),
            })
        });
        let highest = if is_signed { i32::MAX.into() } else { i64::from(u32::MAX) };
        let steps = steps.into_iter().filter(|&register| self.bits(register) == 32);
        steps.flat_map(|register| flow.writers(register)).find_map(|writer| {
            let (exact, text) = self.exact_result(writer)?;
            let is_current = exact as u32 == self.value(writer.targets[0]) as u32;
            (is_current && !(i32::MIN.into()..=highest).contains(&exact))
                .then(|| format!("{text} is {exact}"))
        })
    }

    /// nvcc writes `.s32` for unsigned arithmetic too, and adds -1 where the source subtracts 1.
    fn exact_result(&self, writer: &Instruction) -> Option<(i64, String)> {
        let (formula, _) = writer.formula().filter(|(_, ty)| !ty.is_float())?;
        let operand = |index| writer.sources.get(index).map_or(0, |&at| self.value(at) as i32);
        let [mut a, b, c] = [0, 1, 2].map(operand);
        if formula == Formula::Add && writer.sources[0] == writer.targets[0] {
            a = a.wrapping_sub(b);
        }
        let [a, b, c] = [a, b, c].map(i64::from);
        Some(match formula {
            Formula::Add => (a + b, format!("{a} + {b}")),
            Formula::Subtract => (a - b, format!("{a} - {b}")),
            Formula::MultiplyAdd if c == 0 => (a * b, format!("{a} * {b}")),
            Formula::MultiplyAdd => (a * b + c, format!("{a} * {b} + {c}")),
            Formula::ShiftLeft if (0..32).contains(&b) => (a << b, format!("{a} * {}", 1_i64 << b)),
            _ => return None,
        })
    }
}
