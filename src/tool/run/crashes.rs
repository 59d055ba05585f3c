//! Explains a signal, at the line where the host code was.

use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU};

use super::allocations::{Allocations, Kind};
use super::buffers::Buffers;
use super::caller::Caller;
use super::channel::{ApiCall, Command};
use super::launch_status::Launches;
use crate::Result;
use crate::sim::{Finding, FindingKind};

/// How far below the top of the stack a fault is taken for an overflow.
const OVERFLOW_DEPTHS: std::ops::Range<u64> = 1 << 20..1 << 33;
/// `free` reads a header this far before the pointer.
const MALLOC_HEADER: std::ops::Range<i64> = -16..0;

/// Any reply but those of `host_accesses::Reply` lets the signal take its course.
pub const DIE: u64 = 2;

/// Returns the exit status that the signal would have given.
pub fn report_signal(
    Buffers { host, allocations, .. }: &mut Buffers,
    launches: &Launches,
    caller: &mut Caller<'_, '_>,
    signal: &ApiCall,
) -> Result<i32> {
    // What the program has printed comes before the finding.
    host.channel.command(Command::Print, 0, 0, &[]).ok();
    let [number, address, stack_top, _, _] = signal.arguments[..].try_into().unwrap_or_default();
    let (number, line) = (number as i32, caller.line_of(&signal.backtrace));
    let limit = host.channel.process.time_limit;
    let crash = |message: &str, help| (FindingKind::Crash, message.to_owned(), help);
    let (kind, message, help) = match number {
        SIGXCPU => return Err(launches.time_limit_error(limit, line)),
        SIGSEGV | SIGBUS => describe_access(allocations, &caller.function(), address, stack_top),
        // It has then said why, and the finding has said more.
        SIGABRT if caller.log.has_findings() => return Ok(128 + number),
        SIGABRT => crash(
            "the program aborts",
            "see its own message above: an assert failed, an exception \
             was not caught, or the C library found the heap corrupted",
        ),
        SIGFPE => crash("the host code divides an integer by zero", "check the divisor"),
        _ => crash(
            "the host code executes an invalid instruction",
            "look for a function that ends without returning its value",
        ),
    };
    let related = allocations.history_of(address).filter(|_| [SIGSEGV, SIGBUS].contains(&number));
    caller.log.finding(Finding { line, related, ..Finding::new(kind, message, help) });
    Ok(128 + number)
}

fn describe_access(
    allocations: &Allocations,
    function: &str,
    address: u64,
    stack_top: u64,
) -> (FindingKind, String, &'static str) {
    let who = if function.is_empty() { "the host" } else { function };
    let Some(buffer) = allocations.near(address) else {
        let (message, help) = match address {
            _ if !function.is_empty() => (
                format!("{who} crashes on the host address {address:#x}"),
                "check that each host pointer is allocated and large enough, and that \
                 a result is passed by address, as in cudaMalloc(&pointer, bytes)",
            ),
            _ if OVERFLOW_DEPTHS.contains(&stack_top.wrapping_sub(address)) => (
                "the host's stack overflows".to_owned(),
                "the stack usually has 8 MB, so allocate large arrays with \
                 malloc or std::vector, and check that recursion ends",
            ),
            _ => (
                format!("the host code crashes on the address {address:#x}"),
                "check that the pointer was allocated, and that the index is within its array",
            ),
        };
        return (FindingKind::Crash, message, help);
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
