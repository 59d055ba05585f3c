//! `setp`, `set` and `testp`.

use std::cmp::Ordering;
use std::num::FpCategory;

use super::function::{Alu, Decoded};
use super::rounding::{Exact, Format, Rounding};
use crate::sim::modifiers::Modifiers;
use crate::sim::types::Type;

const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// Each comparison is the set of outcomes that make it true.
const COMPARISONS: [(&str, u64); 18] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("lo", LESS),
    ("ls", LESS | EQUAL),
    ("hi", GREATER),
    ("hs", GREATER | EQUAL),
    ("equ", UNORDERED | EQUAL),
    ("neu", UNORDERED | LESS | GREATER),
    ("ltu", UNORDERED | LESS),
    ("leu", UNORDERED | LESS | EQUAL),
    ("gtu", UNORDERED | GREATER),
    ("geu", UNORDERED | GREATER | EQUAL),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

/// Compares two values of type `ty`, giving a `result` of 1.0, all ones or true if it holds.
pub fn decode(result: Type, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    let (_, accepted) = COMPARISONS.into_iter().find(|(name, _)| modifiers.take(name))?;
    let yes = match result.half().unwrap_or(result) {
        float if float.is_float() => Exact::from(1.0).round(float, Rounding::NearestEven),
        integer => integer.mask(),
    };
    let answer = move |outcome: u64| if outcome & accepted == 0 { 0 } else { yes };

    let alu = if ty.is_float() {
        let format = Format::take(ty, modifiers);
        let compare = move |a: u64, b: u64| {
            answer(match format.read(a).partial_cmp(&format.read(b)) {
                Some(Ordering::Less) => LESS,
                Some(Ordering::Equal) => EQUAL,
                Some(Ordering::Greater) => GREATER,
                None => UNORDERED,
            })
        };
        match ty.half() {
            None => Alu::new(move |[a, b, ..]| compare(a, b)),
            Some(_) if result == Type::Pred => return None,
            Some(_) => {
                Alu::new(move |[a, b, ..]| compare(a, b) & 0xffff | compare(a >> 16, b >> 16) << 16)
            }
        }
    } else {
        // Flipping the sign bit makes signed values sort as unsigned ones.
        let (mask, sign) = (ty.mask(), ty.sign_bit());
        Alu::new(move |[a, b, ..]| {
            let (a, b) = (a & mask ^ sign, b & mask ^ sign);
            answer(LESS << (u64::from(a >= b) + u64::from(a > b)))
        })
    };
    Some(Decoded(alu, vec![ty; 2]))
}

pub fn classify(ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    const CLASSES: [(&str, &[FpCategory]); 6] = [
        ("finite", &[Zero, Subnormal, Normal]),
        ("infinite", &[Infinite]),
        ("number", &[Zero, Subnormal, Normal, Infinite]),
        ("notanumber", &[Nan]),
        ("normal", &[Zero, Normal]),
        ("subnormal", &[Subnormal]),
    ];
    let (_, accepted) = CLASSES.into_iter().find(|(name, _)| modifiers.take(name))?;
    let class = move |bits: u64| match ty {
        Type::F64 => f64::from_bits(bits).classify(),
        _ => f32::from_bits(bits as u32).classify(),
    };
    Some(Decoded(Alu::new(move |[a, ..]| accepted.contains(&class(a)).into()), vec![ty]))
}
