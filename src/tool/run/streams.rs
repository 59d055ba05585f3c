//! Streams and events. Work is done as soon as it is issued, and vector clocks record the order that
//! CUDA guarantees: within a stream, through events, through the legacy default stream, and through
//! the host's waits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use super::caller::Caller;
use super::codes::{Code, Failure, Served};
use super::issuer::Issuer;
use crate::sim::Line;

/// The runtime adds this to the stream of a call that is not named `Async`.
pub const SYNCHRONOUS: u64 = 1 << 63;
pub const LEGACY: u64 = 0;
/// Far from any value that an uninitialised handle is likely to have.
const FIRST_HANDLE: u64 = 0x3fff_0000_0000;
/// The runtime gives each thread's own default stream one of these.
const THREAD_STREAMS: Range<u64> = 0x3ffe_0000_0000..FIRST_HANDLE;

/// The work that is known to have finished at some point.
#[derive(Clone, Default)]
pub struct Clock {
    /// For each stream, the number of the latest.
    numbers: BTreeMap<u64, u64>,
    /// When it is all predicted to have finished, in nanoseconds on the program's clocks.
    pub time: u64,
}

impl Clock {
    pub fn join(&mut self, other: &Self) {
        self.time = self.time.max(other.time);
        for (&stream, &number) in &other.numbers {
            let known = self.numbers.entry(stream).or_default();
            *known = number.max(*known);
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.works().all(|work| self.includes(work))
    }

    fn works(&self) -> impl Iterator<Item = Work> {
        self.numbers.iter().map(|(&stream, &number)| Work { stream, number })
    }

    pub fn includes(&self, Work { stream, number }: Work) -> bool {
        self.numbers.get(&stream).is_some_and(|&known| known >= number)
    }
}

/// One entry of a stream.
#[derive(Clone, Copy)]
pub struct Work {
    pub stream: u64,
    /// In the order of issue, over all streams.
    pub number: u64,
}

#[derive(Default)]
struct Stream {
    clock: Clock,
    /// Whether it takes turns with the legacy default stream.
    is_blocking: bool,
    /// Its latest wait for an event, if that event had not been recorded.
    empty_wait: Option<Line>,
}

/// Work that is being issued.
pub struct Job {
    pub work: Work,
    pub clock: Clock,
    pub issuer: Rc<Issuer>,
}

/// The recording of an event.
#[derive(Clone)]
pub struct Recording {
    pub time: u64,
    pub work: Work,
    /// The work that was issued just before it, and whether the event waits for each.
    pub recent: Rc<[(Work, Rc<Issuer>, bool)]>,
}

pub struct Event {
    pub is_timed: bool,
    pub recorded: Option<Recording>,
    pub clock: Clock,
}

/// The work that the host has waited for. Its threads share this, so one's wait counts for all.
#[derive(Default)]
struct Waited {
    clock: Clock,
    everything_up_to: u64,
}

impl Waited {
    fn includes(&self, work: Work) -> bool {
        work.number <= self.everything_up_to || self.clock.includes(work)
    }
}

#[derive(Default)]
pub struct Streams {
    /// On the program's clocks. Waiting advances it.
    pub now: u64,
    /// When all the work so far is predicted to have finished.
    idle_at: u64,
    streams: BTreeMap<u64, Stream>,
    events: BTreeMap<u64, Event>,
    waited: Waited,
    /// The work of the legacy stream, which every blocking stream waits for.
    legacy: Clock,
    /// The work of every blocking stream, which the legacy stream waits for.
    blocking: Clock,
    /// The copies from pageable memory that may not have reached the device.
    staged: Clock,
    /// Handles and work share one count.
    count: u64,
    /// The numbers of the work that a query has found unfinished.
    queried: BTreeSet<u64>,
}

impl Streams {
    pub fn new_handle(&mut self) -> u64 {
        self.count += 1;
        FIRST_HANDLE + self.count
    }

    pub fn create_stream(&mut self, is_blocking: bool) -> u64 {
        let handle = self.new_handle();
        self.streams.insert(handle, Stream { is_blocking, ..Stream::default() });
        handle
    }

    pub fn create_event(&mut self, is_timed: bool) -> u64 {
        let handle = self.new_handle();
        self.events.insert(handle, Event { is_timed, recorded: None, clock: Clock::default() });
        handle
    }

    /// Destroys every stream and event, whose work must have finished.
    pub fn reset(&mut self) {
        let waited = std::mem::take(&mut self.waited);
        *self = Self { now: self.now, count: self.count, waited, ..Self::default() };
    }

    /// What the stream's next work would follow.
    pub fn clock_of(&mut self, caller: &mut Caller<'_, '_>, stream: u64) -> Served<Clock> {
        let handle = stream & !SYNCHRONOUS;
        if handle == LEGACY || THREAD_STREAMS.contains(&handle) {
            self.streams.entry(handle).or_default().is_blocking = true;
        }
        let stream = self.streams.get(&handle).ok_or_else(|| invalid_stream(caller))?;
        let mut clock = stream.clock.clone();
        if stream.is_blocking {
            clock.join(if handle == LEGACY { &self.blocking } else { &self.legacy });
        }
        clock.time = clock.time.max(self.now);
        clock.numbers.retain(|&stream, &mut number| !self.waited.includes(Work { stream, number }));
        Ok(clock)
    }

    /// Adds work that follows `clock`, which then includes it.
    fn append(&mut self, handle: u64, clock: &mut Clock) -> Work {
        self.count += 1;
        clock.numbers.insert(handle, self.count);
        self.set_clock(handle, clock);
        Work { stream: handle, number: self.count }
    }

    /// Says when the work that has just been issued is predicted to end.
    pub fn end_at(&mut self, job: &mut Job, time: u64) {
        (job.clock.time, self.idle_at) = (time, self.idle_at.max(time));
        self.set_clock(job.work.stream, &job.clock);
    }

    fn set_clock(&mut self, handle: u64, clock: &Clock) {
        let stream = self.streams.get_mut(&handle).expect("it has a clock");
        stream.clock = clock.clone();
        if handle == LEGACY {
            (self.legacy, self.blocking) = (clock.clone(), clock.clone());
        } else if stream.is_blocking {
            self.blocking.join(clock);
        }
    }

    /// Whether `work` has finished before anything that is issued now and follows `clock`.
    pub fn precedes(&self, work: Work, clock: &Clock) -> bool {
        self.waited.includes(work) || clock.includes(work)
    }

    pub fn host_has_waited_for(&self, work: Work) -> bool {
        self.waited.includes(work)
    }

    pub fn add_staged_copy(&mut self, clock: &Clock) {
        self.staged.join(clock);
    }

    /// The programming guide lists allocation under "Implicit Synchronization", and NVIDIA's samples
    /// rely on that for these copies. Kernels are known to run on past an allocation.
    pub fn finish_staged_copies(&mut self) {
        self.waited.clock.join(&std::mem::take(&mut self.staged));
    }

    pub fn is_blocking(&self, stream: u64) -> bool {
        self.streams.get(&stream).is_some_and(|own| own.is_blocking)
    }

    pub fn empty_wait_of(&self, stream: u64) -> Option<&Line> {
        self.streams.get(&stream)?.empty_wait.as_ref()
    }

    /// Also returns the work's clock.
    pub fn enqueue(&mut self, caller: &mut Caller<'_, '_>, stream: u64) -> Served<(Work, Clock)> {
        let mut clock = self.clock_of(caller, stream)?;
        Ok((self.append(stream & !SYNCHRONOUS, &mut clock), clock))
    }

    pub fn event(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served<&mut Event> {
        if !self.events.contains_key(&handle) {
            return Err(caller.invalid_handle("event", "create it with cudaEventCreate"));
        }
        Ok(self.events.get_mut(&handle).expect("it exists"))
    }

    pub fn destroy_stream(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served {
        let removed = (handle >= FIRST_HANDLE).then(|| self.streams.remove(&handle));
        removed.flatten().map(drop).ok_or_else(|| invalid_stream(caller))
    }

    pub fn destroy_event(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served {
        self.event(caller, handle)?;
        self.events.remove(&handle);
        Ok(())
    }

    /// The stream waits for the event's latest recording so far, and not for a later one.
    pub fn wait_for_event(
        &mut self,
        caller: &mut Caller<'_, '_>,
        stream: u64,
        event: u64,
    ) -> Served {
        let event = self.event(caller, event)?;
        let (earlier, empty_wait) =
            (event.clock.clone(), event.recorded.is_none().then(|| caller.line()).flatten());
        self.follow(caller, stream, &earlier)?;
        self.streams.entry(stream).or_default().empty_wait = empty_wait;
        Ok(())
    }

    /// Makes the stream's later work wait for `earlier`.
    pub fn follow(&mut self, caller: &mut Caller<'_, '_>, stream: u64, earlier: &Clock) -> Served {
        let mut clock = self.clock_of(caller, stream)?;
        clock.join(earlier);
        self.append(stream, &mut clock);
        Ok(())
    }

    pub fn mark_waited_for(&mut self, clock: &Clock) {
        self.now = self.now.max(clock.time);
        self.waited.clock.join(clock);
    }

    pub fn mark_all_waited_for(&mut self) {
        self.now = self.now.max(self.idle_at);
        self.waited = Waited { everything_up_to: self.count, ..Waited::default() };
        self.queried.clear();
    }

    /// Work is unfinished when it is first asked about, so a query whose answer is ignored is no wait.
    pub fn query(&mut self, clock: &Clock) -> Served {
        let unfinished = clock.works().filter(|&work| !self.waited.includes(work));
        match unfinished.map(|work| work.number).max() {
            Some(latest) if self.queried.insert(latest) => Err(Failure::Returns(Code::NotReady)),
            _ => Ok(()),
        }
    }
}

fn invalid_stream(caller: &mut Caller<'_, '_>) -> Failure {
    let help = "create it with cudaStreamCreate. In a launch the \
         stream comes fourth, after the bytes of shared memory";
    caller.invalid_handle("stream", help)
}
