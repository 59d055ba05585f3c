//! Replays a launch that has been simulated before, with the same arguments and input bytes.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::allocations::ARENA;
use super::session::{Served, Session};
use crate::explain::Prediction;
use crate::launch::Launch;
use crate::sim::{Effect, Memory, Outcome};

const MAX_RESULTS: usize = 256;
const MAX_RESULT_BYTES: usize = 512 << 20;

/// What a launch can see of one buffer.
#[derive(Clone)]
pub struct Snapshot {
    pub address: u64,
    pub bytes: u64,
    pub unwritten_bytes: u64,
    hash: u128,
    /// The words in it that may be pointers to other buffers.
    pointers: Arc<[u64]>,
}

#[derive(PartialEq)]
pub struct Key {
    pub kernel: u64,
    pub launch: Launch,
    pub is_cooperative: bool,
    pub arguments: Vec<Vec<u8>>,
}

pub struct Simulated {
    pub outcome: Outcome,
    /// `None` if the launch has a finding.
    pub prediction: Option<Prediction>,
}

struct Stored {
    key: Key,
    /// The address and size of each buffer in reach, and its hash unless it was only written.
    buffers: Vec<(u64, u64, Option<u128>)>,
    simulated: Rc<Simulated>,
    size: usize,
}

#[derive(Default)]
pub struct Reuse {
    /// Of the buffers that have not changed since.
    snapshots: FxHashMap<u64, Snapshot>,
    /// Oldest first.
    results: VecDeque<Stored>,
    /// The latest products of cuBLAS, by a hash of all that they depend on.
    pub products: VecDeque<(u128, Rc<[u8]>)>,
}

impl Reuse {
    pub fn mark_changed(&mut self, buffer: u64) {
        self.snapshots.remove(&buffer);
    }

    pub fn find(&self, key: &Key, buffers: &[Snapshot]) -> Option<Rc<Simulated>> {
        let is_unchanged = |&(address, bytes, hash): &(u64, u64, Option<u128>)| {
            buffers.binary_search_by_key(&address, |now| now.address).is_ok_and(|at| {
                buffers[at].bytes == bytes && hash.is_none_or(|hash| hash == buffers[at].hash)
            })
        };
        let matches =
            |stored: &&Stored| stored.key == *key && stored.buffers.iter().all(is_unchanged);
        self.results.iter().rfind(matches).map(|stored| stored.simulated.clone())
    }

    pub fn store(&mut self, key: Key, buffers: &[Snapshot], simulated: Rc<Simulated>) {
        let outcome = &simulated.outcome;
        let outputs: rustc_hash::FxHashSet<_> = outcome
            .effects
            .iter()
            .filter(|effect| effect.uses.read.is_empty())
            .map(|effect| effect.address)
            .collect();
        let buffers: Vec<_> = buffers
            .iter()
            .map(|buffer| {
                (
                    buffer.address,
                    buffer.bytes,
                    (!outputs.contains(&buffer.address)).then_some(buffer.hash),
                )
            })
            .collect();
        let size = outcome.effects.iter().map(Effect::size).sum::<usize>()
            + outcome.output.len()
            + size_of_val(&buffers[..]);
        self.results.push_back(Stored { key, buffers, simulated, size });
        // The latest is always kept, however large.
        while self.results.len() > MAX_RESULTS
            || self.results.len() > 1
                && self.results.iter().map(|stored| stored.size).sum::<usize>() > MAX_RESULT_BYTES
        {
            self.results.pop_front();
        }
    }
}

/// The aligned words of `bytes` that lie where buffers do.
pub fn pointers_in(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .filter(|word| ARENA.contains(word))
}

impl Session<'_, '_> {
    /// Every buffer that can be reached from `pointers`, brought up to date, in order of address.
    pub fn reachable_from(&mut self, mut pointers: Vec<u64>) -> Served<Vec<Snapshot>> {
        let mut found = std::collections::BTreeMap::new();
        while let Some(pointer) = pointers.pop() {
            let buffer = self.allocations.live_near(pointer).map(|buffer| buffer.address);
            if let Some(address) = buffer.filter(|address| !found.contains_key(address)) {
                let snapshot = self.snapshot_of(address)?;
                pointers.extend(&*snapshot.pointers);
                found.insert(address, snapshot);
            }
        }
        Ok(found.into_values().collect())
    }

    fn snapshot_of(&mut self, address: u64) -> Served<Snapshot> {
        self.give_to_device(address)?;
        let take = || {
            let (bytes, written) = self.memory.contents(address).expect("it is on the device");
            let unwritten_bytes =
                self.memory.unwritten_in(address, bytes.len()).unwrap_or(0) as u64;
            let mut hash = Xxh3::new();
            hash.update(bytes);
            hash.update(if unwritten_bytes == 0 { &[] } else { bytemuck::cast_slice(written) });
            let mut pointers: Vec<_> = pointers_in(bytes)
                .map(|pointer| pointer / Memory::WINDOW_BYTES * Memory::WINDOW_BYTES)
                .collect();
            pointers.dedup();
            Snapshot {
                address,
                bytes: bytes.len() as u64,
                unwritten_bytes,
                hash: hash.digest128(),
                pointers: pointers.into(),
            }
        };
        Ok(self.reuse.snapshots.entry(address).or_insert_with(take).clone())
    }
}
