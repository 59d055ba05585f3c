//! `wgmma` and TMA read shared memory through the async proxy, which sees an ordinary store only
//! after a `fence.proxy.async`.

use std::ops::Range;

use super::core::Core;
use super::tma::PIECE;
use crate::sim::program::Op;
use crate::sim::sanitizer::{Kind, Stamp};

/// Checks a read of 16 bytes that `threads` issue together. `cleared` caches the last write
/// that was checked, because adjacent bytes usually come from the same write.
#[inline]
pub fn check_async_read(
    core: &mut Core<'_>,
    read: Stamp,
    threads: Range<usize>,
    address: u64,
    offset: usize,
    cleared: &mut Stamp,
) {
    let mut fault = None;
    for write in core.storage.shared_shadow().writes_to(offset, PIECE) {
        if std::mem::replace(cleared, write) == write {
            continue;
        }
        // Triton follows `cp.async` with no proxy fence.
        let needs_fence = write.exists()
            && !matches!(
                core.program.instructions[write.pc() as usize].op,
                Op::CopyAsync { .. } | Op::LoadBulk(_)
            );
        if !threads.clone().any(|thread| core.order.happens_before(write, thread)) {
            fault = Some((write, true));
        } else if needs_fence && !threads.clone().any(|thread| core.order.is_proxied(write, thread))
        {
            fault = Some((write, false));
        }
    }
    match fault {
        Some((write, true)) => {
            core.reporter.report_race(address, (read, Kind::Read), (write, Kind::Write))
        }
        Some((write, false)) => core.reporter.report_missing_proxy_fence(address, read, write),
        None => {}
    }
}
