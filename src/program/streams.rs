//! Streams and events. Work is done as soon as it is issued, and vector clocks record only whether
//! the host has waited for it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::session::{Failure, Served, Session};

/// What the runtime passes as the stream of a call that blocks.
pub const BLOCKING: u64 = u64::MAX;
const DEFAULT: u64 = 0;
/// `cudaStreamLegacy` and `cudaStreamPerThread`
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// Far from any value that an uninitialised handle is likely to have.
const FIRST_HANDLE: u64 = 0x3fff_0000_0000;

/// For each stream, the number of its latest work that is known to have finished.
#[derive(Clone, Default)]
struct Clock(BTreeMap<u64, u64>);

impl Clock {
    fn join(&mut self, other: &Self) {
        for (&stream, &number) in &other.0 {
            let known = self.0.entry(stream).or_default();
            *known = number.max(*known);
        }
    }
}

/// A launch or a copy.
#[derive(Clone, Copy)]
pub struct Work {
    stream: u64,
    number: u64,
}

#[derive(Default)]
struct Stream {
    clock: Clock,
    /// Whether it takes turns with the default stream.
    is_blocking: bool,
}

pub struct Event {
    pub is_timed: bool,
    pub recorded: Option<(Instant, Work)>,
    clock: Clock,
}

pub struct Streams {
    streams: BTreeMap<u64, Stream>,
    events: BTreeMap<u64, Event>,
    host: Clock,
    /// The work of every blocking stream, which the default stream waits for.
    blocking: Clock,
    /// Handles and work share one count.
    count: u64,
    /// The host has waited for all work up to this number.
    settled: u64,
}

impl Default for Streams {
    fn default() -> Self {
        let built_in = [DEFAULT, PER_THREAD]
            .map(|handle| (handle, Stream { is_blocking: true, ..Stream::default() }));
        let (events, host, blocking) = Default::default();
        Self { streams: built_in.into(), events, host, blocking, count: 0, settled: 0 }
    }
}

impl Streams {
    fn new_handle(&mut self) -> u64 {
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

    /// The new work comes after `after` too. `None` if there is no such stream.
    fn enqueue(&mut self, handle: u64, after: &Clock) -> Option<(Work, Clock)> {
        let handle = if [LEGACY, BLOCKING].contains(&handle) { DEFAULT } else { handle };
        let default = self.streams[&DEFAULT].clock.clone();
        let stream = self.streams.get_mut(&handle)?;
        self.count += 1;
        stream.clock.0.insert(handle, self.count);
        stream.clock.join(after);
        if stream.is_blocking {
            stream.clock.join(if handle == DEFAULT { &self.blocking } else { &default });
            self.blocking.join(&stream.clock);
        }
        Some((Work { stream: handle, number: self.count }, stream.clock.clone()))
    }

    /// Whether `later`, which has just been issued, cannot start before `earlier` has finished.
    pub fn is_ordered(&self, earlier: Work, later: Work) -> bool {
        let known =
            self.streams.get(&later.stream).and_then(|own| own.clock.0.get(&earlier.stream));
        self.host_has_waited_for(earlier) || known.is_some_and(|&known| known >= earlier.number)
    }

    pub fn host_has_waited_for(&self, Work { stream, number }: Work) -> bool {
        number <= self.settled || self.host.0.get(&stream).is_some_and(|&known| known >= number)
    }
}

impl Session<'_, '_> {
    fn invalid_stream(&mut self) -> Failure {
        self.invalid_handle(
            "stream",
            "create it with cudaStreamCreate. In a launch the \
             stream comes fourth, after the bytes of shared memory",
        )
    }

    fn enqueue_after(&mut self, stream: u64, after: &Clock) -> Served<(Work, Clock)> {
        self.streams.enqueue(stream, after).ok_or_else(|| self.invalid_stream())
    }

    pub fn enqueue(&mut self, stream: u64) -> Served<Work> {
        Ok(self.enqueue_after(stream, &Clock::default())?.0)
    }

    pub fn event(&mut self, handle: u64) -> Served<&mut Event> {
        if !self.streams.events.contains_key(&handle) {
            return Err(self.invalid_handle("event", "create it with cudaEventCreate"));
        }
        Ok(self.streams.events.get_mut(&handle).expect("it exists"))
    }

    pub fn destroy_stream(&mut self, handle: u64) -> Served {
        let removed = (handle >= FIRST_HANDLE).then(|| self.streams.streams.remove(&handle));
        removed.flatten().map(drop).ok_or_else(|| self.invalid_stream())
    }

    pub fn destroy_event(&mut self, handle: u64) -> Served {
        self.event(handle)?;
        self.streams.events.remove(&handle);
        Ok(())
    }

    pub fn record_event(&mut self, handle: u64, stream: u64) -> Served {
        let (work, clock) = self.enqueue_after(stream, &Clock::default())?;
        let event = self.event(handle)?;
        (event.recorded, event.clock) = (Some((Instant::now(), work)), clock);
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: u64, event: u64) -> Served {
        let clock = self.event(event)?.clock.clone();
        self.enqueue_after(stream, &clock).map(drop)
    }

    pub fn synchronize_event(&mut self, handle: u64) -> Served {
        let clock = self.event(handle)?.clock.clone();
        self.streams.host.join(&clock);
        self.after_waiting()
    }

    pub fn synchronize_stream(&mut self, stream: u64) -> Served {
        let (_, clock) = self.enqueue_after(stream, &Clock::default())?;
        self.streams.host.join(&clock);
        self.after_waiting()
    }

    pub fn synchronize_device(&mut self) -> Served {
        self.streams.settled = self.streams.count;
        self.after_waiting()
    }
}
