//! Which part of C a kernel's first blocks write, which shows the tile that it was written for.

use std::collections::BTreeSet;

use super::runner::Runner;
use crate::Shape;
use crate::sim::Options;
use crate::tool::user_kernel::{Array, Bound, Convention, Role};
use crate::types::{Dim3, Launch};
use crate::verify::Case;

/// Two of the usual tiles fit along each side, with room to spare.
pub const PROBE_SIZE: usize = 384;
/// A block takes a few steps across a product of this size, unless its stride is over a million.
const MAX_PROBE_SIZE: usize = 1536;

/// The rows and columns of C that some blocks write.
pub struct Footprint {
    rows: BTreeSet<usize>,
    cols: BTreeSet<usize>,
    elements: usize,
}

impl Footprint {
    pub fn extent(&self) -> [usize; 2] {
        [&self.rows, &self.cols].map(|set| set.last().map_or(0, |last| last + 1))
    }
}

impl Runner<'_> {
    /// Of a grid of `side` by `side` blocks, if they write every element where their rows and
    /// columns cross.
    pub fn footprint(&self, side: u32) -> Option<Footprint> {
        self.footprint_at(PROBE_SIZE, side)
            .filter(|own| own.elements == own.rows.len() * own.cols.len())
    }

    fn footprint_at(&self, size: usize, side: u32) -> Option<Footprint> {
        let case =
            Case::plain(Shape::cube(size).ok().filter(|_| self.signature.only_size.is_none())?);
        let contents = |array: &Array| (array.role != Role::C).then(|| vec![0; array.bytes()]);
        let (mut bound, c) = Bound::of_product(&self.signature, case, [1.0, 0.0], contents).ok()?;
        let launch = Launch { grid: Dim3([side, side, 1]), ..self.signature.launch(case.shape, 1) };
        let options = Options { card: self.card, max_steps: 1 << 22, ..Options::default() };
        self.subject.run(launch, &mut bound, &options).ok().filter(|outcome| outcome.finished)?;

        let is_written =
            |at: &usize| bound.memory.is_written(c, at * self.signature.output.bytes());
        let written: Vec<_> = (0..size * size).filter(is_written).collect();
        let (rows, cols) = written.iter().map(|at| (at / size, at % size)).collect();
        (!written.is_empty()).then_some(Footprint { rows, cols, elements: written.len() })
    }

    /// `convention`, with the tile that its first block is seen to write.
    pub fn with_measured_tile(&self, convention: &Convention) -> Option<Convention> {
        let is_open = convention.tile.is_none() && convention.grid.is_none();
        let extent = is_open.then(|| self.footprint(1))??.extent();
        let [rows, cols] =
            extent.map(|side| if side < PROBE_SIZE { side as u32 } else { Convention::WHOLE });
        (rows.min(cols) < Convention::WHOLE)
            .then(|| Convention { tile: Some(Dim3([rows, cols, 1])), ..convention.clone() })
    }

    /// Whether neighbouring blocks write neighbouring tiles of the size that was assumed.
    pub fn blocks_tile_c(&self) -> bool {
        let tiling = self.signature.tiling;
        let [rows, cols] = [tiling.tile_rows, tiling.tile_cols].map(|side| 2 * side as usize);
        let is_tiling =
            |own: Footprint| own.extent() == [rows, cols] && own.elements == rows * cols;
        self.signature.fixed_grid.is_none() && self.footprint(2).is_some_and(is_tiling)
    }

    /// Whether the first block takes a share of C, whatever its size, and not a tile.
    pub fn takes_a_share_of_c(&self) -> bool {
        let extent = |size| self.footprint_at(size, 1).map(|own| own.extent());
        // A larger share may be too long to finish.
        extent(PROBE_SIZE / 3).is_some_and(|[rows, cols]| {
            extent(PROBE_SIZE).is_none_or(|larger| larger[0] > rows && larger[1] > cols)
        })
    }

    /// Whether the first block crosses C in steps that leave room for other blocks, of which there
    /// may be as many as `blocks`.
    pub fn strides_over_c(&self, blocks: u64) -> bool {
        let threads = blocks.saturating_mul(self.signature.block().volume());
        let size = (threads.saturating_mul(2).isqrt() as usize).clamp(PROBE_SIZE, MAX_PROBE_SIZE);
        self.footprint_at(size.next_multiple_of(128), 1).is_some_and(|own| {
            let counts = [own.rows.len(), own.cols.len()];
            own.extent().into_iter().zip(counts).any(|(end, count)| end > size / 3 && count < end)
        })
    }
}
