//! What a worker sends back: a line of JSON for each reply. Requests are lines of JSON too.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::device::GpuInfo;

/// Marks the worker's own lines. A kernel's `printf`, or a profiler, shares its standard output.
pub const PREFIX: &str = "@gemmlab ";

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply<T> {
    /// The first reply, sent before any request.
    Opened(GpuInfo),
    /// Restarts the timeout.
    StillAlive,
    Done(T),
    Failed(Error),
}
