//! Catches a missing wait. Work runs at once here, so only bookkeeping can tell whether a GPU would
//! have finished with a buffer before its next use.
//!
//! The rules are those of "Stream synchronization behavior" and "API synchronization behavior" in
//! the driver API's manual. It is stricter in one way: even two reads of a buffer must be ordered.

use std::collections::BTreeMap;

use super::Status;

/// The legacy default stream, on which the copies run.
pub const LEGACY: usize = 0;
/// A GPU would report nothing, so no code fits better than `CUDA_ERROR_UNKNOWN`.
const MISSING_WAIT: u32 = 999;

/// A vector clock: for each stream, how many pieces of its work are known to be complete.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<usize, u64>);

impl Clock {
    fn join(&mut self, other: &Self) {
        for (&stream, &count) in &other.0 {
            self.0.insert(stream, count.max(self.of(stream)));
        }
    }

    fn of(&self, stream: usize) -> u64 {
        self.0.get(&stream).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Stream {
    /// As of the end of its latest work.
    clock: Clock,
    is_non_blocking: bool,
}

struct Buffer {
    end: u64,
    /// A stream, and the number of its work. All earlier uses are ordered before this one.
    last_use: (usize, u64),
}

pub struct Order {
    /// By handle.
    streams: Vec<Stream>,
    /// What the host has waited for.
    host: Clock,
    /// By address.
    buffers: BTreeMap<u64, Buffer>,
}

impl Order {
    pub fn new() -> Self {
        Self { streams: vec![Stream::default()], host: Clock::default(), buffers: BTreeMap::new() }
    }

    pub fn add_stream(&mut self, is_non_blocking: bool) {
        self.streams.push(Stream { is_non_blocking, ..Stream::default() });
    }

    pub fn allocate(&mut self, address: u64, bytes: usize) {
        self.buffers.insert(address, Buffer { end: address + bytes as u64, last_use: (LEGACY, 0) });
    }

    /// This cannot fail, because the driver itself waits before it frees.
    pub fn free(&mut self, address: u64) {
        self.buffers.remove(&address);
    }

    /// Puts work on `stream` that uses the buffers which `addresses` point into, if any.
    pub fn enqueue(&mut self, stream: usize, addresses: impl IntoIterator<Item = u64>) -> Status {
        let is_blocking = |index: usize| !self.streams[index].is_non_blocking;
        let mut clock = self.host.clone();
        for (other, earlier) in self.streams.iter().enumerate() {
            // The legacy stream and the blocking streams wait for each other.
            let pair = [stream, other];
            if other == stream || pair.contains(&LEGACY) && pair.into_iter().all(is_blocking) {
                clock.join(&earlier.clock);
            }
        }
        let number = clock.of(stream) + 1;
        clock.0.insert(stream, number);
        for address in addresses {
            let below = self.buffers.range_mut(..=address).next_back();
            let Some((_, buffer)) = below.filter(|(_, buffer)| address < buffer.end) else {
                continue;
            };
            let (other, needed) = buffer.last_use;
            if clock.of(other) < needed {
                eprintln!(
                    "stand-in: missing wait: stream {stream} uses {address:#x}, which stream {other} may still be using"
                );
                return Err(MISSING_WAIT);
            }
            buffer.last_use = (stream, number);
        }
        self.streams[stream].clock = clock;
        Ok(())
    }

    /// All that a wait for `stream` would cover now.
    pub fn end_of(&self, stream: usize) -> Clock {
        self.streams[stream].clock.clone()
    }

    pub fn wait_for(&mut self, work: &Clock) {
        self.host.join(work);
    }

    pub fn wait_for_stream(&mut self, stream: usize) {
        self.host.join(&self.streams[stream].clock);
    }

    pub fn wait_for_all(&mut self) {
        self.streams.iter().for_each(|stream| self.host.join(&stream.clock));
    }
}
