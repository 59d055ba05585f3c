//! Explains a signal or the time limit, at the line where the host code was.

use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU};

use super::allocations::Kind;
use super::channel::{Call, Command};
use super::lines::at;
use super::session::Session;
use crate::sim::{Finding, FindingKind, Line};
use crate::{Error, ErrorKind, Result};

/// How far below the top of the stack a fault is taken for an overflow.
const OVERFLOW_DEPTHS: std::ops::Range<u64> = 1 << 20..1 << 33;
/// `free` reads a header this far before the pointer.
const MALLOC_HEADER: std::ops::Range<i64> = -16..0;

impl Session<'_, '_> {
    /// Returns the exit status that the signal would have given.
    pub fn report_signal(&mut self, signal: &Call) -> Result<i32> {
        // What the program has printed comes before the finding.
        self.channel.command(Command::Print, 0, 0, &[]).ok();
        let [number, address, stack_top, _, _] =
            signal.arguments[..].try_into().unwrap_or_default();
        let (number, line) = (number as i32, self.lines.find(&signal.backtrace));
        let (kind, message, help) = match number {
            SIGXCPU => return Err(self.time_limit_error(line)),
            SIGSEGV | SIGBUS => self.describe_access(address, stack_top),
            // It has then said why, and the finding has said more.
            SIGABRT if self.log.has_findings() => return Ok(128 + number),
            SIGABRT => (
                FindingKind::Crash,
                "the program aborts".to_owned(),
                "see its own message above: an assert failed, an exception \
                 was not caught, or the C library found the heap corrupted",
            ),
            SIGFPE => (
                FindingKind::Crash,
                "the host code divides an integer by zero".to_owned(),
                "check the divisor",
            ),
            _ => (
                FindingKind::Crash,
                "the host code executes an invalid instruction".to_owned(),
                "look for a function that ends without returning its value",
            ),
        };
        let related = self.history_of(address).filter(|_| [SIGSEGV, SIGBUS].contains(&number));
        self.log.finding(Finding { line, related, ..Finding::new(kind, message, help) });
        Ok(128 + number)
    }

    fn describe_access(&self, address: u64, stack_top: u64) -> (FindingKind, String, &'static str) {
        let who = if self.call.function.is_empty() { "the host" } else { &self.call.function };
        let Some(buffer) = self.allocations.near(address) else {
            return match address {
                _ if !self.call.function.is_empty() => (
                    FindingKind::Crash,
                    format!("{who} crashes on the host address {address:#x}"),
                    "check that each host pointer is allocated and large enough, and that \
                     a result is passed by address, as in cudaMalloc(&pointer, bytes)",
                ),
                _ if OVERFLOW_DEPTHS.contains(&stack_top.wrapping_sub(address)) => (
                    FindingKind::Crash,
                    "the host's stack overflows".to_owned(),
                    "the stack usually has 8 MB, so allocate large arrays with \
                     malloc or std::vector, and check that recursion ends",
                ),
                _ => (
                    FindingKind::Crash,
                    format!("the host code crashes on the address {address:#x}"),
                    "check that the pointer was allocated, and that the index is within its array",
                ),
            };
        };
        let (name, offset) = (&buffer.name, buffer.offset_of(address));
        if MALLOC_HEADER.contains(&offset) {
            (
                FindingKind::InvalidPointer,
                format!("{who} passes {name} to free() or delete, or indexes before its start"),
                "free memory from cudaMalloc or cudaMallocManaged \
                 with cudaFree, and pinned memory with cudaFreeHost",
            )
        } else if buffer.freed.is_some() {
            (
                FindingKind::UseAfterFree,
                format!("{who} accesses {name}, which has been freed"),
                "free a buffer only after its last use",
            )
        } else if buffer.kind == Kind::Device {
            (
                FindingKind::InvalidPointer,
                format!("{who} accesses byte {offset} of {name}, which is device memory"),
                "host code cannot follow a device pointer, so copy the data \
                 with cudaMemcpy, or allocate it with cudaMallocManaged",
            )
        } else {
            (
                FindingKind::OutOfBounds,
                format!("{who} accesses byte {offset} of {name}, which has {} bytes", buffer.bytes),
                "check the index, and that the size of the allocation is in bytes",
            )
        }
    }

    /// This is no finding, since an infinite loop cannot be told from a slow one.
    pub fn time_limit_error(&self, line: Option<Line>) -> Error {
        let (limit, place) = (self.channel.process.time_limit, at(&line));
        let (message, help) = match self.time_simulating > limit / 2 {
            true => (
                format!(
                    "the time limit of {} s ran out after {} launches",
                    limit.as_secs(),
                    self.launches
                ),
                "use a smaller size or fewer launches, raise \
                 --timeout, or run the program on a GPU",
            ),
            false => (
                format!(
                    "the host code is still running{place} after {} s, which is the time limit",
                    limit.as_secs()
                ),
                "check that its loops end, and that it is not waiting for input. \
                 If it is only slow, use a smaller size or raise --timeout",
            ),
        };
        Error::new(ErrorKind::Unavailable, message).with_help(help)
    }
}
