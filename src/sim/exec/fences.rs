//! Fences, and the order that atomic accesses pass on from them.

use rustc_hash::FxHashMap;

use super::core::Core;
use super::step::Step;
use crate::sim::lanes_of;
use crate::sim::memory::{SHARED_SLOT, WORKSPACE_SLOT, slot_of};
use crate::sim::sanitizer::{Clock, Order, Publication};

/// The grid barrier's counter is left out, because that barrier is modelled as a whole.
fn is_in_buffer(address: u64) -> bool {
    slot_of(address) > WORKSPACE_SLOT
}

#[derive(Default)]
pub struct Fences {
    /// Each thread's vector clock at its last fence.
    fenced: FxHashMap<usize, Clock>,
    /// The vector clock that an atomic read of each address acquires.
    released: FxHashMap<u64, Clock>,
    publication: Publication,
}

impl Fences {
    pub fn clock_at_last_fence(&self, thread: usize) -> Option<&Clock> {
        self.fenced.get(&thread)
    }

    pub fn into_publication(mut self, order: &mut Order) -> Publication {
        self.publication.acquired_from = std::mem::take(&mut order.acquired_from);
        self.publication
    }

    pub fn fence(&mut self, core: &mut Core<'_>, step: Step<'_>, whole_device: bool) {
        core.order.tick();
        for lane in lanes_of(step.lanes) {
            if whole_device {
                core.order.fence_device(step.thread(lane));
            }
            let clock = self.fenced.entry(step.thread(lane)).or_default();
            core.order.release(step.warp, 1 << lane, clock);
        }
    }

    /// An atomic write releases the accesses before the thread's last fence. To other blocks it also
    /// releases those before any `__threadfence()` that the thread is ordered after.
    pub fn release(&mut self, core: &mut Core<'_>, step: Step<'_>, lane: usize, address: u64) {
        if let Some(clock) = self.fenced.get(&step.thread(lane)) {
            self.released.entry(address).or_default().join(clock);
        }
        if core.program.analysis.has_fences && is_in_buffer(address) {
            for fenced in core.order.publishable(step.thread(lane)) {
                self.publication.release(step.pc, fenced);
            }
        }
    }

    pub fn acquire(&mut self, core: &mut Core<'_>, step: Step<'_>, lane: usize, address: u64) {
        if let Some(clock) = self.released.get(&address) {
            core.order.acquire(step.warp, 1 << lane, clock);
        }
        // A flag in shared memory may pass on what another warp has read.
        if !core.order.follows_other_blocks(step.warp)
            && (is_in_buffer(address)
                || slot_of(address) == SHARED_SLOT && !core.order.acquired_from.is_empty())
        {
            core.order.tick();
            core.order.follow_other_blocks(step.warp);
        }
    }
}
