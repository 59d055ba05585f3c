//! Allocating, pinning and freeing.

use super::allocations::{Allocations, Kind};
use super::channel::Command;
use super::codes::Code;
use super::copies::Rows;
use super::lines::{pointer_name, text_from};
use super::races::{Issuer, Role};
use super::session::{Failure, Served, Session};
use super::streams::{Clock, LEGACY, SYNCHRONOUS};
use crate::sim::{FindingKind, Memory, Uses};
use crate::{Error, ErrorKind};

/// No card has this much memory, so the request fails as it would on one.
const IMPOSSIBLE_BYTES: u64 = 1 << 38;

impl Session<'_, '_> {
    pub fn allocate(&mut self, kind: Kind, result: u64, bytes: u64) -> Served {
        self.streams.finish_staged_copies();
        self.new_buffer(kind, result, bytes).map(drop)
    }

    /// Returns its address, unless it would be empty.
    fn new_buffer(&mut self, kind: Kind, result: u64, bytes: u64) -> Served<Option<u64>> {
        if bytes >= IMPOSSIBLE_BYTES {
            let message = format!("{} fails, because no GPU has {bytes} bytes", self.call.function);
            let help = "check the size for a negative or uninitialised \
                value, and for an int that overflows";
            self.log.suspect(self.finding(FindingKind::InvalidCall, message, help));
            self.put(result, 0_u64)?;
            return Err(Failure::Returns(Code::MemoryAllocation));
        }
        let address =
            if bytes == 0 { 0 } else { self.create(kind, bytes, self.buffer_name(), false)? };
        self.put(result, address)?;
        Ok((bytes != 0).then_some(address))
    }

    pub fn allocate_rows(&mut self, result: u64, [pitch, width, height]: [u64; 3]) -> Served {
        self.streams.finish_staged_copies();
        if let Some(address) =
            self.new_buffer(Kind::Device, result, pitch.saturating_mul(height))?
        {
            let rows = Rows { address, pitch, width, height };
            self.allocations[address].padded_rows = (pitch > width && height > 1).then_some(rows);
        }
        Ok(())
    }

    /// Other streams may use the buffer only once this one has got as far.
    pub fn allocate_in_stream(&mut self, result: u64, bytes: u64, stream: u64) -> Served {
        let job = self.issue_call(stream, Role::Allocation)?;
        if let Some(address) = self.new_buffer(Kind::Device, result, bytes)? {
            self.allocations[address].is_in_stream = true;
            self.track(&job, address, Uses::writing(address..address + bytes), true);
        }
        Ok(())
    }

    fn buffer_name(&self) -> String {
        let Some(line) = &self.line else { return "a buffer".to_owned() };
        let named = || {
            let text = &text_from(&self.line, 1)?;
            // The C++ overload of `cudaMallocHost` calls `cudaHostAlloc`.
            pointer_name(text, &self.call.function).or_else(|| pointer_name(text, "cudaMallocHost"))
        };
        named().unwrap_or_else(|| format!("the buffer from {line}"))
    }

    /// Returns the address of a new buffer.
    pub fn create(&mut self, kind: Kind, bytes: u64, name: String, read_only: bool) -> Served<u64> {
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
        let allocation = self
            .allocations
            .add(kind, bytes, name, self.line.clone(), &self.call.backtrace)
            .ok_or_else(|| {
                too_much(format!(
                    "the program has more buffers than the simulator's limit of {}",
                    Allocations::MAX
                ))
            })?;
        let address = allocation.address;
        if matches!(kind, Kind::Device | Kind::Managed) {
            self.memory.map(&allocation.name, address, bytes as usize, read_only)?;
        }
        if matches!(kind, Kind::Pinned | Kind::Managed) {
            let command = if kind == Kind::Managed { Command::MapUnfilled } else { Command::Map };
            self.map_on_host(command, address, bytes)?;
        }
        Ok(address)
    }

    pub fn map_on_host(&mut self, command: Command, address: u64, bytes: u64) -> Served {
        if self.channel.command(command, address, bytes, &[])? != [1] {
            let message =
                format!("the operating system refused to map {bytes} more bytes into the program");
            return Err(Error::new(ErrorKind::OutOfMemory, message)
                .with_help("use fewer or smaller managed and pinned buffers")
                .into());
        }
        self.guards.add(address..address + bytes, address, address..u64::MAX);
        Ok(())
    }

    pub fn free(&mut self, pointer: u64, as_pinned: bool, stream: u64) -> Served {
        if pointer == 0 {
            return Ok(());
        }
        // Freeing waits for the device, except in a stream or for a buffer that was allocated in one.
        let is_in_stream =
            self.allocations.live_near(pointer).is_some_and(|buffer| buffer.is_in_stream);
        let (stream, clock) = match stream & SYNCHRONOUS {
            0 => (stream, self.enqueue(stream)?.1),
            _ if is_in_stream => (LEGACY, Clock::default()),
            _ => self.synchronize_device().map(|()| (LEGACY, Clock::default()))?,
        };
        let (kind, problem, help) = match self.allocations.near(pointer) {
            None => (
                FindingKind::InvalidPointer,
                "a pointer that CUDA did not allocate".to_owned(),
                "pair cudaMalloc with cudaFree, cudaMallocHost with \
                 cudaFreeHost, malloc with free, and new with delete",
            ),
            Some(buffer) if buffer.freed.is_some() => (
                FindingKind::UseAfterFree,
                format!("{}, which has already been freed", buffer.name),
                "free each buffer once",
            ),
            Some(buffer) if buffer.is_variable => (
                FindingKind::InvalidPointer,
                format!("the variable {}", buffer.name),
                "only what was allocated can be freed",
            ),
            Some(buffer) if buffer.address != pointer => (
                FindingKind::InvalidPointer,
                format!("a pointer to byte {} of {}", buffer.offset_of(pointer), buffer.name),
                "pass the pointer that the allocation returned",
            ),
            Some(buffer) if (buffer.kind == Kind::Pinned) != as_pinned => {
                let what = if as_pinned { "not pinned host memory" } else { "pinned host memory" };
                (
                    FindingKind::InvalidPointer,
                    format!("{}, which is {what}", buffer.name),
                    "free device and managed memory with cudaFree, \
                     and pinned memory with cudaFreeHost",
                )
            }
            Some(buffer) => {
                let issuer = Issuer {
                    name: self.call.function.clone(),
                    line: self.line.clone(),
                    role: Role::Free,
                };
                self.check_order(
                    &issuer,
                    stream,
                    &clock,
                    pointer,
                    &Uses::writing(buffer.addresses()),
                    true,
                );
                return self.release(pointer);
            }
        };
        Err(self.reject_use_of(
            pointer,
            kind,
            format!("{} is given {problem}", self.call.function),
            help,
        ))
    }

    pub fn release(&mut self, address: u64) -> Served {
        self.report_short_download(address);
        self.pending.forget(address);
        self.guards.remove(&mut self.channel, address)?;
        let allocation = &self.allocations[address];
        if allocation.host_address() == Some(address) {
            self.channel.command(Command::Unmap, address, allocation.bytes, &[])?;
        }
        self.held_back.remove(&address);
        self.memory.unmap(address);
        self.reuse.mark_changed(address);
        self.allocations.free(address, self.line.clone());
        Ok(())
    }

    /// `heap_bytes` is the size of the heap block that starts at `host`, or 0.
    pub fn pin(&mut self, host: u64, bytes: u64, heap_bytes: u64) -> Served {
        if self.allocations.registered_as(host).is_some()
            || self.allocations.live_near(host).is_some()
        {
            let message = "cudaHostRegister is given memory that CUDA already knows".to_owned();
            return Err(self.reject(
                Code::HostMemoryAlreadyRegistered,
                FindingKind::InvalidCall,
                message,
                "register ordinary host memory, and only once",
            ));
        }
        let address = self.create(Kind::Registered(host), bytes, self.buffer_name(), false)?;
        if !self.guards.add(
            address..address + bytes,
            host,
            host..host.saturating_add(bytes.max(heap_bytes)),
        ) {
            let message = "this memory shares its first or last page with other data, so the host's accesses \
                to that page are not checked for races. A whole block from malloc or new has pages of its own";
            self.log.note(self.line.clone(), message.to_owned());
        }
        Ok(())
    }

    pub fn unpin(&mut self, host: u64) -> Served {
        self.synchronize_device()?;
        match self
            .allocations
            .registered_as(host)
            .filter(|&device| self.allocations[device].address == device)
        {
            Some(device) => self.release(device),
            None => {
                let message =
                    "cudaHostUnregister is given memory that is not registered".to_owned();
                Err(self.reject(
                    Code::HostMemoryNotRegistered,
                    FindingKind::InvalidCall,
                    message,
                    "pass the pointer that cudaHostRegister was given",
                ))
            }
        }
    }

    pub fn device_pointer(&mut self, result: u64, host: u64) -> Served {
        let device = self.allocations.registered_as(host).unwrap_or(host);
        if self.allocations.live_near(device).is_none_or(|buffer| buffer.kind == Kind::Device) {
            let message = "cudaHostGetDevicePointer is given memory that is not pinned".to_owned();
            return Err(self.reject(
                Code::InvalidValue,
                FindingKind::InvalidPointer,
                message,
                "allocate it with cudaHostAlloc, or pin it with cudaHostRegister",
            ));
        }
        self.put(result, device)
    }

    /// Gives the `cudaMemoryType`, the device pointer and the host pointer.
    pub fn pointer_attributes(&mut self, result: u64, pointer: u64) -> Served {
        let device = self.allocations.registered_as(pointer).unwrap_or(pointer);
        let buffer = self.allocations.live_near(device).filter(|buffer| buffer.holds(device, 1));
        let values = match buffer.map(|buffer| (buffer.kind, device - buffer.address)) {
            None => [0, 0, pointer],
            Some((Kind::Pinned, _)) => [1, device, device],
            Some((Kind::Registered(host), offset)) => [1, device, host + offset],
            Some((Kind::Device, _)) => [2, device, 0],
            Some((Kind::Managed, _)) => [3, device, device],
        };
        self.put(result, values)
    }
}
