//! TMA stores. The bytes are copied immediately, but the source stays in use until the thread that
//! issued the store has waited for its reads, and the destination until it has waited for the whole
//! store.

use std::collections::{BTreeMap, VecDeque};

use super::async_proxy::check_async_read;
use super::core::Core;
use super::faults::{AddressError, FindingText};
use super::step::{Executed, Step, Stop};
use super::storage::Cell;
use super::tma::{PIECE, Transfer, count_transfer, read_transfer};
use crate::sim::finding::FindingKind;
use crate::sim::lanes_of;
use crate::sim::program::BulkCopy;
use crate::sim::sanitizer::{Agent, Kind, Stamp};

/// Older pieces than this stay in flight permanently.
const MAX_IN_FLIGHT: usize = 1 << 20;

/// One thread's stores.
struct StoreQueue {
    /// Each group's reads are a batch of this agent's work.
    reader: Agent,
    committed_groups: u32,
    /// The latest read, and its address.
    latest_read: Option<(Stamp, u64)>,
    /// The group of each piece in flight, and its offset in the overlay. Oldest first.
    writes: VecDeque<(u32, usize)>,
}

/// By thread.
#[derive(Default)]
pub struct BulkStores(BTreeMap<usize, StoreQueue>);

impl BulkStores {
    pub fn store(&mut self, core: &mut Core<'_>, step: Step<'_>, copy: &BulkCopy) -> Executed {
        for lane in lanes_of(step.lanes) {
            let step = Step { lanes: 1 << lane, ..step };
            let transfer = read_transfer(core, step, copy)?;
            let Core { remote_accesses: remote, order, reporter, .. } = core;
            remote.check_address(step, transfer.shared, copy.shared.space, order, reporter)?;
            if transfer.coordinates.iter().any(|&index| index < 0) {
                let message = format!(
                    "this TMA store has a negative coordinate: its box starts at {:?}",
                    transfer.coordinates
                );
                let help = "use coordinates of 0 or more: a TMA store may extend past the end of the tensor, but cannot start before it";
                return Err(core.reporter.stop(step, FindingKind::OutOfBounds, message, help));
            }
            let bytes = transfer.map.box_bytes();
            if core.grid.find_shared(transfer.shared, bytes).is_none() {
                let error = AddressError::OutOfBounds;
                core.report_address(step, lane, error, transfer.shared, bytes as usize, Kind::Read);
                return Err(Stop);
            }
            self.start(core, step, lane, &transfer);
            count_transfer(core, step, &transfer, true);
        }
        Ok(())
    }

    fn start(&mut self, core: &mut Core<'_>, step: Step<'_>, lane: usize, transfer: &Transfer) {
        let thread = step.thread(lane);
        let mut queue = self.0.remove(&thread).unwrap_or_else(|| StoreQueue {
            reader: core.order.new_agent(),
            committed_groups: 0,
            latest_read: None,
            writes: VecDeque::new(),
        });
        let time = core.order.time_of_batch(queue.reader, queue.committed_groups);
        let [read, write] = [time, Stamp::IN_FLIGHT].map(|time| Stamp::new(time, step.pc, thread));
        let mut cleared = Stamp::default();
        for (from, global) in transfer.pieces() {
            // The card writes the whole of a piece, even if the tensor's row ends inside it.
            let Some((to, _)) = global else { continue };
            let Some(source @ Cell::Shared(offset)) =
                core.locate(step, lane, from, PIECE, Kind::Read)
            else {
                continue;
            };
            check_async_read(core, read, thread..thread + 1, from, offset, &mut cleared);
            core.async_reads.record_store(offset, read);
            queue.latest_read = Some((read, transfer.shared));

            let value = core.storage.peek(source, PIECE, step.pc);
            if let Some(cell @ Cell::Overlay(offset)) =
                core.locate(step, lane, to, PIECE, Kind::Write)
            {
                core.write_cell(write, to, cell, PIECE, value, Kind::Write);
                if queue.writes.len() == MAX_IN_FLIGHT {
                    queue.writes.pop_front();
                }
                queue.writes.push_back((queue.committed_groups, offset));
            }
        }
        self.0.insert(thread, queue);
    }

    pub fn commit(&mut self, step: Step<'_>) {
        for lane in lanes_of(step.lanes) {
            self.0.entry(step.thread(lane)).and_modify(|queue| queue.committed_groups += 1);
        }
    }

    pub fn wait(&mut self, core: &mut Core<'_>, step: Step<'_>, pending: u32, reads_only: bool) {
        for lane in lanes_of(step.lanes) {
            let Some(queue) = self.0.get_mut(&step.thread(lane)) else { continue };
            let groups = queue.committed_groups.saturating_sub(pending);
            core.order.await_batches(step.warp, 1 << lane, queue.reader, groups);
            if !reads_only {
                let completed = queue.writes.partition_point(|&(group, _)| group < groups);
                let shadow = core.storage.global_shadow();
                for (_, offset) in queue.writes.drain(..completed) {
                    shadow.complete_copy(offset, PIECE, step.thread(lane), core.order.now);
                }
            }
        }
    }

    /// To be called when all threads have exited, and their shared memory goes to other blocks.
    pub fn check_have_read(&mut self, core: &mut Core<'_>) {
        let grid = core.grid;
        for (thread, queue) in std::mem::take(&mut self.0) {
            if let Some((read, address)) = queue.latest_read
                && !core.order.happens_before(read, thread)
            {
                core.reporter.report(FindingKind::Race, read.pc(), thread, None, || FindingText {
                    message: format!("the block may exit while this TMA store is still reading from {}", grid.describe(address)),
                    help: "make the thread that issued the store execute cp.async.bulk.commit_group and cp.async.bulk.wait_group.read 0 before it exits",
                    ..FindingText::default()
                });
            }
        }
    }
}
