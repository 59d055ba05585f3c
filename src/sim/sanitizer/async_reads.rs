//! The shared memory that `wgmma` and TMA stores have read, which they may go on reading until they
//! are waited for.

use rustc_hash::FxHashMap;

use super::{Order, Stamp};

const GRAIN: usize = 16;

/// Each reader's latest read of every 16 bytes. Its earlier reads complete sooner.
#[derive(Default)]
pub struct AsyncReads {
    /// By warpgroup, then by offset.
    wgmma: Vec<Vec<Stamp>>,
    /// By offset, since any thread can issue a store and few read each byte.
    stores: FxHashMap<usize, Vec<Stamp>>,
}

impl AsyncReads {
    pub fn record_wgmma(&mut self, warpgroup: usize, offset: usize, stamp: Stamp) {
        self.wgmma.resize_with(self.wgmma.len().max(warpgroup + 1), Vec::new);
        let stamps = &mut self.wgmma[warpgroup];
        stamps.resize(stamps.len().max(offset / GRAIN + 1), Stamp::default());
        stamps[offset / GRAIN] = stamp;
    }

    pub fn record_store(&mut self, offset: usize, stamp: Stamp) {
        let stamps = self.stores.entry(offset / GRAIN).or_default();
        stamps.retain(|earlier| earlier.thread() != stamp.thread());
        stamps.push(stamp);
    }

    /// Returns a read whose completion `thread` has not observed.
    #[inline]
    pub fn unfinished(&self, offset: usize, thread: usize, order: &Order) -> Option<Stamp> {
        if self.wgmma.is_empty() && self.stores.is_empty() {
            return None;
        }
        let wgmma = self.wgmma.iter().filter_map(|stamps| stamps.get(offset / GRAIN));
        let stores = self.stores.get(&(offset / GRAIN)).into_iter().flatten();
        wgmma.chain(stores).copied().find(|&read| !order.happens_before(read, thread))
    }
}
