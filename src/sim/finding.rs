//! The errors that the sanitizer reports in a kernel.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Dim3;
use super::program::Line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    OutOfBounds,
    Misaligned,
    Race,
    Uninitialized,
    Barrier,
    Timeout,
    Assert,
    Launch,
    CompileError,
    WrongResult,
    OverBudget,
    InvalidPointer,
    UseAfterFree,
    InvalidCall,
    Crash,
    ModifiedInput,
    Requirement,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thread of a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Thread {
    pub block: Dim3,
    pub thread: Dim3,
}

/// The other side of a race, the other barrier, or where an uninitialised value was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Related {
    pub line: Line,
    pub message: String,
}

/// One error in a kernel. Repeats on the same lines are merged into it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    pub line: Option<Line>,
    /// The first thread in which it occurred.
    pub thread: Option<Thread>,
    pub message: String,
    pub related: Option<Related>,
    /// What usually fixes it.
    pub help: &'static str,
    pub count: u64,
    /// The address that is out of bounds, or the uninitialised byte of global memory.
    pub address: Option<u64>,
}

impl Finding {
    /// The message of an `Assert` that comes from a bare trap.
    pub const TRAP: &str = "the kernel executes a trap instruction";
    /// The message of a `Timeout` that has been proved, as opposed to one that reached the limit.
    pub const INFINITE_LOOP: &str = "this loop never ends, because the values that its condition depends on stay the same or repeat";

    /// Creates a finding that concerns no particular line or thread.
    pub fn new(kind: FindingKind, message: String, help: &'static str) -> Self {
        Self {
            kind,
            line: None,
            thread: None,
            message,
            related: None,
            help,
            count: 1,
            address: None,
        }
    }

    pub fn modified_input(name: &str, element: usize) -> Self {
        let message = format!("the kernel changes element {element} of {name}, which is an input");
        let help = "the caller still needs its inputs. Declare them as pointers to const, and the compiler shows each store to them";
        Self::new(FindingKind::ModifiedInput, message, help)
    }

    /// For a kernel whose result changes with [`Program::scramble_fragments`](super::Program).
    pub fn depends_on_fragment_layout(line: Line) -> Self {
        let message = "the result depends on which lane holds which element of a WMMA fragment, but that mapping is unspecified";
        let help = "apply the same operation to every element of the fragment's `x[]`, or store the fragment to shared memory and index it there";
        Self { line: Some(line), ..Self::new(FindingKind::WrongResult, message.to_owned(), help) }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{}:{}", file.rsplit('/').next().unwrap_or(file), self.line),
            None => write!(f, "PTX line {}", self.line),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let (Some(line), Some(Thread { block, thread })) = (&self.line, self.thread) {
            write!(f, " at {line}, block {block}, thread {thread}")?;
        }
        write!(f, ": {}", self.message)?;
        self.related
            .iter()
            .try_for_each(|related| write!(f, "; at {}, {}", related.line, related.message))
    }
}

/// Findings in the order they first occurred.
#[derive(Default)]
pub struct Findings {
    pub all: Vec<(Key, Finding)>,
}

/// What makes two findings the same: the kind, and the indexes of the lines involved.
pub type Key = (FindingKind, u32, Option<u32>);

impl Findings {
    const MAX: usize = 32;

    /// Counts a repeat, and calls `describe` only for the first.
    pub fn add(&mut self, key: Key, count: u64, describe: impl FnOnce() -> Finding) {
        let (kind, line, other) = key;
        let mirrored = (kind, other.unwrap_or(line), other.and(Some(line)));
        if let Some((_, known)) =
            self.all.iter_mut().find(|(known, _)| [key, mirrored].contains(known))
        {
            known.count += count;
        } else if self.all.len() < Self::MAX {
            self.all.push((key, Finding { count, ..describe() }));
        }
    }

    pub fn last_kind(&self) -> Option<FindingKind> {
        self.all.last().map(|(_, finding)| finding.kind)
    }

    pub fn merge(&mut self, other: Self) {
        for (key, finding) in other.all {
            self.add(key, finding.count, || finding);
        }
    }
}
