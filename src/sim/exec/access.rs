//! One thread's read or write of one generic address, with every check.

use super::block::{Block, Step};
use super::faults::AddressError;
use super::grid::Grid;
use super::layout::{owner_of, window_of};
use crate::sim::memory::{Buffer, LOCAL_SLOT, SHARED_SLOT, slot_of, start_of};
use crate::sim::sanitizer::{Kind, Stamp, UNWRITTEN, Value};
use crate::sim::segments::Segments;

/// Where an address lies: which memory, and the offset in its storage.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Shared(usize),
    Local(usize),
    Overlay(usize),
    Untracked(&'a Buffer, usize),
}

/// The storage offset of `bytes` bytes at `offset`, if they lie within one variable.
pub fn find_in(segments: &Segments, offset: u64, bytes: u64) -> Option<usize> {
    let segment = segments.nearest(offset)?;
    let inside = offset.checked_sub(segment.address)?;
    (inside.checked_add(bytes)? <= segment.bytes).then_some((segment.storage + inside) as usize)
}

impl Grid<'_> {
    /// Like `find_in`, for a generic address in any block of the cluster.
    #[inline(always)]
    pub fn find_shared(&self, address: u64, bytes: u64) -> Option<usize> {
        if !self.layout.has_peers() {
            return find_in(&self.shared, address.wrapping_sub(window_of(0)), bytes);
        }
        let rank = Some(owner_of(address)).filter(|&rank| rank < self.layout.blocks)?;
        let within = find_in(&self.shared, address.wrapping_sub(window_of(rank)), bytes)?;
        Some(rank * self.shared.storage_bytes() as usize + within)
    }
}

impl<'a> Block<'a> {
    pub fn untracked_buffer(&self, slot: u64) -> Option<&'a Buffer> {
        self.grid
            .memory
            .buffers
            .get(&slot)
            .filter(|buffer| buffer.untracked && !self.wrote_untracked_buffer)
    }

    /// Reports a bad address, and returns `None` for it.
    pub fn locate(
        &mut self,
        step: Step<'_>,
        lane: usize,
        address: u64,
        width: usize,
        kind: Kind,
    ) -> Option<Cell<'a>> {
        let slot = slot_of(address);
        let offset = address.wrapping_sub(start_of(slot));
        let cell = match slot {
            SHARED_SLOT => self.grid.find_shared(address, width as u64).map(Cell::Shared),
            LOCAL_SLOT => {
                let frame = step.thread(lane) * self.program.local.storage_bytes() as usize;
                find_in(&self.program.local, offset, width as u64)
                    .map(|storage| Cell::Local(frame + storage))
            }
            _ => self.locate_global(address, offset as usize, width, kind),
        };
        let error = match cell {
            _ if !address.is_multiple_of(width.next_power_of_two() as u64) => {
                AddressError::Misaligned
            }
            None => AddressError::OutOfBounds,
            Some(_) => return cell,
        };
        self.report_address_error(step, lane, error, address, width, kind);
        None
    }

    fn locate_global(
        &mut self,
        address: u64,
        offset: usize,
        width: usize,
        kind: Kind,
    ) -> Option<Cell<'a>> {
        let slot = slot_of(address);
        let buffer = self.grid.memory.buffers.get(&slot)?;
        if offset.checked_add(width)? > buffer.bytes.len() || (kind.writes() && buffer.read_only) {
            return None;
        }
        self.wrote_untracked_buffer |= buffer.untracked && kind.writes();
        let is_untracked = buffer.untracked && !self.wrote_untracked_buffer;
        if let Some(usage) = buffer.usage() {
            // The reads that go through the overlay are marked when it is merged.
            for (marks, applies) in [(&usage.read, is_untracked), (&usage.atomic, kind.is_atomic())]
            {
                if applies {
                    marks.mark([offset], width);
                }
            }
        }
        Some(match is_untracked {
            true => Cell::Untracked(buffer, offset),
            false => {
                let offset = self.overlay.offset_of(address, buffer, offset);
                if kind != Kind::Write {
                    self.overlay.mark_read(offset, width);
                }
                Cell::Overlay(offset)
            }
        })
    }

    /// Returns the value in `cell` without recording a read.
    #[inline]
    pub fn peek(&self, cell: Cell<'_>, width: usize, pc: u32) -> Value {
        let mut value = match cell {
            Cell::Shared(offset) => self.shared.get(offset, width),
            Cell::Local(offset) => self.local.get(offset, width),
            Cell::Overlay(offset) => self.overlay.region.get(offset, width),
            Cell::Untracked(buffer, offset) => Value::read_from(&buffer.bytes, offset, width),
        };
        if value.origin == UNWRITTEN {
            value.origin = pc;
        }
        value
    }

    /// Lets a finding about the poison in `value` name the buffer that it came from.
    pub fn remember_if_unwritten(&mut self, step: Step<'_>, address: u64, value: Value) {
        if value.poison != 0 {
            self.unwritten_reads.entry(step.pc).or_insert(address);
        }
    }

    /// After a bad address the read returns zero and the kernel continues, so that one run can show
    /// several faults.
    pub fn read(
        &mut self,
        step: Step<'_>,
        lane: usize,
        address: u64,
        width: usize,
        kind: Kind,
    ) -> Value {
        let Some(cell) = self.locate(step, lane, address, width, kind) else {
            return Value::default();
        };
        let value = self.peek(cell, width, step.pc);
        let (shadow, offset) = match cell {
            Cell::Shared(offset) => (&mut self.shared_shadow, offset),
            Cell::Overlay(offset) => {
                self.remember_if_unwritten(step, address, value);
                (&mut self.overlay.shadow, offset)
            }
            Cell::Local(_) | Cell::Untracked(..) => return value,
        };
        let stamp = Stamp::new(self.order.now, step.pc, step.thread(lane));
        if let Some(earlier) = shadow.access(offset, width, stamp, kind, 0, &self.order) {
            self.report_race(address, (stamp, kind), earlier);
        }
        value
    }

    pub fn write(
        &mut self,
        step: Step<'_>,
        lane: usize,
        address: u64,
        width: usize,
        value: Value,
        kind: Kind,
    ) {
        if let Some(cell) = self.locate(step, lane, address, width, kind) {
            self.write_cell(
                Stamp::new(self.order.now, step.pc, step.thread(lane)),
                address,
                cell,
                width,
                value,
                kind,
            );
        }
    }

    pub fn write_cell(
        &mut self,
        stamp: Stamp,
        address: u64,
        cell: Cell<'_>,
        width: usize,
        mut value: Value,
        kind: Kind,
    ) {
        let (region, shadow, offset) = match cell {
            Cell::Local(offset) => return self.local.set(offset, width, value),
            Cell::Shared(offset) => {
                if let Some(read) = self.async_reads.unfinished(offset, stamp.thread(), &self.order)
                {
                    self.report_race(address, (stamp, kind), (read, Kind::Read));
                }
                (&mut self.shared, &mut self.shared_shadow, offset)
            }
            Cell::Overlay(offset) => {
                if value.poison != 0 {
                    self.report_poison(
                        stamp.pc(),
                        stamp.thread(),
                        value.origin,
                        "the value stored to global memory",
                    );
                    self.overlay.mark_poisoned(offset, std::mem::take(&mut value.poison));
                }
                self.overlay.mark_written(offset, width);
                (&mut self.overlay.region, &mut self.overlay.shadow, offset)
            }
            Cell::Untracked(..) => {
                unreachable!("locating a write makes every buffer tracked")
            }
        };
        let changed = region.get(offset, width).differences(value);
        region.set(offset, width, value);
        if let Some(earlier) = shadow.access(offset, width, stamp, kind, changed, &self.order) {
            self.report_race(address, (stamp, kind), earlier);
        }
    }
}
