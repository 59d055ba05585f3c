//! Catches the host's accesses to pinned, registered and managed memory that work is still using.
//!
//! Such pages are protected in the program, so an access faults. If it turns out to touch other bytes
//! of the page, the program runs that one instruction with the page open.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::allocations::Kind;
use super::channel::{Call, Channel, Command, Stop};
use super::host_memory::UNFILLED;
use super::session::Session;
use crate::sim::{Footprint, Line, Uses};

/// A step takes about 0.1 ms. After this many, a page is opened by its first harmless access.
const MAX_STEPS: u32 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Open,
    ReadOnly,
    Hidden,
}

/// The values of `Reply`, in `runtime/signals.cpp`.
pub enum Reply {
    Resume,
    Step,
}

/// The pages of one buffer.
struct Guard {
    /// The buffer's addresses on the device.
    buffer: Range<u64>,
    /// The host's address of its first byte, and of its first page that can be protected.
    host: u64,
    first_page: u64,
    wanted: Vec<Protection>,
    applied: Vec<Protection>,
    /// Whether no page has been open since the device's copy was brought up to date.
    is_unchanged: bool,
}

fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

impl Guard {
    /// The pages that have any of these host addresses.
    fn pages_of(&self, addresses: Range<u64>) -> Range<usize> {
        let [start, end] =
            [addresses.start, addresses.end].map(|at| at.saturating_sub(self.first_page));
        let [start, end] = [start / page_bytes(), end.div_ceil(page_bytes())]
            .map(|page| self.wanted.len().min(page as usize));
        start..if addresses.is_empty() { start } else { end }
    }

    fn addresses_of(&self, pages: Range<usize>) -> Range<u64> {
        let address = |page| self.first_page + page as u64 * page_bytes();
        address(pages.start)..address(pages.end)
    }

    /// The device's addresses for those of these host addresses that are in the buffer.
    fn on_device(&self, addresses: Range<u64>) -> Range<u64> {
        let address = |at: u64| {
            self.buffer.start.saturating_add(at.saturating_sub(self.host)).min(self.buffer.end)
        };
        address(addresses.start)..address(addresses.end)
    }

    fn want(&mut self, on_device: Range<u64>, protection: Protection) {
        let address = |at: u64| at.wrapping_sub(self.buffer.start).wrapping_add(self.host);
        let pages = self.pages_of(address(on_device.start)..address(on_device.end));
        self.wanted[pages].iter_mut().for_each(|wanted| *wanted = protection.max(*wanted));
    }

    /// Gives each of `pages` the protection that `choose` makes of the wanted one and the applied one.
    fn apply(
        &mut self,
        channel: &mut Channel,
        pages: Range<usize>,
        choose: impl Fn(Protection, Protection) -> Protection,
    ) -> Result<(), Stop> {
        let mut start = pages.start;
        while start < pages.end {
            let change = |page: usize| {
                Some(choose(self.wanted[page], self.applied[page]))
                    .filter(|&new| new != self.applied[page])
            };
            let end =
                (start..pages.end).find(|&page| change(page) != change(start)).unwrap_or(pages.end);
            if let Some(protection) = change(start) {
                let command =
                    [Command::Open, Command::ReadOnly, Command::Hide][protection as usize];
                let addresses = self.addresses_of(start..end);
                channel.command(command, addresses.start, addresses.end - addresses.start, &[])?;
                self.applied[start..end].fill(protection);
                self.is_unchanged &= protection != Protection::Open;
            }
            start = end;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Guards {
    /// By the buffer's address on the device.
    all: BTreeMap<u64, Guard>,
    /// The same addresses, by that of the first page.
    by_page: BTreeMap<u64, u64>,
    /// The buffers whose pages may not be protected as is wanted.
    outdated: BTreeSet<u64>,
    /// The buffers that have pages open for the sake of a host function.
    opened: BTreeSet<u64>,
    steps: u32,
}

impl Guards {
    /// `owned` is the memory around the host's copy that has nothing else in it. Returns whether every
    /// byte can be guarded.
    pub fn add(&mut self, buffer: Range<u64>, host: u64, owned: Range<u64>) -> bool {
        let (first_page, end) =
            (owned.start.next_multiple_of(page_bytes()), host + (buffer.end - buffer.start));
        let last =
            (owned.end / page_bytes() * page_bytes()).min(end.next_multiple_of(page_bytes()));
        let wanted =
            vec![Protection::Open; (last.saturating_sub(first_page) / page_bytes()) as usize];
        if !wanted.is_empty() {
            self.by_page.insert(first_page, buffer.start);
            let applied = wanted.clone();
            self.all.insert(
                buffer.start,
                Guard { buffer, host, first_page, wanted, applied, is_unchanged: false },
            );
        }
        first_page <= host && last >= end
    }

    pub fn remove(&mut self, channel: &mut Channel, buffer: u64) -> Result<(), Stop> {
        let Some(mut guard) = self.all.remove(&buffer) else { return Ok(()) };
        self.by_page.remove(&guard.first_page);
        guard.apply(channel, 0..guard.wanted.len(), |_, _| Protection::Open)
    }

    pub fn cover(&mut self, buffer: u64, uses: &Uses) {
        if let Some(guard) = self.all.get_mut(&buffer) {
            guard.want(uses.read.hull(), Protection::ReadOnly);
            guard.want(uses.written.hull(), Protection::Hidden);
            self.outdated.insert(buffer);
        }
    }

    pub fn take_opened(&mut self) -> BTreeSet<u64> {
        std::mem::take(&mut self.opened)
    }

    /// The buffers that have pages among these host addresses.
    fn buffers_in(&self, addresses: &Range<u64>) -> Vec<u64> {
        let before = self.by_page.range(..addresses.end).rev().map(|(_, &buffer)| buffer);
        before
            .take_while(|buffer| !self.all[buffer].pages_of(addresses.clone()).is_empty())
            .collect()
    }

    /// Lowers the protection of these host addresses, until `restore`.
    pub fn lift(
        &mut self,
        channel: &mut Channel,
        addresses: Range<u64>,
        to: Protection,
    ) -> Result<(), Stop> {
        for buffer in self.buffers_in(&addresses) {
            let guard = self.all.get_mut(&buffer).expect("it has just been found");
            guard
                .apply(channel, guard.pages_of(addresses.clone()), |_, applied| applied.min(to))?;
            self.outdated.insert(buffer);
        }
        Ok(())
    }

    pub fn restore(&mut self, channel: &mut Channel) -> Result<(), Stop> {
        while let Some(buffer) = self.outdated.pop_first() {
            if let Some(guard) = self.all.get_mut(&buffer) {
                guard.apply(channel, 0..guard.wanted.len(), |wanted, _| wanted)?;
            }
        }
        Ok(())
    }

    pub fn is_unchanged(&self, buffer: u64) -> bool {
        self.all.get(&buffer).is_some_and(|guard| guard.is_unchanged)
    }

    /// To be called once the whole buffer has been copied to the device.
    pub fn mark_copied(&mut self, buffer: u64) {
        if let Some(guard) = self.all.get_mut(&buffer) {
            let guarded = guard.on_device(guard.addresses_of(0..guard.applied.len()));
            guard.is_unchanged =
                guarded == guard.buffer && !guard.applied.contains(&Protection::Open);
        }
    }
}

impl Session<'_, '_> {
    /// Protects what pending work uses, and results that an unfilled input has spoiled.
    pub fn renew_guard(&mut self, buffer: u64) {
        let Some(guard) = self.guards.all.get_mut(&buffer) else { return };
        let hulls = |of: fn(&Uses) -> &Footprint| {
            self.pending.of(buffer).map(|access| of(&access.uses).hull()).collect::<Footprint>()
        };
        guard.wanted.fill(Protection::Open);
        for (runs, protection) in [
            (hulls(|uses| &uses.read), Protection::ReadOnly),
            (hulls(|uses| &uses.written), Protection::Hidden),
        ] {
            runs.runs().iter().for_each(|run| guard.want(run.clone(), protection));
        }
        if self.held_back.contains_key(&buffer) {
            for page in 0..guard.wanted.len() {
                let bytes = guard.on_device(guard.addresses_of(page..page + 1));
                if self.memory.unwritten_in(bytes.start, (bytes.end - bytes.start) as usize)
                    != Ok(0)
                {
                    guard.wanted[page] = Protection::Hidden;
                }
            }
        }
        self.guards.outdated.insert(buffer);
    }

    /// Checks an access by the host to `addresses`, and lets it through. Their pages stay open unless
    /// the program `may_step` and more may be found in them. Returns whether it must step.
    fn examine(
        &mut self,
        addresses: Range<u64>,
        writes: bool,
        function: u64,
        line: Option<Line>,
        may_step: bool,
    ) -> Result<bool, Stop> {
        let mut needs_step = false;
        for buffer in self.guards.buffers_in(&addresses) {
            let guard = &self.guards.all[&buffer];
            let pages = guard.pages_of(addresses.clone());
            let [bytes, around] = [addresses.clone(), guard.addresses_of(pages.clone())]
                .map(|own| guard.on_device(own));
            let has_found = self.check_host_access(bytes.clone(), writes, function, line.clone())
                || !writes && self.reads_spoiled(bytes)?;
            let may_find =
                !writes && self.held_back.contains_key(&buffer) || self.is_in_use(around, function);
            if may_step && !has_found && may_find {
                needs_step = true;
            } else {
                self.guards.all.get_mut(&buffer).expect("it has just been found").wanted[pages]
                    .fill(Protection::Open);
                self.guards.opened.extend((function != 0).then_some(buffer));
            }
        }
        self.guards.lift(&mut self.channel, addresses, Protection::Open)?;
        Ok(needs_step)
    }

    /// Reports the finding that was held back, if the host reads managed bytes that it has spoiled.
    fn reads_spoiled(&mut self, bytes: Range<u64>) -> Result<bool, Stop> {
        let buffer = &self.allocations[bytes.start];
        let (address, words) = (buffer.address, bytes.start / 4 * 4..bytes.end.next_multiple_of(4));
        if buffer.kind != Kind::Managed || !self.held_back.contains_key(&address) {
            return Ok(false);
        }
        let data = self.read_host(words.start, words.end - words.start)?;
        Ok(data.as_chunks().0.contains(&UNFILLED) && self.report_held_back(address))
    }

    /// For an access that is made by a system call, or by a library on the program's behalf.
    pub fn host_accesses(
        &mut self,
        address: u64,
        bytes: u64,
        writes: bool,
        function: u64,
    ) -> Result<(), Stop> {
        self.examine(
            address..address.saturating_add(bytes),
            writes,
            function,
            self.line.clone(),
            false,
        )
        .map(drop)
    }

    /// `None` unless the signal is a fault on a guarded page.
    pub fn resume_after_fault(&mut self, signal: &Call) -> Result<Option<Reply>, Stop> {
        let &[number, address, _, writes, function] = &signal.arguments[..] else {
            return Ok(None);
        };
        // Another thread may have opened the page already, so its protection is no evidence.
        let byte = address..address.saturating_add(1);
        if number != signal_hook::consts::SIGSEGV as u64 || self.guards.buffers_in(&byte).is_empty()
        {
            return Ok(None);
        }
        let line = self.lines.find(&signal.backtrace);
        if !self.examine(
            byte,
            writes != 0,
            function,
            line.clone(),
            self.guards.steps < MAX_STEPS,
        )? {
            return Ok(Some(Reply::Resume));
        }
        self.guards.steps += 1;
        if self.guards.steps == MAX_STEPS {
            let message = "the host often accesses memory beside bytes that the device is using. From here \
                on, only its first access to such a page is checked for a race";
            self.log.note(line, message.to_owned());
        }
        Ok(Some(Reply::Step))
    }
}
