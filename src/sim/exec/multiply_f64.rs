//! `mma` in f64, which rounds as a chain of fused multiply-adds does.

use super::registers::Registers;
use crate::sim::alu::with_vector_unit;
use crate::sim::program::{Fragment, Reg};
use crate::sim::sanitizer::Value;
use crate::sim::{WARP_SIZE, lanes_of};

/// The elements of the largest operand, which is A of m16n8k16.
const MAX_ELEMENTS: usize = 16 * 16;
/// Every shape has this many columns of B and C.
const N: usize = 8;

/// An operand, row by row.
struct Operand {
    numbers: [f64; MAX_ELEMENTS],
    /// The place and origin of each poisoned element.
    poison: Vec<(usize, u32)>,
}

impl Operand {
    fn from_registers(file: &Registers, fragment: &Fragment, registers: &[Reg]) -> Self {
        let mut operand = Self { numbers: [0.0; MAX_ELEMENTS], poison: Vec::new() };
        for (&register, places) in registers.iter().zip(fragment.places.chunks_exact(WARP_SIZE)) {
            for (&place, &bits) in places.iter().zip(file.row(register)) {
                operand.numbers[usize::from(place)] = f64::from_bits(bits);
            }
            let poisoned = lanes_of(file.poisoned(register));
            operand.poison.extend(
                poisoned.map(|lane| (places[lane].into(), file.get(register, lane).origin)),
            );
        }
        operand
    }
}

/// `sources` are the registers of A, B and C. Poison spreads along the row or column that it feeds.
pub fn multiply(
    file: &mut Registers,
    [a, b, c, d]: &[Fragment; 4],
    sources: &[Reg],
    targets: &[Reg],
) {
    let (a_registers, rest) = sources.split_at(a.registers);
    let (b_registers, c_registers) = rest.split_at(b.registers);
    let left = Operand::from_registers(file, a, a_registers);
    let right = Operand::from_registers(file, b, b_registers);
    let mut acc = Operand::from_registers(file, c, c_registers);
    let (m, k) = (a.rows, a.cols);

    with_vector_unit(
        #[inline(always)]
        || {
            let rows = acc.numbers.as_chunks_mut::<N>().0.iter_mut();
            for (sums, factors) in rows.zip(left.numbers[..m * k].chunks_exact(k)) {
                for (factor, others) in factors.iter().zip(right.numbers.as_chunks::<N>().0) {
                    *sums = std::array::from_fn(|col| factor.mul_add(others[col], sums[col]));
                }
            }
        },
    );
    for (place, origin) in left.poison {
        acc.poison.extend((0..N).map(|col| (place / k * N + col, origin)));
    }
    for (place, origin) in right.poison {
        acc.poison.extend((0..m).map(|row| (row * N + place % N, origin)));
    }

    for (&register, places) in targets.iter().zip(d.places.chunks_exact(WARP_SIZE)) {
        let row = std::array::from_fn(|lane| acc.numbers[usize::from(places[lane])].to_bits());
        file.set_row(register, u32::MAX, &row);
        for &(place, origin) in &acc.poison {
            if let Some(lane) = places.iter().position(|&own| usize::from(own) == place) {
                file.set(register, lane, Value { bits: row[lane].into(), poison: 0xff, origin });
            }
        }
    }
}
