//! Which part of C a kernel's first blocks write, which shows the tile that it was written for.

use std::collections::BTreeSet;

use super::runner::Runner;
use crate::Shape;
use crate::launch::{Dim3, Launch};
use crate::sim::Options;
use crate::user_kernel::{Array, Bound, Convention, Role};
use crate::verify::Case;

/// Two of the usual tiles fit along each side, with room to spare.
pub const PROBE_SIZE: usize = 384;

/// The rows and columns of C that some blocks write, if they write every element where those cross.
pub struct Footprint {
    rows: BTreeSet<usize>,
    cols: BTreeSet<usize>,
}

impl Footprint {
    pub fn extent(&self) -> [usize; 2] {
        [&self.rows, &self.cols].map(|set| set.last().map_or(0, |last| last + 1))
    }
}

impl Runner<'_> {
    /// Runs a grid of `side` by `side` blocks on a much larger product.
    pub fn footprint(&self, side: u32) -> Option<Footprint> {
        let case = Case::plain(Shape::cube(PROBE_SIZE).ok()?);
        let contents = |array: &Array| (array.role != Role::C).then(|| vec![0; array.bytes()]);
        let (mut bound, c) = Bound::of_product(&self.signature, case, [1.0, 0.0], contents).ok()?;
        let launch = Launch { grid: Dim3([side, side, 1]), ..self.signature.launch(case.shape, 1) };
        self.subject
            .run(
                launch,
                &mut bound,
                &Options { card: self.card, max_steps: 1 << 22, ..Options::default() },
            )
            .ok()?;

        let is_written =
            |at: &usize| bound.memory.is_written(c, at * self.signature.output.bytes());
        let written: Vec<_> = (0..PROBE_SIZE * PROBE_SIZE).filter(is_written).collect();
        let (rows, cols) = written.iter().map(|at| (at / PROBE_SIZE, at % PROBE_SIZE)).collect();
        let footprint = Footprint { rows, cols };
        (!written.is_empty() && written.len() == footprint.rows.len() * footprint.cols.len())
            .then_some(footprint)
    }

    /// `convention`, with the tile that its first block is seen to write.
    pub fn with_measured_tile(&self, convention: &Convention) -> Option<Convention> {
        let [rows, cols] = convention.tile.is_none().then(|| self.footprint(1))??.extent();
        (rows.max(cols) < PROBE_SIZE).then(|| Convention {
            tile: Some(Dim3([rows as u32, cols as u32, 1])),
            ..convention.clone()
        })
    }
}
