//! Finds races between blocks, as each finished block's global accesses are merged in order.

use rustc_hash::FxHashMap;

use super::{Kind, Stamp};

const PAGE_BYTES: u64 = 4096;

/// How a block used fences and atomics to order itself against other blocks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Publication {
    /// Accesses before this time came before a `__threadfence()` that an atomic write followed.
    pub released_until: u32,
    /// When the block first read global memory atomically.
    pub acquired_from: Option<u32>,
}

/// An earlier block's access.
#[derive(Debug, Clone, Copy)]
pub struct Mark(Stamp);

impl Mark {
    // A stamp's time means nothing in another block, so the block's number takes its place.
    fn new(stamp: Stamp, block: u32, released: bool) -> Self {
        Self(stamp.at((block + 1) << 1 | u32::from(released)))
    }

    pub fn stamp(self) -> Stamp {
        self.0
    }

    pub fn block(self) -> u32 {
        (self.0.time() >> 1) - 1
    }

    fn is_unreleased(self) -> bool {
        self.0.exists() && self.0.time() & 1 == 0
    }
}

pub struct Race {
    pub address: u64,
    pub later: (Stamp, Kind),
    pub earlier: (Mark, Kind),
}

pub struct AcrossBlocks {
    unit: u32,
    /// For each page, and each of `Kind::ALL` that it has seen: a mark for each unit.
    pages: FxHashMap<u64, [Vec<Mark>; 4]>,
}

impl AcrossBlocks {
    pub fn new(unit: u32) -> Self {
        Self { unit, pages: FxHashMap::default() }
    }

    /// Merges what `block` did to one sector. For the unit at each byte of it, `unit_at` gives the
    /// block's latest accesses and whether it changed the value.
    pub fn merge_sector(
        &mut self,
        sector: u64,
        block: u32,
        publication: Publication,
        unit_at: impl Fn(usize) -> ([Stamp; 4], bool),
        mut report: impl FnMut(Race),
    ) {
        let page = self.pages.entry(sector / PAGE_BYTES).or_default();
        for byte in (0..32).step_by(1 << self.unit) {
            let address = sector + byte as u64;
            let index = (address % PAGE_BYTES) as usize >> self.unit;
            let (stamps, changed) = unit_at(byte);
            let accesses =
                || (0..4).filter(|&kind| stamps[kind].exists()).map(|kind| (kind, stamps[kind]));

            for (kind, stamp) in accesses().map(|(kind, stamp)| (Kind::ALL[kind], stamp)) {
                let acquired = publication.acquired_from.is_some_and(|from| stamp.time() >= from);
                for (marks, other) in page.iter().zip(Kind::ALL) {
                    let Some(&mark) = marks.get(index).filter(|mark| mark.0.exists()) else {
                        continue;
                    };
                    let repeats = kind == Kind::Write && other == Kind::Write && !changed;
                    if kind.conflicts_with(other) && !repeats && (mark.is_unreleased() || !acquired)
                    {
                        report(Race { address, later: (stamp, kind), earlier: (mark, other) });
                    }
                }
            }
            for (kind, stamp) in accesses() {
                let marks = &mut page[kind];
                marks.resize(PAGE_BYTES as usize >> self.unit, Mark(Stamp::default()));
                if !marks[index].is_unreleased() {
                    // The atomic that publishes a block's work has happened once another block sees it.
                    let publishes =
                        Kind::ALL[kind] == Kind::AtomicWrite && publication.released_until > 0;
                    let released = publishes || stamp.time() < publication.released_until;
                    marks[index] = Mark::new(stamp, block, released);
                }
            }
        }
    }
}
