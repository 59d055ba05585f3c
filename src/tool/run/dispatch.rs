//! From each operation that `runtime/` sends to the code that carries it out.

use super::allocations::Kind;
use super::channel::corrupted;
use super::codes::Code;
use super::session::{Failure, Served, Session};
use crate::sim::Memory;
use crate::{Error, ErrorKind};

impl Session<'_, '_> {
    /// Returns a `cudaError_t`.
    pub fn dispatch(&mut self) -> Served<u64> {
        let (operation, arguments) = (self.call.operation.clone(), self.call.arguments.clone());
        let sticky = self.sticky_error.filter(|error| error.has_surfaced).map(|error| error.code);
        match (&operation[..], &arguments[..]) {
            ("last error", &[last]) => {
                if last != 0 {
                    self.mark_launches_checked();
                }
                return Ok(sticky.map_or(last, |code| code as u64));
            }
            ("clock", []) => self.read_clock(),
            ("exit", []) => self.report_unfinished_at_exit()?,
            // The guards are restored after every call.
            ("signal stepped", []) => {}
            ("host access", &[address, bytes, writes, function]) => {
                self.host_accesses(address, bytes, writes != 0, function)?
            }
            ("start host function", &[number, is_awaited]) => {
                self.start_host_function(number, is_awaited != 0)?
            }
            ("end host function", &[number]) => self.end_host_function(number),
            ("reset", []) => self.reset()?,
            ("refuse", []) => {
                let message = format!("the simulator does not serve {}", self.call.function);
                let help = "docs/run.md lists what is served. The program may still run on a GPU";
                return Err(Error::new(ErrorKind::Unavailable, message).with_help(help).into());
            }
            _ if let Some(code) = sticky => return Err(Failure::Returns(code)),

            ("register module", &[wrapper]) => self.register_module(wrapper)?,
            ("register kernel", &[module, handle, name, length]) => {
                self.register_kernel(module, handle, name, length)?
            }
            ("register variable", &[module, shadow, name, length, managed]) => {
                self.register_variable(module, shadow, [name, length], managed != 0)?
            }
            ("symbol", &[address, size, symbol]) => self.find_symbol(address, size, symbol)?,
            ("kernel attributes", &[values, kernel]) => self.kernel_attributes(values, kernel)?,
            ("allow shared memory", &[kernel, bytes]) => self.allow_shared_memory(kernel, bytes)?,
            ("occupancy", &[blocks, kernel, threads, shared]) => {
                self.occupancy(blocks, kernel, threads, shared)?
            }
            ("launch", _) => self.launch(arguments.try_into().map_err(|_| corrupted())?)?,
            ("gemm", _) => self.gemm(arguments.try_into().map_err(|_| corrupted())?)?,
            ("no cuBLAS handle", []) => {
                return Err(self.invalid_handle(
                    "cuBLAS handle",
                    "call cublasCreate first, and cublasDestroy last",
                ));
            }
            ("no such device", &[device]) => {
                let message = format!(
                    "{} fails for device {}, because only device 0 is simulated",
                    self.call.function, device as i32
                );
                self.log.note(self.line.clone(), message);
                return Err(Failure::Returns(Code::InvalidDevice));
            }

            ("allocate", &[pointer, bytes]) => self.allocate(Kind::Device, pointer, bytes)?,
            ("allocate rows", &[pointer, pitch, width, height]) => {
                self.allocate_rows(pointer, [pitch, width, height])?
            }
            ("allocate in stream", &[pointer, bytes, stream]) => {
                self.allocate_in_stream(pointer, bytes, stream)?
            }
            ("allocate managed", &[pointer, bytes]) => {
                self.allocate(Kind::Managed, pointer, bytes)?
            }
            ("allocate pinned", &[pointer, bytes]) => {
                self.allocate(Kind::Pinned, pointer, bytes)?
            }
            ("free", &[pointer, pinned, stream]) => self.free(pointer, pinned != 0, stream)?,
            ("pin", &[pointer, bytes, heap_bytes]) => self.pin(pointer, bytes, heap_bytes)?,
            ("unpin", &[pointer]) => self.unpin(pointer)?,
            ("device pointer", &[result, host]) => self.device_pointer(result, host)?,
            ("pointer attributes", &[values, pointer]) => {
                self.pointer_attributes(values, pointer)?
            }
            ("free memory", &[free, total]) => {
                self.put(free, Memory::DEFAULT_CAPACITY - self.memory.used_bytes())?;
                self.put(total, Memory::DEFAULT_CAPACITY)?
            }
            ("copy", _) => self.copy(arguments.try_into().map_err(|_| corrupted())?)?,
            ("fill", _) => self.fill(arguments.try_into().map_err(|_| corrupted())?)?,

            ("synchronize device", []) => self.synchronize_device()?,
            ("create stream", &[result, blocking]) => {
                let handle = self.streams.create_stream(blocking != 0);
                self.put(result, handle)?
            }
            ("destroy stream", &[stream]) => self.destroy_stream(stream)?,
            ("synchronize stream", &[stream]) => self.synchronize_stream(stream)?,
            ("query stream", &[stream]) => self.query_stream(stream)?,
            ("hint", &[stream]) => self.enqueue(stream).map(drop)?,
            ("add host function", &[number, stream]) => self.add_host_function(number, stream)?,
            ("create event", &[result, is_timed]) => {
                let handle = self.streams.create_event(is_timed != 0);
                self.put(result, handle)?
            }
            ("destroy event", &[event]) => self.destroy_event(event)?,
            ("record event", &[event, stream]) => self.record_event(event, stream)?,
            ("wait for event", &[stream, event]) => self.wait_for_event(stream, event)?,
            ("synchronize event", &[event]) => self.synchronize_event(event)?,
            ("query event", &[event]) => self.query_event(event)?,
            ("elapsed time", &[ms, start, end]) => self.elapsed_time(ms, start, end)?,
            _ => return Err(corrupted().into()),
        }
        Ok(0)
    }
}
