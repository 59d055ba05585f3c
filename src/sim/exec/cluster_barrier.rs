//! `barrier.cluster`: each thread of the cluster arrives, and later waits for all the others.

use super::core::Core;
use super::fences::Fences;
use super::step::{Executed, Step};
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

impl ClusterBarrier {
    pub fn arrive(
        &mut self,
        core: &mut Core<'_>,
        fences: &Fences,
        step: Step<'_>,
        relaxed: bool,
    ) -> Executed {
        let warp = &mut core.warps[step.warp];
        let again = warp.owes_cluster_wait & step.lanes;
        if again != 0 {
            let message = "this thread arrives at the cluster barrier again without having waited since its last arrival";
            let step = Step { lanes: again, ..step };
            return Err(core.reporter.stop(step, FindingKind::Barrier, message.to_owned(), HELP));
        }
        warp.arrived_at_cluster |= step.lanes;
        warp.owes_cluster_wait |= step.lanes;

        self.begun = true;
        core.order.tick();
        if relaxed {
            // Like an atomic write, it releases only the accesses before the thread's last fence.
            let fenced = lanes_of(step.lanes)
                .filter_map(|lane| fences.clock_at_last_fence(step.thread(lane)));
            fenced.for_each(|clock| self.pending_clock.join(clock));
        } else {
            core.order.release(step.warp, step.lanes, &mut self.pending_clock);
        }
        self.release(core);
        Ok(())
    }

    pub fn wait(&mut self, core: &mut Core<'_>, step: Step<'_>) -> Executed {
        let warp = &mut core.warps[step.warp];
        let absent = step.lanes & !warp.owes_cluster_wait;
        if absent != 0 {
            let message =
                "deadlock: this thread waits at the cluster barrier without having arrived";
            let step = Step { lanes: absent, ..step };
            return Err(core.reporter.stop(step, FindingKind::Barrier, message.to_owned(), HELP));
        }
        let early = step.lanes & warp.arrived_at_cluster;
        warp.add(Path { pc: step.pc, lanes: early, rank: 0, state: State::AtClusterBarrier });
        self.go_past(core, step.warp, step.pc, step.lanes & !early);
        Ok(())
    }

    /// Completes the phase if every thread has arrived or exited.
    pub fn release(&mut self, core: &mut Core<'_>) {
        if !self.begun || core.warps.iter().any(|warp| warp.alive & !warp.arrived_at_cluster != 0) {
            return;
        }
        core.order.tick();
        for (index, warp) in core.warps.iter_mut().enumerate() {
            let exited = core.grid.layout.lanes_of(index) & !warp.alive;
            core.order.release(index, exited, &mut self.pending_clock);
            warp.arrived_at_cluster = 0;
        }
        self.begun = false;
        core.remote_accesses.end_phase();
        self.pending_clock.cluster_phases = self.completed_clock.cluster_phases + 1;
        self.completed_clock.clone_from(&self.pending_clock);

        for warp in 0..core.warps.len() {
            let waiting = core.warps[warp].lanes_in(State::AtClusterBarrier);
            for Path { pc, lanes, .. } in core.warps[warp].take_lanes(waiting) {
                self.go_past(core, warp, pc, lanes);
            }
        }
    }

    fn go_past(&mut self, core: &mut Core<'_>, warp: usize, pc: u32, lanes: u32) {
        core.order.acquire(warp, lanes, &self.completed_clock);
        core.warps[warp].owes_cluster_wait &= !lanes;
        core.warps[warp].queue(core.program, pc, pc + 1, lanes, State::Ready);
    }
}
