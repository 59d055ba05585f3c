//! A block's private copy of the sectors of global memory that it has touched and that may change.

use rustc_hash::FxHashMap;

use crate::sim::memory::Buffer;
use crate::sim::sanitizer::{Region, Shadow};

pub struct Sector {
    pub address: u64,
    /// A bit for each byte that the block wrote.
    pub written: u32,
    /// Those of them that it has given an uninitialised value.
    pub poisoned: u32,
    /// A bit for each byte that it read before it had written it.
    pub read: u32,
}

pub struct Overlay {
    /// In the order in which their bytes lie in `region`.
    pub sectors: Vec<Sector>,
    pub region: Region,
    pub shadow: Shadow,
    numbers: FxHashMap<u64, usize>,
    last_used: usize,
}

impl Overlay {
    pub fn new(unit: u32) -> Self {
        let (sectors, region, numbers) = Default::default();
        Self { sectors, region, shadow: Shadow::new(unit, 0), numbers, last_used: 0 }
    }

    /// Where `address`, which is byte `offset` of `buffer`, lies in `region`.
    pub fn offset_of(&mut self, address: u64, buffer: &Buffer, offset: usize) -> usize {
        let sector = address & !31;
        if self.sectors.get(self.last_used).is_none_or(|last| last.address != sector) {
            self.last_used = *self.numbers.entry(sector).or_insert_with(|| {
                let bytes = &buffer.bytes[offset & !31..];
                let unwritten = buffer.written.get(offset / 32).map_or(0, |written| !written);
                self.region.push_sector(&bytes[..bytes.len().min(32)], unwritten);
                self.shadow.grow_to(self.region.bytes.len());
                self.sectors.push(Sector { address: sector, written: 0, poisoned: 0, read: 0 });
                self.sectors.len() - 1
            });
        }
        32 * self.last_used + offset % 32
    }

    pub fn mark_read(&mut self, offset: usize, width: usize) {
        let sector = &mut self.sectors[offset / 32];
        sector.read |= (u32::MAX >> (32 - width)) << (offset % 32) & !sector.written;
    }

    /// `poison` has a bit for each byte from `offset` on.
    pub fn mark_poisoned(&mut self, offset: usize, poison: u16) {
        self.sectors[offset / 32].poisoned |= u32::from(poison) << (offset % 32);
    }

    pub fn mark_written(&mut self, offset: usize, width: usize) {
        self.sectors[offset / 32].written |= (u32::MAX >> (32 - width)) << (offset % 32);
    }
}
