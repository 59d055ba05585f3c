//! Global memory, and the map of generic addresses.
//!
//! The top 24 bits of an address are a slot. Each buffer lies in the middle of a slot of its own, so
//! an index that is off by any 32-bit amount still names the buffer that was meant.

use rustc_hash::FxHashMap;

use super::Error;

const SLOT_BITS: u32 = 40;
pub const SHARED_SLOT: u64 = 1;
pub const LOCAL_SLOT: u64 = 2;
pub const PARAMETER_SLOT: u64 = 3;
pub const FIRST_VARIABLE_SLOT: u64 = 4;
pub const MAX_VARIABLES: u64 = 4096;
const FIRST_BUFFER_SLOT: u64 = FIRST_VARIABLE_SLOT + MAX_VARIABLES;

/// As on the card, a shared address holds its block's rank in the cluster from this bit up.
pub const RANK_SHIFT: u32 = 24;

pub const fn slot_of(address: u64) -> u64 {
    address >> SLOT_BITS
}

pub const fn start_of(slot: u64) -> u64 {
    slot << SLOT_BITS | 1 << (SLOT_BITS - 1)
}

/// The simulated card's memory.
pub struct Memory {
    pub(super) buffers: FxHashMap<u64, Buffer>,
    allocations: u64,
    capacity: u64,
}

pub struct Buffer {
    pub name: String,
    pub bytes: Vec<u8>,
    /// A bit for each byte that has been written, 32 to a sector. Empty if all have been.
    pub written: Vec<u32>,
    pub read_only: bool,
    /// Set for a launch if reads need only a bounds check, because the buffer is fully initialised
    /// and the kernel never writes it.
    pub untracked: bool,
}

impl Buffer {
    pub fn holding(name: &str, bytes: Vec<u8>, read_only: bool) -> Self {
        Self { name: name.to_owned(), bytes, written: Vec::new(), read_only, untracked: read_only }
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::with_capacity(Self::DEFAULT_CAPACITY)
    }
}

impl Memory {
    pub const DEFAULT_CAPACITY: u64 = 4 << 30;

    pub fn with_capacity(capacity: u64) -> Self {
        Self { buffers: FxHashMap::default(), allocations: 0, capacity }
    }

    /// Returns the address of a new buffer, which starts unwritten. Findings call it `name`.
    pub fn allocate(&mut self, name: &str, bytes: usize) -> Result<u64, Error> {
        self.check_capacity(bytes)?;
        let written = vec![0; bytes.div_ceil(32)];
        Ok(self.insert(Buffer { written, ..Buffer::holding(name, vec![0; bytes], false) }))
    }

    /// Like `allocate`, for a buffer that starts as `bytes`.
    pub fn allocate_from(&mut self, name: &str, bytes: Vec<u8>) -> Result<u64, Error> {
        self.check_capacity(bytes.len())?;
        Ok(self.insert(Buffer::holding(name, bytes, false)))
    }

    pub fn check_capacity(&self, bytes: usize) -> Result<(), Error> {
        Error::check_limit(
            self.used_bytes().saturating_add(bytes as u64),
            "bytes of global memory",
            self.capacity,
        )
    }

    fn insert(&mut self, buffer: Buffer) -> u64 {
        let slot = FIRST_BUFFER_SLOT + self.allocations;
        self.allocations += 1;
        self.buffers.insert(slot, buffer);
        start_of(slot)
    }

    /// How many bytes of the buffer at `address` have never been written.
    pub fn unwritten_bytes(&self, address: u64) -> usize {
        let partial =
            self.buffers.get(&slot_of(address)).filter(|buffer| !buffer.written.is_empty());
        partial.map_or(0, |buffer| {
            buffer.bytes.len()
                - buffer.written.iter().map(|bits| bits.count_ones() as usize).sum::<usize>()
        })
    }

    /// Whether byte `at` of the buffer at `address` has been written.
    pub fn is_written(&self, address: u64, at: usize) -> bool {
        let bits =
            self.buffers.get(&slot_of(address)).and_then(|buffer| buffer.written.get(at / 32));
        bits.is_none_or(|bits| bits >> (at % 32) & 1 == 1)
    }

    pub fn free(&mut self, address: u64) {
        self.buffers.remove(&slot_of(address));
    }

    pub fn used_bytes(&self) -> u64 {
        self.buffers.values().map(|buffer| buffer.bytes.len() as u64).sum()
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        let range = self.range(address, bytes.len())?;
        let buffer = self.buffers.get_mut(&slot_of(address)).expect("`range` found the buffer");
        buffer.bytes[range.clone()].copy_from_slice(bytes);
        if range.len() == buffer.bytes.len() {
            buffer.written = Vec::new();
        } else if !buffer.written.is_empty() {
            range.for_each(|at| buffer.written[at / 32] |= 1 << (at % 32));
        }
        Ok(())
    }

    /// Bytes that were never written read as zero.
    pub fn read(&self, address: u64, bytes: usize) -> Result<&[u8], Error> {
        let range = self.range(address, bytes)?;
        Ok(&self.buffers[&slot_of(address)].bytes[range])
    }

    fn range(&self, address: u64, bytes: usize) -> Result<std::ops::Range<usize>, Error> {
        let start = address.wrapping_sub(start_of(slot_of(address))) as usize;
        let size = self.buffers.get(&slot_of(address)).map(|buffer| buffer.bytes.len());
        match (start.checked_add(bytes), size) {
            (Some(end), Some(size)) if end <= size => Ok(start..end),
            _ => Err(Error::Call(format!(
                "the {bytes} bytes at {address:#x} are not inside a buffer"
            ))),
        }
    }
}
