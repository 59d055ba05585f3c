//! How `wgmma` finds and reads an operand in shared memory.

use super::async_proxy::check_async_read;
use super::core::Core;
use super::layout::window_of;
use super::multiply::Operand;
use super::step::{Executed, Step};
use super::storage::Cell;
use crate::sim::counters::MemoryRequest;
use crate::sim::finding::FindingKind;
use crate::sim::program::{Reg, SharedOperand};
use crate::sim::sanitizer::{Agent, Kind, Stamp};
use crate::sim::tensor_map::swizzled;
use crate::sim::{Lanes, WARP_SIZE};

const PIECE: usize = 16;

/// The fields of a matrix descriptor, in bytes.
struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    swizzle: u64,
}

impl Descriptor {
    /// The field for a matrix that is not aligned to the swizzle pattern's repeating boundary.
    const BASE_OFFSET: u64 = 7 << 49;

    fn new(bits: u64) -> Self {
        let field = |at: u32| (bits >> at & 0x3fff) * PIECE as u64;
        let swizzle = [0, 128, 64, 32][(bits >> 62) as usize];
        Self { start: field(0), leading: field(16), stride: field(32), swizzle }
    }

    /// The offset in shared memory of the `piece`th 16 bytes of a line. Lines are K-major
    /// (`along_k`) or MN-major, and are stored in groups of eight, as in the PTX ISA's canonical
    /// layouts.
    fn offset(&self, along_k: bool, line: u64, piece: u64) -> u64 {
        let (to_next_group, to_next_span) = match (along_k, self.swizzle) {
            (false, 0) => (self.leading, self.stride),
            _ => (self.stride, self.leading),
        };
        let pieces = self.swizzle.max(PIECE as u64) / PIECE as u64;
        let within = (line % 8 * pieces + piece % pieces) * PIECE as u64;
        let offset = line / 8 * to_next_group + piece / pieces * to_next_span + within;
        swizzled(self.start + offset, self.swizzle)
    }
}

#[derive(Clone, Copy)]
pub struct Warpgroup {
    /// In the cluster.
    pub number: usize,
    pub first_warp: usize,
    pub agent: Agent,
}

/// The part of an operand that one warp needs: some rows of A, or columns of B.
pub struct Part {
    pub first: usize,
    pub count: usize,
    pub depth: usize,
    /// Whether k runs down the rows of the result, as for B.
    pub is_b: bool,
}

/// The read is part of this `batch` of the warpgroup's work.
pub fn read_shared_operand(
    core: &mut Core<'_>,
    step: Step<'_>,
    Warpgroup { number, first_warp, agent }: Warpgroup,
    batch: u32,
    register: Reg,
    SharedOperand { element, along_k }: SharedOperand,
    Part { first, count, depth, is_b }: Part,
) -> Executed<Operand> {
    let descriptor = descriptor(core, step, register)?;
    let per_piece = PIECE / element.bytes();
    let (lines, pieces) =
        if along_k { (count, depth / per_piece) } else { (depth, count / per_piece) };
    let (first_line, first_piece) = if along_k { (first, 0) } else { (0, first / per_piece) };
    let mut operand =
        if is_b { Operand::zeros(depth, count) } else { Operand::zeros(count, depth) };
    let (line_step, element_step) =
        if along_k == is_b { (1, operand.cols) } else { (operand.cols, 1) };

    let stamp = Stamp::new(core.order.time_of_batch(agent, batch), step.pc, step.thread(0));
    let window = window_of(core.grid.layout.rank_of(step.warp));
    let (mut addresses, mut cleared) = (Vec::with_capacity(lines * pieces), Stamp::default());
    for (piece, line) in (0..pieces).flat_map(|piece| (0..lines).map(move |line| (piece, line))) {
        let address = window
            + descriptor.offset(along_k, (first_line + line) as u64, (first_piece + piece) as u64);
        addresses.push(address);
        let Some(cell @ Cell::Shared(offset)) = core.locate(step, 0, address, PIECE, Kind::Read)
        else {
            continue;
        };
        core.async_reads.record_wgmma(number, offset, stamp);
        let threads = step.thread(0)..step.thread(WARP_SIZE);
        check_async_read(core, stamp, threads, address, offset, &mut cleared);
        let value = core.storage.peek(cell, PIECE, step.pc);
        let place = line * line_step + piece * per_piece * element_step;
        operand.set_piece(element, value, place, element_step);
    }
    // The four warps share one read of B.
    if !is_b || step.warp == first_warp {
        count_wavefronts(core, step, &addresses);
    }
    Ok(operand)
}

fn descriptor(core: &mut Core<'_>, step: Step<'_>, register: Reg) -> Executed<Descriptor> {
    core.require_defined(step, register, "this matrix descriptor")?;
    let row = core.warps[step.warp].registers.row(register);
    if row.iter().any(|&bits| bits != row[0]) {
        let message =
            "the threads of this warp pass different matrix descriptors to wgmma".to_owned();
        let help = "all threads of a warpgroup must pass the same descriptor, so compute it from the warpgroup index, not the thread index";
        return Err(core.reporter.stop(step, FindingKind::Barrier, message, help));
    }
    if row[0] & Descriptor::BASE_OFFSET != 0 {
        return Err(core.reporter.refuse("a `wgmma` descriptor with a base offset"));
    }
    Ok(Descriptor::new(row[0]))
}

/// Eight lines of 16 bytes make a phase, as for `ldmatrix`. No request is counted, because
/// `wgmma` bypasses the load/store unit.
fn count_wavefronts(core: &mut Core<'_>, step: Step<'_>, addresses: &[u64]) {
    let counters = core.meter.counters(step);
    for some in addresses.chunks(WARP_SIZE) {
        let addresses: &Lanes = &std::array::from_fn(|lane| some[lane % some.len()]);
        let lanes = u32::MAX >> (WARP_SIZE - some.len());
        let request =
            MemoryRequest { addresses, lanes, width: PIECE, store: false, can_merge: false };
        let (wavefronts, conflicts) = request.wavefronts_and_conflicts();
        counters.shared_load_wavefronts += wavefronts;
        counters.merged_shared_load_wavefronts += wavefronts;
        counters.shared_load_conflicts += conflicts;
    }
}
