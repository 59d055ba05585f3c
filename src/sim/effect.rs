//! What a launch did to a buffer, in a form that can be replayed without running the launch again.

use super::Memory;
use super::footprint::{Marks, Uses};
use super::memory::{Buffer, slot_of, start_of};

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

/// A launch has one for each mapped buffer that it accessed.
#[derive(Debug)]
pub struct Effect {
    /// Of the buffer.
    pub address: u64,
    pub uses: Uses,
    /// Whether any byte got a new value, or its first.
    pub changed: bool,
    /// In the order in which they happened.
    writes: Vec<SectorWrite>,
}

/// An effect while the launch runs.
pub struct Usage {
    pub read: Marks,
    pub atomic: Marks,
    pub changed: bool,
    pub writes: Vec<SectorWrite>,
}

impl Buffer {
    /// `None` unless the buffer is mapped.
    #[inline(always)]
    pub fn usage(&self) -> Option<&Usage> {
        let marks = || Marks::new(self.bytes.len());
        let unused =
            || Usage { read: marks(), atomic: marks(), changed: false, writes: Vec::new() };
        (self.shift != 0).then(|| self.usage.get_or_init(unused))
    }
}

impl Effect {
    pub fn writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// The memory that this record takes.
    pub fn size(&self) -> usize {
        let Uses { read, written, atomic } = &self.uses;
        let footprints = [read, written, atomic].map(|footprint| size_of_val(footprint.runs()));
        size_of_val(&self.writes[..]) + footprints.iter().sum::<usize>()
    }
}

impl Memory {
    /// Of the launch that has just ended, in order of address.
    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        let effect_on = |(&slot, buffer): (&u64, &mut Buffer)| {
            let Usage { read, atomic, changed, writes } = buffer.usage.take()?;
            let (address, written) =
                (start_of(slot) - buffer.shift, Marks::new(buffer.bytes.len()));
            writes.iter().for_each(|write| written.mark_sector(write.number as usize, write.mask));
            let [read, written, atomic] = [read, written, atomic].map(|own| own.footprint(address));
            Some(Effect { address, uses: Uses { read, written, atomic }, changed, writes })
        };
        let mut effects: Vec<_> = self.buffers.iter_mut().filter_map(effect_on).collect();
        effects.sort_unstable_by_key(|effect| effect.address);
        effects
    }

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

    /// The buffer must still exist, with the size that it had. Returns whether it changed.
    pub fn replay(&mut self, effect: &Effect) -> bool {
        let slot = slot_of(self.translate(effect.address));
        let buffer = self.buffers.get_mut(&slot).expect("the caller has checked the buffer");
        effect.writes.iter().fold(false, |changed, write| {
            changed | buffer.write_sector(write.number as usize, write.mask, &write.bytes)
        })
    }
}
