//! The state of the simulated device, and the loop that serves the program's calls.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::allocations::Allocations;
use super::build::Build;
use super::channel::{Call, Channel, Command, Stop};
use super::codes::Code;
use super::guards::Guards;
use super::host_functions::HostFunctions;
use super::lines::Lines;
use super::log::Log;
use super::modules::Modules;
use super::races::Pending;
use super::reuse::Reuse;
use super::streams::Streams;
use super::timing::Timing;
use super::{Request, Sabotage};
use crate::sim::{Finding, FindingKind, Line, Memory, Related};
use crate::types::card::Card;
use crate::{Error, Result};

/// Why a call did not succeed.
pub enum Failure {
    Returns(Code),
    Stops(Stop),
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        Self::Stops(stop)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Stops(Stop::Refused(error))
    }
}

impl From<crate::sim::Error> for Failure {
    fn from(error: crate::sim::Error) -> Self {
        Error::from(error).into()
    }
}

pub type Served<T = ()> = Result<T, Failure>;

/// A kernel's fault. As in CUDA, it is first returned by a call that waits, and then by every call.
#[derive(Clone, Copy)]
pub struct StickyError {
    pub code: Code,
    pub has_surfaced: bool,
}

pub struct Session<'a, 'log> {
    pub card: Card,
    /// A mark never depends on a prediction, and a missing wait always costs it.
    pub is_marked: bool,
    pub sabotage: Option<Sabotage>,
    pub channel: Channel,
    pub log: &'a mut Log<'log>,
    pub lines: Lines<'a>,
    /// The call that is being served, and its line in the user's file.
    pub call: Call,
    pub line: Option<Line>,

    pub memory: Memory,
    pub allocations: Allocations,
    /// For each device buffer that has been copied to the host: the end of the furthest such copy,
    /// and its line.
    pub downloads: FxHashMap<u64, (u64, Option<Line>)>,
    /// By the buffer whose contents each finding has spoiled.
    pub held_back: FxHashMap<u64, Finding>,
    pub modules: Modules<'a>,
    pub streams: Streams,
    pub pending: Pending,
    pub guards: Guards,
    pub host_functions: HostFunctions,
    /// The kernel and the line of each launch whose source has been looked at.
    pub examined: FxHashSet<(u64, Option<Line>)>,
    pub timing: Timing,
    pub reuse: Reuse,
    pub launches: u64,
    pub time_simulating: Duration,
    pub sticky_error: Option<StickyError>,
    /// The launches that have failed since the program last asked for an error.
    pub unchecked_launches: Vec<Finding>,
    /// What kernels have printed since the host last waited, and the first one's launch.
    pub unflushed_output: Option<(String, Option<Line>)>,
}

impl<'a, 'log> Session<'a, 'log> {
    pub fn start(
        request: &Request,
        build: &'a Build,
        executable: &'a [u8],
        log: &'a mut Log<'log>,
    ) -> Result<Self> {
        Ok(Self {
            card: request.card,
            is_marked: request.harness.is_some(),
            sabotage: request.harness.as_ref().and_then(|own| own.sabotage),
            log,
            lines: Lines::new(executable, build.own_files.clone())?,
            channel: Channel::start(request, build)?,
            call: Call::default(),
            line: None,
            memory: Memory::default(),
            allocations: Allocations::default(),
            downloads: FxHashMap::default(),
            held_back: FxHashMap::default(),
            modules: Modules::new(&build.registers),
            streams: Streams::default(),
            pending: Pending::default(),
            guards: Guards::default(),
            host_functions: HostFunctions::default(),
            examined: FxHashSet::default(),
            timing: Timing::default(),
            reuse: Reuse::default(),
            launches: 0,
            time_simulating: Duration::ZERO,
            sticky_error: None,
            unchecked_launches: Vec::new(),
            unflushed_output: None,
        })
    }

    /// Returns the exit status.
    pub fn serve(mut self) -> Result<i32> {
        let stop = loop {
            if let Err(stop) = self.serve_one() {
                break stop;
            }
        };
        self.report_unchecked_launches();
        self.report_short_downloads();
        match stop {
            Stop::Exited => self.channel.process.wait().inspect(|&status| {
                if status != 0 && !self.log.has_findings() {
                    self.examine_kernels();
                }
            }),
            Stop::Signalled(signal) => self.report_signal(&signal),
            Stop::OutOfTime => Err(self.time_limit_error(self.line.clone())),
            Stop::Refused(error) => Err(match &self.line {
                Some(line) => error.during(line),
                None => error,
            }),
        }
    }

    fn serve_one(&mut self) -> Result<(), Stop> {
        let call = self.channel.next_call()?;
        if call.operation == "signal" {
            // Between calls, no API function is to blame.
            self.call = Call::default();
            let reply = self.resume_after_fault(&call)?.ok_or(Stop::Signalled(call))?;
            return self.channel.finish_call(reply as u64);
        }
        (self.line, self.call) = (self.lines.find(&call.backtrace), call);
        let code = match self.dispatch() {
            Ok(code) => code,
            Err(Failure::Returns(code)) => code as u64,
            Err(Failure::Stops(stop)) => return Err(stop),
        };
        self.guards.restore(&mut self.channel)?;
        self.channel.finish_call(code)
    }

    /// A finding about the current call.
    pub fn finding(&self, kind: FindingKind, message: String, help: &'static str) -> Finding {
        Finding { line: self.line.clone(), ..Finding::new(kind, message, help) }
    }

    /// Reports a mistake in the current call, which then returns `code`.
    pub fn reject(
        &mut self,
        code: Code,
        kind: FindingKind,
        message: String,
        help: &'static str,
    ) -> Failure {
        self.log.finding(self.finding(kind, message, help));
        Failure::Returns(code)
    }

    /// Like `reject`, for a mistake with the buffer near `address`, whose history is shown too.
    pub fn reject_use_of(
        &mut self,
        address: u64,
        kind: FindingKind,
        message: String,
        help: &'static str,
    ) -> Failure {
        let related = self.history_of(address);
        self.blame(address);
        self.log.finding(Finding { related, ..self.finding(kind, message, help) });
        Failure::Returns(Code::InvalidValue)
    }

    pub fn blame(&mut self, address: u64) {
        if self.allocations.live_near(address).is_some() {
            self.allocations[address].has_finding = true;
        }
    }

    /// Where the buffer near `address` was freed, or else where it was allocated.
    pub fn history_of(&self, address: u64) -> Option<Related> {
        let allocation = self.allocations.near(address)?;
        let (line, message) = match &allocation.freed {
            Some(line) => (line, "it is freed here".to_owned()),
            None => (&allocation.line, format!("{} bytes are allocated here", allocation.bytes)),
        };
        Some(Related { line: line.clone()?, message })
    }

    pub fn invalid_handle(&mut self, what: &str, help: &'static str) -> Failure {
        let message = format!(
            "the {what} given to {} was never created, or has been destroyed",
            self.call.function
        );
        self.reject(Code::InvalidResourceHandle, FindingKind::InvalidCall, message, help)
    }

    /// Everything that happens once the host has waited for some work.
    pub fn after_waiting(&mut self) -> Served {
        self.forget_finished_work();
        self.flush_output()?;
        let Some(error) = &mut self.sticky_error else { return Ok(()) };
        error.has_surfaced = true;
        Err(Failure::Returns(error.code))
    }

    fn flush_output(&mut self) -> Served {
        let (output, _) = self.unflushed_output.take().unwrap_or_default();
        Ok(self.channel.send_data(Command::Print, 0, output.as_bytes()).map(drop)?)
    }

    pub fn report_unfinished_at_exit(&mut self) -> Served {
        self.report_unstarted_host_functions();
        let Some((_, line)) = self.unflushed_output.clone() else { return Ok(()) };
        self.flush_output()?;
        let message = "this kernel prints, but the program exits with no \
            synchronisation after it, so on a GPU its output would be lost";
        let help = "call cudaDeviceSynchronize() before the program ends";
        self.log
            .finding(Finding { line, ..Finding::new(FindingKind::Race, message.to_owned(), help) });
        Ok(())
    }

    pub fn reset(&mut self) -> Served {
        self.sticky_error = None;
        self.synchronize_device()?;
        let buffers = self.allocations.live().filter(|allocation| !allocation.is_variable);
        for address in buffers.map(|allocation| allocation.address).collect::<Vec<_>>() {
            self.release(address)?;
        }
        self.streams.reset();
        self.initialize_variables()
    }
}
