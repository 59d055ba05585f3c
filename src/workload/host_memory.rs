//! Refuses work that would not fit in main memory.

use sysinfo::{
    MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

use crate::{Error, ErrorKind, Precision, Result, Shape};

/// The machine's free memory, or less if Slurm or a container has set a limit.
fn free_memory() -> Option<u64> {
    let mut system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )
    .ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let limit = system
        .process(pid)
        .and_then(Process::cgroup_limits)
        .map_or(u64::MAX, |limits| limits.total_memory);
    Some(system.available_memory().min(limit))
}

pub fn check_free_memory(needed: u64) -> Result<()> {
    match free_memory().filter(|&free| needed > free) {
        None => Ok(()),
        Some(free) => {
            let [needed, free] = [needed, free].map(|bytes| bytes as f64 / 1e9);
            Err(Error::new(
                ErrorKind::OutOfMemory,
                format!(
                    "this needs about {needed:.1} GB of main memory, and {free:.1} GB are free"
                ),
            ))
        }
    }
}

/// Rejects a shape that would make the operating system kill the process.
pub fn check_host_fit(shape: Shape) -> Result<()> {
    check_host_fit_of_batch(shape, 1)
}

pub fn check_host_fit_of_batch(shape: Shape, batch: usize) -> Result<()> {
    let free = free_memory().unwrap_or(u64::MAX);
    // The verifier holds the matrices in f64, and a copy of each.
    let needed = |shape: Shape| shape.bytes(Precision::F64).saturating_mul(2 * batch as u64);
    if needed(shape) > free { Err(shape.does_not_fit("main memory", needed, free)) } else { Ok(()) }
}
