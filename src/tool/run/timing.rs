//! The program's own timers: what they measure here, and whether they would on a GPU.

use std::collections::VecDeque;
use std::rc::Rc;

use super::caller::Caller;
use super::codes::{Code, Failure, Served};
use super::guards::GuardedHost;
use super::issuer::Issuer;
use super::lines::at;
use super::streams::{Clock, Event, Job, Recording, Streams, Work};
use crate::sim::{FindingKind, Line};

const MAX_RECENT: usize = 64;

#[derive(Default)]
pub struct Timing {
    card: &'static str,
    clock_was_read: bool,
    has_work_since_clock: bool,
    /// What the clocks leave out, which matters once the program reads them.
    omissions: Vec<(Option<Line>, String)>,
    /// The latest launch since the clock was last read.
    timed_launch: Option<(Work, Option<Line>)>,
    /// The latest launches and copies, oldest first.
    recent: VecDeque<(Work, Rc<Issuer>)>,
}

impl Timing {
    pub fn new(card: &'static str) -> Self {
        Self { card, ..Self::default() }
    }

    pub fn add_omission(&mut self, line: Option<Line>, message: String) {
        if self.omissions.len() < MAX_RECENT
            && self.omissions.iter().all(|(_, own)| *own != message)
        {
            self.omissions.push((line, message));
        }
    }

    pub fn record(&mut self, Job { work, issuer, .. }: &Job) {
        self.has_work_since_clock = self.clock_was_read;
        if issuer.is_launch() {
            self.timed_launch = self.clock_was_read.then(|| (*work, issuer.line.clone()));
        }
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back((*work, issuer.clone()));
    }

    pub fn recording(&self, streams: &Streams, work: Work, clock: &Clock) -> Recording {
        let recent = self.recent.iter().cloned();
        let recent = recent.map(|(own, issuer)| (own, issuer, streams.precedes(own, clock)));
        Recording { time: clock.time, work, recent: recent.collect() }
    }

    pub fn read_clock(&mut self, streams: &Streams, caller: &mut Caller<'_, '_>) {
        self.clock_was_read = true;
        if std::mem::take(&mut self.has_work_since_clock) {
            self.note_that_times_are_predicted(caller);
        }
        let Some((work, launch)) = self.timed_launch.take() else { return };
        if !streams.host_has_waited_for(work) {
            let launch = at(&launch);
            let message = format!(
                "the clock is read with no synchronisation after the launch{launch}. \
                 A launch returns at once, so on a GPU this would not time the \
                 kernel. Call cudaDeviceSynchronize() first, or time it with events"
            );
            caller.note(message);
        }
    }

    pub fn elapsed_time(
        &mut self,
        streams: &mut Streams,
        host: &mut GuardedHost,
        caller: &mut Caller<'_, '_>,
        [result, start, end]: [u64; 3],
    ) -> Served {
        let time_of = |event: &mut Event| event.recorded.clone().filter(|_| event.is_timed);
        let mut recording = |handle| streams.event(caller, handle).map(time_of);
        let Some((start, end)) = recording(start)?.zip(recording(end)?) else {
            let message = "cudaEventElapsedTime is given an event that has no time".to_owned();
            let help = "call cudaEventRecord on both events first, and \
                do not create them with cudaEventDisableTiming";
            return Err(caller.reject(Code::InvalidResourceHandle, message, help));
        };
        self.note_that_times_are_predicted(caller);
        host.put(caller, result, ((end.time as f64 - start.time as f64) / 1e6) as f32)?;

        // Copies are what is timed only if there is no launch between the events.
        let mut timed: Vec<_> =
            end.recent.iter().filter(|(work, ..)| work.number > start.work.number).collect();
        if timed.iter().any(|(_, issuer, _)| issuer.is_launch()) {
            timed.retain(|(_, issuer, _)| issuer.is_launch());
        }
        if let Some((_, issuer, _)) =
            timed.last().filter(|_| timed.iter().all(|&&(.., is_enclosed)| !is_enclosed))
        {
            let (name, place) = (&issuer.name, at(&issuer.line));
            let message = format!(
                "these events do not enclose {name}{place}, because the second is in a stream that does not wait for it. \
                 On a GPU they would not time it. Record both in its stream"
            );
            caller.note(message);
        }
        if streams.host_has_waited_for(end.work) {
            return Ok(());
        }
        let message = "the elapsed time is read with no synchronisation after the \
            second event, so on a GPU this can fail with cudaErrorNotReady";
        let help = "call cudaEventSynchronize() on that event first";
        caller.suspect(FindingKind::InvalidCall, message.to_owned(), help);
        // An event that waits for nothing is usually complete by now.
        let mut enclosed = timed.iter().filter(|&&&(.., is_enclosed)| is_enclosed);
        let is_ready = enclosed.all(|&&(work, ..)| streams.host_has_waited_for(work));
        if is_ready { Ok(()) } else { Err(Failure::Returns(Code::NotReady)) }
    }

    /// The log shows each note once.
    fn note_that_times_are_predicted(&mut self, caller: &mut Caller<'_, '_>) {
        if caller.is_marked() {
            let message = "kernels are not timed in a check, so the times that this program \
                measures say nothing about a GPU. `gemmlab run` predicts them";
            return caller.log.note(None, message.to_owned());
        }
        let message = format!(
            "the times that the program measures are predictions for the {}, not measurements. Its \
             clocks advance by the predicted time of kernels and copies, and not by the simulator's",
            self.card
        );
        caller.log.note(None, message);
        self.omissions.drain(..).for_each(|(line, message)| caller.log.note(line, message));
    }
}
