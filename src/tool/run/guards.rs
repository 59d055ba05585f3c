//! Catches the host's accesses to pinned, registered and managed memory that work is still using.
//!
//! Such pages are protected in the program, so an access faults. If it turns out to touch other bytes
//! of the page, the program runs that one instruction with the page open.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::caller::Caller;
use super::channel::{Channel, Command, Stop};
use super::codes::{Code, Served};
use crate::sim::{Footprint, Memory, Uses};
use crate::{Error, ErrorKind, Result};

/// A step takes about 0.1 ms. After this many, a page is opened by its first harmless access.
const MAX_STEPS: u32 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Open,
    ReadOnly,
    Hidden,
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

/// The program's own memory. gemmlab's accesses to it get past the guards.
pub struct GuardedHost {
    pub channel: Channel,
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

impl GuardedHost {
    pub fn new(channel: Channel) -> Self {
        let (all, by_page, outdated, opened, steps) = Default::default();
        Self { channel, all, by_page, outdated, opened, steps }
    }

    pub fn read(&mut self, address: u64, bytes: u64) -> Result<Vec<u8>, Stop> {
        self.lift(address..address.saturating_add(bytes), Protection::ReadOnly)?;
        self.channel.read(address, bytes as usize)
    }

    /// Returns whether any byte changes.
    pub fn write(&mut self, address: u64, data: &[u8]) -> Served<bool> {
        let addresses = address..address.saturating_add(data.len() as u64);
        self.lift(addresses, Protection::Open)?;
        Ok(self.channel.send_data(Command::Write, address, data)?)
    }

    pub fn map(&mut self, command: Command, address: u64, bytes: u64) -> Served {
        if self.channel.command(command, address, bytes, &[])? != [1] {
            let message =
                format!("the operating system refused to map {bytes} more bytes into the program");
            let help = "use fewer or smaller managed and pinned buffers";
            return Err(Error::new(ErrorKind::OutOfMemory, message).with_help(help).into());
        }
        self.guard(address..address + bytes, address, address..u64::MAX);
        Ok(())
    }

    /// Stores a call's result through the pointer that the program passed for it.
    pub fn put(
        &mut self,
        caller: &mut Caller<'_, '_>,
        pointer: u64,
        value: impl bytemuck::NoUninit,
    ) -> Served {
        if pointer == 0 {
            let message =
                format!("{} is given a null pointer to store its result in", caller.function());
            let help = "pass the address of your variable, as in cudaMalloc(&pointer, bytes)";
            return Err(caller.reject(Code::InvalidValue, message, help));
        }
        self.write(pointer, bytemuck::bytes_of(&value)).map(drop)
    }

    /// `owned` is the memory around the host's copy that has nothing else in it. Returns whether every
    /// byte can be guarded.
    pub fn guard(&mut self, buffer: Range<u64>, host: u64, owned: Range<u64>) -> bool {
        let (page, end) = (page_bytes(), host + (buffer.end - buffer.start));
        let first_page = owned.start.next_multiple_of(page);
        let last = (owned.end / page * page).min(end.next_multiple_of(page));
        let wanted = vec![Protection::Open; (last.saturating_sub(first_page) / page) as usize];
        if !wanted.is_empty() {
            self.by_page.insert(first_page, buffer.start);
            let applied = wanted.clone();
            let guard = Guard { buffer, host, first_page, wanted, applied, is_unchanged: false };
            self.all.insert(guard.buffer.start, guard);
        }
        first_page <= host && last >= end
    }

    pub fn unguard(&mut self, buffer: u64) -> Result<(), Stop> {
        let Some(mut guard) = self.all.remove(&buffer) else { return Ok(()) };
        self.by_page.remove(&guard.first_page);
        guard.apply(&mut self.channel, 0..guard.wanted.len(), |_, _| Protection::Open)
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
    pub fn buffers_in(&self, addresses: &Range<u64>) -> Vec<u64> {
        let before = self.by_page.range(..addresses.end).rev().map(|(_, &buffer)| buffer);
        let has_pages = |buffer: &u64| !self.all[buffer].pages_of(addresses.clone()).is_empty();
        before.take_while(has_pages).collect()
    }

    /// Lowers the protection of these host addresses, until `restore_guards`.
    pub fn lift(&mut self, addresses: Range<u64>, to: Protection) -> Result<(), Stop> {
        for buffer in self.buffers_in(&addresses) {
            let guard = self.all.get_mut(&buffer).expect("it has just been found");
            let pages = guard.pages_of(addresses.clone());
            guard.apply(&mut self.channel, pages, |_, applied| applied.min(to))?;
            self.outdated.insert(buffer);
        }
        Ok(())
    }

    pub fn restore_guards(&mut self) -> Result<(), Stop> {
        while let Some(buffer) = self.outdated.pop_first() {
            if let Some(guard) = self.all.get_mut(&buffer) {
                guard.apply(&mut self.channel, 0..guard.wanted.len(), |wanted, _| wanted)?;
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

    /// Protects what `pending` work uses and, given the memory of a `spoiled` buffer, its unwritten bytes.
    pub fn renew<'u>(
        &mut self,
        buffer: u64,
        pending: impl Iterator<Item = &'u Uses> + Clone,
        spoiled: Option<&Memory>,
    ) {
        let Some(guard) = self.all.get_mut(&buffer) else { return };
        guard.wanted.fill(Protection::Open);
        let read = pending.clone().map(|uses| uses.read.hull()).collect::<Footprint>();
        let written = pending.map(|uses| uses.written.hull()).collect::<Footprint>();
        read.runs().iter().for_each(|run| guard.want(run.clone(), Protection::ReadOnly));
        written.runs().iter().for_each(|run| guard.want(run.clone(), Protection::Hidden));
        if let Some(memory) = spoiled {
            for page in 0..guard.wanted.len() {
                let bytes = guard.on_device(guard.addresses_of(page..page + 1));
                if memory.unwritten_in(bytes.start, (bytes.end - bytes.start) as usize) != Ok(0) {
                    guard.wanted[page] = Protection::Hidden;
                }
            }
        }
        self.outdated.insert(buffer);
    }

    /// The device's addresses in `buffer` for these host addresses, and for their whole pages.
    pub fn on_device(&self, buffer: u64, addresses: &Range<u64>) -> [Range<u64>; 2] {
        let guard = &self.all[&buffer];
        let pages = guard.addresses_of(guard.pages_of(addresses.clone()));
        [addresses.clone(), pages].map(|own| guard.on_device(own))
    }

    /// `function` is the host function for whose sake the pages stay open, or 0.
    pub fn leave_open(&mut self, buffer: u64, addresses: &Range<u64>, function: u64) {
        let guard = self.all.get_mut(&buffer).expect("it is guarded");
        let pages = guard.pages_of(addresses.clone());
        guard.wanted[pages].fill(Protection::Open);
        self.opened.extend((function != 0).then_some(buffer));
    }

    pub fn may_step(&self) -> bool {
        self.steps < MAX_STEPS
    }

    pub fn count_step(&mut self) {
        self.steps += 1;
    }
}
