//! Replays a launch that has been simulated before, with the same arguments and input bytes.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::allocations::ARENA;
use super::session::{Served, Session};
use crate::sim::{Effect, Memory, Outcome};
use crate::tool::explain::Prediction;
use crate::types::launch::Launch;
use crate::{Error, ErrorKind};

const MAX_RESULTS: usize = 256;
const MAX_RESULT_BYTES: usize = 512 << 20;
/// In no more bytes than this, a pointer is found even in a packed struct.
const MAX_PACKED_BYTES: usize = 1 << 16;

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
    /// The address and size of each buffer that it accessed, and its hash if it was read.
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

    fn store(
        &mut self,
        key: Key,
        buffers: Vec<(u64, u64, Option<u128>)>,
        simulated: Rc<Simulated>,
    ) {
        let outcome = &simulated.outcome;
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

/// The words of `bytes` that lie where buffers do.
pub fn pointers_in(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
    let words = bytes.windows(8).step_by(if bytes.len() <= MAX_PACKED_BYTES { 1 } else { 8 });
    words.map(bytemuck::pod_read_unaligned).filter(|word| ARENA.contains(word))
}

impl Session<'_, '_> {
    /// An earlier launch like this one, none of whose inputs has changed.
    pub fn reusable(&mut self, key: &Key) -> Option<Rc<Simulated>> {
        'results: for at in (0..self.reuse.results.len()).rev() {
            if self.reuse.results[at].key != *key {
                continue;
            }
            for (address, bytes, hash) in self.reuse.results[at].buffers.clone() {
                let exists =
                    self.allocations.live_near(address).is_some_and(|now| now.bytes == bytes);
                if !exists
                    || self.memory.contents(address).is_none()
                    || hash.is_some_and(|hash| hash != self.snapshot_of(address).hash)
                {
                    continue 'results;
                }
            }
            return Some(self.reuse.results[at].simulated.clone());
        }
        None
    }

    /// `reached` is as it was before the launch. An input that was not in it is known only if the
    /// launch has left it unchanged.
    pub fn keep_for_reuse(&mut self, key: Key, reached: &[Snapshot], simulated: Rc<Simulated>) {
        let inputs = simulated.outcome.effects.iter().map(|effect| {
            let hash = match reached.binary_search_by_key(&effect.address, |before| before.address)
            {
                _ if effect.uses.read.is_empty() => None,
                Ok(at) => Some(reached[at].hash),
                Err(_) if effect.writes() => return None,
                Err(_) => Some(self.snapshot_of(effect.address).hash),
            };
            Some((effect.address, self.allocations[effect.address].bytes, hash))
        });
        if let Some(buffers) = inputs.collect() {
            self.reuse.store(key, buffers, simulated);
        }
    }

    /// The host's changes were brought over only for the buffers that were `reached`, so a launch that
    /// has used another may have computed on stale bytes.
    pub fn check_reach(&self, reached: &[Snapshot], outcome: &Outcome) -> Served {
        let faults = outcome.findings.iter().filter_map(|finding| finding.address);
        let used = outcome.effects.iter().map(|effect| effect.address).chain(faults);
        let hidden = used
            .filter_map(|address| {
                self.allocations.live_near(address).filter(|buffer| buffer.holds(address, 1))
            })
            .find(|buffer| {
                buffer.host_address().is_some()
                    && reached.binary_search_by_key(&buffer.address, |own| own.address).is_err()
            });
        hidden.map_or(Ok(()), |buffer| {
            let message = format!("the kernel reaches {}, which the host shares, through a pointer that gemmlab cannot see", buffer.name);
            Err(Error::new(ErrorKind::Unavailable, message).with_help("pass a pointer to it as an argument of the kernel").into())
        })
    }

    /// Every buffer that can be reached from `pointers`, brought up to date, in order of address.
    pub fn reachable_from(&mut self, mut pointers: Vec<u64>) -> Served<Vec<Snapshot>> {
        let mut found = std::collections::BTreeMap::new();
        while let Some(pointer) = pointers.pop() {
            let buffer = self.allocations.live_near(pointer).map(|buffer| buffer.address);
            if let Some(address) = buffer.filter(|address| !found.contains_key(address)) {
                self.give_to_device(self.allocations[address].addresses())?;
                let snapshot = self.snapshot_of(address);
                pointers.extend(&*snapshot.pointers);
                found.insert(address, snapshot);
            }
        }
        Ok(found.into_values().collect())
    }

    fn snapshot_of(&mut self, address: u64) -> Snapshot {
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
        self.reuse.snapshots.entry(address).or_insert_with(take).clone()
    }
}
