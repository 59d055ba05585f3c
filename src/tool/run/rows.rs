//! Rows of bytes with a pitch, as a copy, an allocation or a matrix has them.

use std::ops::Range;

/// `height` runs of `width` bytes, which start `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

impl Rows {
    pub fn of_bytes(address: u64, bytes: u64) -> Self {
        Self { address, pitch: bytes, width: bytes, height: 1 }
    }

    /// From the first byte to the last.
    pub fn extent(self) -> u64 {
        self.pitch.saturating_mul(self.height - 1).saturating_add(self.width)
    }

    pub fn addresses(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.extent())
    }

    pub fn starts(self) -> impl Iterator<Item = u64> {
        (0..self.height).map(move |row| self.address.wrapping_add(row * self.pitch))
    }

    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        let rows = self.joined();
        rows.starts().map(move |start| start..start.saturating_add(rows.width))
    }

    /// The same bytes as a single row, if there are no gaps.
    pub fn joined(self) -> Self {
        let width = self.extent();
        if self.pitch == self.width {
            Self { width, pitch: width, height: 1, ..self }
        } else {
            self
        }
    }
}
