//! Traces a kernel's findings back to the host code that caused them.

use super::allocations::Allocations;
use super::codes::Code;
use super::lines::at;
use super::modules::Kernel;
use super::reuse::{Key, Snapshot};
use super::session::{Session, StickyError};
use crate::sim::{Finding, FindingKind, Memory, Outcome, Related};
use crate::tool::files::read_text;
use crate::tool::user_kernel::explain_trap;

/// The addresses that a host process can have, apart from those just above null.
const HOST_ADDRESSES: std::ops::Range<u64> = 0x40_0000..1 << 48;

impl Allocations {
    /// The one of `buffers` that a finding's address is in.
    pub fn source_of<'s>(
        &self,
        finding: &Finding,
        buffers: &'s [Snapshot],
    ) -> Option<&'s Snapshot> {
        let address = self.near(finding.address?)?.address;
        buffers.iter().find(|buffer| buffer.address == address)
    }
}

impl Session<'_, '_> {
    /// `buffers` are as they were before the launch.
    pub fn report_kernel_findings(
        &mut self,
        kernel: &Kernel,
        key: &Key,
        buffers: &[Snapshot],
        outcome: &Outcome,
    ) {
        let is_consequence = |finding: &Finding| {
            finding
                .address
                .and_then(|address| self.allocations.near(address))
                .is_some_and(|buffer| buffer.has_finding)
        };
        let causes = outcome.findings.iter().filter(|finding| !is_consequence(finding));
        let mut causes: Vec<_> = causes
            .map(|finding| self.in_own_file(self.with_cause(finding.clone(), kernel, key, buffers)))
            .collect();
        // A load through a bad pointer gives zero, which the kernel may follow in turn.
        if causes.iter().any(|finding| finding.kind == FindingKind::InvalidPointer) {
            causes.retain(|finding| finding.kind == FindingKind::InvalidPointer);
        }
        if self.can_hold_back(outcome) {
            return causes.into_iter().take(1).for_each(|finding| self.hold_back(finding, outcome));
        }
        causes.into_iter().for_each(|finding| self.log.finding(finding));

        for finding in &outcome.findings {
            let code = match finding.kind {
                FindingKind::OutOfBounds => Some(Code::IllegalAddress),
                FindingKind::Misaligned => Some(Code::MisalignedAddress),
                FindingKind::Timeout => Some(Code::LaunchTimeout),
                FindingKind::Assert if finding.message != Finding::TRAP => Some(Code::Assert),
                _ => None,
            };
            self.sticky_error =
                self.sticky_error.or(code.map(|code| StickyError { code, has_surfaced: false }));
        }
        if outcome.was_abandoned && self.sticky_error.is_none() {
            self.log.note(
                self.line.clone(),
                "the rest of this long launch was skipped \
                 because of the finding, so it returns an error"
                    .to_owned(),
            );
        }
        if !outcome.finished {
            self.sticky_error
                .get_or_insert(StickyError { code: Code::LaunchFailure, has_surfaced: false });
        }
    }

    /// Thrust and CUB copy padding, so their own code may well move bytes that were never written.
    pub fn is_callers_fault(&self, finding: &Finding, buffers: &[Snapshot]) -> bool {
        let source = self.allocations.source_of(finding, buffers);
        finding.kind != FindingKind::Uninitialized
            || self.is_in_own_file(finding)
            || source.is_some_and(|before| before.unwritten_bytes == before.bytes)
    }

    fn is_in_own_file(&self, finding: &Finding) -> bool {
        let file = finding.line.as_ref().and_then(|line| line.file.as_deref());
        file.is_some_and(|file| self.lines.own_files.contains(file))
    }

    fn with_cause(
        &self,
        mut finding: Finding,
        kernel: &Kernel,
        key: &Key,
        buffers: &[Snapshot],
    ) -> Finding {
        let name = kernel.name.short();
        if finding.message == Finding::TRAP
            && kernel.program.uses_grid_group()
            && !key.is_cooperative
        {
            let message =
                format!("{name} synchronises its grid, but the launch is not cooperative");
            return self.at_launch(
                finding,
                FindingKind::Launch,
                message,
                "launch it with cudaLaunchCooperativeKernel",
            );
        }
        if let Some(file) = finding
            .line
            .as_ref()
            .and_then(|line| line.file.clone())
            .filter(|_| finding.message == Finding::TRAP)
        {
            explain_trap(&mut finding, &read_text(file.as_ref().as_ref()).unwrap_or_default());
        }
        let Some(address) = finding.address else { return finding };
        let Some(buffer) = self.allocations.near(address) else {
            return self.with_bad_argument(finding, address, &name, key);
        };
        if let Some(freed) = &buffer.freed {
            let place = at(freed);
            let message = format!("{name} accesses {}, which was freed{place}", buffer.name);
            return self.at_launch(
                finding,
                FindingKind::UseAfterFree,
                message,
                "free a buffer only after its last use",
            );
        }
        if finding.kind == FindingKind::OutOfBounds {
            return Finding { related: self.history_of(address), ..finding };
        }
        match self.allocations.source_of(&finding, buffers) {
            Some(before) if finding.kind == FindingKind::Uninitialized => {
                self.with_unfilled_input(finding, before)
            }
            _ => finding,
        }
    }

    /// For an access that is in no buffer.
    fn with_bad_argument(
        &self,
        finding: Finding,
        address: u64,
        kernel: &str,
        key: &Key,
    ) -> Finding {
        let words = (1..).zip(&key.arguments).flat_map(|(number, argument)| {
            argument.as_chunks().0.iter().map(move |&word| (number, u64::from_le_bytes(word)))
        });
        let is_plausible = |&(_, pointer): &(u32, u64)| {
            (pointer == 0 || HOST_ADDRESSES.contains(&pointer))
                && self.allocations.near(pointer).is_none()
                && address.wrapping_sub(pointer) < Memory::DEFAULT_CAPACITY
        };
        let (message, help) = match words.filter(is_plausible).max_by_key(|&(_, pointer)| pointer) {
            Some((number, 0)) if !HOST_ADDRESSES.contains(&address) => (
                format!("argument {number} of {kernel} is a null pointer"),
                "allocate the buffer with cudaMalloc first. A function that \
                 allocates must take the pointer by reference, or return it",
            ),
            Some((number, pointer)) if self.modules.is_shadow(pointer) => (
                format!(
                    "argument {number} of {kernel} is the host's \
                     address for a __device__ or __constant__ variable"
                ),
                "use the variable by name in the kernel, or pass \
                 the address that cudaGetSymbolAddress gives",
            ),
            Some((number, 1..)) => (
                format!(
                    "argument {number} of {kernel} is a host pointer, which a kernel cannot follow"
                ),
                "allocate a device buffer with cudaMalloc, copy the data to it with \
                 cudaMemcpy, and pass that pointer. A C++ reference is a pointer too",
            ),
            _ if self.is_host_address(address) => (
                format!("{kernel} follows a host pointer that it found in device memory"),
                "copying an array of pointers, or a struct, does not copy what they point \
                 to. Use one flat array, or give each pointer a device buffer of its own",
            ),
            _ => return finding,
        };
        self.at_launch(finding, FindingKind::InvalidPointer, message, help)
    }

    fn is_host_address(&self, address: u64) -> bool {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.channel.process.id()))
            .unwrap_or_default();
        maps.lines().filter_map(|line| line.split(' ').next()?.split_once('-')).any(
            |(start, end)| {
                let [start, end] =
                    [start, end].map(|text| u64::from_str_radix(text, 16).unwrap_or(0));
                (start..end).contains(&address)
            },
        )
    }

    /// Moves the blame to the launch, and shows the kernel's line beside it.
    fn at_launch(
        &self,
        finding: Finding,
        kind: FindingKind,
        message: String,
        help: &'static str,
    ) -> Finding {
        let related =
            finding.line.map(|line| Related { line, message: "the kernel fails here".to_owned() });
        Finding { related, address: finding.address, ..self.finding(kind, message, help) }
    }

    /// A finding in a library's kernel is shown at the user's call.
    fn in_own_file(&self, finding: Finding) -> Finding {
        if self.is_in_own_file(&finding) || self.line.is_none() {
            return finding;
        }
        let (kind, message, help) = (
            finding.kind,
            format!("in a kernel that this line launches, {}", finding.message),
            finding.help,
        );
        self.at_launch(finding, kind, message, help)
    }
}
