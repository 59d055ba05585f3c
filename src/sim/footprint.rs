//! Sets of bytes of global memory: those that a launch or a copy reads, or writes.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use super::WARP_SIZE;

/// Runs of addresses, in order, with a gap between any two.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Footprint(Arc<[Range<u64>]>);

fn extend(runs: &mut Vec<Range<u64>>, run: Range<u64>) {
    match runs.last_mut().filter(|last| last.end == run.start) {
        Some(last) => last.end = run.end,
        None => runs.push(run),
    }
}

impl FromIterator<Range<u64>> for Footprint {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(runs: T) -> Self {
        // Neighbours are joined at once, since there may be one for each word of a buffer.
        let (given, mut runs) = (runs.into_iter(), Vec::<Range<u64>>::new());
        given.filter(|run| !run.is_empty()).for_each(|run| extend(&mut runs, run));
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|run, before| {
            let touches = run.start <= before.end;
            if touches {
                before.end = before.end.max(run.end);
            }
            touches
        });
        Self(runs.into())
    }
}

impl From<Range<u64>> for Footprint {
    fn from(run: Range<u64>) -> Self {
        Self::from_iter([run])
    }
}

impl Footprint {
    pub fn runs(&self) -> &[Range<u64>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    /// From the first byte to the last.
    pub fn hull(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The parts that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|run| run.end <= range.start);
        let runs = self.0[first..].iter().take_while(move |run| run.start < range.end);
        runs.map(move |run| run.start.max(range.start)..run.end.min(range.end))
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.within(range.clone()).next().as_ref() == Some(range)
    }

    pub fn shared_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Range<u64>> {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        few.within(many.hull()).flat_map(|run| many.within(run))
    }
}

/// What one piece of work does with one buffer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Uses {
    /// It may leave out bytes that the work had written itself.
    pub read: Footprint,
    pub written: Footprint,
    /// Those of either that it accessed with an atomic operation.
    pub atomic: Footprint,
}

impl Uses {
    pub fn reading(read: impl Into<Footprint>) -> Self {
        Self { read: read.into(), ..Self::default() }
    }

    /// From the first byte that is read or written to the last.
    pub fn hull(&self) -> Range<u64> {
        Footprint::from_iter([self.read.hull(), self.written.hull()]).hull()
    }

    pub fn writing(written: impl Into<Footprint>) -> Self {
        Self { written: written.into(), ..Self::default() }
    }
}

const SECTORS_IN_PAGE: usize = 1024;

/// A bit for each byte of a buffer, which the blocks of a launch set together. Its pages are made on
/// demand, since a launch may touch little of a large buffer.
pub struct Marks(Box<[OnceLock<Box<[AtomicU32; SECTORS_IN_PAGE]>>]>);

impl Marks {
    pub fn new(bytes: usize) -> Self {
        Self((0..bytes.div_ceil(32 * SECTORS_IN_PAGE)).map(|_| OnceLock::new()).collect())
    }

    #[inline(always)]
    pub fn mark_sector(&self, number: usize, mask: u32) {
        let page = self.0[number / SECTORS_IN_PAGE]
            .get_or_init(|| Box::new([const { AtomicU32::new(0) }; SECTORS_IN_PAGE]));
        let bits = &page[number % SECTORS_IN_PAGE];
        // Most bytes are read many times, and a store would take the cache line from the other cores.
        if mask & !bits.load(Ordering::Relaxed) != 0 {
            bits.fetch_or(mask, Ordering::Relaxed);
        }
    }

    /// Marks `width` bytes at each offset. None may cross a sector.
    #[inline(always)]
    pub fn mark(&self, offsets: impl IntoIterator<Item = usize>, width: usize) {
        let (mut number, mut mask) = (0, 0);
        for offset in offsets {
            if offset / 32 != number && mask != 0 {
                self.mark_sector(number, std::mem::take(&mut mask));
            }
            (number, mask) = (offset / 32, mask | (u32::MAX >> (32 - width)) << (offset % 32));
        }
        self.mark_sector(number, mask);
    }

    /// Like `mark`, and quicker where the sectors are full already, as they are for most loads of a product.
    /// Inlined, it slows every load, marked or not.
    #[inline(never)]
    pub fn mark_warp(&self, offsets: &[u32; WARP_SIZE], width: usize) {
        let is_full = |number: usize| {
            let page = self.0[number / SECTORS_IN_PAGE].get();
            page.is_some_and(|page| {
                page[number % SECTORS_IN_PAGE].load(Ordering::Relaxed) == u32::MAX
            })
        };
        let (mut sectors, mut last) =
            (offsets.iter().map(|&offset| offset as usize / 32), usize::MAX);
        if !sectors.all(|number| std::mem::replace(&mut last, number) == number || is_full(number))
        {
            self.mark(offsets.iter().map(|&offset| offset as usize), width);
        }
    }

    /// The marked bytes, for a buffer at `address`.
    pub fn footprint(self, address: u64) -> Footprint {
        let mut runs: Vec<Range<u64>> = Vec::new();
        let pages = (address..).step_by(32 * SECTORS_IN_PAGE).zip(self.0);
        for (start, page) in pages.filter_map(|(start, page)| Some((start, page.into_inner()?))) {
            for (sector, bits) in (start..).step_by(32).zip(*page) {
                let mut bits = u64::from(bits.into_inner());
                while bits != 0 {
                    let first = u64::from(bits.trailing_zeros());
                    let end = first + u64::from((bits >> first).trailing_ones());
                    extend(&mut runs, sector + first..sector + end);
                    bits &= u64::MAX << end;
                }
            }
        }
        Footprint(runs.into())
    }
}

#[test]
fn marks_and_footprints_agree_with_sets_of_bytes() {
    use std::collections::BTreeSet;

    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    for _ in 0..100 {
        let [(a, a_bytes), (b, b_bytes)] = [(); 2].map(|()| {
            // The offsets lie around the boundary between two pages.
            let (marks, width) = (Marks::new(40_000), 1 << below(6));
            let offsets: Vec<_> =
                (0..=below(40)).map(|_| 32_512 + below(512) / width * width).collect();
            for warp in offsets.chunks(8) {
                marks.mark_warp(&std::array::from_fn(|lane| warp[lane % warp.len()] as u32), width);
            }
            let runs = offsets.iter().map(|&at| at as u64 + 64..(at + width) as u64 + 64);
            let footprint = marks.footprint(64);
            assert_eq!(footprint, runs.clone().collect());
            (footprint, runs.flatten().collect::<BTreeSet<_>>())
        });
        assert!(a.shared_with(&b).flatten().eq(a_bytes.intersection(&b_bytes).copied()));
        assert_eq!(a.bytes(), a_bytes.len() as u64);
    }
}
