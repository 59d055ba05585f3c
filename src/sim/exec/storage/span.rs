//! The common case of a warp's access, checked once for all its lanes: aligned, and within one
//! shared variable or one buffer that nothing writes.

use super::{Storage, find_in};
use crate::sim::exec::registers::Registers;
use crate::sim::exec::step::Step;
use crate::sim::memory::{SHARED_SLOT, slot_of, start_of};
use crate::sim::program::Access;
use crate::sim::sanitizer::{Order, Reads, Stamp, Value};
use crate::sim::{Lanes, WARP_SIZE, lanes_of};

/// Where each lane's bytes are.
pub struct Span<'a> {
    /// `None` for shared memory.
    buffer: Option<&'a [u8]>,
    /// Inactive lanes repeat an active lane's offset, so that loops need no branch.
    offsets: [u32; WARP_SIZE],
}

impl<'a> Storage<'a> {
    /// Records a plain read and returns its span, if no lane can fault, race or read poison.
    #[inline(always)]
    pub fn read_together(
        &mut self,
        step: Step<'_>,
        addresses: &Lanes,
        width: usize,
        order: &Order,
    ) -> Option<Span<'a>> {
        let first = addresses[step.lanes.trailing_zeros() as usize % WARP_SIZE];
        let (slot, start) = (slot_of(first), start_of(slot_of(first)));
        let mut bits = addresses.iter().fold(0, |bits, address| bits | address.wrapping_sub(start));
        let mut offsets = [0; WARP_SIZE];
        offsets.iter_mut().zip(addresses).for_each(|(offset, &address)| *offset = address as u32);
        if step.lanes != u32::MAX {
            bits = lanes_of(step.lanes)
                .fold(0, |bits, lane| bits | addresses[lane].wrapping_sub(start));
            lanes_of(!step.lanes).for_each(|inactive| offsets[inactive] = first as u32);
        }
        if bits & (width as u64 - 1) != 0 || bits > i32::MAX as u64 {
            return None;
        }
        let highest =
            offsets.iter().fold(0, |highest, &offset| highest.max(offset as i32)) as usize;
        if slot != SHARED_SLOT {
            let buffer = self.untracked_buffer(slot)?;
            let bytes = buffer.bytes.get(..highest + width)?;
            if let Some(usage) = buffer.usage() {
                usage.read.mark_warp(&offsets, width);
            }
            return Some(Span { buffer: Some(bytes), offsets });
        }

        // The fast path relies on `Order::floor`, which no barrier raises in a cluster.
        if self.grid.layout.has_peers() {
            return None;
        }
        let lowest =
            offsets.iter().fold(i32::MAX, |lowest, &offset| lowest.min(offset as i32)) as usize;
        let extent = highest + width - lowest;
        let storage = find_in(&self.grid.shared, lowest as u64, extent as u64)?;
        offsets.iter_mut().for_each(|offset| *offset = *offset - lowest as u32 + storage as u32);
        let stamp = Stamp::new(order.now, step.pc, step.thread(0));
        let reads = Reads { stamp, lanes: step.lanes, width, offsets };
        (self.own.shared.is_written(&offsets, width)
            && self.own.shared_shadow.read_settled(reads, storage..storage + extent, order))
        .then_some(Span { buffer: None, offsets })
    }

    #[inline(always)]
    fn bytes_of<'s>(&'s self, span: &Span<'s>) -> &'s [u8] {
        span.buffer.unwrap_or(&self.own.shared.bytes)
    }

    #[inline(always)]
    pub fn value_in(&self, span: &Span<'_>, lane: usize, width: usize) -> Value {
        Value::read_from(self.bytes_of(span), span.offsets[lane] as usize, width)
    }

    /// Loads the step's targets from `span`.
    #[inline(always)]
    pub fn load_span(
        &self,
        step: Step<'_>,
        span: &Span<'_>,
        access: &Access,
        registers: &mut Registers,
        scratch: &mut Box<Lanes>,
    ) {
        #[inline(always)]
        fn gather<const N: usize>(from: &[u8], offsets: &[u32; WARP_SIZE], row: &mut Lanes) {
            // Indexing by element needs only one bounds check for each lane.
            let elements = from.as_chunks::<N>().0;
            for (value, &offset) in row.iter_mut().zip(offsets) {
                let mut wide = [0; 8];
                wide[..N].copy_from_slice(&elements[offset as usize / N]);
                *value = u64::from_le_bytes(wide);
            }
        }
        let (bytes, memory) = (access.element.bytes(), self.bytes_of(span));

        for (index, &target) in step.instruction.targets.iter().enumerate() {
            let (from, row) = (&memory[index * bytes..], &mut **scratch);
            match bytes {
                1 => gather::<1>(from, &span.offsets, row),
                2 => gather::<2>(from, &span.offsets, row),
                4 => gather::<4>(from, &span.offsets, row),
                _ => gather::<8>(from, &span.offsets, row),
            }
            if access.element.sign_bit() != 0 {
                *row = row.map(access.element.extender());
            }
            registers.take_row(target, step.lanes, scratch);
        }
    }
}
