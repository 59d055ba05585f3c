//! Records the [`Work`] of a sampled block, and adds up that of all of them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::sim::counters::{MemoryRequest, SECTOR_BYTES};
use crate::sim::exec::step::Step;
use crate::sim::memory::slot_of;
use crate::sim::program::{Op, Program};
use crate::sim::work::{Cost, Footprint, OpKind, Work};
use crate::sim::{Counters, lanes_of};

const LINE_BYTES: u64 = 128;
const SECTORS_IN_LINE: u64 = LINE_BYTES / SECTOR_BYTES;

/// For each buffer, the lowest and the highest address.
#[derive(Default)]
struct Extents(BTreeMap<u64, (u64, u64)>);

impl Extents {
    fn include(&mut self, address: u64) {
        let (low, high) = self.0.entry(slot_of(address)).or_insert((address, address));
        (*low, *high) = (address.min(*low), address.max(*high));
    }

    fn join(&mut self, other: &Self) {
        other.0.values().flat_map(|&(low, high)| [low, high]).for_each(|end| self.include(end));
    }

    fn size_in(&self, unit: u64) -> u64 {
        self.0.values().map(|(low, high)| high / unit - low / unit + 1).sum()
    }
}

/// For each 128-byte line, a bit for each of its sectors.
type Sectors = FxHashMap<u64, u8>;

#[derive(Default)]
pub struct Recorder {
    /// By instruction.
    pub costs: Vec<Cost>,
    read: Sectors,
    written: Extents,
    updated: Extents,
    /// Each TMA load's instruction and shared address.
    destinations: FxHashSet<(u32, u64)>,
}

impl Recorder {
    pub fn new(program: &Program) -> Self {
        Self { costs: vec![Cost::default(); program.instructions.len()], ..Self::default() }
    }

    #[inline(always)]
    pub fn execute(&mut self, pc: u32, warp_in_block: usize) {
        let cost = &mut self.costs[pc as usize];
        cost.executions += 1;
        cost.warps |= 1 << warp_in_block;
    }

    pub fn global(&mut self, step: Step<'_>, request: MemoryRequest<'_>) {
        let cost = &mut self.costs[step.pc as usize];
        let mut addresses = [0; 32];
        let addresses = &mut addresses[..request.lanes.count_ones() as usize];
        addresses.iter_mut().zip(lanes_of(request.lanes)).for_each(|(address, lane)| {
            *address = request.addresses[lane];
        });
        addresses.sort_unstable();
        cost.l1_wavefronts += request.wavefronts_and_conflicts().0;
        for line in addresses.chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES) {
            cost.cache_lines += 1;
            if request.store {
                [line[0], line[line.len() - 1]].into_iter().for_each(|at| self.written.include(at));
                continue;
            }
            let wanted = line.iter().fold(0, |bits, &address| bits | bit_of(address));
            let held = self.read.entry(line[0] / LINE_BYTES).or_default();
            // The fastest form of `cp.async` bypasses L1.
            let bypasses =
                matches!(step.instruction.op, Op::CopyAsync { .. } if request.width == 16);
            cost.l1_misses +=
                u64::from(if bypasses { wanted } else { wanted & !*held }.count_ones());
            *held |= wanted;
        }
    }

    /// The first request stands for the rest.
    #[inline(always)]
    pub fn shared(&mut self, step: Step<'_>, request: MemoryRequest<'_>) {
        let cost = &mut self.costs[step.pc as usize];
        if cost.wide_wavefronts[0] == 0 {
            cost.wide_wavefronts = [8, 16].map(|width| {
                let addresses = &request.addresses.map(|address| address & !(width as u64 - 1));
                MemoryRequest { addresses, width, ..request }.wavefronts_and_conflicts().0
            });
        }
    }

    pub fn atomic(&mut self, step: Step<'_>, request: MemoryRequest<'_>, is_shared: bool) {
        let cost = &mut self.costs[step.pc as usize];
        if is_shared {
            // Lanes that update one bank take turns, even if they update one word.
            let mut turns = [0; 32];
            lanes_of(step.lanes)
                .for_each(|lane| turns[(request.addresses[lane] / 4 % 32) as usize] += 1);
            cost.l1_wavefronts += turns.into_iter().max().unwrap_or(0);
            return;
        }
        cost.atomic_lanes += u64::from(step.lanes.count_ones());
        lanes_of(step.lanes).for_each(|lane| self.updated.include(request.addresses[lane]));
        self.global(step, request);
    }

    /// A TMA copy, with the address of each piece in global memory.
    pub fn bulk(&mut self, pc: u32, to_shared: Option<u64>, pieces: impl Iterator<Item = u64>) {
        let Some(shared) = to_shared else {
            return pieces.for_each(|address| self.written.include(address));
        };
        self.destinations.insert((pc, shared));
        pieces.for_each(|address| {
            *self.read.entry(address / LINE_BYTES).or_default() |= bit_of(address)
        });
    }

    pub fn counters_by_line(&self, program: &Program) -> Vec<Counters> {
        let mut lines = vec![Counters::default(); program.lines.len()];
        for (instruction, cost) in program.instructions.iter().zip(&self.costs) {
            lines[instruction.line as usize] += cost.counters;
        }
        lines
    }
}

fn bit_of(address: u64) -> u8 {
    1 << (address / SECTOR_BYTES % SECTORS_IN_LINE)
}

/// The sum over the recorded blocks.
#[derive(Default)]
pub struct Recordings {
    total: Recorder,
    read: Extents,
    /// By index of block.
    read_by: BTreeMap<u64, Sectors>,
    /// By index of block: its instructions, and the blocks that it stands for.
    lengths: BTreeMap<u64, (u64, u64)>,
}

impl Recordings {
    pub fn add(&mut self, index: u64, block: Recorder, weight: u64) {
        let total = &mut self.total;
        total.costs.resize(block.costs.len(), Cost::default());
        total.costs.iter_mut().zip(&block.costs).for_each(|(sum, cost)| *sum += cost.times(weight));
        total.written.join(&block.written);
        total.updated.join(&block.updated);
        total.destinations.extend(block.destinations);
        block.read.keys().for_each(|line| self.read.include(line * LINE_BYTES));
        self.read_by.entry(index).or_default().extend(block.read);
        let length: u64 = block.costs.iter().map(|cost| cost.executions).sum();
        self.lengths.entry(index).or_insert((0, weight)).0 += length;
    }

    /// `middle` is a block, and `peers` are other blocks of its row and of its column.
    pub fn finish(self, program: &Program, middle: u64, peers: [Option<u64>; 2]) -> Work {
        let mut lines = BTreeMap::<u32, Cost>::new();
        for (instruction, &cost) in program.instructions.iter().zip(&self.total.costs) {
            let operation = OpKind::of(instruction, &program.instructions);
            let line = lines.entry(instruction.ptx_line).or_default();
            // One line can be lowered to several steps, or be inlined in several places.
            if line.operation == operation {
                *line += cost;
            } else if matches!(line.operation, OpKind::Move | OpKind::Integer) {
                *line = Cost { operation, ..cost };
            }
        }

        let shared_with = |peer: u64| {
            let (own, other) = (self.read_by.get(&middle)?, self.read_by.get(&peer)?);
            let common = own.iter().filter_map(|(line, bits)| Some(bits & other.get(line)?));
            Some(common.map(|bits| u64::from(bits.count_ones())).sum())
        };
        let footprint = Footprint {
            read: self.read.size_in(SECTOR_BYTES),
            written: self.total.written.size_in(SECTOR_BYTES),
            updated_atomically: self.total.updated.size_in(4),
            read_by_block: shared_with(middle).unwrap_or(0),
            shared_along: peers.map(|peer| peer.and_then(shared_with).unwrap_or(0)),
        };

        let lengths =
            || self.lengths.values().map(|&(length, weight)| (length as f64, weight as f64));
        let mean = lengths().map(|(length, weight)| length * weight).sum::<f64>()
            / lengths().map(|(_, weight)| weight).sum::<f64>();
        let mut stages = FxHashMap::<u32, usize>::default();
        self.total.destinations.iter().for_each(|&(pc, _)| *stages.entry(pc).or_default() += 1);
        Work {
            lines,
            footprint,
            imbalance: lengths().map(|(length, _)| length / mean).fold(1.0, f64::max),
            tma_stages: stages.into_values().max().unwrap_or(0),
        }
    }
}
