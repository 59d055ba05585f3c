//! `barrier.cluster`: each thread of the cluster arrives, and later waits for all the others.

use super::block::{Block, Step, Stop};
use super::warp::{Path, State};
use crate::sim::finding::FindingKind;
use crate::sim::lanes_of;
use crate::sim::sanitizer::Clock;

const HELP: &str = "make every thread of the cluster execute barrier.cluster.arrive and then barrier.cluster.wait, in pairs";

#[derive(Default)]
pub struct ClusterBarrier {
    /// Whether any thread has arrived in this phase.
    begun: bool,
    /// The joined vector clocks of all arrivals so far, and a copy from the last completed phase.
    pending_clock: Clock,
    completed_clock: Clock,
}

impl Block<'_> {
    /// The phase that the thread's next arrival belongs to.
    pub fn next_cluster_phase(&self, warp: usize, lane: usize) -> u32 {
        self.cluster_barrier.completed_clock.cluster_phases
            + (self.warps[warp].arrived_at_cluster >> lane & 1)
    }

    pub fn arrive_at_cluster(&mut self, step: Step<'_>, relaxed: bool) -> Result<(), Stop> {
        let warp = &mut self.warps[step.warp];
        let again = warp.owes_cluster_wait & step.lanes;
        if again != 0 {
            let message = "this thread arrives at the cluster barrier again without having waited since its last arrival";
            return Err(self.stop(
                Step { lanes: again, ..step },
                FindingKind::Barrier,
                message.to_owned(),
                HELP,
            ));
        }
        warp.arrived_at_cluster |= step.lanes;
        warp.owes_cluster_wait |= step.lanes;

        let barrier = &mut self.cluster_barrier;
        barrier.begun = true;
        self.order.tick();
        if relaxed {
            // Like an atomic write, it releases only the accesses before the thread's last fence.
            let fenced =
                lanes_of(step.lanes).filter_map(|lane| self.fenced.get(&step.thread(lane)));
            fenced.for_each(|clock| barrier.pending_clock.join(clock));
        } else {
            self.order.release(step.warp, step.lanes, &mut barrier.pending_clock);
        }
        self.release_cluster_barrier();
        Ok(())
    }

    pub fn wait_for_cluster(&mut self, step: Step<'_>) -> Result<(), Stop> {
        let warp = &mut self.warps[step.warp];
        let absent = step.lanes & !warp.owes_cluster_wait;
        if absent != 0 {
            let message =
                "deadlock: this thread waits at the cluster barrier without having arrived";
            return Err(self.stop(
                Step { lanes: absent, ..step },
                FindingKind::Barrier,
                message.to_owned(),
                HELP,
            ));
        }
        let early = step.lanes & warp.arrived_at_cluster;
        warp.add(Path { pc: step.pc, lanes: early, rank: 0, state: State::AtClusterBarrier });
        self.go_past_cluster_barrier(step.warp, step.pc, step.lanes & !early);
        Ok(())
    }

    /// Completes the phase if every thread has arrived or exited.
    pub fn release_cluster_barrier(&mut self) {
        let barrier = &mut self.cluster_barrier;
        if !barrier.begun
            || self.warps.iter().any(|warp| warp.alive & !warp.arrived_at_cluster != 0)
        {
            return;
        }
        self.order.tick();
        for (index, warp) in self.warps.iter_mut().enumerate() {
            let exited = self.grid.layout.lanes_of(index) & !warp.alive;
            self.order.release(index, exited, &mut barrier.pending_clock);
            warp.arrived_at_cluster = 0;
        }
        barrier.begun = false;
        barrier.pending_clock.cluster_phases = barrier.completed_clock.cluster_phases + 1;
        barrier.completed_clock.clone_from(&barrier.pending_clock);

        for warp in 0..self.warps.len() {
            let waiting = self.warps[warp].lanes_in(State::AtClusterBarrier);
            for Path { pc, lanes, .. } in self.warps[warp].take_lanes(waiting) {
                self.go_past_cluster_barrier(warp, pc, lanes);
            }
        }
    }

    fn go_past_cluster_barrier(&mut self, warp: usize, pc: u32, lanes: u32) {
        self.order.acquire(warp, lanes, &self.cluster_barrier.completed_clock);
        self.warps[warp].owes_cluster_wait &= !lanes;
        self.warps[warp].queue(self.program, pc, pc + 1, lanes, State::Ready);
    }
}
