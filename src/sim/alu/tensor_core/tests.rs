//! The rule against cases worked out by hand, and against a model that uses only integers.

use half::f16;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::sim::alu::rounding::widen;
use crate::sim::tests::config;

fn two_to(exponent: i32) -> f32 {
    power_of_two(exponent) as f32
}

/// `c` plus the dot product of `pairs`, which zeros fill to a depth of 8.
fn dot(sm: u32, input: Type, accumulator: Type, c: f32, pairs: &[(f32, f32)]) -> f32 {
    let (mut a, mut b, mut c) = ([0.0; 8], [[0.0; 8]; 8], [c; 8]);
    for (depth, &(x, y)) in pairs.iter().enumerate() {
        (a[depth], b[depth]) = (x, [y; 8]);
    }
    TensorCore::new(sm, input, accumulator).multiply_add(&a, b.as_flattened(), &mut c, 8);
    c[0]
}

#[test]
fn products_are_aligned_before_they_are_normalised() {
    let small = (two_to(-12), two_to(-11));
    // Both first products are 2.25, but only the second has an exponent of 1.
    let on_v100 = |first| dot(70, Type::F16, Type::F32, 0.0, &[first, small, small]);
    assert_eq!(on_v100((1.5, 1.5)), 2.25 + two_to(-22));
    assert_eq!(on_v100((2.25, 1.0)), 2.25);
}

#[test]
fn terms_are_truncated_and_the_sum_is_rounded_toward_zero() {
    let on_a100 = |c, product| dot(80, Type::Bf16, Type::F32, c, &[(product, 1.0)]);
    assert_eq!(on_a100(1.0, 3.0 * two_to(-24)), 1.0 + two_to(-23));
    assert_eq!(on_a100(-1.0, -3.0 * two_to(-24)), -1.0 - two_to(-23));
    assert_eq!(on_a100(1.0, -two_to(-25)), 1.0);
}

#[test]
fn a_subnormal_has_the_smallest_normal_exponent_and_a_zero_has_none() {
    let with = |pair| dot(70, Type::F16, Type::F32, two_to(-30), &[pair]);
    // The product is 2^-10, but its exponent is -14 + 14, so nothing below 2^-23 is kept.
    assert_eq!(with((two_to(-24), two_to(14))), two_to(-10));
    assert_eq!(with((two_to(-10), 1.0)), two_to(-10) + two_to(-30));
    assert_eq!(with((0.0, two_to(14))), two_to(-30));
}

#[test]
fn the_ends_of_the_range() {
    let (infinity, huge) = (f32::INFINITY, two_to(127));
    let on_h100 = |c, pairs: &[_]| dot(90, Type::Bf16, Type::F32, c, pairs);
    assert_eq!(on_h100(huge, &[(huge, 1.0)]), infinity);
    assert_eq!(on_h100(0.0, &[(huge, 4.0), (huge, -3.0)]), huge);
    assert_eq!(on_h100(1.0, &[(infinity, -two_to(-133))]), -infinity);
    assert_eq!(on_h100(-infinity, &[(huge, huge)]), -infinity);
    assert!(on_h100(1.0, &[(infinity, 0.0)]).is_nan());
    assert!(on_h100(infinity, &[(infinity, -1.0)]).is_nan());
    assert!(on_h100(f32::NAN, &[]).is_nan());
    assert_eq!(on_h100(0.0, &[(two_to(-75), two_to(-75)); 3]), two_to(-149));
    assert_eq!(on_h100(-0.0, &[(-0.0, 1.0); 8]).to_bits(), 0);
    assert_eq!(dot(90, Type::F16, Type::F16, 65504.0, &[(15.0, 1.0)]), 65504.0);
    assert_eq!(dot(90, Type::F16, Type::F16, 65504.0, &[(16.0, 1.0)]), infinity);
}

/// A float as `significand * 2^(exponent - bits)`.
#[derive(Debug, Clone, Copy)]
struct Number {
    significand: i128,
    exponent: i32,
    bits: i32,
}

impl Number {
    fn to_f32(self) -> f32 {
        (self.significand as f64 * power_of_two(self.exponent - self.bits)) as f32
    }

    /// Its magnitude in units of `2^unit`, truncated.
    fn in_units(self, unit: i32) -> i128 {
        match self.exponent - self.bits - unit {
            shift @ 0.. => self.significand.abs().unbounded_shl(shift as u32),
            shift => self.significand.abs().unbounded_shr(-shift as u32),
        }
    }
}

fn model_group(core: TensorCore, sum: Number, pairs: &[(Number, Number)]) -> Number {
    let products = pairs.iter().map(|(a, b)| Number {
        significand: a.significand * b.significand,
        exponent: a.exponent + b.exponent,
        bits: a.bits + b.bits,
    });
    let terms = products.chain([sum]).filter(|term| term.significand != 0);
    let (bits, min_exponent) = format_of(core.accumulator);
    let lowest = if core.accumulator == Type::F16 { 4 } else { -108 } - core.fraction_bits;
    let alignment = terms.clone().map(|term| term.exponent).fold(lowest, i32::max);
    let unit = alignment - core.fraction_bits;
    let significand: i128 = terms.map(|term| term.in_units(unit) * term.significand.signum()).sum();

    let total = Number { significand, exponent: unit, bits: 0 };
    let exponent = (unit + significand.abs().max(1).ilog2() as i32).max(min_exponent);
    let mut kept = total.in_units(exponent - bits);
    if core.accumulator == Type::F16 {
        let rest = total.in_units(exponent - bits - 64) - (kept << 64);
        kept += i128::from(rest + (kept & 1) > 1 << 63);
    }
    let carry = kept >> (bits + 1);
    let significand = (kept >> carry) * significand.signum();
    Number { significand, exponent: exponent + carry as i32, bits }
}

/// Numbers of type `ty` that are zero, or up to 12 binades below `2^top`. Significands favour all
/// ones, which make the largest sums.
fn numbers(ty: Type, top: i32, count: usize) -> impl Strategy<Value = Vec<Number>> {
    let (bits, min_exponent) = format_of(ty);
    let fraction = prop_oneof![0..1_i128 << bits, Just((1 << bits) - 1)];
    let sign = select(&[-1, -1, 0, 1, 1, 1]);
    let number = (sign, top - 12..=top, fraction).prop_map(move |(sign, exponent, fraction)| {
        let significand = sign * ((1 << bits | fraction) >> (min_exponent - exponent).clamp(0, 99));
        Number { significand, exponent: exponent.max(min_exponent), bits }
    });
    vec(number, count)
}

const SHAPE: [usize; 3] = [2, 16, 16];

/// A core with its A, B and C, whose sums cannot overflow.
fn products() -> impl Strategy<Value = (TensorCore, [Vec<Number>; 3])> {
    let [m, n, k] = SHAPE;
    let types = prop_oneof![
        (Just((Type::F16, Type::F16)), -14..3),
        (Just((Type::F16, Type::F32)), -14..15),
        (select(&[(Type::Bf16, Type::F32), (Type::Tf32, Type::F32)]), -80..60),
    ];
    (select(&[70, 75, 80, 86, 89, 90, 120]), types).prop_flat_map(move |(sm, (types, top))| {
        let (input, accumulator) = types;
        let operands = [
            numbers(input, top, m * k),
            numbers(input, top, k * n),
            numbers(accumulator, 2 * top + 4, m * n),
        ];
        (Just(TensorCore::new(sm, input, accumulator)), operands)
    })
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn results_equal_the_integer_model((core, operands) in products()) {
        let ([_, n, k], [a, b, c]) = (SHAPE, &operands);
        let [left, right, mut acc]: [Vec<_>; 3] =
            operands.each_ref().map(|numbers| numbers.iter().map(|x| x.to_f32()).collect());
        core.multiply_add(&left, &right, &mut acc, n);
        for (at, sum) in acc.iter().enumerate() {
            let pairs: Vec<_> = (0..k).map(|i| (a[at / n * k + i], b[i * n + at % n])).collect();
            let groups = pairs.chunks(core.group);
            let expected = groups.fold(c[at], |sum, group| model_group(core, sum, group));
            prop_assert_eq!(sum.to_bits(), expected.to_f32().to_bits());
        }
    }
}

#[test]
fn the_largest_group_does_not_wrap_around() {
    let (almost_two, mut acc) = (2.0 - two_to(-10), [1.5; 8]);
    let core = TensorCore::new(90, Type::F16, Type::F32);
    core.multiply_add(&[almost_two; 16], &[almost_two; 128], &mut acc, 8);
    assert_eq!(acc, [65.5 - two_to(-4) + two_to(-16); 8]);
}

#[test]
fn every_f16_widens_exactly() {
    for bits in 0..=u16::MAX {
        let (widened, expected) = (widen(Type::F16, bits.into()), f16::from_bits(bits).to_f64());
        assert!(widened.to_bits() == expected.to_bits() || widened.is_nan() && expected.is_nan());
    }
}
