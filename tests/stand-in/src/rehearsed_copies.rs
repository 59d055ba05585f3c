//! What `repack` and `split_f32` do, on the CPU, for a rehearsal.

use rayon::prelude::*;

use crate::rehearsal::{Element, SMALL, address, int, read};
use crate::state::{INVALID_VALUE, State, Status};
use crate::types::extras::Repacking;

/// As in kernels/support/repack.cu, kernels/support/split_f32.cu and kernels/include/emulation.cuh.
const TILE: usize = 64;
const LINES: usize = 32;
const LOW_SCALE: f64 = 4096.0;

fn repackings(arguments: &[Vec<u8>]) -> impl Iterator<Item = Repacking> {
    let both = arguments[..2].iter().map(|bytes| bytemuck::pod_read_unaligned::<Repacking>(bytes));
    both.filter(|own| own.tiles > 0)
}

pub fn is_large(kernel: &str, arguments: &[Vec<u8>]) -> bool {
    let elements = match kernel {
        "repack" => repackings(arguments).map(|own| own.rows as usize * own.cols as usize).sum(),
        _ => int(&arguments[0]) * int(&arguments[1]),
    };
    elements > SMALL / 32
}

/// Returns the address of the copy, and its bytes.
fn repacked(state: &mut State, own: Repacking, bytes: usize) -> Result<(u64, Vec<u8>), u32> {
    let [rows, cols, ld, to_ld, tiles] =
        [own.rows, own.cols, own.ld, own.to_ld, own.tiles].map(|size| size as usize);
    let count = tiles / rows.div_ceil(TILE) / cols.div_ceil(TILE);
    let [down, across] = if own.transposes == 1 { [1, ld] } else { [ld, 1] };
    let at = |row: usize, col| row / rows * own.stride as usize + row % rows * down + col * across;
    let from = read(state, own.from, (at(count * rows - 1, cols - 1) + 1) * bytes)?;
    let mut copy = vec![0; count * rows * to_ld * bytes];
    copy.par_chunks_mut(to_ld * bytes).enumerate().for_each(|(row, to)| {
        for (col, to) in to.chunks_mut(bytes).take(cols).enumerate() {
            to.copy_from_slice(&from[at(row, col) * bytes..][..bytes]);
        }
    });
    Ok((own.to, copy))
}

pub fn run(
    state: &mut State,
    kernel: &str,
    element: Option<Element>,
    arguments: &[Vec<u8>],
    blocks: usize,
) -> Status {
    let writes: Vec<_> = match (kernel, arguments) {
        ("repack", _) => {
            let bytes = element.unwrap_or(Element::F32).bytes();
            repackings(arguments)
                .map(|own| repacked(state, own, bytes))
                .collect::<Result<_, _>>()?
        }
        // A rehearsal's inputs are near 1, so they need no scale.
        (_, [lines, k, is_k_major, from, ld, stride, to, to_ld, scales, rejected]) => {
            let [lines, k, ld, to_ld] = [lines, k, ld, to_ld].map(|own| int(own));
            let [rows, cols] = if int(is_k_major) == 1 { [lines, k] } else { [k, lines] };
            let (count, stride) = (blocks / lines.div_ceil(LINES), address(stride) as usize);
            let from =
                read(state, address(from), 4 * ((count - 1) * stride + (rows - 1) * ld + cols))?;
            let mut parts = vec![0; 4 * count * rows * to_ld];
            parts.par_chunks_mut(2 * to_ld).enumerate().for_each(|(index, to)| {
                let (row, part) = (index % rows, index / rows);
                let values = from[4 * (part / 2 * stride + row * ld)..].chunks(4).take(cols);
                for (value, to) in values.map(|own| Element::F32.read(own)).zip(to.chunks_mut(2)) {
                    Element::F16.write(value, to);
                    if part % 2 == 1 {
                        Element::F16.write((value - Element::F16.read(to)) * LOW_SCALE, to);
                    }
                }
            });
            let zeros = [(scales, 8 * count * lines), (rejected, 4)];
            let zeros = zeros.map(|(at, bytes)| (address(at), vec![0; bytes]));
            zeros.into_iter().chain([(address(to), parts)]).collect()
        }
        _ => return Err(INVALID_VALUE),
    };
    writes
        .iter()
        .try_for_each(|(at, bytes)| state.memory.write(*at, bytes).map_err(|_| INVALID_VALUE))
}

/// The f32 matrix whose high and low parts these are, with the same leading dimension.
pub fn recombined(
    parts: &[u8],
    [cols, ld]: [usize; 2],
    scales: &[u8],
    is_k_major: bool,
) -> Vec<u8> {
    let (high, low) = parts.split_at(parts.len() / 2);
    let mut whole = vec![0; parts.len()];
    whole.par_chunks_mut(4).enumerate().filter(|(at, _)| at % ld < cols).for_each(|(at, to)| {
        let [high, low] = [high, low].map(|part| Element::F16.read(&part[2 * at..][..2]));
        let line = if is_k_major { at / ld } else { at % ld };
        let exponent = int(&scales[8 * line..][..4]) as i32;
        Element::F32.write((high + low / LOW_SCALE) * 2_f64.powi(exponent), to);
    });
    whole
}
