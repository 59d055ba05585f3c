//! In a kernel of Thrust or CUB, tells the faults of the user's lambda or functor from what the
//! library does on purpose.

use super::Reporter;
use crate::sim::alu::Alu;
use crate::sim::exec::grid::Grid;
use crate::sim::exec::registers::Registers;
use crate::sim::exec::step::Step;
use crate::sim::memory::{SHARED_SLOT, slot_of};
use crate::sim::program::{Instruction, Op, Ordering, Program, Space};

/// A struct's padding is shorter than this.
const MIN_UNFILLED_BYTES: u64 = 16;

impl Program {
    /// Whether the instruction is from the user's code, given that the kernel is a library's.
    fn is_users(&self, instruction: &Instruction) -> bool {
        self.line_of(instruction).file.as_deref() != self.source_file()
    }

    /// Whether the library's blocks pass data to each other, as in a scan. They do so in ways that
    /// the sanitizer cannot follow, and give the user's operator values that are then discarded.
    pub fn library_orders_blocks(&self) -> bool {
        let is_global_flag = |instruction: &Instruction| {
            instruction.accesses().any(|(access, ..)| {
                access.ordering != Ordering::Plain && access.space != Space::Shared
            })
        };
        self.instructions.iter().any(|each| {
            (matches!(each.op, Op::Fence { .. }) || is_global_flag(each)) && !self.is_users(each)
        })
    }
}

impl Grid<'_> {
    /// True for the whole of a kernel that is not a library's.
    pub fn is_users(&self, pc: u32) -> bool {
        let instruction = self.program.instructions.get(pc as usize);
        !self.options.is_library || instruction.is_some_and(|each| self.program.is_users(each))
    }

    pub fn excuses_race(&self, address: u64, pcs: [u32; 2]) -> bool {
        self.options.is_library
            && (slot_of(address) == SHARED_SLOT || !pcs.into_iter().any(|pc| self.is_users(pc)))
    }

    /// A compaction in place overwrites what earlier blocks have read, and may do both with the
    /// user's `operator=`.
    pub fn excuses_race_across_blocks(&self, pcs: [u32; 2], earlier_writes: bool) -> bool {
        self.library_orders_blocks
            && !(earlier_writes && pcs.into_iter().all(|pc| self.is_users(pc)))
    }

    /// Whether `pc` only stores what `origin` loaded from `address`, which may be a struct's padding.
    pub fn may_copy_padding(&self, pc: u32, origin: u32, address: u64) -> bool {
        let [store, load] = [pc, origin].map(|pc| &self.program.instructions[pc as usize].op);
        let is_filled_nearby = |(_, bytes, offset): (_, u64, i64)| {
            let length = MIN_UNFILLED_BYTES.min(bytes);
            let start = address - (offset as u64 + length).saturating_sub(bytes);
            self.memory
                .unwritten_in(start, length as usize)
                .is_ok_and(|count| count < length as usize)
        };
        matches!((store, load), (Op::Store(_), Op::Load(_)))
            && self.owner(address).is_some_and(is_filled_nearby)
    }

    /// Where to report that `pc` depends on unwritten global memory that `origin` read.
    pub fn site_of_poison(&self, pc: u32, origin: u32) -> u32 {
        match [pc, origin].map(|pc| self.is_users(pc)) {
            [false, true] => origin,
            [true, false] if self.library_orders_blocks => origin,
            _ => pc,
        }
    }
}

impl Reporter<'_> {
    /// Poison that the user's code computes with, and does not merely copy, becomes the user's.
    #[cold]
    pub fn track_poison_in_library(&mut self, step: Step<'_>, alu: &Alu, file: &mut Registers) {
        let grid = self.grid;
        let origin = file.origin_mut(step.instruction.targets[0]);
        if !alu.moves_bits
            && let Some(&address) = self.unwritten_reads.get(origin)
            && grid.is_users(step.pc)
            && (grid.is_users(*origin) || !grid.library_orders_blocks)
            && !matches!(grid.program.instructions[*origin as usize].op, Op::Alu(_))
        {
            self.unwritten_reads.entry(step.pc).or_insert(address);
            *origin = step.pc;
        }
    }
}
