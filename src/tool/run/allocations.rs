//! The program's buffers, and the addresses that they are given.
//!
//! They lie in a part of the address space that Linux leaves empty, so host code that follows a
//! device pointer faults at an address that names the buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use super::copies::Rows;
use crate::sim::{Footprint, Line, Memory};

/// Below position-independent programs, and above any mapping that grows from the bottom.
pub const ARENA: Range<u64> = 0x4000_0000_0000..0x5000_0000_0000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pinned,
    Device,
    Managed,
    /// The device's view of memory at this host address, from `cudaHostRegister`.
    Registered(u64),
}

pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub kind: Kind,
    /// As messages call it.
    pub name: String,
    pub line: Option<Line>,
    /// A `__device__`, `__constant__` or `__managed__` variable, which cannot be freed.
    pub is_variable: bool,
    /// Where it was freed, if it has been.
    pub freed: Option<Option<Line>>,
    /// Whether a call has misused it, so that what kernels then do with it is only a consequence.
    pub has_finding: bool,
    /// Whether it is from `cudaMallocAsync`.
    pub is_in_stream: bool,
    /// Its rows, if it has several with gaps between them.
    pub padded_rows: Option<Rows>,
    /// A hash of the backtrace that allocated it.
    origin: u128,
}

impl Allocation {
    /// Where the host has its own copy.
    pub fn host_address(&self) -> Option<u64> {
        match self.kind {
            Kind::Device => None,
            Kind::Pinned | Kind::Managed => Some(self.address),
            Kind::Registered(host) => Some(host),
        }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }

    pub fn offset_of(&self, address: u64) -> i64 {
        address.wrapping_sub(self.address) as i64
    }

    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address >= self.address
            && address.checked_add(bytes).is_some_and(|end| end <= self.address + self.bytes)
    }

    fn span(&self) -> Range<u64> {
        Memory::span_of(self.address, self.bytes)
    }
}

/// Freed buffers stay here, so that a later use can be explained.
#[derive(Default)]
pub struct Allocations {
    /// By the start of the span.
    all: BTreeMap<u64, Allocation>,
    /// The origin, span length and span start of each freed buffer.
    freed: std::collections::BTreeSet<(u128, u64, u64)>,
    /// The device address of each registered range, by its host address.
    registered: BTreeMap<u64, u64>,
}

impl Allocations {
    pub const MAX: u64 = (ARENA.end - ARENA.start) / Memory::WINDOW_BYTES;

    /// `None` if the addresses have run out.
    ///
    /// An address is reused only by the call that had it before. A stale pointer is then seldom
    /// mistaken for a new one, yet a loop that allocates and launches repeats its arguments exactly.
    pub fn add(
        &mut self,
        kind: Kind,
        bytes: u64,
        name: String,
        line: Option<Line>,
        backtrace: &[u64],
    ) -> Option<&mut Allocation> {
        let origin = xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(backtrace));
        let length = Memory::span_of(Memory::WINDOW_BYTES / 2, bytes).end;
        let reusable =
            self.freed.range((origin, length, 0)..(origin, length, u64::MAX)).next().copied();
        let start = match reusable {
            Some(entry) => self.freed.take(&entry)?.2,
            None => self.all.last_key_value().map_or(ARENA.start, |(_, last)| last.span().end),
        };
        if start + length > ARENA.end {
            return None;
        }
        let address = start + Memory::WINDOW_BYTES / 2;
        if let Kind::Registered(host) = kind {
            self.registered.insert(host, address);
        }
        let allocation = Allocation {
            address,
            bytes,
            kind,
            name,
            line,
            origin,
            is_variable: false,
            has_finding: false,
            freed: None,
            is_in_stream: false,
            padded_rows: None,
        };
        Some(self.all.entry(start).insert_entry(allocation).into_mut())
    }

    pub fn free(&mut self, address: u64, line: Option<Line>) {
        let allocation = &mut self[address];
        allocation.freed = Some(line);
        let (origin, span, kind) = (allocation.origin, allocation.span(), allocation.kind);
        self.freed.insert((origin, span.end - span.start, span.start));
        if let Kind::Registered(host) = kind {
            self.registered.remove(&host);
        }
    }

    /// The buffer, live or freed, that `address` is in or near.
    pub fn near(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.all.range(..=address).next_back()?;
        allocation.span().contains(&address).then_some(allocation)
    }

    pub fn live_near(&self, address: u64) -> Option<&Allocation> {
        self.near(address).filter(|allocation| allocation.freed.is_none())
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.all.values().filter(|allocation| allocation.freed.is_none())
    }

    /// The bytes of `rows` that are in a buffer, by the device's addresses.
    pub fn bytes_in_buffer(&self, rows: Rows) -> Footprint {
        let address = self.registered_as(rows.address).unwrap_or(rows.address);
        let within = |buffer: &Allocation| {
            Rows { address, ..rows }
                .runs()
                .map(|run| run.start..run.end.min(buffer.addresses().end))
                .collect()
        };
        self.live_near(address).map(within).unwrap_or_default()
    }

    /// The device's address for a byte of registered host memory.
    pub fn registered_as(&self, host_address: u64) -> Option<u64> {
        let (start, &device) = self.registered.range(..=host_address).next_back()?;
        (host_address - start < self[device].bytes).then(|| device + (host_address - start))
    }
}

impl std::ops::Index<u64> for Allocations {
    type Output = Allocation;

    fn index(&self, address: u64) -> &Allocation {
        self.near(address).expect("the address is that of an allocation")
    }
}

impl std::ops::IndexMut<u64> for Allocations {
    fn index_mut(&mut self, address: u64) -> &mut Allocation {
        self.all.range_mut(..=address).next_back().expect("the address is that of an allocation").1
    }
}
