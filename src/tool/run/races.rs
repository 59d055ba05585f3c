//! The accesses of work that the host has not waited for, and the races of later accesses with them.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use super::lines::at;
use super::session::{Served, Session};
use super::streams::{Clock, Work};
use crate::sim::{Finding, FindingKind, Footprint, Line, Related, Uses};

/// For one buffer and one stream. Older accesses are forgotten.
const MAX_PENDING: usize = 4096;
/// A loop repeats its accesses, and a repeat among this many replaces the earlier one.
const RECENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Launch,
    /// A launch with volatile stores or system-scope accesses, through which it may signal to the host.
    SignallingLaunch,
    Copy,
    /// A synchronous copy from pageable memory, which returns once the data is in a staging buffer.
    StagedCopy,
    Allocation,
    Free,
}

/// The call that issued some work.
#[derive(PartialEq)]
pub struct Issuer {
    /// As messages call it.
    pub name: String,
    pub line: Option<Line>,
    pub role: Role,
}

/// Work that is being issued.
pub struct Job {
    pub work: Work,
    pub clock: Clock,
    pub issuer: Rc<Issuer>,
}

/// What some work does with one buffer.
pub struct Access {
    work: Work,
    issuer: Rc<Issuer>,
    pub uses: Uses,
    hull: Range<u64>,
    /// False if it wrote only the values that were there already.
    changes: bool,
    /// Once a finding has named it, later races with it have the same cause.
    is_reported: Cell<bool>,
}

/// By buffer and by stream, oldest first.
#[derive(Default)]
pub struct Pending(BTreeMap<u64, BTreeMap<u64, VecDeque<Access>>>);

impl Pending {
    pub fn of(&self, buffer: u64) -> impl Iterator<Item = &Access> {
        self.0.get(&buffer).into_iter().flat_map(BTreeMap::values).flatten()
    }

    pub fn forget(&mut self, buffer: u64) {
        self.0.remove(&buffer);
    }

    fn add(&mut self, buffer: u64, access: Access) {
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

impl Role {
    fn verb(self, writes: bool) -> &'static str {
        match self {
            Self::Allocation => "allocates",
            Self::Free => "frees",
            _ if writes => "writes",
            _ => "reads",
        }
    }
}

impl Race<'_> {
    /// `line` is that of the later access.
    fn finding(&self, message: String, line: Option<Line>, help: &'static str) -> Finding {
        let Issuer { name, line: earlier, role } = &*self.earlier.issuer;
        let related = earlier.clone().map(|line| Related {
            line,
            message: format!(
                "{name} {} it here, and may not have finished",
                role.verb(self.writes[0])
            ),
        });
        Finding { line, related, ..Finding::new(FindingKind::Race, message, help) }
    }
}

const UNCHANGED: &str = "That is harmless only because the values written were already there";

impl Session<'_, '_> {
    pub fn issue(&mut self, stream: u64, name: String, role: Role) -> Served<Job> {
        let (work, clock) = self.enqueue(stream)?;
        let job =
            Job { work, clock, issuer: Rc::new(Issuer { name, line: self.line.clone(), role }) };
        self.timing.record(&job);
        Ok(job)
    }

    /// Work that is named after the current call.
    pub fn issue_call(&mut self, stream: u64, role: Role) -> Served<Job> {
        self.issue(stream, self.call.function.clone(), role)
    }

    /// Like `track`, for bytes in any number of buffers.
    pub fn track_all(&mut self, job: &Job, read: &Footprint, written: &Footprint, changes: bool) {
        let starts = read.runs().iter().chain(written.runs()).map(|run| run.start);
        let mut buffers: Vec<_> = starts.map(|start| self.allocations[start].addresses()).collect();
        buffers.sort_unstable_by_key(|buffer| buffer.start);
        buffers.dedup();
        for buffer in buffers {
            let [read, written] = [read, written].map(|all| all.within(buffer.clone()).collect());
            self.track(job, buffer.start, Uses { read, written, ..Uses::default() }, changes);
        }
    }

    /// Reports a race with earlier work, and keeps the access until the host has waited for it.
    pub fn track(&mut self, job: &Job, buffer: u64, uses: Uses, changes: bool) {
        self.check_order(&job.issuer, job.work.stream, &job.clock, buffer, &uses, changes);
        if !self.streams.host_has_waited_for(job.work) {
            self.guards.cover(buffer, &uses);
            self.pending.add(
                buffer,
                Access {
                    work: job.work,
                    issuer: job.issuer.clone(),
                    hull: uses.hull(),
                    uses,
                    changes,
                    is_reported: Cell::default(),
                },
            );
        }
    }

    fn worst_race(
        &self,
        buffer: u64,
        clock: &Clock,
        uses: &Uses,
        changes: bool,
    ) -> Option<Race<'_>> {
        let unordered = self.pending.0.get(&buffer)?.values().flat_map(|queue| {
            queue.iter().rev().take_while(|access| !self.streams.precedes(access.work, clock))
        });
        let hull = uses.hull();
        unordered
            .filter(|access| access.hull.start < hull.end && hull.start < access.hull.end)
            .filter(|access| !access.is_reported.get())
            .filter_map(|access| access.race_with(uses, changes))
            .min_by_key(|race| !race.matters)
    }

    pub fn check_order(
        &mut self,
        issuer: &Issuer,
        stream: u64,
        clock: &Clock,
        buffer: u64,
        uses: &Uses,
        changes: bool,
    ) {
        let Some(race) = self.worst_race(buffer, clock, uses, changes) else { return };
        let earlier = &race.earlier.issuer;
        let mut message = format!(
            "{} {} {}, and nothing makes it wait for {}{}",
            issuer.name,
            issuer.role.verb(race.writes[1]),
            self.allocations[buffer].name,
            earlier.name,
            at(&earlier.line)
        );
        let help = if let Some(line) = self.streams.empty_wait_of(stream) {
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
        let excuse = (!race.matters && !self.is_marked).then_some(UNCHANGED);
        race.earlier.is_reported.set(excuse.is_none());
        self.report_race(race.finding(message, issuer.line.clone(), help), excuse);
    }

    /// Whether a host access of any kind to `range` could race. `function` is the host function that
    /// makes it, or 0.
    pub fn is_in_use(&self, range: Range<u64>, function: u64) -> bool {
        let (buffer, clock) =
            (self.allocations[range.start].address, self.host_functions.clock_of(function));
        self.worst_race(buffer, &clock, &Uses::writing(range), true).is_some()
    }

    /// Returns whether the host's access races.
    pub fn check_host_access(
        &mut self,
        range: Range<u64>,
        writes: bool,
        function: u64,
        line: Option<Line>,
    ) -> bool {
        let buffer = &self.allocations[range.start];
        let uses = if writes { Uses::writing(range) } else { Uses::reading(range) };
        let clock = self.host_functions.clock_of(function);
        let Some(race) = self.worst_race(buffer.address, &clock, &uses, writes) else {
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
        let message = format!(
            "{who} {verb} {} with no synchronisation after {}{}, which {} it",
            buffer.name,
            earlier.name,
            at(&earlier.line),
            earlier.role.verb(race.writes[0])
        );
        let excuse = if earlier.role == Role::SignallingLaunch {
            Some(
                "That is safe only if the kernel's volatile or system-scope accesses signal to the host",
            )
        } else if self.host_functions.may_have_signalled(*work) {
            Some("That is safe only if the host has waited for a signal from a later host function")
        } else {
            (!race.matters && !self.is_marked).then_some(UNCHANGED)
        };
        self.report_race(race.finding(message, line, help), excuse);
        true
    }

    fn report_race(&mut self, finding: Finding, excuse: Option<&str>) {
        match excuse {
            Some(excuse) => self.log.note(finding.line, format!("{}. {excuse}", finding.message)),
            None => self.log.finding(finding),
        }
    }

    pub fn forget_finished_work(&mut self) {
        let mut changed = Vec::new();
        self.pending.0.retain(|&buffer, streams| {
            streams.retain(|_, queue| {
                let finished =
                    queue.partition_point(|access| self.streams.host_has_waited_for(access.work));
                changed.extend((finished > 0).then_some(buffer));
                queue.drain(..finished);
                !queue.is_empty()
            });
            !streams.is_empty()
        });
        changed.dedup();
        changed.into_iter().for_each(|buffer| self.renew_guard(buffer));
    }
}
