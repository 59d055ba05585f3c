//! Holds a stream back while the host enqueues the work that is to be timed. Without it, the GPU
//! reaches the first event before a small kernel is in the queue, and the host's time is measured.
//!
//! The gate is a host function on the stream, which waits for the thread that enqueues. That thread
//! may itself come to wait for the stream: under `CUDA_LAUNCH_BLOCKING` or a profiler, when a library
//! loads a module, or when the launch queue is full. So the wait has a limit, and cannot deadlock.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use cust::stream::Stream;

use super::driver;

/// Enqueueing a product takes tens of microseconds.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// After this many consecutive failures the cause is assumed to persist, and the gate is tried only
/// once in `RETRY_PERIOD` timings.
const MAX_FAILURES: u32 = 3;
const RETRY_PERIOD: u32 = 32;

#[derive(Default)]
pub struct Gate {
    /// There is one while the gate is closed.
    opener: RefCell<Option<Sender<()>>>,
    failures: Cell<u32>,
}

impl Gate {
    /// Nothing that `enqueue` puts on `stream` starts before it returns or calls [`Gate::open`].
    pub fn hold<T>(&self, stream: &Stream, enqueue: impl FnOnce() -> T) -> T {
        let failures = self.failures.get();
        if failures < MAX_FAILURES || failures.is_multiple_of(RETRY_PERIOD) {
            self.close(stream);
        } else {
            self.failures.set(failures + 1);
        }
        let enqueued = enqueue();
        self.open();
        enqueued
    }

    fn close(&self, stream: &Stream) {
        let (opener, opened) = mpsc::channel();
        let opened = Box::into_raw(Box::new(opened));
        // SAFETY: the stream is live, and `wait` takes over the box.
        if unsafe { driver::cuLaunchHostFunc(stream.as_inner().cast(), wait, opened.cast()) } != 0 {
            // SAFETY: the driver has refused, so `wait` will not run.
            drop(unsafe { Box::from_raw(opened) });
        }
        self.opener.replace(Some(opener));
    }

    /// Call this before anything that waits for the stream.
    pub fn open(&self) {
        if let Some(opener) = self.opener.take() {
            let still_closed = opener.send(()).is_ok();
            self.failures.set(if still_closed { 0 } else { self.failures.get() + 1 });
        }
    }

    /// Returns a warning if the latest timing ran without the gate.
    pub fn warning(&self) -> Option<&'static str> {
        (self.failures.get() > 0).then_some(
            "the GPU could not be held back until the work was enqueued, as happens under a profiler \
             or CUDA_LAUNCH_BLOCKING, so its times may include the host's launch overhead",
        )
    }
}

/// Runs on one of the driver's threads, where no CUDA call is allowed.
unsafe extern "C" fn wait(opened: *mut c_void) {
    // SAFETY: `close` made this box, and the driver calls a host function at most once.
    let opened = unsafe { Box::from_raw(opened.cast::<Receiver<()>>()) };
    opened.recv_timeout(LONGEST_WAIT).ok();
}
