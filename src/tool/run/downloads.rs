//! Copies to the host that suggest a mistake: of bytes that nothing wrote, or of too few.

use super::copies::{Rows, SIZE_HELP};
use super::session::{Served, Session};
use crate::sim::{Finding, FindingKind};

/// A copy of no more than this may be of one struct, whose padding is never written.
const SMALL_STRUCT_BYTES: u64 = 32;

impl Session<'_, '_> {
    /// Looks for results that were never computed, in a copy from the device.
    pub fn examine_download(&mut self, rows: Rows) -> Served {
        let (buffer, rows) = (&self.allocations[rows.address], rows.joined());
        let furthest = self.downloads.entry(buffer.address).or_default();
        *furthest =
            (furthest.0.max(rows.address + rows.extent() - buffer.address), self.line.clone());

        let counts =
            rows.starts().map(|start| self.memory.unwritten_in(start, rows.width as usize));
        let (unwritten, bytes) =
            (counts.sum::<Result<usize, _>>()? as u64, rows.width * rows.height);
        // After a finding, this would be only its consequence.
        if unwritten == 0
            || self.report_held_back(buffer.address)
            || self.log.has_findings()
            || !self.unchecked_launches.is_empty()
        {
            return Ok(());
        }
        let (function, name) = (&self.call.function, &self.allocations[rows.address].name);
        if unwritten == bytes {
            let help = "check that a kernel or a copy writes this buffer, \
                and that it is the one that holds the result";
            self.log.suspect(self.finding(
                FindingKind::Uninitialized,
                format!("{function} reads {name}, which was never filled"),
                help,
            ));
        } else if bytes > SMALL_STRUCT_BYTES {
            let message = format!(
                "{function} reads {bytes} bytes of {name}, of which {unwritten} were never \
                 written. If they are results, check that the grid covers every element"
            );
            self.log.note(self.line.clone(), message);
        }
        Ok(())
    }

    pub fn report_short_downloads(&mut self) {
        let mut buffers: Vec<_> = self.downloads.keys().copied().collect();
        buffers.sort_unstable();
        buffers.into_iter().for_each(|address| self.report_short_download(address));
    }

    /// Looks for a result of which one byte for each element was copied back.
    pub fn report_short_download(&mut self, address: u64) {
        let Some((end, line)) = self.downloads.remove(&address) else { return };
        let buffer = &self.allocations[address];
        let is_full = self.memory.unwritten_in(address, buffer.bytes as usize) == Ok(0);
        if end > 8 && [4 * end, 8 * end].contains(&buffer.bytes) && is_full {
            let message = format!(
                "only the first {end} of the {} bytes of {} are ever copied back",
                buffer.bytes, buffer.name
            );
            self.log.suspect(Finding {
                line,
                ..Finding::new(FindingKind::InvalidCall, message, SIZE_HELP)
            });
        }
    }
}
