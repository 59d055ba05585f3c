//! Work that reads device memory which work on another stream may still be writing. Only a write
//! with no gaps is remembered, so that an overlap is certain.

use std::collections::VecDeque;
use std::ops::Range;

use super::lines::at;
use super::session::Session;
use super::streams::Work;
use crate::sim::{Finding, FindingKind, Line};

const MAX_WRITES: usize = 256;

/// The latest writes to device memory, oldest first.
#[derive(Default)]
pub struct RecentWrites(VecDeque<(Range<u64>, Work, Option<Line>)>);

impl Session<'_, '_> {
    pub fn remember_write(&mut self, addresses: Range<u64>, work: Work) {
        let writes = &mut self.recent_writes.0;
        if writes.len() == MAX_WRITES {
            writes.pop_front();
        }
        writes.push_back((addresses, work, self.line.clone()));
    }

    /// For a copy, which reads all of `addresses`.
    pub fn check_source_is_ready(&mut self, addresses: Range<u64>, work: Work) {
        let overlaps = |own: &Range<u64>| own.start < addresses.end && addresses.start < own.end;
        self.check_is_ordered("this copy reads", overlaps, work);
    }

    /// For a kernel, which may use any part of the buffer that `pointer` points into.
    pub fn check_argument_is_ready(&mut self, pointer: u64, work: Work) {
        if let Some(buffer) = self.allocations.live_near(pointer) {
            let whole = buffer.address..buffer.address + buffer.bytes;
            self.check_is_ordered("this kernel is given", |own| *own == whole, work);
        }
    }

    fn check_is_ordered(
        &mut self,
        reader: &str,
        is_read: impl Fn(&Range<u64>) -> bool,
        work: Work,
    ) {
        let mut writes = self.recent_writes.0.iter();
        let unordered = writes
            .rfind(|(own, earlier, _)| is_read(own) && !self.streams.is_ordered(*earlier, work));
        if let Some((addresses, _, line)) = unordered {
            let message = format!(
                "{reader} {}, and nothing makes it wait for the work that writes it{}",
                self.allocations[addresses.start].name,
                at(line)
            );
            let help = "put both on one stream, or make this one wait with an event";
            self.report_missing_wait(self.line.clone(), message, help);
        }
    }

    pub fn report_missing_wait(&mut self, line: Option<Line>, message: String, help: &'static str) {
        if self.is_marked {
            self.log.finding(Finding { line, ..Finding::new(FindingKind::Race, message, help) });
        } else {
            self.log.note(line, format!("{message}. A GPU may still be working then, so {help}"));
        }
    }
}
