//! TMA stores. The bytes are copied immediately, but the source stays in use until the thread that
//! issued the store has waited for its reads, and the destination until it has waited for the whole
//! store.

use std::collections::VecDeque;

use super::access::Cell;
use super::block::{Block, Step, Stop};
use super::faults::{AddressError, FindingText};
use super::tma::{PIECE, Transfer};
use crate::sim::finding::FindingKind;
use crate::sim::lanes_of;
use crate::sim::program::BulkCopy;
use crate::sim::sanitizer::{Agent, Kind, Stamp};

/// Older pieces than this stay in flight permanently.
const MAX_IN_FLIGHT: usize = 1 << 20;

/// One thread's stores.
pub struct StoreQueue {
    /// Each group's reads are a batch of this agent's work.
    reader: Agent,
    committed_groups: u32,
    /// The latest read, and its address.
    latest_read: Option<(Stamp, u64)>,
    /// The group of each piece in flight, and its offset in the overlay. Oldest first.
    writes: VecDeque<(u32, usize)>,
}

impl<'a> Block<'a> {
    pub fn store_bulk(&mut self, step: Step<'a>, copy: &BulkCopy) -> Result<(), Stop> {
        for lane in lanes_of(step.lanes) {
            let step = Step { lanes: 1 << lane, ..step };
            let transfer = self.transfer(step, copy)?;
            self.check_cluster_address(step, transfer.shared, copy.shared.space)?;
            if transfer.coordinates.iter().any(|&index| index < 0) {
                let message = format!(
                    "this TMA store has a negative coordinate: its box starts at {:?}",
                    transfer.coordinates
                );
                let help = "use coordinates of 0 or more: a TMA store may extend past the end of the tensor, but cannot start before it";
                return Err(self.stop(step, FindingKind::OutOfBounds, message, help));
            }
            let bytes = transfer.map.box_bytes();
            if self.grid.find_shared(transfer.shared, bytes).is_none() {
                self.report_address_error(
                    step,
                    lane,
                    AddressError::OutOfBounds,
                    transfer.shared,
                    bytes as usize,
                    Kind::Read,
                );
                return Err(Stop);
            }
            self.start_store(step, lane, &transfer);
            self.count_transfer(step, &transfer, true);
        }
        Ok(())
    }

    fn start_store(&mut self, step: Step<'_>, lane: usize, transfer: &Transfer) {
        let thread = step.thread(lane);
        let mut queue = self.stores.remove(&thread).unwrap_or_else(|| StoreQueue {
            reader: self.order.new_agent(),
            committed_groups: 0,
            latest_read: None,
            writes: VecDeque::new(),
        });
        let time = self.order.time_of_batch(queue.reader, queue.committed_groups);
        let [read, write] = [time, Stamp::IN_FLIGHT].map(|time| Stamp::new(time, step.pc, thread));
        let mut cleared = Stamp::default();
        for (from, global) in transfer.pieces() {
            // The card writes the whole of a piece, even if the tensor's row ends inside it.
            let Some((to, _)) = global else { continue };
            let Some(source @ Cell::Shared(offset)) =
                self.locate(step, lane, from, PIECE, Kind::Read)
            else {
                continue;
            };
            self.check_async_read(read, thread..thread + 1, from, offset, &mut cleared);
            self.async_reads.record_store(offset, read);
            queue.latest_read = Some((read, transfer.shared));

            let value = self.peek(source, PIECE, step.pc);
            if let Some(cell @ Cell::Overlay(offset)) =
                self.locate(step, lane, to, PIECE, Kind::Write)
            {
                self.write_cell(write, to, cell, PIECE, value, Kind::Write);
                if queue.writes.len() == MAX_IN_FLIGHT {
                    queue.writes.pop_front();
                }
                queue.writes.push_back((queue.committed_groups, offset));
            }
        }
        self.stores.insert(thread, queue);
    }

    pub fn commit_stores(&mut self, step: Step<'_>) {
        for lane in lanes_of(step.lanes) {
            self.stores.entry(step.thread(lane)).and_modify(|queue| queue.committed_groups += 1);
        }
    }

    pub fn wait_for_stores(&mut self, step: Step<'_>, pending: u32, reads_only: bool) {
        for lane in lanes_of(step.lanes) {
            let Some(queue) = self.stores.get_mut(&step.thread(lane)) else { continue };
            let groups = queue.committed_groups.saturating_sub(pending);
            self.order.await_batches(step.warp, 1 << lane, queue.reader, groups);
            if !reads_only {
                let completed = queue.writes.partition_point(|&(group, _)| group < groups);
                for (_, offset) in queue.writes.drain(..completed) {
                    self.overlay.shadow.complete_copy(
                        offset,
                        PIECE,
                        step.thread(lane),
                        self.order.now,
                    );
                }
            }
        }
    }

    /// To be called when all threads have exited, and their shared memory goes to other blocks.
    pub fn check_stores_have_read(&mut self) {
        let grid = self.grid;
        for (thread, queue) in std::mem::take(&mut self.stores) {
            if let Some((read, address)) = queue.latest_read
                && !self.order.happens_before(read, thread)
            {
                self.report(FindingKind::Race, read.pc(), thread, None, || FindingText {
                    message: format!("the block may exit while this TMA store is still reading from {}", grid.describe(address)),
                    help: "make the thread that issued the store execute cp.async.bulk.commit_group and cp.async.bulk.wait_group.read 0 before it exits",
                    ..FindingText::default()
                });
            }
        }
    }
}
