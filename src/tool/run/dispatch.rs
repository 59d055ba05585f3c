//! The loop that serves the program: from each operation of `runtime/` to the code that carries it out.

use super::allocations::Kind;
use super::channel::{ApiCall, Stop, corrupted};
use super::codes::{Code, Failure, Served};
use super::crashes::report_signal;
use super::modules::read_name;
use super::session::Session;
use crate::sim::Memory;
use crate::{Error, Result};

impl Session<'_, '_> {
    /// Returns the exit status.
    pub fn serve(mut self) -> Result<i32> {
        let stop = loop {
            if let Err(stop) = self.serve_one() {
                break stop;
            }
        };
        self.launches.report_unchecked(&mut self.caller);
        self.buffers.report_short_downloads(&mut self.caller);
        let limit = self.buffers.host.channel.process.time_limit;
        match stop {
            Stop::Exited => self.buffers.host.channel.process.wait().inspect(|&status| {
                if status != 0 && !self.caller.log.has_findings() {
                    self.examined.examine_kernels(&mut self.modules, &mut self.caller);
                }
            }),
            Stop::Signalled(signal) => {
                report_signal(&mut self.buffers, &self.launches, &mut self.caller, &signal)
            }
            Stop::OutOfTime => Err(self.launches.time_limit_error(limit, self.caller.line())),
            Stop::Refused(error) => Err(match &self.caller.line() {
                Some(line) => error.during(line),
                None => error,
            }),
        }
    }

    fn serve_one(&mut self) -> Result<(), Stop> {
        let call = self.buffers.host.channel.next_call()?;
        if call.operation == "signal" {
            self.caller.forget_call();
            let reply = self.resume_after_fault(&call)?.ok_or(Stop::Signalled(call))?;
            return self.buffers.host.channel.finish_call(reply as u64);
        }
        self.caller.begin(call);
        let code = match self.dispatch() {
            Ok(code) => code,
            Err(Failure::Returns(code)) => code as u64,
            Err(Failure::Stops(stop)) => return Err(stop),
        };
        self.buffers.host.restore_guards()?;
        self.buffers.host.channel.finish_call(code)
    }

    /// Returns a `cudaError_t`.
    fn dispatch(&mut self) -> Served<u64> {
        let Self { caller, buffers, streams, timing, .. } = self;
        let ApiCall { operation, arguments, .. } = caller.call();
        let (operation, arguments) = (operation.clone(), arguments.clone());
        let sticky = self.launches.surfaced_fault();
        match (&operation[..], &arguments[..]) {
            ("last error", &[last]) => {
                if last != 0 {
                    self.launches.mark_checked(caller);
                }
                return Ok(sticky.map_or(last, |code| code as u64));
            }
            ("clock", []) => timing.read_clock(streams, caller),
            ("exit", []) => {
                self.host_functions.report_unstarted(caller);
                self.launches.report_lost_output(&mut buffers.host.channel, caller.log)?
            }
            // The guards are restored after every call.
            ("signal stepped", []) => {}
            ("host access", &[address, bytes, writes, function]) => {
                self.host_accesses(address, bytes, writes != 0, function)?
            }
            ("start host function", &[number, is_awaited]) => {
                let waited = self.host_functions.start(number, is_awaited != 0)?;
                self.wait_for(&waited)?
            }
            ("end host function", &[number]) => {
                self.host_functions.end(number);
                self.buffers
                    .host
                    .take_opened()
                    .into_iter()
                    .for_each(|buffer| self.renew_guard(buffer))
            }
            ("reset", []) => self.reset()?,
            ("refuse", []) => {
                let message = format!("the simulator does not serve {}", caller.function());
                let help = "docs/run.md lists what is served. The program may still run on a GPU";
                return Err(Error::unavailable(message).with_help(help).into());
            }
            _ if let Some(code) = sticky => return Err(Failure::Returns(code)),

            ("register module", &[wrapper]) => {
                self.modules.register_module(buffers, caller, wrapper)?
            }
            ("register kernel", &[module, handle, name, length]) => {
                let symbol = read_name(&mut buffers.host, [name, length])?;
                self.modules.add_kernel(module, handle, symbol)
            }
            ("register variable", &[module, shadow, name, length, managed]) => {
                self.register_variable([module, shadow, name, length, managed])?
            }
            ("symbol", &[address, size, symbol]) => self.find_symbol(address, size, symbol)?,
            ("kernel attributes", &[values, kernel]) => self.kernel_attributes(values, kernel)?,
            ("allow shared memory", &[kernel, bytes]) => {
                self.modules.allow_shared_memory(caller, &self.card, kernel, bytes)?
            }
            ("occupancy", &[blocks, kernel, threads, shared]) => {
                self.occupancy(blocks, kernel, threads, shared)?
            }
            ("launch", _) => self.launch(arguments.try_into().map_err(|_| corrupted())?)?,
            ("gemm", _) => self.gemm(arguments.try_into().map_err(|_| corrupted())?)?,
            ("no cuBLAS handle", []) => {
                let help = "call cublasCreate first, and cublasDestroy last";
                return Err(caller.invalid_handle("cuBLAS handle", help));
            }
            ("no such device", &[device]) => {
                let (function, device) = (caller.function(), device as i32);
                caller.note(format!(
                    "{function} fails for device {device}, because only device 0 is simulated"
                ));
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
                self.put(free, Memory::DEFAULT_CAPACITY - self.buffers.memory().used_bytes())?;
                self.put(total, Memory::DEFAULT_CAPACITY)?
            }
            ("copy", _) => self.copy(arguments.try_into().map_err(|_| corrupted())?)?,
            ("fill", _) => self.fill(arguments.try_into().map_err(|_| corrupted())?)?,

            ("synchronize device", []) => self.synchronize_device()?,
            ("create stream", &[result, blocking]) => {
                let handle = streams.create_stream(blocking != 0);
                self.put(result, handle)?
            }
            ("destroy stream", &[stream]) => streams.destroy_stream(caller, stream)?,
            ("synchronize stream", &[stream]) => self.synchronize_stream(stream)?,
            ("query stream", &[stream]) => {
                let clock = streams.clock_of(caller, stream)?;
                streams.query(&clock).and_then(|()| self.wait_for(&clock))?
            }
            ("hint", &[stream]) => streams.enqueue(caller, stream).map(drop)?,
            ("add host function", &[number, stream]) => {
                let (_, clock) = streams.enqueue(caller, stream)?;
                self.host_functions.add(number, clock, caller.line())
            }
            ("create event", &[result, is_timed]) => {
                let handle = streams.create_event(is_timed != 0);
                self.put(result, handle)?
            }
            ("destroy event", &[event]) => streams.destroy_event(caller, event)?,
            ("record event", &[event, stream]) => {
                let (work, clock) = streams.enqueue(caller, stream)?;
                let recording = timing.recording(streams, work, &clock);
                let event = streams.event(caller, event)?;
                (event.recorded, event.clock) = (Some(recording), clock)
            }
            ("wait for event", &[stream, event]) => {
                streams.wait_for_event(caller, stream, event)?
            }
            ("synchronize event", &[event]) => {
                let clock = streams.event(caller, event)?.clock.clone();
                self.wait_for(&clock)?
            }
            ("query event", &[event]) => {
                let clock = streams.event(caller, event)?.clock.clone();
                streams.query(&clock).and_then(|()| self.wait_for(&clock))?
            }
            ("elapsed time", &[ms, start, end]) => {
                timing.elapsed_time(streams, &mut buffers.host, caller, [ms, start, end])?
            }
            _ => return Err(corrupted().into()),
        }
        Ok(0)
    }
}
