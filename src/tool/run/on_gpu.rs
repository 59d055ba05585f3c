//! A program on a real GPU, of which only the calls that fail are seen. `runtime/gpu.cpp` sends them.

use typed_arena::Arena;

use super::channel::{ApiCall, Channel, Stop, corrupted};
use super::library::Library;
use super::lines::{Lines, at};
use super::log::Log;
use super::process::overdue;
use crate::Result;
use crate::sim::{Finding, FindingKind, Line};

/// The answer to a query, and what a destructor gets at exit.
const HARMLESS: [&str; 2] = ["cudaErrorNotReady", "cudaErrorCudartUnloading"];
/// Words in the errors of calls that a correct program may make to learn what the card can do.
const PROBES: [&str; 6] =
    ["Alloc", "ALLOC", "InvalidDevice", "NotSupported", "Unsupported", "Peer"];
/// The errors that a kernel causes. A later call returns one, and then so does every call.
const FAULTS: [(&str, FindingKind); 7] = [
    ("cudaErrorIllegalAddress", FindingKind::OutOfBounds),
    ("cudaErrorInvalidAddressSpace", FindingKind::OutOfBounds),
    ("cudaErrorMisalignedAddress", FindingKind::Misaligned),
    ("cudaErrorAssert", FindingKind::Assert),
    ("cudaErrorLaunchTimeout", FindingKind::Timeout),
    ("cudaErrorIllegalInstruction", FindingKind::Launch),
    ("cudaErrorLaunchFailure", FindingKind::Launch),
];
const HELP: &str = "pass --device sim, which looks for the cause";

pub struct GpuSession<'a, 'log> {
    channel: Channel,
    lines: Lines<'a>,
    exit_status: i32,
    failures: Failures<'a, 'log>,
}

struct Failures<'a, 'log> {
    log: &'a mut Log<'log>,
    has_faulted: bool,
    /// The launches that have failed since the program last asked for an error.
    unchecked_launches: Vec<Finding>,
}

impl<'a, 'log> GpuSession<'a, 'log> {
    pub fn new(
        library: &'a Library,
        channel: Channel,
        arena: &'a Arena<u8>,
        log: &'a mut Log<'log>,
    ) -> Self {
        Self {
            lines: Lines::new(&library.own_files, arena),
            channel,
            exit_status: 0,
            failures: Failures { log, has_faulted: false, unchecked_launches: Vec::new() },
        }
    }

    /// Returns the exit status.
    pub fn serve(mut self) -> Result<i32> {
        let stop = loop {
            if let Err(stop) = self.channel.next_call().and_then(|call| self.examine(&call)) {
                break stop;
            }
        };
        let Failures { log, unchecked_launches, .. } = self.failures;
        unchecked_launches.into_iter().for_each(|finding| log.finding(finding));
        match stop {
            Stop::Refused(error) => Err(error),
            _ if self.channel.is_overdue() => {
                Err(overdue("program", self.channel.process.time_limit))
            }
            _ => Ok(self.exit_status),
        }
    }

    fn examine(&mut self, call: &ApiCall) -> Result<(), Stop> {
        match (&call.operation[..], &call.arguments[..]) {
            ("object", &[bias, path, length]) => {
                self.lines.add(bias, self.channel.read_text(path, length)?.as_ref())
            }
            ("status", &[status]) => self.exit_status = status as i32,
            ("failed", &[name, length, chevrons]) => {
                let error = self.channel.read_text(name, length)?;
                let (line, launch) = (
                    self.lines.find(&call.backtrace),
                    self.lines.find(&[chevrons.wrapping_sub(1)]),
                );
                self.failures.add(&call.function, &error, line, launch)
            }
            _ => return Err(corrupted()),
        }
        self.channel.finish_call(0)
    }
}

impl Failures<'_, '_> {
    /// `launch` is the latest `<<<…>>>`.
    fn add(&mut self, function: &str, error: &str, line: Option<Line>, launch: Option<Line>) {
        let finding = |kind, line, message| Finding { line, ..Finding::new(kind, message, HELP) };
        let is_chevrons =
            function.starts_with("__cuda") || function == "cudaLaunchKernel" && launch.is_some();
        if self.has_faulted || HARMLESS.contains(&error) {
            return;
        }
        if let Some(&(_, kind)) = FAULTS.iter().find(|&&(known, _)| known == error) {
            self.has_faulted = true;
            let latest = launch.is_some().then(|| format!(". The latest launch is{}", at(&launch)));
            let latest = latest.unwrap_or_default();
            let message =
                format!("a kernel has failed with {error}, which this call finds{latest}");
            self.log.finding(finding(kind, if is_chevrons { launch } else { line }, message));
        } else if function.ends_with("LastError") {
            self.unchecked_launches.drain(..).for_each(|finding| self.log.suspect(finding));
        } else if is_chevrons {
            if self.unchecked_launches.iter().all(|earlier| earlier.line != launch) {
                let message = format!("the launch fails with {error}, so the kernel never runs");
                self.unchecked_launches.push(finding(FindingKind::Launch, launch, message));
            }
        } else {
            let finding =
                finding(FindingKind::InvalidCall, line, format!("{function} fails with {error}"));
            match PROBES.iter().any(|word| error.contains(word)) {
                true => self.log.suspect(finding),
                false => self.log.finding(finding),
            }
        }
    }
}

#[test]
fn a_fault_is_reported_once_and_a_checked_launch_is_a_note() {
    let mut ignore = |_: super::log::Event<'_>| ();
    let mut log = Log::new(&mut ignore);
    let mut failures =
        Failures { log: &mut log, has_faulted: false, unchecked_launches: Vec::new() };
    let calls = [
        ("cudaStreamQuery", "cudaErrorNotReady"),
        ("cudaMalloc", "cudaErrorMemoryAllocation"),
        ("cudaLaunchKernel", "cudaErrorInvalidConfiguration"),
        ("cudaGetLastError", "cudaErrorInvalidConfiguration"),
        ("cublasSgemm", "CUBLAS_STATUS_INVALID_VALUE"),
        ("cudaMemcpy", "cudaErrorIllegalAddress"),
        ("cudaFree", "cudaErrorIllegalAddress"),
    ];
    let line = |line| Some(Line { line, ..Default::default() });
    (1..)
        .zip(calls)
        .for_each(|(at, (function, error))| failures.add(function, error, line(at), line(20)));
    let report = log.finish(Ok(Some(0)));
    let findings: Vec<_> = report.findings.iter().map(|own| (own.kind, own.line.clone())).collect();
    assert_eq!(
        findings,
        [(FindingKind::InvalidCall, line(5)), (FindingKind::OutOfBounds, line(6))]
    );
    assert_eq!(
        report.notes.iter().map(|note| note.line.clone()).collect::<Vec<_>>(),
        [line(2), line(20)]
    );
}
