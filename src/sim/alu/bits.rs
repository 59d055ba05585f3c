//! Logic, shifts and bit fields.

use super::function::{Alu, Decoded};
use super::integer::value_of;
use crate::sim::modifiers::Modifiers;
use crate::sim::types::Type;

pub fn decode(opcode: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    let (mask, bits, value) = (ty.mask(), ty.bits(), value_of(ty));
    let (alu, sources) = match opcode {
        "and" => (Alu::moving(|[a, b, ..]| a & b), 2),
        "or" => (Alu::moving(|[a, b, ..]| a | b), 2),
        "xor" => (Alu::moving(|[a, b, ..]| a ^ b), 2),
        "not" => (Alu::moving(move |[a, ..]| a ^ mask), 1),
        "cnot" => (Alu::new(move |[a, ..]| u64::from(a & mask == 0)), 1),
        "shl" => (Alu::moving(|[a, by, ..]| a.unbounded_shl(by as u32)), 2),
        "shr" if ty.sign_bit() == 0 => {
            (Alu::moving(move |[a, by, ..]| (a & mask).unbounded_shr(by as u32)), 2)
        }
        "shr" => {
            (Alu::moving(move |[a, by, ..]| (value(a) as i64).unbounded_shr(by as u32) as u64), 2)
        }
        "shf" => (funnel_shift(modifiers)?, 3),
        "popc" => (Alu::new(move |[a, ..]| (a & mask).count_ones().into()), 1),
        "clz" => (Alu::new(move |[a, ..]| ((a & mask).leading_zeros() - (64 - bits)).into()), 1),
        "brev" => (Alu::moving(move |[a, ..]| a.reverse_bits() >> (64 - bits)), 1),
        "bfind" => (find_top_bit(ty, modifiers.take("shiftamt")), 1),
        "bfe" => {
            (Alu::moving(move |[a, start, length, _]| extract(ty, a, start as u8, length as u8)), 3)
        }
        "bfi" => (
            Alu::moving(|[field, a, start, length]| insert(a, field, start as u8, length as u8)),
            4,
        ),
        "bmsk" => (bit_mask(modifiers)?, 2),
        "prmt" => (Alu::moving(|[a, b, selectors, _]| permute(pair(a, b), selectors)), 3),
        "lop3" => (Alu::moving(|[a, b, c, table]| look_up([a, b, c], table)), 4),
        _ => return None,
    };
    Some(Decoded(alu, vec![ty; sources]))
}

fn pair(low: u64, high: u64) -> u64 {
    high << 32 | u64::from(low as u32)
}

/// Returns the function that applies `.wrap` or `.clamp` to a bit count.
fn count_limiter(modifiers: &mut Modifiers<'_>) -> Option<impl Fn(u64) -> u8 + Copy + use<>> {
    let wraps = modifiers.take_any(&["wrap", "clamp"])? == "wrap";
    Some(move |count| if wraps { count as u8 % 32 } else { (count as u32).min(32) as u8 })
}

fn funnel_shift(modifiers: &mut Modifiers<'_>) -> Option<Alu> {
    let left = modifiers.take_any(&["l", "r"])? == "l";
    let limit = count_limiter(modifiers)?;
    Some(Alu::moving(move |[low, high, by, _]| {
        pair(low, high) >> if left { 32 - limit(by) } else { limit(by) }
    }))
}

fn bit_mask(modifiers: &mut Modifiers<'_>) -> Option<Alu> {
    let limit = count_limiter(modifiers)?;
    Some(Alu::new(move |[start, length, ..]| low_bits(limit(length)) << limit(start)))
}

fn find_top_bit(ty: Type, as_shift: bool) -> Alu {
    let value = value_of(ty);
    Alu::new(move |[a, ..]| match value(a).max(!value(a)).checked_ilog2() {
        Some(top) if as_shift => (ty.bits() - 1 - top).into(),
        Some(top) => top.into(),
        None => u64::MAX,
    })
}

fn low_bits(count: u8) -> u64 {
    !u64::MAX.unbounded_shl(count.into())
}

fn extract(ty: Type, from: u64, start: u8, length: u8) -> u64 {
    let shifted = value_of(ty)(from).unbounded_shr(start.into());
    let negative =
        ty.sign_bit() != 0 && length > 0 && shifted.unbounded_shr(u32::from(length) - 1) & 1 == 1;
    if negative { shifted as u64 | !low_bits(length) } else { shifted as u64 & low_bits(length) }
}

fn insert(into: u64, field: u64, start: u8, length: u8) -> u64 {
    let place = low_bits(length).unbounded_shl(start.into());
    into & !place | field.unbounded_shl(start.into()) & place
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, place| {
        let selector = selectors >> (4 * place);
        let byte = (bytes >> (8 * (selector & 7))) as i8;
        // The selector's top bit asks for the byte's sign in place of the byte.
        let byte = if selector & 8 == 0 { byte } else { byte >> 7 };
        result | u64::from(byte as u8) << (8 * place)
    })
}

fn look_up([a, b, c]: [u64; 3], table: u64) -> u64 {
    let term = |row: u64, bit: u64, input: u64| if row & bit == 0 { !input } else { input };
    (0..8)
        .filter(|row| table >> row & 1 == 1)
        .fold(0, |result, row| result | term(row, 4, a) & term(row, 2, b) & term(row, 1, c))
}
