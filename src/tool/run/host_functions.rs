//! Host functions and callbacks, which are work in a stream. `runtime/host_functions.cpp` runs them.

use rustc_hash::FxHashMap;

use super::channel::corrupted;
use super::session::{Served, Session};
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
}

impl Session<'_, '_> {
    pub fn add_host_function(&mut self, number: u64, stream: u64) -> Served {
        let (_, clock) = self.enqueue(stream)?;
        self.host_functions.unfinished.insert(number, (clock, self.line.clone()));
        Ok(())
    }

    /// It `is_awaited` if the program has long been idle, as if for a signal. That counts as a wait.
    pub fn start_host_function(&mut self, number: u64, is_awaited: bool) -> Served {
        let functions = &mut self.host_functions;
        functions.started.join(&functions.unfinished.get(&number).ok_or_else(corrupted)?.0);
        let waited = if is_awaited { functions.started.clone() } else { Clock::default() };
        self.wait_for(&waited)
    }

    pub fn end_host_function(&mut self, number: u64) {
        self.host_functions.unfinished.remove(&number);
        self.guards.take_opened().into_iter().for_each(|buffer| self.renew_guard(buffer));
    }

    pub fn report_unstarted_host_functions(&mut self) {
        let functions = &self.host_functions;
        let unstarted =
            functions.unfinished.iter().filter(|(_, (clock, _))| !functions.started.covers(clock));
        if let Some((_, (_, line))) = unstarted.min_by_key(|&(number, _)| number) {
            let message = "the program exits with no synchronisation after this host function is added, so it may never run";
            let help =
                "call cudaStreamSynchronize() or cudaDeviceSynchronize() before the program ends";
            self.log.finding(Finding {
                line: line.clone(),
                ..Finding::new(FindingKind::Race, message.to_owned(), help)
            });
        }
    }
}
