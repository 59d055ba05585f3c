//! The accesses of work that the host has not waited for, and the races of later accesses with them.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use super::allocations::Allocation;
use super::caller::Caller;
use super::host_functions::HostFunctions;
use super::issuer::{Issuer, Role};
use super::lines::at;
use super::streams::{Clock, Job, Streams, Work};
use crate::sim::{Finding, FindingKind, Line, Related, Uses};

/// For one buffer and one stream. Older accesses are forgotten.
const MAX_PENDING: usize = 4096;
/// A loop repeats its accesses, and a repeat among this many replaces the earlier one.
const RECENT: usize = 8;

/// What some work does with one buffer.
struct Access {
    work: Work,
    issuer: Rc<Issuer>,
    uses: Uses,
    hull: Range<u64>,
    /// False if it wrote only the values that were there already.
    changes: bool,
    /// Once a finding has named it, later races with it have the same cause.
    is_reported: Cell<bool>,
}

pub struct HostAccess {
    pub writes: bool,
    /// The host function that makes it, or 0.
    pub function: u64,
    pub line: Option<Line>,
}

/// By buffer and by stream, oldest first.
#[derive(Default)]
pub struct Pending(BTreeMap<u64, BTreeMap<u64, VecDeque<Access>>>);

impl Pending {
    pub fn of(&self, buffer: u64) -> impl Iterator<Item = &Uses> + Clone {
        let queues = self.0.get(&buffer).into_iter().flat_map(BTreeMap::values);
        queues.flatten().map(|access| &access.uses)
    }

    pub fn forget(&mut self, buffer: u64) {
        self.0.remove(&buffer);
    }

    pub fn add(&mut self, job: &Job, buffer: u64, uses: Uses, changes: bool) {
        let (work, issuer, hull) = (job.work, job.issuer.clone(), uses.hull());
        let access = Access { work, issuer, uses, hull, changes, is_reported: Cell::default() };
        let queue = self.0.entry(buffer).or_default().entry(access.work.stream).or_default();
        let repeated = queue.iter().rev().take(RECENT).position(|earlier| {
            (earlier.changes, &earlier.issuer, &earlier.uses)
                == (access.changes, &access.issuer, &access.uses)
        });
        match repeated {
            Some(age) => drop(queue.remove(queue.len() - 1 - age)),
            None if queue.len() == MAX_PENDING => drop(queue.pop_front()),
            None => {}
        }
        queue.push_back(access);
    }

    fn worst_race(
        &self,
        streams: &Streams,
        buffer: u64,
        clock: &Clock,
        uses: &Uses,
        changes: bool,
    ) -> Option<Race<'_>> {
        let unordered = self.0.get(&buffer)?.values().flat_map(|queue| {
            queue.iter().rev().take_while(|access| !streams.precedes(access.work, clock))
        });
        let hull = uses.hull();
        unordered
            .filter(|access| access.hull.start < hull.end && hull.start < access.hull.end)
            .filter(|access| !access.is_reported.get())
            .filter_map(|access| access.race_with(uses, changes))
            .min_by_key(|race| !race.matters)
    }

    pub fn check_order(
        &self,
        streams: &Streams,
        caller: &mut Caller<'_, '_>,
        Job { work, clock, issuer }: &Job,
        buffer: &Allocation,
        uses: &Uses,
        changes: bool,
    ) {
        let Some(race) = self.worst_race(streams, buffer.address, clock, uses, changes) else {
            return;
        };
        let earlier = &race.earlier.issuer;
        let (who, verb, name) = (&issuer.name, issuer.role.verb(race.writes[1]), &buffer.name);
        let (other, place) = (&earlier.name, at(&earlier.line));
        let mut message =
            format!("{who} {verb} {name}, and nothing makes it wait for {other}{place}");
        let help = if let Some(line) = streams.empty_wait_of(work.stream) {
            message += &format!(
                ". The wait at {line} does nothing, because its event has not been recorded"
            );
            "call cudaEventRecord on the other stream, after its work and before cudaStreamWaitEvent"
        } else if earlier.role == Role::StagedCopy {
            "a copy from pageable memory returns before the data reaches the device, and a non-blocking \
             stream does not wait for the default stream. Copy with cudaMemcpyAsync on this stream"
        } else if issuer.role == Role::Free {
            "free it with cudaFreeAsync on the stream that uses it last, or wait for that stream first"
        } else {
            "they are in different streams. Put both in one, or order them with cudaEventRecord and \
             cudaStreamWaitEvent. The default stream does not wait for a non-blocking stream"
        };
        let excuse = (!race.matters && !caller.is_marked()).then_some(UNCHANGED);
        race.earlier.is_reported.set(excuse.is_none());
        report_race(caller, race.finding(message, issuer.line.clone(), help), excuse);
    }

    /// Whether a host access of any kind to `range`, after `clock`, could race.
    pub fn uses(&self, streams: &Streams, buffer: u64, clock: &Clock, range: Range<u64>) -> bool {
        self.worst_race(streams, buffer, clock, &Uses::writing(range), true).is_some()
    }

    /// Returns whether the host's access races.
    pub fn check_host_access(
        &self,
        (streams, host_functions): (&Streams, &HostFunctions),
        caller: &mut Caller<'_, '_>,
        buffer: &Allocation,
        range: Range<u64>,
        &HostAccess { writes, function, ref line }: &HostAccess,
    ) -> bool {
        let uses = if writes { Uses::writing(range) } else { Uses::reading(range) };
        let clock = host_functions.clock_of(function);
        let Some(race) = self.worst_race(streams, buffer.address, &clock, &uses, writes) else {
            return false;
        };
        let (Access { issuer: earlier, work, .. }, verb) = (race.earlier, Role::Copy.verb(writes));
        let (who, help) = match function {
            0 => (
                "the host",
                "launches and asynchronous copies return at once. Wait first, with \
                cudaDeviceSynchronize(), or with cudaStreamSynchronize() on the stream that has the work",
            ),
            _ => (
                "a host function",
                "add it to the stream that has the work, or make its stream wait with an event",
            ),
        };
        let (name, other, place, other_verb) =
            (&buffer.name, &earlier.name, at(&earlier.line), earlier.role.verb(race.writes[0]));
        let message = format!(
            "{who} {verb} {name} with no synchronisation after {other}{place}, which {other_verb} it"
        );
        let excuse = if earlier.role == Role::SignallingLaunch {
            Some(
                "That is safe only if the kernel's volatile or system-scope accesses signal to the host",
            )
        } else if host_functions.may_have_signalled(*work) {
            Some("That is safe only if the host has waited for a signal from a later host function")
        } else {
            (!race.matters && !caller.is_marked()).then_some(UNCHANGED)
        };
        report_race(caller, race.finding(message, line.clone(), help), excuse);
        true
    }

    /// Returns the buffers that such work used.
    pub fn forget_finished_work(&mut self, streams: &Streams) -> Vec<u64> {
        let mut changed = Vec::new();
        self.0.retain(|&buffer, queues| {
            queues.retain(|_, queue| {
                let finished =
                    queue.partition_point(|access| streams.host_has_waited_for(access.work));
                changed.extend((finished > 0).then_some(buffer));
                queue.drain(..finished);
                !queue.is_empty()
            });
            !queues.is_empty()
        });
        changed.dedup();
        changed
    }
}

/// A later access that nothing orders after `earlier`.
struct Race<'a> {
    earlier: &'a Access,
    /// Whether each of the two writes the bytes in question.
    writes: [bool; 2],
    /// Whether the order of the two can change a value.
    matters: bool,
}

impl Access {
    fn race_with(&self, later: &Uses, later_changes: bool) -> Option<Race<'_>> {
        let own = &self.uses;
        let is_plain = |run: Range<u64>| !(own.atomic.covers(&run) && later.atomic.covers(&run));
        let pairs = [
            (&own.written, &later.read, [true, false], self.changes),
            (&own.written, &later.written, [true, true], later_changes),
            (&own.read, &later.written, [false, true], later_changes),
        ];
        let races = pairs.into_iter().filter(|(a, b, ..)| a.shared_with(b).any(is_plain));
        races
            .map(|(.., writes, matters)| Race { earlier: self, writes, matters })
            .min_by_key(|race| !race.matters)
    }
}

impl Race<'_> {
    /// `line` is that of the later access.
    fn finding(&self, message: String, line: Option<Line>, help: &'static str) -> Finding {
        let Issuer { name, line: earlier, role } = &*self.earlier.issuer;
        let verb = role.verb(self.writes[0]);
        let note = format!("{name} {verb} it here, and may not have finished");
        let related = earlier.clone().map(|line| Related { line, message: note });
        Finding { line, related, ..Finding::new(FindingKind::Race, message, help) }
    }
}

const UNCHANGED: &str = "That is harmless only because the values written were already there";

fn report_race(caller: &mut Caller<'_, '_>, finding: Finding, excuse: Option<&str>) {
    match excuse {
        Some(excuse) => caller.log.note(finding.line, format!("{}. {excuse}", finding.message)),
        None => caller.log.finding(finding),
    }
}
