//! What a launch did to a buffer, in a form that can be replayed without running the launch again.

use std::ops::Range;

use super::Memory;
use super::memory::slot_of;

/// The bytes that one block wrote to one sector.
#[derive(Debug)]
pub struct SectorWrite {
    pub number: u32,
    /// A bit for each of `bytes` that was written.
    pub mask: u32,
    /// Those of them whose value is uninitialised.
    pub poisoned: u32,
    pub bytes: [u8; 32],
}

/// A buffer that has no effect was not written, but may have been read.
#[derive(Debug, Default)]
pub struct Effect {
    /// Of the buffer.
    pub address: u64,
    /// Whether the launch may depend on what the buffer held.
    pub was_read: bool,
    /// In the order in which they happened.
    pub(super) writes: Vec<SectorWrite>,
}

impl Effect {
    pub fn writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// The addresses from the first byte that was written to the last.
    pub fn span(&self) -> Range<u64> {
        let start_of = |own: &SectorWrite| self.address + 32 * u64::from(own.number);
        let first =
            self.writes.iter().map(|own| start_of(own) + u64::from(own.mask.trailing_zeros()));
        let ends =
            self.writes.iter().map(|own| start_of(own) + 32 - u64::from(own.mask.leading_zeros()));
        first.min().unwrap_or(0)..ends.max().unwrap_or(0)
    }

    /// A byte counts once for each block that wrote it.
    pub fn bytes_written(&self) -> u64 {
        self.writes.iter().map(|write| u64::from(write.mask.count_ones())).sum()
    }

    /// The memory that this record takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.writes[..])
    }
}

impl Memory {
    /// Makes the poisoned bytes that `effect` wrote unwritten again, or all of the `whole_buffer`.
    pub fn mark_unwritten(&mut self, effect: &Effect, whole_buffer: bool) {
        let slot = slot_of(self.translate(effect.address));
        let buffer = self.buffers.get_mut(&slot).expect("the launch has just written the buffer");
        let written = buffer.written_bits();
        effect.writes.iter().for_each(|write| written[write.number as usize] &= !write.poisoned);
        if whole_buffer {
            written.fill(0);
        }
    }

    /// The buffer must still exist, with the size that it had.
    pub fn replay(&mut self, effect: &Effect) {
        let slot = slot_of(self.translate(effect.address));
        let buffer = self.buffers.get_mut(&slot).expect("the caller has checked the buffer");
        for write in &effect.writes {
            buffer.write_sector(write.number as usize, write.mask, &write.bytes);
        }
    }
}
