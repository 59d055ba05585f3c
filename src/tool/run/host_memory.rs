//! The program's own memory, and the buffers that both the host and the device can reach.
//!
//! Such a buffer has a copy on each side. The host's is brought up to date by each piece of work that
//! writes it, and the simulator's before work uses it.

use std::ops::Range;

use super::allocations::Kind;
use super::channel::{Command, Stop};
use super::codes::Code;
use super::guards::Protection;
use super::session::{Served, Session};
use crate::sim::{FindingKind, Footprint};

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

impl Session<'_, '_> {
    pub fn read_host(&mut self, address: u64, bytes: u64) -> Result<Vec<u8>, Stop> {
        self.guards.lift(
            &mut self.channel,
            address..address.saturating_add(bytes),
            Protection::ReadOnly,
        )?;
        self.channel.read(address, bytes as usize)
    }

    /// Returns whether any byte changes.
    pub fn write_host(&mut self, address: u64, data: &[u8]) -> Served<bool> {
        let addresses = address..address.saturating_add(data.len() as u64);
        self.guards.lift(&mut self.channel, addresses, Protection::Open)?;
        Ok(self.channel.send_data(Command::Write, address, data)?)
    }

    /// Stores a call's result through the pointer that the program passed for it.
    pub fn put(&mut self, pointer: u64, value: impl bytemuck::NoUninit) -> Served {
        if pointer == 0 {
            let message =
                format!("{} is given a null pointer to store its result in", self.call.function);
            let help = "pass the address of your variable, as in cudaMalloc(&pointer, bytes)";
            return Err(self.reject(Code::InvalidValue, FindingKind::InvalidCall, message, help));
        }
        self.write_host(pointer, bytemuck::bytes_of(&value)).map(drop)
    }

    /// Brings the simulator's copy of `addresses`, in one buffer, up to date.
    pub fn give_to_device(&mut self, addresses: Range<u64>) -> Served {
        let allocation = &self.allocations[addresses.start];
        let (whole, is_managed) = (allocation.addresses(), allocation.kind == Kind::Managed);
        let (start, end) =
            (addresses.start / 4 * 4, addresses.end.next_multiple_of(4).min(whole.end));
        let Some(host) =
            allocation.host_address().filter(|_| !self.guards.is_unchanged(whole.start))
        else {
            return Ok(());
        };
        if self.memory.contents(start).is_none() {
            self.memory.map(&allocation.name, whole.start, allocation.bytes as usize, false)?;
        }
        let mut data = self.read_host(host + (start - whole.start), end - start)?;
        if (start..end) == whole {
            self.guards.mark_copied(start);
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
        self.reuse.mark_changed(self.allocations[address].address);
        Ok(self.memory.write(address, data)?)
    }

    /// To be called once work has written these bytes of the simulator's copy of one buffer.
    pub fn mark_written_by_device(&mut self, written: &Footprint, has_changed: bool) -> Served {
        let allocation = &self.allocations[written.hull().start];
        let (buffer, host) = (allocation.address, allocation.host_address());
        self.downloads.remove(&buffer);
        if !has_changed {
            return Ok(());
        }
        self.reuse.mark_changed(buffer);
        let (Some(host), hull) = (host, [written.hull()]) else { return Ok(()) };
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
            self.write_host(host + offset as u64, &data)?;
        }
        Ok(())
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
