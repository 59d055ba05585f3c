//! The contents of the program's buffers.
//!
//! One that the host can reach too has a copy on each side. The host's is brought up to date by
//! each piece of work that writes it, and the simulator's before work uses it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::allocations::{Allocations, Kind, SIZE_HELP};
use super::caller::Caller;
use super::channel::{Channel, Command};
use super::codes::Served;
use super::guards::GuardedHost;
use super::rows::Rows;
use super::snapshots::Snapshot;
use crate::sim::{Finding, FindingKind, Footprint, Line, Memory};
use crate::{Error, ErrorKind};

/// What the host's copy of managed memory holds where nothing has written. As f16, f32 or f64 it is
/// nearly zero.
pub const UNFILLED: [u8; 4] = 0x80a5_8097_u32.to_le_bytes();
/// In more bytes than this, one word alone may be `UNFILLED` by chance.
const MAX_CERTAIN_BYTES: usize = 1 << 16;
/// With more runs than this, the gaps between them are sent to the host too.
const MAX_RUNS: usize = 256;

/// The parts of `data`, which starts at `address`, that still hold `UNFILLED`.
fn unfilled_in(data: &[u8], address: u64) -> Footprint {
    let ((words, rest), end) = (data.as_chunks(), address + data.len() as u64);
    let whole = words.iter().enumerate().filter(|&(_, word)| *word == UNFILLED).map(|(at, _)| at);
    let starts = whole
        .chain(UNFILLED.starts_with(rest).then_some(words.len()))
        .map(|at| address + 4 * at as u64);
    let runs: Footprint = starts.map(|start| start..end.min(start + 4)).collect();
    let shortest = if data.len() > MAX_CERTAIN_BYTES { 5 } else { data.len().min(4) as u64 };
    runs.runs().iter().filter(|run| run.end - run.start >= shortest).cloned().collect()
}

/// Whether a copy reaches this kind of memory through the simulator, and not through the program.
pub fn is_on_device(kind: Option<Kind>) -> bool {
    !matches!(kind, None | Some(Kind::Pinned))
}

pub struct Buffers {
    pub host: GuardedHost,
    pub allocations: Allocations,
    memory: Memory,
    /// Of the buffers that have not changed since.
    snapshots: FxHashMap<u64, Snapshot>,
    /// For each one that has been copied to the host: the end of the furthest copy, and its line.
    downloads: FxHashMap<u64, (u64, Option<Line>)>,
}

impl Buffers {
    pub fn new(host: GuardedHost) -> Self {
        let (allocations, memory, snapshots, downloads) = Default::default();
        Self { host, allocations, memory, snapshots, downloads }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn both_sides(&mut self) -> (&mut GuardedHost, &Memory) {
        (&mut self.host, &self.memory)
    }

    /// For a launch, which must then call `mark_written_by_device`.
    pub fn lend(&mut self) -> (&mut Memory, &Allocations, &Channel) {
        (&mut self.memory, &self.allocations, &self.host.channel)
    }

    /// Returns the address of a new buffer.
    pub fn create(
        &mut self,
        caller: &Caller<'_, '_>,
        kind: Kind,
        bytes: u64,
        name: String,
        read_only: bool,
    ) -> Served<u64> {
        let too_much = |message: String| {
            Error::new(ErrorKind::OutOfMemory, message).with_help(
                "use a smaller size, free buffers that are no \
                 longer needed, or run the program on a GPU",
            )
        };
        let in_use =
            if matches!(kind, Kind::Device | Kind::Managed) { self.memory.used_bytes() } else { 0 };
        if in_use.saturating_add(bytes) > Memory::DEFAULT_CAPACITY {
            let [wanted, limit] = [in_use.saturating_add(bytes), Memory::DEFAULT_CAPACITY]
                .map(|bytes| bytes as f64 / (1 << 30) as f64);
            return Err(too_much(format!(
                "the program needs {wanted:.1} GB of CUDA \
                 memory, and the simulator's limit is {limit} GB"
            ))
            .into());
        }
        let (line, backtrace) = (caller.line(), &caller.call().backtrace);
        let allocation =
            self.allocations.add(kind, bytes, name, line, backtrace).ok_or_else(|| {
                let limit = Allocations::MAX;
                too_much(format!(
                    "the program has more buffers than the simulator's limit of {limit}"
                ))
            })?;
        let address = allocation.address;
        if matches!(kind, Kind::Device | Kind::Managed) {
            self.memory.map(&allocation.name, address, bytes as usize, read_only)?;
        }
        if matches!(kind, Kind::Pinned | Kind::Managed) {
            let command = if kind == Kind::Managed { Command::MapUnfilled } else { Command::Map };
            self.host.map(command, address, bytes)?;
        }
        Ok(address)
    }

    pub fn release(&mut self, address: u64, line: Option<Line>) {
        self.memory.unmap(address);
        self.snapshots.remove(&address);
        self.allocations.free(address, line);
    }

    /// Brings the simulator's copy of `addresses`, in one buffer, up to date.
    pub fn give_to_device(&mut self, addresses: Range<u64>) -> Served {
        let allocation = &self.allocations[addresses.start];
        let (whole, is_managed) = (allocation.addresses(), allocation.kind == Kind::Managed);
        let (start, end) =
            (addresses.start / 4 * 4, addresses.end.next_multiple_of(4).min(whole.end));
        let Some(copy) = allocation.host_address().filter(|_| !self.host.is_unchanged(whole.start))
        else {
            return Ok(());
        };
        if self.memory.contents(start).is_none() {
            self.memory.map(&allocation.name, whole.start, allocation.bytes as usize, false)?;
        }
        let mut data = self.host.read(copy + (start - whole.start), end - start)?;
        if (start..end) == whole {
            self.host.mark_copied(start);
        }
        let unfilled = if is_managed { unfilled_in(&data, start) } else { Footprint::default() };
        let unwritten_in =
            |run: &Range<u64>| self.memory.unwritten_in(run.start, (run.end - run.start) as usize);
        let mut is_current = unwritten_in(&(start..end))? as u64 == unfilled.bytes();
        for run in unfilled.runs() {
            data[(run.start - start) as usize..(run.end - start) as usize].fill(0);
            is_current &= unwritten_in(run)? as u64 == run.end - run.start;
        }
        if is_current && self.memory.read(start, data.len())? == data {
            return Ok(());
        }
        self.write_device(start, &data)?;
        for run in unfilled.runs() {
            self.memory.forget(run.start, (run.end - run.start) as usize)?;
        }
        Ok(())
    }

    pub fn write_device(&mut self, address: u64, data: &[u8]) -> Served {
        self.snapshots.remove(&self.allocations[address].address);
        Ok(self.memory.write(address, data)?)
    }

    /// To be called once work has written these bytes of the simulator's copy of one buffer.
    pub fn mark_written_by_device(&mut self, written: &Footprint, has_changed: bool) -> Served {
        let allocation = &self.allocations[written.hull().start];
        let (buffer, copy) = (allocation.address, allocation.host_address());
        self.downloads.remove(&buffer);
        if !has_changed {
            return Ok(());
        }
        self.snapshots.remove(&buffer);
        let (Some(copy), hull) = (copy, [written.hull()]) else { return Ok(()) };
        for run in if written.runs().len() > MAX_RUNS { &hull } else { written.runs() } {
            let (offset, bytes) = ((run.start - buffer) as usize, (run.end - run.start) as usize);
            let mut data = self.memory.read(run.start, bytes)?.to_vec();
            if self.allocations[buffer].kind == Kind::Managed
                && self.memory.unwritten_in(run.start, bytes)? > 0
            {
                let (_, is_written) = self.memory.contents(buffer).expect("it has just been read");
                let unwritten = (offset..)
                    .zip(&mut data)
                    .filter(|(at, _)| is_written[at / 32] >> (at % 32) & 1 == 0);
                unwritten.for_each(|(at, byte)| *byte = UNFILLED[at % 4]);
            }
            self.host.write(copy + offset as u64, &data)?;
        }
        Ok(())
    }

    /// The bytes of `rows`, without the gaps.
    pub fn gather(&mut self, rows: Rows, kind: Option<Kind>) -> Served<Vec<u8>> {
        let all = match is_on_device(kind) {
            true => {
                self.give_to_device(rows.addresses())?;
                self.memory.read(rows.address, rows.extent() as usize)?.to_vec()
            }
            false => self.host.read(rows.address, rows.extent())?,
        };
        if rows.pitch == rows.width {
            return Ok(all);
        }
        let pieces = all.chunks(rows.pitch as usize).map(|row| &row[..rows.width as usize]);
        Ok(pieces.collect::<Vec<_>>().concat())
    }

    /// Writes `data` to `rows`. Returns whether any byte changes.
    pub fn scatter(&mut self, rows: Rows, kind: Option<Kind>, data: &[u8]) -> Served<bool> {
        let rows = rows.joined();
        let mut pieces = rows.starts().zip(data.chunks(rows.width as usize));
        if !is_on_device(kind) {
            return pieces.try_fold(false, |changes, (start, piece)| {
                Ok(changes | self.host.write(start, piece)?)
            });
        }
        self.give_to_device(rows.addresses())?;
        let mut changes = false;
        for (start, piece) in pieces {
            if self.would_change(start, piece)? {
                changes = true;
                self.memory.write(start, piece)?;
            }
        }
        self.mark_written_by_device(&rows.runs().collect(), changes)?;
        Ok(changes)
    }

    /// Returns whether any byte changes.
    pub fn copy_on_device(&mut self, to: Rows, from: Rows) -> Served<bool> {
        self.give_to_device(from.addresses())?;
        self.give_to_device(to.addresses())?;
        let (width, mut changes) = (to.width as usize, false);
        for (to, from) in to.starts().zip(from.starts()) {
            changes = changes
                || self.memory.unwritten_in(from, width)? > 0
                || self.would_change(to, self.memory.read(from, width)?)?;
            self.memory.copy(to, from, width)?;
        }
        self.mark_written_by_device(&to.runs().collect(), changes)?;
        Ok(changes)
    }

    fn would_change(&self, address: u64, data: &[u8]) -> Served<bool> {
        Ok(self.memory.unwritten_in(address, data.len())? > 0
            || self.memory.read(address, data.len())? != data)
    }

    /// Every buffer that can be reached from `pointers`, brought up to date, in order of address.
    pub fn reachable_from(&mut self, mut pointers: Vec<u64>) -> Served<Vec<Snapshot>> {
        let mut found = std::collections::BTreeMap::new();
        while let Some(pointer) = pointers.pop() {
            let buffer = self.allocations.live_near(pointer).map(|buffer| buffer.address);
            if let Some(address) = buffer.filter(|address| !found.contains_key(address)) {
                self.give_to_device(self.allocations[address].addresses())?;
                let snapshot = self.snapshot_of(address);
                pointers.extend(&*snapshot.pointers);
                found.insert(address, snapshot);
            }
        }
        Ok(found.into_values().collect())
    }

    pub fn snapshot_of(&mut self, address: u64) -> Snapshot {
        self.snapshots.entry(address).or_insert_with(|| Snapshot::of(&self.memory, address)).clone()
    }

    pub fn record_download(&mut self, rows: Rows, line: Option<Line>) {
        let buffer = self.allocations[rows.address].address;
        let furthest = self.downloads.entry(buffer).or_default();
        *furthest = (furthest.0.max(rows.address + rows.extent() - buffer), line);
    }

    pub fn report_short_downloads(&mut self, caller: &mut Caller<'_, '_>) {
        let mut buffers: Vec<_> = self.downloads.keys().copied().collect();
        buffers.sort_unstable();
        buffers.into_iter().for_each(|address| self.report_short_download(caller, address));
    }

    /// Looks for a result of which one byte for each element was copied back.
    pub fn report_short_download(&mut self, caller: &mut Caller<'_, '_>, address: u64) {
        let Some((end, line)) = self.downloads.remove(&address) else { return };
        let buffer = &self.allocations[address];
        let is_full = self.memory.unwritten_in(address, buffer.bytes as usize) == Ok(0);
        if end > 8 && [4 * end, 8 * end].contains(&buffer.bytes) && is_full {
            let (bytes, name) = (buffer.bytes, &buffer.name);
            let message =
                format!("only the first {end} of the {bytes} bytes of {name} are ever copied back");
            let finding = Finding::new(FindingKind::InvalidCall, message, SIZE_HELP);
            caller.log.suspect(Finding { line, ..finding });
        }
    }
}

#[test]
fn a_word_is_unfilled_unless_it_could_be_data() {
    let runs = |data: &[u8]| {
        unfilled_in(data, 0).runs().iter().map(|run| (run.start, run.end)).collect::<Vec<_>>()
    };
    let alone = [&[1; 4], &UNFILLED[..], &[1; 4]].concat();
    assert_eq!(runs(&alone), [(4, 8)]);
    assert_eq!(runs(&UNFILLED[..2]), [(0, 2)]);
    assert_eq!(runs(&[1, 1, 1, 1, UNFILLED[0]]), []);
    assert_eq!(
        runs(&[&alone[..], &UNFILLED, &UNFILLED, &[0; MAX_CERTAIN_BYTES]].concat()),
        [(12, 20)]
    );
}
