//! The program's own memory, and the buffers that both the host and the device can reach.
//!
//! A managed or pinned buffer has a copy on each side. After the device has written to it, the
//! host's copy is guarded until the host waits, so that an early access faults and can be noted.

use std::ops::Range;

use super::allocations::Kind;
use super::channel::{Call, Command, Stop};
use super::codes::Code;
use super::lines::at;
use super::session::{Failure, Served, Session};
use super::streams::Work;
use crate::sim::{FindingKind, Line};

/// Past this many ranges, whole buffers are watched.
const MAX_WATCHED: usize = 1024;

/// Bytes that the device writes, and that the host has not waited for.
pub struct Unsynchronized {
    addresses: Range<u64>,
    work: Work,
    line: Option<Line>,
}

impl Session<'_, '_> {
    pub fn read_host(&mut self, address: u64, bytes: u64) -> Served<Vec<u8>> {
        self.give_to_host(address)?;
        Ok(self.channel.read(address, bytes as usize)?)
    }

    pub fn write_host(&mut self, address: u64, data: &[u8]) -> Served {
        self.give_to_host(address)?;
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
        self.write_host(pointer, bytemuck::bytes_of(&value))
    }

    /// Brings the simulator's copy of the buffer at `address` up to date.
    pub fn give_to_device(&mut self, address: u64) -> Served {
        let allocation = &self.allocations[address];
        let Some(host) = allocation.host_address().filter(|_| !allocation.is_newer_on_device)
        else {
            return Ok(());
        };
        let (address, bytes) = (allocation.address, allocation.bytes);
        if self.memory.contents(address).is_none() {
            self.memory.map(&allocation.name, address, bytes as usize, false)?;
        }
        let data = self.read_host(host, bytes)?;
        if self.memory.contents(address) != Some((&data, &[])) {
            self.write_device(address, &data)?;
        }
        Ok(())
    }

    pub fn write_device(&mut self, address: u64, data: &[u8]) -> Served {
        self.reuse.mark_changed(self.allocations[address].address);
        Ok(self.memory.write(address, data)?)
    }

    /// Makes the host's copy of the buffer near `address` current and accessible, if it is guarded.
    pub fn give_to_host(&mut self, address: u64) -> Result<(), Stop> {
        if !self.allocations.near(address).is_some_and(|allocation| allocation.is_guarded) {
            return Ok(());
        }
        let allocation = &mut self.allocations[address];
        let (address, is_stale) = (allocation.address, allocation.is_newer_on_device);
        (allocation.is_guarded, allocation.is_newer_on_device) = (false, false);
        self.channel.command(Command::Unguard, address, allocation.bytes, &[])?;
        match self.memory.contents(address).filter(|_| is_stale) {
            Some((data, _)) => self.channel.send_data(Command::Write, address, data),
            None => Ok(()),
        }
    }

    /// To be called once `work` has changed the simulator's copy of `addresses`, in one buffer.
    pub fn mark_written_by_device(&mut self, addresses: Range<u64>, work: Work) -> Served {
        let allocation = &mut self.allocations[addresses.start];
        let (address, bytes) = (allocation.address, allocation.bytes);
        self.reuse.mark_changed(address);
        self.downloads.remove(&address);
        match allocation.kind {
            Kind::Device => Ok(()),
            // It shares its pages with other data, so it cannot be guarded.
            Kind::Registered(host) => Ok(self.channel.send_data(
                Command::Write,
                host,
                self.memory.read(address, bytes as usize)?,
            )?),
            Kind::Pinned | Kind::Managed => {
                allocation.is_newer_on_device = true;
                self.guard(addresses, work)
            }
        }
    }

    /// Watches for a host access to these bytes before it has waited for `work`.
    pub fn guard(&mut self, addresses: Range<u64>, work: Work) -> Served {
        let allocation = &mut self.allocations[addresses.start];
        if !std::mem::replace(&mut allocation.is_guarded, true) {
            self.channel.command(Command::Guard, allocation.address, allocation.bytes, &[])?;
        }
        let whole = allocation.address..allocation.address + allocation.bytes;
        let addresses = if self.unsynchronized.len() < MAX_WATCHED { addresses } else { whole };
        self.unsynchronized.retain(|Unsynchronized { addresses: earlier, .. }| {
            earlier.start < addresses.start || earlier.end > addresses.end
        });
        self.unsynchronized.push(Unsynchronized { addresses, work, line: self.line.clone() });
        Ok(())
    }

    /// A system call fails on guarded memory instead of faulting, so this cannot wait for an access.
    pub fn return_finished_results(&mut self) -> Result<(), Failure> {
        let is_finished =
            |pending: &mut Unsynchronized| self.streams.host_has_waited_for(pending.work);
        for finished in self.unsynchronized.extract_if(.., is_finished).collect::<Vec<_>>() {
            self.give_to_host(finished.addresses.start)?;
        }
        Ok(())
    }

    /// Handles a fault on a guarded buffer. Returns false for any other signal.
    pub fn resume_after_fault(&mut self, signal: &Call) -> Result<bool, Stop> {
        let &[number, address, _] = &signal.arguments[..] else { return Ok(false) };
        // Another thread's fault may have removed the guard already.
        let shared = self.allocations.live_near(address).filter(|allocation| {
            allocation.host_address() == Some(allocation.address) && allocation.holds(address, 1)
        });
        let Some(allocation) = shared.filter(|_| number == signal_hook::consts::SIGSEGV as u64)
        else {
            return Ok(false);
        };
        if let Some(pending) =
            self.unsynchronized.iter().find(|pending| pending.addresses.contains(&address))
        {
            let writer = at(&pending.line);
            let message = format!(
                "the host accesses {} with no synchronisation after the device \
                 was told to write it{writer}",
                allocation.name
            );
            let help = "call cudaDeviceSynchronize() or cudaStreamSynchronize() first";
            let line = self.lines.find(&signal.backtrace);
            self.report_missing_wait(line, message, help);
        }
        self.give_to_host(address)?;
        Ok(true)
    }
}
