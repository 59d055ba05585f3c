//! Distributed shared memory. A block may access the shared memory of a peer (another block in its
//! cluster) only while that peer is running, so each access must be ordered after the peer's start
//! and before its exit.

use std::collections::BTreeMap;

use super::faults::{FindingText, Reporter};
use super::grid::Grid;
use super::layout::owner_of;
use super::step::{Executed, Step};
use super::warp::Warp;
use crate::sim::finding::FindingKind;
use crate::sim::memory::{SHARED_SLOT, slot_of};
use crate::sim::program::Space;
use crate::sim::sanitizer::{Order, Stamp};
use crate::sim::{Lanes, lanes_of};

/// An access to a peer's shared memory.
#[derive(Clone, Copy)]
struct RemoteAccess {
    stamp: Stamp,
    address: u64,
    /// The phase of the cluster barrier that ends after it. A TMA load can outlast any.
    phase: Option<u32>,
}

pub struct RemoteAccesses<'a> {
    grid: &'a Grid<'a>,
    /// The latest access by each thread to each peer, and for TMA loads through each mbarrier.
    /// Earlier accesses complete sooner, so they need no check.
    latest: BTreeMap<(usize, usize, Option<u64>), RemoteAccess>,
    /// How many phases of the cluster barrier have completed.
    phases: u32,
}

impl<'a> RemoteAccesses<'a> {
    pub fn new(grid: &'a Grid<'a>) -> Self {
        Self { grid, latest: BTreeMap::new(), phases: 0 }
    }

    pub fn end_phase(&mut self) {
        self.phases += 1;
    }

    /// Checks and records the lanes whose address lies in another block.
    #[inline(never)]
    pub fn record(
        &mut self,
        step: Step<'_>,
        addresses: &Lanes,
        space: Space,
        warp: &Warp,
        order: &Order,
        reporter: &mut Reporter<'_>,
    ) -> Executed {
        for lane in lanes_of(step.lanes) {
            let (step, address) = (Step { lanes: 1 << lane, ..step }, addresses[lane]);
            if self.check_address(step, address, space, order, reporter)? {
                let stamp = Stamp::new(order.now, step.pc, step.thread(lane));
                let phase = Some(self.phases + (warp.arrived_at_cluster >> lane & 1));
                let key = (owner_of(address), stamp.thread(), None);
                self.latest.insert(key, RemoteAccess { stamp, address, phase });
            }
        }
        Ok(())
    }

    pub fn record_copy_to_peer(&mut self, stamp: Stamp, address: u64, barrier: u64) {
        let key = (owner_of(address), stamp.thread(), Some(barrier));
        self.latest.insert(key, RemoteAccess { stamp, address, phase: None });
    }

    /// Checks that the one lane of `step` may use `address`, and says whether that is in a peer.
    pub fn check_address(
        &self,
        step: Step<'_>,
        address: u64,
        space: Space,
        order: &Order,
        reporter: &mut Reporter<'_>,
    ) -> Executed<bool> {
        let (grid, owner, thread) = (self.grid, owner_of(address), step.first_thread());
        if space == Space::SharedCluster
            && slot_of(address) == SHARED_SLOT
            && (grid.layout.blocks..=i8::MAX as usize).contains(&owner)
        {
            let message = format!(
                "this thread accesses the block of rank {owner}, but the cluster size is {}",
                grid.layout.blocks
            );
            let help = "check the rank given to mapa or the multicast mask, and the kernel's __cluster_dims__";
            return Err(reporter.stop(step, FindingKind::OutOfBounds, message, help));
        }
        if !grid.layout.is_in_peer(step.warp, address) {
            return Ok(false);
        }
        if space == Space::Shared {
            let message = format!(
                "this instruction accesses {}, but it can address only its own block's shared memory",
                grid.describe(address)
            );
            let help = "use the .shared::cluster state space for an address that comes from mapa";
            return Err(reporter.stop(step, FindingKind::OutOfBounds, message, help));
        }
        if order.cluster_phases_seen(thread) == 0
            && !order.is_ordered_after_any(thread, grid.layout.threads_of(owner))
        {
            reporter.report(FindingKind::Race, step.pc, thread, None, || FindingText {
                message: format!("this thread accesses {}, but that block may not have started yet", grid.describe(address)),
                help: "put a cluster barrier before the first access to distributed shared memory, and after any mbarrier.init",
                ..FindingText::default()
            });
        }
        Ok(true)
    }

    /// To be called when all threads have exited. A block lasts as long as any of its threads.
    pub fn check_completed(&self, order: &Order, reporter: &mut Reporter<'_>) {
        let grid = self.grid;
        for (&(rank, ..), &RemoteAccess { stamp, address, phase }) in &self.latest {
            let outlasts = |thread| {
                phase.is_some_and(|phase| phase < order.cluster_phases_seen(thread))
                    || order.happens_before(stamp, thread)
            };
            if grid.layout.threads_of(rank).any(outlasts) {
                continue;
            }
            reporter.report(FindingKind::Race, stamp.pc(), stamp.thread(), None, || FindingText {
                message: format!("this thread accesses {}, but that block may already have exited", grid.describe(address)),
                help: match phase {
                    Some(_) => "end the kernel with a cluster barrier, or have each block wait for the arrivals on its mbarriers before it exits",
                    None => "make every block that the TMA load writes to wait for that phase of its mbarrier before it exits",
                },
                ..FindingText::default()
            });
        }
    }
}
