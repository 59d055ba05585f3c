//! Buffers at addresses that the caller chooses, so that a host process can hold the same pointers.
//!
//! Slots lie beyond a process's address space. A mapped buffer therefore also owns some windows of
//! ordinary addresses, and each access through one is translated to the buffer's slot.

use std::ops::Range;

use super::memory::{Buffer, slot_of, start_of};
use super::{Error, Lanes, Memory};

const WINDOW_BITS: u32 = 28;
/// Above any slot that `Memory::allocate` reaches.
const FIRST_MAPPED_SLOT: u64 = 1 << 23;

impl Memory {
    pub const WINDOW_BYTES: u64 = 1 << WINDOW_BITS;

    /// The whole windows that a buffer owns. It starts in the middle of the first, so that an index
    /// that is far out of bounds still names it.
    pub fn span_of(address: u64, bytes: u64) -> Range<u64> {
        let end = (address + bytes + Self::WINDOW_BYTES / 4).next_multiple_of(Self::WINDOW_BYTES);
        address - Self::WINDOW_BYTES / 2..end
    }

    fn windows_of(address: u64, bytes: usize) -> Range<u64> {
        let span = Self::span_of(address, bytes as u64);
        span.start >> WINDOW_BITS..span.end >> WINDOW_BITS
    }

    /// Creates an unwritten buffer at `address`, which is in the middle of a window.
    pub fn map(
        &mut self,
        name: &str,
        address: u64,
        bytes: usize,
        read_only: bool,
    ) -> Result<(), Error> {
        self.check_capacity(bytes)?;
        let slot = FIRST_MAPPED_SLOT + (address >> WINDOW_BITS);
        let shift = start_of(slot) - address;
        self.windows.extend(Self::windows_of(address, bytes).map(|window| (window, shift)));
        self.buffers.insert(slot, Buffer { read_only, shift, ..Buffer::unwritten(name, bytes) });
        Ok(())
    }

    pub fn unmap(&mut self, address: u64) {
        if let Some(buffer) = self.buffers.remove(&slot_of(self.translate(address))) {
            for window in Self::windows_of(address, buffer.bytes.len()) {
                self.windows.remove(&window);
            }
        }
    }

    /// Any address that is not in a window stays as it is.
    #[inline]
    pub(super) fn translate(&self, address: u64) -> u64 {
        address + self.windows.get(&(address >> WINDOW_BITS)).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub(super) fn translate_lanes(&self, addresses: &mut Lanes) {
        let first = addresses[0];
        if addresses.iter().fold(0, |all, address| all | address ^ first) >> WINDOW_BITS == 0 {
            let shift = self.translate(first) - first;
            addresses.iter_mut().for_each(|address| *address = address.wrapping_add(shift));
        } else {
            addresses.iter_mut().for_each(|address| *address = self.translate(*address));
        }
    }

    /// The inverse of `translate`.
    pub(super) fn untranslate(&self, address: u64) -> u64 {
        address - self.buffers.get(&slot_of(address)).map_or(0, |buffer| buffer.shift)
    }
}
