//! Results that a kernel computed from a buffer that was never filled.
//!
//! A warm-up launch often runs on such a buffer, and nobody looks at its output. So the spoiled
//! bytes are marked as unwritten too, and the finding is held back until the host copies or reads any of them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::allocations::{Allocation, Allocations, Kind};
use super::buffers::{Buffers, UNFILLED};
use super::caller::Caller;
use super::channel::Stop;
use super::rows::Rows;
use super::snapshots::Snapshot;
use crate::Result;
use crate::sim::{Finding, FindingKind, Outcome};

/// Whether unfilled buffers are all that is wrong with a launch, and the host cannot yet see it.
pub fn can_hold_back(allocations: &Allocations, outcome: &Outcome) -> bool {
    let is_of_unfilled =
        |finding: &Finding| finding.kind == FindingKind::Uninitialized && finding.address.is_some();
    let mut outputs = outcome.effects.iter().filter(|effect| effect.writes());
    !outcome.findings.is_empty()
        && (outcome.finished || outcome.was_abandoned)
        && outcome.output.is_empty()
        && outcome.findings.iter().all(is_of_unfilled)
        && outputs
            .all(|effect| matches!(allocations[effect.address].kind, Kind::Device | Kind::Managed))
}

/// Says how much of the buffer had been filled `before` the launch.
pub fn with_unfilled_input(buffer: &Allocation, finding: Finding, before: &Snapshot) -> Finding {
    let bytes = before.bytes;
    let (name, filled) = (&buffer.name, bytes - before.unwritten_bytes);
    let (cause, help) = match buffer.padded_rows {
        _ if filled == 0 => (
            format!("{name} was never filled before this launch"),
            match buffer.kind {
                Kind::Managed => {
                    "cudaMallocManaged does not clear memory, so fill this buffer on the host, or zero it with cudaMemset"
                }
                _ => {
                    "cudaMalloc does not clear memory, so copy the input to \
                      this buffer with cudaMemcpy, or zero it with cudaMemset"
                }
            },
        ),
        Some(Rows { address, pitch, width, .. })
            if finding.address.is_some_and(|at| (at - address) % pitch >= width) =>
        {
            (
                format!(
                    "it is in the padding of {name}, whose rows of {width} bytes have a pitch of {pitch}"
                ),
                "find each row by the pitch, which is in bytes, and not by the width",
            )
        }
        _ => (
            format!("only {filled} of the {bytes} bytes of {name} were filled before this launch"),
            "check the size of the copy, which is in bytes, and that \
             earlier kernels write every element that this one reads",
        ),
    };
    Finding { message: format!("{}: {cause}", finding.message), help, ..finding }
}

/// The findings that are held back, by the buffer whose contents each has spoiled.
#[derive(Default)]
pub struct HeldBack(FxHashMap<u64, Finding>);

impl HeldBack {
    pub fn has(&self, buffer: u64) -> bool {
        self.0.contains_key(&buffer)
    }

    pub fn forget(&mut self, buffer: u64) {
        self.0.remove(&buffer);
    }

    pub fn follow_copy(&mut self, source: u64, target: u64) {
        self.0.extend(self.0.get(&source).map(|cause| (target, cause.clone())));
    }

    pub fn hold_back(
        &mut self,
        buffers: &mut Buffers,
        caller: &mut Caller<'_, '_>,
        finding: Finding,
        outcome: &Outcome,
    ) {
        // An input that an earlier launch spoiled is not where the mistake is.
        let input = finding.address.and_then(|address| buffers.allocations.near(address));
        let cause = input.and_then(|input| self.0.get(&input.address)).cloned().unwrap_or(finding);
        for effect in outcome.effects.iter().filter(|effect| effect.writes()) {
            buffers.lend().0.mark_unwritten(effect, outcome.was_abandoned);
            self.0.insert(effect.address, cause.clone());
        }
        caller.log.suspect(cause);
    }

    /// To be called when the host reads unwritten bytes of a buffer. False if no launch explains them.
    pub fn report(&mut self, caller: &mut Caller<'_, '_>, buffer: u64) -> bool {
        self.0.remove(&buffer).map(|finding| caller.log.finding(finding)).is_some()
    }

    /// Reports the finding that was held back, if the host reads managed bytes that it has spoiled.
    pub fn reads_spoiled(
        &mut self,
        Buffers { host, allocations, .. }: &mut Buffers,
        caller: &mut Caller<'_, '_>,
        bytes: Range<u64>,
    ) -> Result<bool, Stop> {
        let buffer = &allocations[bytes.start];
        let (address, words) = (buffer.address, bytes.start / 4 * 4..bytes.end.next_multiple_of(4));
        if buffer.kind != Kind::Managed || !self.has(address) {
            return Ok(false);
        }
        let data = host.read(words.start, words.end - words.start)?;
        Ok(data.as_chunks().0.contains(&UNFILLED) && self.report(caller, address))
    }
}
