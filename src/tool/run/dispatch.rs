//! The loop that serves the program: from each operation of `runtime/` to the code that carries it out.

use super::allocations::Kind;
use super::channel::{ApiCall, Stop, corrupted};
use super::codes::{Code, Failure, Served, refusal};
use super::crashes::{DIE, report_signal};
use super::cublas_checks::check_matmul_shapes;
use super::session::Session;
use crate::Result;
use crate::sim::Memory;

fn all<const N: usize>(arguments: Vec<u64>) -> Result<[u64; N], Stop> {
    arguments.try_into().map_err(|_| corrupted())
}

impl Session<'_, '_> {
    /// Returns the exit status. `wait` finds that of a program that has closed its connection,
    /// given what it passed to `exit`.
    pub fn serve(mut self, wait: impl FnOnce(Option<i32>) -> Result<i32>) -> Result<i32> {
        let stop = loop {
            if let Err(stop) = self.serve_one() {
                break stop;
            }
        };
        self.launches.report_unchecked(&mut self.caller);
        self.buffers.report_short_downloads(&mut self.caller);
        let limit = self.buffers.host.channel.process.time_limit;
        let ending = match stop {
            Stop::Exited => wait(self.program.exit_status).inspect(|&status| {
                if status != 0 && !self.caller.log.has_findings() {
                    self.examined.examine_kernels(&mut self.modules, &mut self.caller);
                }
            }),
            Stop::Signalled(signal) => {
                let status =
                    report_signal(&mut self.buffers, &self.launches, &mut self.caller, &signal);
                status.inspect(|_| drop(self.buffers.host.channel.finish_call(DIE)))
            }
            Stop::OutOfTime => Err(self.launches.time_limit_error(limit, self.caller.line())),
            Stop::Refused(error) => Err(match &self.caller.line() {
                Some(line) => error.during(line),
                None => error,
            }),
        };
        self.timeline.finish(self.caller.log);
        ending
    }

    fn serve_one(&mut self) -> Result<(), Stop> {
        let call = self.buffers.host.channel.next_call()?;
        if call.operation == "signal" {
            self.caller.forget_call();
            let reply =
                self.resume_after_fault(&call)?.ok_or_else(|| Stop::Signalled(call.into()))?;
            return self.buffers.host.channel.finish_call(reply as u64);
        }
        self.caller.begin(call);
        let called_at = self.buffers.host.channel.time;
        self.streams.now = called_at;
        let code = match self.dispatch() {
            Ok(code) => code,
            Err(Failure::Returns(code)) => code as u64,
            Err(Failure::Stops(stop)) => return Err(stop),
        };
        self.timeline.add_wait(&self.caller, called_at..self.streams.now);
        self.buffers.host.channel.time = self.streams.now;
        self.buffers.host.restore_guards()?;
        self.buffers.host.channel.finish_call(code)
    }

    /// Returns a `cudaError_t`.
    pub fn dispatch(&mut self) -> Served<u64> {
        if self.intercept_for_capture()? {
            return Ok(0);
        }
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
            ("object", &[bias, path, length]) => self.add_object(bias, path, length)?,
            ("start", &[registers_memory]) => self.examine_program(registers_memory)?,
            ("has its own runtime", []) => {
                return Err(self
                    .foreign_runtime("has the CUDA runtime linked in statically")
                    .into());
            }
            ("status", &[status]) => self.program.exit_status = Some(status as i32),
            ("annotate", &[kind, range, text, length]) => {
                let text = buffers.host.channel.read_text(text, length)?;
                self.timeline.annotate(kind, range, text, streams.now)?
            }
            ("unregister module", &[module]) => {
                self.modules.unregister(module);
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
            ("refuse", []) => return Err(refusal(caller.function())),
            _ if let Some(code) = sticky => return Err(Failure::Returns(code)),

            ("register module", &[wrapper]) => {
                self.reuse = Default::default();
                self.modules.register_module(buffers, caller, wrapper)?
            }
            ("register kernel", &[module, handle, name, length]) => {
                let symbol = buffers.host.channel.read_text(name, length)?;
                self.modules.add_kernel(module, handle, symbol)?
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
            ("launch", _) => self.launch(all(arguments)?)?,
            ("gemm", _) => self.gemm(all(arguments)?)?,
            ("matmul shapes", _) => check_matmul_shapes(caller, all(arguments)?)?,
            ("wrong attribute size", &[given, wanted]) => {
                let message = format!(
                    "{} is given {given} bytes for an attribute of {wanted}",
                    caller.function()
                );
                return Err(caller.reject(
                    Code::InvalidValue,
                    message,
                    "pass the attribute's own type, and sizeof that",
                ));
            }
            ("vector routine", _) => self.vector_routine(all(arguments)?)?,
            ("write random", _) => self.write_random(all(arguments)?)?,
            ("tensor map", _) => self.encode_tensor_map(all(arguments)?)?,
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
            ("allocate in stream", &[stream, pointer, bytes]) => {
                self.allocate_in_stream(pointer, bytes, stream)?
            }
            ("allocate managed", &[pointer, bytes]) => {
                let message = "pages of managed memory are taken to be wherever they are needed, so the \
                    program's times leave out their migration, which can take longer than a kernel";
                timing.add_omission(None, message.to_owned());
                self.allocate(Kind::Managed, pointer, bytes)?
            }
            ("allocate pinned", &[pointer, bytes]) => {
                self.allocate(Kind::Pinned, pointer, bytes)?
            }
            ("free", &[stream, pointer, pinned]) => self.free(pointer, pinned != 0, stream)?,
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
            ("copy", _) => self.copy(all(arguments)?)?,
            ("fill", _) => self.fill(all(arguments)?)?,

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
            ("add host function", &[stream, number]) => {
                let (_, clock) = streams.enqueue(caller, stream)?;
                self.host_functions.add(number, clock, caller.line())
            }
            ("create event", &[result, is_timed]) => {
                let handle = streams.create_event(is_timed != 0);
                self.put(result, handle)?
            }
            ("destroy event", &[event]) => streams.destroy_event(caller, event)?,
            ("record event", &[stream, event]) => {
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

            ("begin capture", &[stream, is_strict]) => {
                self.begin_capture(stream, is_strict != 0)?
            }
            ("end capture", &[stream, result]) => self.end_capture(stream, result)?,
            ("capture status", &[stream, result]) => {
                self.put(result, self.captures.status(stream))?
            }
            ("create graph", &[result]) => {
                let graph = self.graphs.create(streams);
                self.put(result, graph)?
            }
            ("destroy graph", &[graph]) => self.graphs.destroy(caller, graph)?,
            ("add node", &[graph, result, after, count]) => {
                self.add_node(graph, result, after, count)?
            }
            ("embed graph", &[node, child]) => self.embed_graph(node, child)?,
            ("list nodes", &[graph, nodes, count]) => self.list_nodes(graph, nodes, count)?,
            ("instantiate graph", &[graph, result]) => {
                let instance = self.graphs.instantiate(streams, caller, graph)?;
                self.put(result, instance)?
            }
            ("update instance", &[instance, graph]) => {
                self.graphs.update(caller, instance, graph)?
            }
            ("destroy instance", &[instance]) => self.graphs.destroy_instance(caller, instance)?,
            ("launch graph", &[stream, instance]) => self.launch_graph(stream, instance)?,
            _ => return Err(corrupted().into()),
        }
        Ok(0)
    }
}
