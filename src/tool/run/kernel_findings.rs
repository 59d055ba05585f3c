//! Traces a kernel's findings back to the host code that caused them.

use super::allocations::Allocations;
use super::kernel::Kernel;
use super::lines::at;
use super::modules::Modules;
use super::reuse::Key;
use super::snapshots::Snapshot;
use super::unfilled::with_unfilled_input;
use crate::sim::{Finding, FindingKind, Line, Memory, Outcome, Related};
use crate::tool::files::read_text;
use crate::tool::nvcc::OwnFiles;
use crate::tool::user_kernel::explain_trap;

/// The addresses that a host process can have, apart from those just above null.
const HOST_ADDRESSES: std::ops::Range<u64> = 0x40_0000..1 << 48;

/// The one of `buffers` that a finding's address is in.
pub fn source_of<'s>(
    allocations: &Allocations,
    finding: &Finding,
    buffers: &'s [Snapshot],
) -> Option<&'s Snapshot> {
    let address = allocations.near(finding.address?)?.address;
    buffers.iter().find(|buffer| buffer.address == address)
}

/// What is known about one launch.
pub struct Evidence<'a> {
    pub kernel: &'a Kernel<'a>,
    pub key: &'a Key,
    pub line: Option<Line>,
    /// As they were before the launch.
    pub buffers: &'a [Snapshot],
    pub allocations: &'a Allocations,
    pub modules: &'a Modules<'a>,
    pub own_files: &'a OwnFiles,
    pub process_id: u32,
}

impl Evidence<'_> {
    pub fn causes(&self, outcome: &Outcome) -> Vec<Finding> {
        let is_consequence = |finding: &Finding| {
            let buffer = finding.address.and_then(|address| self.allocations.near(address));
            buffer.is_some_and(|buffer| buffer.has_finding)
        };
        let causes = outcome.findings.iter().filter(|finding| !is_consequence(finding));
        let mut causes: Vec<_> =
            causes.map(|finding| self.in_own_file(self.with_cause(finding.clone()))).collect();
        // A load through a bad pointer gives zero, which the kernel may follow in turn.
        if causes.iter().any(|finding| finding.kind == FindingKind::InvalidPointer) {
            causes.retain(|finding| finding.kind == FindingKind::InvalidPointer);
        }
        causes
    }

    /// Thrust and CUB copy padding, so their own code may well move bytes that were never written.
    pub fn is_callers_fault(&self, finding: &Finding) -> bool {
        let source = source_of(self.allocations, finding, self.buffers);
        finding.kind != FindingKind::Uninitialized
            || self.is_in_own_file(finding)
            || source.is_some_and(|before| before.unwritten_bytes == before.bytes)
    }

    fn is_in_own_file(&self, finding: &Finding) -> bool {
        let file = finding.line.as_ref().and_then(|line| line.file.as_deref());
        file.is_some_and(|file| self.own_files.contains(file))
    }

    fn with_cause(&self, mut finding: Finding) -> Finding {
        let name = self.kernel.name.short();
        if finding.message == Finding::TRAP
            && self.kernel.program.uses_grid_group()
            && !self.key.is_cooperative
        {
            let message =
                format!("{name} synchronises its grid, but the launch is not cooperative");
            let help = "launch it with cudaLaunchCooperativeKernel";
            return self.at_launch(finding, FindingKind::Launch, message, help);
        }
        let file = finding.line.as_ref().and_then(|line| line.file.clone());
        if let Some(file) = file.filter(|_| finding.message == Finding::TRAP) {
            explain_trap(&mut finding, &read_text(file.as_ref().as_ref()).unwrap_or_default());
        }
        let Some(address) = finding.address else { return finding };
        let Some(buffer) = self.allocations.near(address) else {
            return self.with_bad_argument(finding, address, &name);
        };
        if let Some(freed) = &buffer.freed {
            let place = at(freed);
            let message = format!("{name} accesses {}, which was freed{place}", buffer.name);
            let help = "free a buffer only after its last use";
            return self.at_launch(finding, FindingKind::UseAfterFree, message, help);
        }
        if finding.kind == FindingKind::OutOfBounds {
            return Finding { related: self.allocations.history_of(address), ..finding };
        }
        match source_of(self.allocations, &finding, self.buffers) {
            Some(before) if finding.kind == FindingKind::Uninitialized => {
                with_unfilled_input(&self.allocations[before.address], finding, before)
            }
            _ => finding,
        }
    }

    /// For an access that is in no buffer.
    fn with_bad_argument(&self, finding: Finding, address: u64, kernel: &str) -> Finding {
        let words = (1..).zip(&self.key.arguments).flat_map(|(number, argument)| {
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
        let maps =
            std::fs::read_to_string(format!("/proc/{}/maps", self.process_id)).unwrap_or_default();
        let number = |text| u64::from_str_radix(text, 16).unwrap_or(0);
        let mut ranges = maps.lines().filter_map(|line| line.split(' ').next()?.split_once('-'));
        ranges.any(|(start, end)| (number(start)..number(end)).contains(&address))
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
        Finding {
            related,
            address: finding.address,
            line: self.line.clone(),
            ..Finding::new(kind, message, help)
        }
    }

    /// A finding in a library's kernel is shown at the user's call.
    fn in_own_file(&self, finding: Finding) -> Finding {
        if self.is_in_own_file(&finding) || self.line.is_none() {
            return finding;
        }
        let message = format!("in a kernel that this line launches, {}", finding.message);
        let (kind, help) = (finding.kind, finding.help);
        self.at_launch(finding, kind, message, help)
    }
}
