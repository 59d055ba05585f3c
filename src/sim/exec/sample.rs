//! Profiling a large grid from a few of its blocks, or of its clusters if it has them.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::block::Finished;
use super::grid::Grid;
use crate::sim::Dim3;

/// The blocks to run, in order, each with the number of blocks that it stands for.
pub enum Selection {
    All(u64),
    Sample(Vec<(u64, u64)>),
}

impl Selection {
    const ALWAYS_RUN: u64 = 16;

    /// A sample has the first, the middle and the last block along each axis, since edges differ.
    pub fn new(grid: Dim3, sample: bool) -> Self {
        if !sample || grid.volume() <= Self::ALWAYS_RUN {
            return Self::All(grid.volume());
        }
        let mut blocks = vec![(0, 1)];
        for size in grid.0.into_iter().rev().map(u64::from) {
            let along = if size <= 3 {
                (0..size).map(|index| (index, 1)).collect()
            } else {
                vec![(0, 1), (size / 2, size - 2), (size - 1, 1)]
            };
            let extend = |(outer, weight): (u64, u64)| {
                along.iter().map(move |(index, count)| (outer * size + index, weight * count))
            };
            blocks = blocks.into_iter().flat_map(extend).collect();
        }
        Self::Sample(blocks)
    }

    /// How many blocks this one stands for, if it is selected.
    pub fn weight_of(&self, index: u64) -> Option<u64> {
        match self {
            Self::All(blocks) => (index < *blocks).then_some(1),
            Self::Sample(blocks) => {
                blocks.iter().find(|&&(known, _)| known == index).map(|&(_, weight)| weight)
            }
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::All(blocks) => *blocks,
            Self::Sample(blocks) => blocks.len() as u64,
        }
    }

    pub fn get(&self, position: u64) -> (u64, u64) {
        match self {
            Self::All(_) => (position, 1),
            Self::Sample(blocks) => blocks[position as usize],
        }
    }
}

/// The middle block, and one other block along each axis that has any. All are in a sample.
pub struct Cross {
    pub middle: u64,
    pub ends: [Option<u64>; 3],
}

impl Cross {
    pub fn of(grid: &Grid<'_>) -> Self {
        let sizes = grid.layout.clusters.0.map(u64::from);
        let index = |[x, y, z]: [u64; 3]| (z * sizes[1] + y) * sizes[0] + x;
        let middle =
            sizes.map(|size| if size <= 2 || grid.options.is_persistent { 0 } else { size / 2 });
        let end = |axis: usize| {
            let mut end = middle;
            end[axis] = sizes[axis] - 1;
            (end != middle).then(|| index(end))
        };
        Self { middle: index(middle), ends: std::array::from_fn(end) }
    }

    /// These blocks and the first, with the middle one standing for all others.
    fn selection(&self, blocks: u64) -> Vec<(u64, u64)> {
        let mut indexes: Vec<_> = self.ends.into_iter().flatten().chain([0, self.middle]).collect();
        indexes.sort_unstable();
        indexes.dedup();
        let others = blocks - indexes.len() as u64;
        let weight = |index| if index == self.middle { 1 + others } else { 1 };
        indexes.into_iter().map(|index| (index, weight(index))).collect()
    }
}

impl Grid<'_> {
    /// Runs a cross of a sample's blocks. If they all count the same, as where tiles divide the
    /// matrices, the sample shrinks to them.
    pub fn try_smaller_sample(&mut self, selection: &mut Selection) -> BTreeMap<u64, Finished> {
        if matches!(selection, Selection::All(_)) || self.program.analysis.blocks_communicate {
            return BTreeMap::new();
        }
        let cross = Cross::of(self).selection(self.layout.clusters.volume());
        let run = |&(index, _): &(u64, u64)| Some((index, self.run_block(index)?));
        let finished: BTreeMap<_, _> = cross.par_iter().with_max_len(1).filter_map(run).collect();
        let is_typical = |block: &Finished| {
            !block.stopped
                && block.findings.all.is_empty()
                && block.readings.counters == finished[&0].readings.counters
        };
        if finished.values().all(is_typical) {
            if self.options.record_work {
                self.recorded = Selection::Sample(cross.clone());
            }
            *selection = Selection::Sample(cross);
        }
        finished
    }
}
