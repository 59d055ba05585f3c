//! What `repack` and `split_f32` do, on the CPU, for a rehearsal.

use rayon::prelude::*;

use crate::extras::Extras;
use crate::rehearsal::{Element, SMALL, address, int, read};
use crate::state::{INVALID_VALUE, State, Status};

/// As in kernels/repack.cu, kernels/split_f32.cu and kernels/emulation.cuh.
const TILE: usize = 64;
const LINES: usize = 32;
const LOW_SCALE: f64 = 4096.0;

/// Both kernels start with a matrix's two sizes.
pub fn is_large(arguments: &[Vec<u8>]) -> bool {
    int(&arguments[0]) * int(&arguments[1]) > SMALL / 32
}

pub fn run(
    state: &mut State,
    kernel: &str,
    element: Option<Element>,
    arguments: &[Vec<u8>],
    extras: Extras,
    blocks: usize,
) -> Status {
    let writes = match (kernel, arguments) {
        ("repack", [rows, cols, from, ld, to, to_ld, _]) => {
            let [rows, cols, ld, to_ld] = [rows, cols, ld, to_ld].map(|own| int(own));
            let (bytes, stride) =
                (element.unwrap_or(Element::F32).bytes(), extras.strides[0] as usize);
            let count = blocks / rows.div_ceil(TILE) / cols.div_ceil(TILE);
            let [down, across] = if extras.transposed[0] == 1 { [1, ld] } else { [ld, 1] };
            let at = |row: usize, col| row / rows * stride + row % rows * down + col * across;
            let from = read(state, address(from), (at(count * rows - 1, cols - 1) + 1) * bytes)?;
            let mut copy = vec![0; count * rows * to_ld * bytes];
            copy.par_chunks_mut(to_ld * bytes).enumerate().for_each(|(row, to)| {
                for (col, to) in to.chunks_mut(bytes).take(cols).enumerate() {
                    to.copy_from_slice(&from[at(row, col) * bytes..][..bytes]);
                }
            });
            vec![(address(to), copy)]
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
