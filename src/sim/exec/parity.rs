//! Traces races and deadlocks to a wait on an `mbarrier` that has the wrong parity.
//!
//! A thread that waits for every phase gives the parities 0, 1, 0, ... or, if its first wait is to
//! return at once, 1, 0, 1, ... A block with findings runs again, with one wait's parities replaced by
//! one of those sequences. If it then has no finding, that wait was the cause.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::block::{Block, Finished};
use super::faults::{FaultSite, FindingText};
use super::grid::Grid;
use super::step::Step;
use crate::sim::finding::{FindingKind, Findings};

const MAX_TRIALS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Correction {
    call_site: u64,
    first_parity: u64,
}

#[derive(Clone, Copy)]
struct Wait {
    pc: u32,
    thread: usize,
    /// How many of the thread's waits on this mbarrier have completed.
    earlier: u32,
}

/// Each with the first wait that it changes.
type Corrections = BTreeMap<Correction, Wait>;

#[derive(Default)]
pub struct Parities {
    applied: Vec<Correction>,
    possible: Corrections,
    /// In a trial, the first mbarrier of each corrected call site, and those that completed a phase.
    corrected: BTreeMap<u64, u64>,
    completed: BTreeSet<u64>,
}

impl Parities {
    pub fn is_trial(&self) -> bool {
        !self.applied.is_empty()
    }

    pub fn complete_phase(&mut self, mbarrier: u64) {
        self.completed.extend(self.is_trial().then_some(mbarrier));
    }

    /// The parity to wait with, for a thread that has waited `earlier` times on this mbarrier.
    pub fn choose(
        &mut self,
        step: Step<'_>,
        call_site: u64,
        mbarrier: u64,
        given: u64,
        earlier: u32,
    ) -> u64 {
        if let Some(correction) = self.applied.iter().find(|applied| applied.call_site == call_site)
        {
            self.corrected.entry(call_site).or_insert(mbarrier);
            return correction.first_parity + u64::from(earlier);
        }
        let other = Correction { call_site, first_parity: !(given ^ u64::from(earlier)) & 1 };
        let wait = Wait { pc: step.pc, thread: step.first_thread(), earlier };
        self.possible.entry(other).or_insert(wait);
        given
    }
}

impl Grid<'_> {
    /// Replaces the block's findings if wrong parities explain them all.
    pub fn blame_parities(&self, block: &mut Finished) {
        // A block that has passed a grid barrier cannot run again.
        let may_search = self.program.analysis.suspects_parities && !self.options.cooperative;
        if !may_search || block.findings.all.is_empty() {
            return;
        }
        let Some(corrections) = self.find_corrections(block) else { return };
        (block.findings, block.stopped) = (Findings::default(), true);
        for (correction, Wait { pc, thread, earlier }) in corrections {
            let needed = (correction.first_parity + u64::from(earlier)) % 2;
            let site = FaultSite { block: block.index, thread, pc };
            self.report(&mut block.findings, FindingKind::Barrier, site, None, || FindingText {
                message: format!(
                    "this thread's wait number {} on this mbarrier has parity {}, but needs {needed}",
                    earlier + 1,
                    1 - needed
                ),
                help: "with the wrong parity a wait returns too early, or never. Start at 0, or at 1 where a producer waits for a stage that starts empty, and flip the parity each time the same mbarrier is used again",
                ..FindingText::default()
            });
        }
    }

    /// Tries single corrections, and then pairs.
    fn find_corrections(&self, block: &Finished) -> Option<Corrections> {
        let singles = block.parities.possible.clone().into_iter();
        let mut queue: VecDeque<_> = singles.map(|single| Corrections::from([single])).collect();
        for _ in 0..MAX_TRIALS {
            let corrections = queue.pop_front()?;
            let applied = corrections.keys().copied().collect();
            let trial =
                Block::trial(self, block.index, Parities { applied, ..Parities::default() });
            let (Finished { stopped, findings, parities, .. }, _) = trial.run();
            // Skipping a wait for phases that never complete is no cure.
            if !stopped
                && findings.all.is_empty()
                && parities.corrected.values().all(|mbarrier| parities.completed.contains(mbarrier))
            {
                return Some(corrections);
            }
            for second in parities.possible.into_iter().filter(|_| corrections.len() == 1) {
                let pair: Corrections = corrections.clone().into_iter().chain([second]).collect();
                if !queue.iter().any(|queued| queued.keys().eq(pair.keys())) {
                    queue.push_back(pair);
                }
            }
        }
        None
    }
}
