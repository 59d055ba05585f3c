//! What a launch can see of a buffer, which decides whether its result can be reused.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::allocations::ARENA;
use crate::sim::Memory;

/// In no more bytes than this, a pointer is found even in a packed struct.
const MAX_PACKED_BYTES: usize = 1 << 16;

/// What a launch can see of one buffer.
#[derive(Clone)]
pub struct Snapshot {
    pub address: u64,
    pub bytes: u64,
    pub unwritten_bytes: u64,
    pub hash: u128,
    /// The words in it that may be pointers to other buffers.
    pub pointers: Arc<[u64]>,
}

impl Snapshot {
    pub fn of(memory: &Memory, address: u64) -> Self {
        let (bytes, written) = memory.contents(address).expect("it is on the device");
        let unwritten_bytes = memory.unwritten_in(address, bytes.len()).unwrap_or(0) as u64;
        let mut hash = Xxh3::new();
        hash.update(bytes);
        hash.update(if unwritten_bytes == 0 { &[] } else { bytemuck::cast_slice(written) });
        let mut pointers: Vec<_> = pointers_in(bytes)
            .map(|pointer| pointer / Memory::WINDOW_BYTES * Memory::WINDOW_BYTES)
            .collect();
        pointers.dedup();
        Self {
            address,
            bytes: bytes.len() as u64,
            unwritten_bytes,
            hash: hash.digest128(),
            pointers: pointers.into(),
        }
    }
}

/// The words of `bytes` that lie where buffers do.
pub fn pointers_in(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
    let words = bytes.windows(8).step_by(if bytes.len() <= MAX_PACKED_BYTES { 1 } else { 8 });
    words.map(bytemuck::pod_read_unaligned).filter(|word| ARENA.contains(word))
}
