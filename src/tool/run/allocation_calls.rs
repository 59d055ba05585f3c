//! Allocating, pinning and freeing, and the addresses of variables.

use super::allocations::Kind;
use super::channel::Command;
use super::codes::{Code, Failure, Served};
use super::issuer::Role;
use super::lines::{pointer_name, text_from};
use super::rows::Rows;
use super::session::Session;
use super::streams::{Clock, Job, LEGACY, SYNCHRONOUS, Work};
use crate::sim::{FindingKind, Uses};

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
            let message =
                format!("{} fails, because no GPU has {bytes} bytes", self.caller.function());
            let help = "check the size for a negative or uninitialised \
                value, and for an int that overflows";
            self.caller.suspect(FindingKind::InvalidCall, message, help);
            self.put(result, 0_u64)?;
            return Err(Failure::Returns(Code::MemoryAllocation));
        }
        let address = if bytes == 0 { 0 } else { self.named_buffer(kind, bytes)? };
        self.put(result, address)?;
        Ok((bytes != 0).then_some(address))
    }

    pub fn allocate_rows(&mut self, result: u64, [pitch, width, height]: [u64; 3]) -> Served {
        self.streams.finish_staged_copies();
        let buffer = self.new_buffer(Kind::Device, result, pitch.saturating_mul(height))?;
        if let Some(address) = buffer.filter(|_| pitch > width && height > 1) {
            let rows = Rows { address, pitch, width, height };
            self.buffers.allocations[address].padded_rows = Some(rows);
        }
        Ok(())
    }

    /// Other streams may use the buffer only once this one has got as far.
    pub fn allocate_in_stream(&mut self, result: u64, bytes: u64, stream: u64) -> Served {
        let job = self.issue_call(stream, Role::Allocation)?;
        if let Some(address) = self.new_buffer(Kind::Device, result, bytes)? {
            self.buffers.allocations[address].is_in_stream = true;
            self.track(&job, address, Uses::writing(address..address + bytes), true);
        }
        Ok(())
    }

    fn named_buffer(&mut self, kind: Kind, bytes: u64) -> Served<u64> {
        let (line, function) = (self.caller.line(), self.caller.function());
        // The C++ overload of `cudaMallocHost` calls `cudaHostAlloc`.
        let name_in = |text: String| {
            let overload =
                || pointer_name(&text, "cudaMallocHost").filter(|_| kind == Kind::Pinned);
            pointer_name(&text, &function).or_else(overload)
        };
        let unnamed =
            line.as_ref().map_or("a buffer".to_owned(), |line| format!("the buffer from {line}"));
        let name = text_from(&line, 1).and_then(name_in).unwrap_or(unnamed);
        self.buffers.create(&self.caller, kind, bytes, name, false)
    }

    pub fn free(&mut self, pointer: u64, as_pinned: bool, stream: u64) -> Served {
        if pointer == 0 {
            return Ok(());
        }
        // Freeing waits for the device, except in a stream or for a buffer that was allocated in one.
        let is_in_stream =
            self.buffers.allocations.live_near(pointer).is_some_and(|buffer| buffer.is_in_stream);
        let (stream, clock) = match stream & SYNCHRONOUS {
            0 => (stream, self.streams.enqueue(&mut self.caller, stream)?.1),
            _ if is_in_stream => (LEGACY, Clock::default()),
            _ => self.synchronize_device().map(|()| (LEGACY, Clock::default()))?,
        };
        let mut kind = FindingKind::InvalidPointer;
        let (problem, help) = match self.buffers.allocations.near(pointer) {
            None => (
                "a pointer that CUDA did not allocate".to_owned(),
                "pair cudaMalloc with cudaFree, cudaMallocHost with \
                 cudaFreeHost, malloc with free, and new with delete",
            ),
            Some(buffer) if buffer.freed.is_some() => {
                kind = FindingKind::UseAfterFree;
                (format!("{}, which has already been freed", buffer.name), "free each buffer once")
            }
            Some(buffer) if buffer.is_variable => {
                (format!("the variable {}", buffer.name), "only what was allocated can be freed")
            }
            Some(buffer) if buffer.address != pointer => (
                format!("a pointer to byte {} of {}", buffer.offset_of(pointer), buffer.name),
                "pass the pointer that the allocation returned",
            ),
            Some(buffer) if (buffer.kind == Kind::Pinned) != as_pinned => {
                let what = if as_pinned { "not pinned host memory" } else { "pinned host memory" };
                (
                    format!("{}, which is {what}", buffer.name),
                    "free device and managed memory with cudaFree, \
                     and pinned memory with cudaFreeHost",
                )
            }
            Some(buffer) => {
                // Nothing can follow it in the buffer, so the work needs no number.
                let issuer = self.issuer(self.caller.function(), Role::Free);
                let job = Job { work: Work { stream, number: 0 }, clock, issuer };
                let (caller, uses) = (&mut self.caller, Uses::writing(buffer.addresses()));
                self.pending.check_order(&self.streams, caller, &job, buffer, &uses, true);
                return self.release(pointer);
            }
        };
        let message = format!("{} is given {problem}", self.caller.function());
        Err(self.buffers.allocations.reject_use_of(&mut self.caller, pointer, kind, message, help))
    }

    fn release(&mut self, address: u64) -> Served {
        self.buffers.report_short_download(&mut self.caller, address);
        self.pending.forget(address);
        self.buffers.host.unguard(address)?;
        let allocation = &self.buffers.allocations[address];
        if allocation.host_address() == Some(address) {
            self.buffers.host.channel.command(Command::Unmap, address, allocation.bytes, &[])?;
        }
        self.held_back.forget(address);
        self.buffers.release(address, self.caller.line());
        Ok(())
    }

    pub fn reset(&mut self) -> Served {
        self.launches.clear_fault();
        self.synchronize_device()?;
        let buffers = self.buffers.allocations.live().filter(|allocation| !allocation.is_variable);
        for address in buffers.map(|allocation| allocation.address).collect::<Vec<_>>() {
            self.release(address)?;
        }
        self.streams.reset();
        self.graphs = Default::default();
        self.modules.initialize_variables(&mut self.buffers)
    }

    /// `heap_bytes` is the size of the heap block that starts at `host`, or 0.
    pub fn pin(&mut self, host: u64, bytes: u64, heap_bytes: u64) -> Served {
        let allocations = &self.buffers.allocations;
        let kind = allocations.live_near(host).map(|buffer| buffer.kind);
        if allocations.registered_as(host).is_some() || kind.is_some() {
            let message = "cudaHostRegister is given memory that CUDA already knows".to_owned();
            let help = "register ordinary host memory, and only once";
            let code = match kind {
                Some(Kind::Device) => Code::InvalidValue,
                _ => Code::HostMemoryAlreadyRegistered,
            };
            return Err(self.caller.reject(code, message, help));
        }
        let address = self.named_buffer(Kind::Registered(host), bytes)?;
        let owned = host..host.saturating_add(bytes.max(heap_bytes));
        if !self.buffers.host.guard(address..address + bytes, host, owned) {
            let message = "this memory shares its first or last page with other data, so the host's accesses \
                to that page are not checked for races. A whole block from malloc or new has pages of its own";
            self.caller.note(message.to_owned());
        }
        Ok(())
    }

    pub fn unpin(&mut self, host: u64) -> Served {
        self.synchronize_device()?;
        let allocations = &self.buffers.allocations;
        let device = allocations.registered_as(host);
        if let Some(device) = device.filter(|&device| allocations[device].address == device) {
            return self.release(device);
        }
        let message = "cudaHostUnregister is given memory that is not registered".to_owned();
        let help = "pass the pointer that cudaHostRegister was given";
        Err(self.caller.reject(Code::HostMemoryNotRegistered, message, help))
    }

    pub fn device_pointer(&mut self, result: u64, host: u64) -> Served {
        let device = self.buffers.allocations.registered_as(host).unwrap_or(host);
        let buffer = self.buffers.allocations.live_near(device);
        if buffer.is_none_or(|buffer| buffer.kind == Kind::Device) {
            let message = "cudaHostGetDevicePointer is given memory that is not pinned".to_owned();
            let help = "allocate it with cudaHostAlloc, or pin it with cudaHostRegister";
            return Err(self.caller.reject_pointer(Code::InvalidValue, message, help));
        }
        self.put(result, device)
    }

    /// Gives the `cudaMemoryType`, the device pointer and the host pointer.
    pub fn pointer_attributes(&mut self, result: u64, pointer: u64) -> Served {
        let device = self.buffers.allocations.registered_as(pointer).unwrap_or(pointer);
        let buffer =
            self.buffers.allocations.live_near(device).filter(|buffer| buffer.holds(device, 1));
        let values = match buffer.map(|buffer| (buffer.kind, device - buffer.address)) {
            None => [0, 0, pointer],
            Some((Kind::Pinned, _)) => [1, device, device],
            Some((Kind::Registered(host), offset)) => [1, device, host + offset],
            Some((Kind::Device, _)) => [2, device, 0],
            Some((Kind::Managed, _)) => [3, device, device],
        };
        self.put(result, values)
    }

    /// Host code reaches a managed variable through the pointer at `shadow`.
    pub fn register_variable(
        &mut self,
        [module, shadow, name, length, managed]: [u64; 5],
    ) -> Served {
        let symbol = self.buffers.host.channel.read_text(name, length)?;
        let Some(address) = self.modules.address_of(module, &symbol)? else { return Ok(()) };
        self.modules.add_shadow(if managed == 0 { shadow } else { address }, address);
        if managed == 0 {
            return Ok(());
        }
        let allocation = &mut self.buffers.allocations[address];
        allocation.kind = Kind::Managed;
        let addresses = allocation.addresses();
        self.buffers.host.map(Command::Map, address, addresses.end - address)?;
        self.buffers.mark_written_by_device(&addresses.into(), true)?;
        self.put(shadow, address)
    }

    pub fn find_symbol(&mut self, address_result: u64, size_result: u64, symbol: u64) -> Served {
        let address = self.modules.variable(&mut self.caller, symbol)?;
        self.put(address_result, address)?;
        self.put(size_result, self.buffers.allocations[address].bytes)
    }
}
