//! The program's own timers: what they measure here, and whether they would on a GPU.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use super::codes::Code;
use super::lines::at;
use super::races::{Issuer, Job, Role};
use super::session::{Failure, Served, Session};
use super::streams::{Clock, Work};
use crate::sim::{FindingKind, Line};

const MAX_RECENT: usize = 64;

#[derive(Default)]
pub struct Timing {
    clock_was_read: bool,
    /// The latest launch since the clock was last read.
    timed_launch: Option<(Work, Option<Line>)>,
    /// The latest launches and copies, oldest first.
    recent: VecDeque<(Work, Rc<Issuer>)>,
    has_warned: bool,
}

/// The recording of an event.
#[derive(Clone)]
pub struct Recording {
    time: Instant,
    work: Work,
    /// The work that was issued just before it, and whether the event waits for each.
    recent: Rc<[(Work, Rc<Issuer>, bool)]>,
}

impl Issuer {
    fn is_launch(&self) -> bool {
        matches!(self.role, Role::Launch | Role::SignallingLaunch)
    }
}

impl Timing {
    pub fn record(&mut self, Job { work, issuer, .. }: &Job) {
        if issuer.is_launch() {
            self.timed_launch = self.clock_was_read.then(|| (*work, issuer.line.clone()));
        }
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back((*work, issuer.clone()));
    }
}

impl Session<'_, '_> {
    pub fn recording(&self, work: Work, clock: &Clock) -> Recording {
        let recent = self
            .timing
            .recent
            .iter()
            .map(|(own, issuer)| (*own, issuer.clone(), self.streams.precedes(*own, clock)));
        Recording { time: Instant::now(), work, recent: recent.collect() }
    }

    pub fn read_clock(&mut self) {
        self.timing.clock_was_read = true;
        let Some((work, launch)) = self.timing.timed_launch.take() else { return };
        if !self.streams.host_has_waited_for(work) {
            let launch = at(&launch);
            let message = format!(
                "the clock is read with no synchronisation after the launch{launch}. \
                 A launch returns at once, so on a GPU this would not time the \
                 kernel. Call cudaDeviceSynchronize() first, or time it with events"
            );
            self.log.note(self.line.clone(), message);
        }
        self.warn_that_times_are_simulated();
    }

    pub fn elapsed_time(&mut self, result: u64, start: u64, end: u64) -> Served {
        let mut recording = |handle| {
            self.event(handle).map(|event| event.recorded.clone().filter(|_| event.is_timed))
        };
        let Some((start, end)) = recording(start)?.zip(recording(end)?) else {
            let message = "cudaEventElapsedTime is given an event that has no time".to_owned();
            let help = "call cudaEventRecord on both events first, and \
                do not create them with cudaEventDisableTiming";
            return Err(self.reject(
                Code::InvalidResourceHandle,
                FindingKind::InvalidCall,
                message,
                help,
            ));
        };
        self.warn_that_times_are_simulated();
        let seconds = (end.time - start.time).as_secs_f32() - (start.time - end.time).as_secs_f32();
        self.put(result, 1e3 * seconds)?;

        // Copies are what is timed only if there is no launch between the events.
        let mut timed: Vec<_> =
            end.recent.iter().filter(|(work, ..)| work.number > start.work.number).collect();
        if timed.iter().any(|(_, issuer, _)| issuer.is_launch()) {
            timed.retain(|(_, issuer, _)| issuer.is_launch());
        }
        if let Some((_, issuer, _)) =
            timed.last().filter(|_| timed.iter().all(|&&(.., is_enclosed)| !is_enclosed))
        {
            let message = format!(
                "these events do not enclose {}{}, because the second is in a stream that does not wait for it. \
                 On a GPU they would not time it. Record both in its stream",
                issuer.name,
                at(&issuer.line)
            );
            self.log.note(self.line.clone(), message);
        }
        if self.streams.host_has_waited_for(end.work) {
            return Ok(());
        }
        let message = "the elapsed time is read with no synchronisation after the \
            second event, so on a GPU this can fail with cudaErrorNotReady";
        let help = "call cudaEventSynchronize() on that event first";
        self.log.suspect(self.finding(FindingKind::InvalidCall, message.to_owned(), help));
        // An event that waits for nothing is usually complete by now.
        match timed
            .iter()
            .any(|&&(work, _, is_enclosed)| is_enclosed && !self.streams.host_has_waited_for(work))
        {
            true => Err(Failure::Returns(Code::NotReady)),
            false => Ok(()),
        }
    }

    fn warn_that_times_are_simulated(&mut self) {
        if !std::mem::replace(&mut self.timing.has_warned, true) {
            let message = "the times and speeds that this program measures \
                are the simulator's, and say nothing about a GPU. \
                Compare kernels by their traffic and predicted times, in the summary";
            self.log.note(None, message.to_owned());
        }
    }
}
