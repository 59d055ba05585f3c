//! Lowers `cp.async.bulk`: TMA's loads and stores, and the waits for its stores.

use super::memory::take_space;
use super::operands::{U32, U64, exactly, members};
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::program::{BulkCopy, Op, Space, ZERO};
use crate::sim::syntax::Operand;

const RANKS: [&str; 5] = ["1d", "2d", "3d", "4d", "5d"];

impl<'a> Lowerer<'a> {
    pub(super) fn bulk(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        match (modifiers.take_any(&["commit_group", "wait_group"]), operands) {
            (Some("commit_group"), []) => self.emit(Op::CommitStores, [], []),
            (Some("wait_group"), &[Operand::Integer(pending @ 0..1024)]) => {
                let (pending, reads_only) = (pending as u32, modifiers.take("read"));
                self.emit(Op::WaitForStores { pending, reads_only }, [], [])
            }
            (None, _) => self.bulk_copy(modifiers, operands)?,
            _ => return Err(Refusal::Unsupported),
        }
        Ok(())
    }

    fn bulk_copy(&mut self, modifiers: &mut Modifiers<'_>, operands: &[Operand<'a>]) -> Lowered {
        let mut rank = None;
        if modifiers.take("tensor") {
            modifiers.take("tile");
            let index = modifiers.take_with(|name| RANKS.iter().position(|&rank| rank == name));
            rank = Some(index.ok_or(Refusal::Unsupported)? + 1);
        }
        // The destination's space comes first.
        let (shared_space, loads) = match [take_space(modifiers), take_space(modifiers)] {
            [space @ (Space::Shared | Space::SharedCluster), Space::Global] => (space, true),
            [Space::Global, Space::Shared] => (Space::Shared, false),
            _ => return Err(Refusal::Unsupported),
        };
        if !modifiers.take(if loads { "mbarrier::complete_tx::bytes" } else { "bulk_group" }) {
            return Err(Refusal::Unsupported);
        }
        let multicast = loads && modifiers.take("multicast::cluster");
        let has_cache_policy = modifiers.take("L2::cache_hint");
        if !modifiers.is_empty() {
            return Err(Refusal::Unsupported);
        }

        let mut operands = operands.iter();
        let mut next =
            || operands.next().ok_or_else(|| Refusal::Malformed("has too few operands".into()));
        let (to, from) = (next()?, next()?);
        let (shared, global) = if loads { (to, from) } else { (from, to) };
        let (shared_base, shared) = self.address(shared, shared_space, U32, 16)?;
        let ((global_base, global), extent) = match (rank, global) {
            (None, _) => {
                (self.address(global, Space::Global, U32, 16)?, vec![self.source(next()?, U32)?])
            }
            (Some(rank), Operand::Address(tensor)) => {
                let [map, coordinates] = exactly(tensor)?;
                if members(coordinates).len() != rank {
                    return Err(Refusal::Malformed(format!("needs {rank} coordinates")));
                }
                let map = Operand::Address(vec![map.clone()]);
                (
                    self.address(&map, Space::Generic, U64, 8)?,
                    self.sources(members(coordinates), U32)?,
                )
            }
            _ => return Err(Refusal::Malformed("needs a [tensor map, {coordinates}]".into())),
        };
        let (barrier_base, barrier) =
            loads.then(|| self.address(next()?, shared_space, U64, 8)).transpose()?.unzip();
        let mask = if multicast { self.source(next()?, U32)? } else { ZERO };
        if operands.len() > usize::from(has_cache_policy) {
            return Err(Refusal::Malformed("has too many operands".into()));
        }

        let copy = Box::new(BulkCopy { shared, global, barrier, multicast, rank });
        let sources =
            [&[shared_base, global_base, barrier_base.unwrap_or(ZERO), mask], &extent[..]].concat();
        self.emit(if loads { Op::LoadBulk(copy) } else { Op::StoreBulk(copy) }, [], sources);
        Ok(())
    }
}
