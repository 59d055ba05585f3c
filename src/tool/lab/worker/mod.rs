//! The child process that owns the GPU. A fault leaves a process unable to use CUDA and a deadlock
//! never returns, so kernels run where a supervisor can kill and restart them. The caller chooses
//! the types of the requests and results.

#[cfg(feature = "cuda")]
mod child;
mod protocol;
mod supervisor;

use std::time::Duration;

#[cfg(feature = "cuda")]
pub use child::{reply_once, serve, still_alive};
pub use supervisor::{Supervisor, run_once};

/// The hidden subcommand that runs the worker.
pub const COMMAND: &str = "gpu-worker";
/// How long a worker gets to exit by itself. Profilers write their reports then.
const GRACE: Duration = Duration::from_secs(10);
