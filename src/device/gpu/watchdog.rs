//! Turns a kernel that never ends into an error.
//!
//! The driver cannot stop one, and every call that waits for the GPU would block for ever. So while
//! a watched product is outstanding, such a call first polls the stream, up to a time limit. Past
//! that, [`driver`] fails every call at once, as the driver itself does after a fault. The GPU is
//! released when the process ends.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use super::driver;
use crate::device::TimeLimit;

const NOT_READY: u32 = 600;
/// A launch blocks too, once about a thousand are queued.
const MAX_QUEUED_LAUNCHES: u32 = 512;
/// The driver's own waits spin, so sleeping sooner would add to a short product's time.
const SPIN: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(1);
/// Time in which this process was stopped, as by a debugger, does not count.
const LONGEST_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Watched {
    stream: *mut c_void,
    limit: TimeLimit,
    launches: u32,
}

thread_local!(static WATCHED: Cell<Option<Watched>> = const { Cell::new(None) });
static EXCEEDED: OnceLock<Duration> = OnceLock::new();

/// The limit that a kernel of this process has exceeded, if one has.
pub fn exceeded() -> Option<Duration> {
    EXCEEDED.get().copied()
}

/// Puts a limit on the next wait for the work that is now on `stream`.
pub fn watch(stream: *mut c_void, limit: TimeLimit) {
    if WATCHED.get().is_some_and(|earlier| earlier.stream != stream) {
        wait();
    }
    let extended = |earlier: Watched| Watched { limit: earlier.limit.and(limit), ..earlier };
    WATCHED.set(Some(WATCHED.get().map_or(Watched { stream, limit, launches: 0 }, extended)));
}

pub fn count_launch() {
    match WATCHED.get() {
        Some(Watched { launches: MAX_QUEUED_LAUNCHES, .. }) => wait(),
        watched => WATCHED.set(watched.map(|own| Watched { launches: own.launches + 1, ..own })),
    }
}

pub fn wait() {
    let Some(Watched { stream, limit, .. }) = WATCHED.take() else { return };
    let (mut waited, mut polled) = (Duration::ZERO, Instant::now());
    // SAFETY: the stream is live, since destroying one waits here first.
    while unsafe { driver::cuStreamQuery(stream) } == NOT_READY {
        if waited > limit.total() {
            EXCEEDED.get_or_init(|| limit.total());
        } else if waited > SPIN {
            thread::sleep(NAP);
        }
        let before = std::mem::replace(&mut polled, Instant::now());
        waited += (polled - before).min(LONGEST_POLL);
    }
}
