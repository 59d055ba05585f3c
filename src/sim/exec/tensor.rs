//! Tensor-core instructions: moving fragments between memory and registers, and multiplying them.

use super::core::Core;
use super::registers::Registers;
use super::step::{Executed, Step};
use crate::sim::counters::MemoryRequest;
use crate::sim::program::{Access, Fragment, Reg};
use crate::sim::sanitizer::{Kind, Value};
use crate::sim::{Lanes, WARP_SIZE};

/// Fragments move in pieces of 16 bytes.
const PIECE: usize = 16;

/// `ldmatrix` and `stmatrix`. Lane `8 * i + r` gives the address of row `r` of matrix `i`.
pub fn move_matrices(
    core: &mut Core<'_>,
    step: Step<'_>,
    access: &Access,
    transposed: bool,
    store: bool,
) -> Executed {
    let instruction = step.instruction;
    let registers = if store { &instruction.sources[2..] } else { &instruction.targets[..] };
    let row_count = 8 * registers.len();
    let lanes = u32::MAX >> (WARP_SIZE - row_count);
    let addresses = core.addresses(Step { lanes, ..step }, instruction.sources[1], access)?;
    count_pieces(core, Step { lanes, ..step }, access, &addresses, store);

    // Each lane's register holds two neighbours of one row, or of one column if transposed.
    let place = |matrix: usize, lane: usize, half: usize| {
        let (row, col) = (lane / 4, 2 * (lane % 4) + half);
        if transposed { (8 * matrix + col, 2 * row) } else { (8 * matrix + row, 2 * col) }
    };
    let mut rows = match store {
        true => [Value::default(); WARP_SIZE],
        false => core.read_each(Step { lanes, ..step }, &addresses, PIECE),
    };
    let file = &mut core.warps[step.warp].registers;
    for (matrix, &register) in registers.iter().enumerate() {
        for lane in 0..WARP_SIZE {
            let mut loaded = Value::default();
            for (half, (row, byte)) in [0, 1].map(|half| (half, place(matrix, lane, half))) {
                if store {
                    rows[row].insert(byte, file.get(register, lane).part(2 * half, 2));
                } else {
                    loaded.insert(2 * half, rows[row].part(byte, 2));
                }
            }
            if !store {
                file.set(register, lane, loaded);
            }
        }
    }
    if store {
        (0..row_count).for_each(|lane| {
            core.write(step, lane, addresses[lane], PIECE, rows[lane], Kind::Write)
        });
    }
    Ok(())
}

/// `wmma.load` and `wmma.store`.
pub fn move_fragment(
    core: &mut Core<'_>,
    step: Step<'_>,
    access: &Access,
    fragment: &Fragment,
    by_row: bool,
    store: bool,
) -> Executed {
    let (sources, bytes) = (&step.instruction.sources, fragment.element.bytes());
    let bases = core.addresses(step, sources[1], access)?;
    core.require_defined(step, sources[2], "this stride")?;
    let stride =
        u64::from(core.warps[step.warp].registers.row(sources[2])[0] as u32) * bytes as u64;
    if bases.iter().any(|&base| base != bases[0]) {
        let message =
            "the threads of this warp pass different pointers to a WMMA load or store".to_owned();
        return Err(core.reporter.report_barrier(step.pc, step.first_thread(), message, None, "all threads of a warp must pass the same pointer, so compute it from the warp index, not the thread index"));
    }
    if !bases[0].is_multiple_of(32) || !stride.is_multiple_of(16) {
        core.reporter.report_fragment_alignment(step, bases[0], stride);
        step.instruction.targets.iter().for_each(|&target| {
            core.warps[step.warp].registers.set_row(target, u32::MAX, &Lanes::default())
        });
        return Ok(());
    }

    let (lines, length) =
        if by_row { (fragment.rows, fragment.cols) } else { (fragment.cols, fragment.rows) };
    let per_piece = PIECE / bytes;
    let place = |line: usize, along: usize| {
        if by_row { line * fragment.cols + along } else { along * fragment.cols + line }
    };
    // The true order is unspecified. This one, a patch 8 elements wide at a time, is that of
    // the `ldmatrix` and `mma` instructions that WMMA compiles to.
    let piece = |number: usize| {
        let (patch, across) = (number / (lines * 8 / per_piece), 8 / per_piece);
        (number / across % lines, 8 * patch + number % across * per_piece)
    };

    let mut matrix = match store {
        true => gather(&core.warps[step.warp].registers, fragment, &sources[3..]),
        false => vec![Value::default(); lines * length],
    };
    let pieces = lines * length / per_piece;
    for first in (0..pieces).step_by(WARP_SIZE) {
        let count = WARP_SIZE.min(pieces - first);
        let addresses: Lanes = std::array::from_fn(|lane| {
            let (line, along) = piece(first + lane);
            bases[0].wrapping_add(line as u64 * stride + (along * bytes) as u64)
        });
        let lanes = u32::MAX >> (WARP_SIZE - count);
        count_pieces(core, Step { lanes, ..step }, access, &addresses, store);
        let loaded = (!store).then(|| core.read_each(Step { lanes, ..step }, &addresses, PIECE));
        for (lane, &address) in addresses[..count].iter().enumerate() {
            let (line, along) = piece(first + lane);
            if let Some(loaded) = &loaded {
                (0..per_piece).for_each(|index| {
                    matrix[place(line, along + index)] = loaded[lane].part(index * bytes, bytes)
                });
            } else {
                let mut value = Value::default();
                (0..per_piece).for_each(|index| {
                    value.insert(index * bytes, matrix[place(line, along + index)])
                });
                core.write(step, lane, address, PIECE, value, Kind::Write);
            }
        }
    }
    scatter(&mut core.warps[step.warp].registers, fragment, &step.instruction.targets, &matrix);
    Ok(())
}

fn count_pieces(core: &mut Core<'_>, step: Step<'_>, access: &Access, pieces: &Lanes, store: bool) {
    let request = MemoryRequest { can_merge: false, ..step.request(pieces, PIECE, store) };
    core.meter.count(step, access.space, request);
}

/// The elements of a fragment, row by row.
fn gather(file: &Registers, fragment: &Fragment, registers: &[Reg]) -> Vec<Value> {
    let bytes = fragment.element.bytes();
    let mut matrix = vec![Value::default(); fragment.rows * fragment.cols];
    for (index, places) in fragment.places.chunks_exact(4 / bytes).enumerate() {
        let value = file.get(registers[index / WARP_SIZE], index % WARP_SIZE);
        places
            .iter()
            .enumerate()
            .for_each(|(at, &place)| matrix[usize::from(place)] = value.part(at * bytes, bytes));
    }
    matrix
}

fn scatter(file: &mut Registers, fragment: &Fragment, registers: &[Reg], matrix: &[Value]) {
    let bytes = fragment.element.bytes();
    for (index, places) in
        fragment.places.chunks_exact(4 / bytes).take(registers.len() * WARP_SIZE).enumerate()
    {
        let mut value = Value::default();
        places
            .iter()
            .enumerate()
            .for_each(|(at, &place)| value.insert(at * bytes, matrix[usize::from(place)]));
        file.set(registers[index / WARP_SIZE], index % WARP_SIZE, value);
    }
}
