//! Host functions and callbacks, which are work in a stream. `runtime/host_functions.cpp` runs them.

use rustc_hash::FxHashMap;

use super::caller::Caller;
use super::channel::corrupted;
use super::codes::Served;
use super::streams::{Clock, Work};
use crate::sim::{Finding, FindingKind, Line};

#[derive(Default)]
pub struct HostFunctions {
    /// By number: the clock of each, and the line that added it.
    unfinished: FxHashMap<u64, (Clock, Option<Line>)>,
    /// The work before those that have started.
    started: Clock,
}

impl HostFunctions {
    /// Empty for 0, which stands for the program's own threads.
    pub fn clock_of(&self, number: u64) -> Clock {
        self.unfinished.get(&number).map(|(clock, _)| clock.clone()).unwrap_or_default()
    }

    /// A flag or a condition variable is invisible to gemmlab.
    pub fn may_have_signalled(&self, work: Work) -> bool {
        self.started.includes(work)
    }

    pub fn add(&mut self, number: u64, clock: Clock, line: Option<Line>) {
        self.unfinished.insert(number, (clock, line));
    }

    /// Returns the work that the host has thereby waited for. A function `is_awaited` if the program
    /// has long been idle, as if for a signal.
    pub fn start(&mut self, number: u64, is_awaited: bool) -> Served<Clock> {
        self.started.join(&self.unfinished.get(&number).ok_or_else(corrupted)?.0);
        Ok(if is_awaited { self.started.clone() } else { Clock::default() })
    }

    pub fn end(&mut self, number: u64) {
        self.unfinished.remove(&number);
    }

    pub fn report_unstarted(&self, caller: &mut Caller<'_, '_>) {
        let unstarted =
            self.unfinished.iter().filter(|(_, (clock, _))| !self.started.covers(clock));
        if let Some((_, (_, line))) = unstarted.min_by_key(|&(number, _)| number) {
            let message = "the program exits with no synchronisation after this host function is added, so it may never run";
            let help =
                "call cudaStreamSynchronize() or cudaDeviceSynchronize() before the program ends";
            let finding = Finding::new(FindingKind::Race, message.to_owned(), help);
            caller.log.finding(Finding { line: line.clone(), ..finding });
        }
    }
}
