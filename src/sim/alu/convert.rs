//! `cvt`, between any two of the integer and float types.

use super::function::{Alu, Decoded};
use super::integer::{saturate, value_of};
use super::rounding::{Exact, Format, Rounding};
use crate::sim::modifiers::Modifiers;
use crate::sim::types::Type;

pub fn decode(to: Type, from: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    if from.half().is_some() {
        return None;
    }
    let (integer, extend_source, extend_target) = (value_of(from), from.extender(), to.extender());
    if !to.is_float() && !from.is_float() {
        let alu = match modifiers.take("sat") {
            true => Alu::new(move |[a, ..]| saturate(to, integer(a))),
            false => Alu::moving(move |[a, ..]| extend_target(extend_source(a))),
        };
        return Some(Decoded(alu, vec![from]));
    }

    let to_integer = Rounding::take_integer(modifiers);
    let format = Format::take(to, modifiers);
    // In a conversion, `.ftz` concerns f32 alone.
    let source = Format { ty: from, flush: format.flush && from == Type::F32, ..format };
    let target = Format { flush: format.flush && to == Type::F32, ..format };
    let read =
        move |bits| to_integer.map_or(source.read(bits), |mode| mode.to_integer(source.read(bits)));

    let alu = if !from.is_float() {
        Alu::new(move |[a, ..]| {
            let nearest = integer(a) as f64;
            target.write(Exact { nearest, rest: (integer(a) - nearest as i128) as f64 })
        })
    } else if !to.is_float() {
        let for_nan = if from == Type::F64 || to.bits() == 64 { 1 << (to.bits() - 1) } else { 0 };
        Alu::new(
            move |[a, ..]| if read(a).is_nan() { for_nan } else { saturate(to, read(a) as i128) },
        )
    } else if to.half().is_some() {
        let pack = move |[high, low, ..]: [u64; 4]| {
            target.write(read(high).into()) << 16 | target.write(read(low).into())
        };
        return Some(Decoded(Alu::new(pack), vec![from; 2]));
    } else {
        Alu::new(move |[a, ..]| target.write(read(a).into()))
    };
    Some(Decoded(alu, vec![from]))
}

/// `cvt.pack`: packs two saturated integers. If they are bytes, a third source fills the upper
/// bits.
pub fn pack(to: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    let (from, bits) = (Type::Signed(32), to.bits());
    let known = matches!(to, Type::Signed(8 | 16) | Type::Unsigned(8 | 16))
        && modifiers.take("sat")
        && modifiers.take("s32")
        && (bits == 16 || modifiers.take("b32"));
    let integer = value_of(from);
    let narrow = move |value| saturate(to, integer(value)) & to.mask();
    let alu = Alu::new(move |[a, b, c, _]| (c << bits | narrow(a)) << bits | narrow(b));
    known.then(|| Decoded(alu, vec![from; if bits == 16 { 2 } else { 3 }]))
}
