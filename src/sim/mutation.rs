//! Mutation testing: deletes one synchronisation at a time, to check that the sanitizer detects
//! each deletion and that no kernel synchronises more than it needs to.

use std::mem::{Discriminant, discriminant};

use super::alu::Alu;
use super::program::{Collective, Guard, Instruction, Line, MbarrierOp, Op, Program, ZERO};

/// The instructions of one kind that come from one line. A call into a header can make several.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Synchronization {
    pub line: u32,
    /// The line of the kernel's body that led there.
    pub kernel_line: u32,
    kind: Discriminant<Op>,
}

impl Program {
    pub fn synchronizations(&self) -> Vec<Synchronization> {
        let mut all = Vec::new();
        for found in self.instructions.iter().filter_map(|each| self.synchronization_of(each)) {
            if !all.contains(&found) {
                all.push(found);
            }
        }
        all
    }

    fn synchronization_of(&self, instruction: &Instruction) -> Option<Synchronization> {
        let Line { line, kernel_line, .. } = self.lines[instruction.line as usize];
        let kind = discriminant(&instruction.op);
        instruction.op.synchronizes().then_some(Synchronization { line, kernel_line, kind })
    }

    pub fn delete(&mut self, deleted: Synchronization) {
        // The cause is known, and searching for another takes as long as the run itself.
        self.analysis.suspects_parities = false;
        for pc in 0..self.instructions.len() {
            if self.synchronization_of(&self.instructions[pc]) != Some(deleted) {
                continue;
            }
            let instruction = &mut self.instructions[pc];
            match instruction.op {
                Op::Mbarrier(_, MbarrierOp::Test { .. }) => {
                    instruction.op = Op::Alu(Alu::new(|_| 1))
                }
                _ => instruction.guard = Some(Guard { predicate: ZERO, negated: false }),
            }
        }
    }
}

impl Op {
    fn synchronizes(&self) -> bool {
        matches!(
            self,
            Self::Barrier(_)
                | Self::Collective(
                    Collective::Sync | Collective::WgmmaFence | Collective::WgmmaCommitGroup
                )
                | Self::CommitCopies
                | Self::WaitForCopies(_)
                | Self::WgmmaWaitGroup(_)
                | Self::Mbarrier(..)
                | Self::ArriveAfterCopies { .. }
                | Self::CommitStores
                | Self::WaitForStores { .. }
                | Self::ArriveAtCluster { .. }
                | Self::WaitForCluster
                | Self::Fence { .. }
                | Self::FenceProxy
        )
    }
}
