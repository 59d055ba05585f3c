//! Results that a kernel computed from a buffer that was never filled.
//!
//! A warm-up launch often runs on such a buffer, and nobody looks at its output. So the spoiled
//! bytes are marked as unwritten too, and the finding is held back until the host copies or reads any of them.

use super::allocations::Kind;
use super::reuse::Snapshot;
use super::session::Session;
use crate::sim::{Finding, FindingKind, Outcome};

impl Session<'_, '_> {
    /// Whether unfilled buffers are all that is wrong with a launch, and the host cannot yet see it.
    pub fn can_hold_back(&self, outcome: &Outcome) -> bool {
        let is_of_unfilled = |finding: &Finding| {
            finding.kind == FindingKind::Uninitialized && finding.address.is_some()
        };
        let mut outputs = outcome.effects.iter().filter(|effect| effect.writes());
        !outcome.findings.is_empty()
            && (outcome.finished || outcome.was_abandoned)
            && outcome.output.is_empty()
            && outcome.findings.iter().all(is_of_unfilled)
            && outputs.all(|effect| {
                matches!(self.allocations[effect.address].kind, Kind::Device | Kind::Managed)
            })
    }

    /// Says how much of the buffer had been filled `before` the launch.
    pub fn with_unfilled_input(&self, finding: Finding, before: &Snapshot) -> Finding {
        let (buffer, bytes) = (&self.allocations[before.address], before.bytes);
        let filled = bytes - before.unwritten_bytes;
        let (cause, help) = match buffer.padded_rows {
            _ if filled == 0 => (
                format!("{} was never filled before this launch", buffer.name),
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
            Some(rows)
                if finding
                    .address
                    .is_some_and(|at| (at - rows.address) % rows.pitch >= rows.width) =>
            {
                (
                    format!(
                        "it is in the padding of {}, whose rows of {} bytes have a pitch of {}",
                        buffer.name, rows.width, rows.pitch
                    ),
                    "find each row by the pitch, which is in bytes, and not by the width",
                )
            }
            _ => (
                format!(
                    "only {filled} of the {bytes} bytes of {} were filled before this launch",
                    buffer.name
                ),
                "check the size of the copy, which is in bytes, and that \
                 earlier kernels write every element that this one reads",
            ),
        };
        Finding { message: format!("{}: {cause}", finding.message), help, ..finding }
    }

    pub fn hold_back(&mut self, finding: Finding, outcome: &Outcome) {
        // An input that an earlier launch spoiled is not where the mistake is.
        let input = finding.address.and_then(|address| self.allocations.near(address));
        let cause =
            input.and_then(|input| self.held_back.get(&input.address)).cloned().unwrap_or(finding);
        for effect in outcome.effects.iter().filter(|effect| effect.writes()) {
            self.memory.mark_unwritten(effect, outcome.was_abandoned);
            self.held_back.insert(effect.address, cause.clone());
        }
        self.log.suspect(cause);
    }

    /// To be called when the host reads unwritten bytes of a buffer. False if no launch explains them.
    pub fn report_held_back(&mut self, buffer: u64) -> bool {
        self.held_back.remove(&buffer).map(|finding| self.log.finding(finding)).is_some()
    }
}
