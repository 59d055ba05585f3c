//! Floating-point arithmetic. `.approx` instructions give the correctly rounded result.

use super::function::{Alu, Decoded};
use super::rounding::{Exact, Format, Rounding};
use crate::sim::modifiers::Modifiers;
use crate::sim::types::Type;

type ExactFunction = fn([f64; 3]) -> Exact;

pub fn decode(opcode: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    let format = Format::take(ty, modifiers);
    let signs = 1 << (format.ty.bits() - 1) | 1 << (ty.bits() - 1);
    let (operation, sources, flops): (ExactFunction, _, _) = match opcode {
        "copysign" => {
            return Some(Decoded(
                Alu::moving(move |[a, b, ..]| a & signs | b & !signs),
                vec![ty; 2],
            ));
        }
        "neg" if !format.flush => {
            return Some(Decoded(Alu::moving(move |[a, ..]| a ^ signs), vec![ty]));
        }
        "abs" if !format.flush => {
            return Some(Decoded(Alu::moving(move |[a, ..]| a & !signs), vec![ty]));
        }
        "neg" => (|[a, ..]| (-a).into(), 1, 0),
        "abs" => (|[a, ..]| a.abs().into(), 1, 0),
        "add" if format.mode == Rounding::Down => (|[a, b, _]| multiply_add_down(a, 1.0, b), 2, 1),
        "sub" if format.mode == Rounding::Down => (|[a, b, _]| multiply_add_down(a, 1.0, -b), 2, 1),
        "fma" | "mad" if format.mode == Rounding::Down => {
            (|[a, b, c]| multiply_add_down(a, b, c), 3, 2)
        }
        "add" => (|[a, b, _]| Exact::sum(a, b), 2, 1),
        "sub" => (|[a, b, _]| Exact::sum(a, -b), 2, 1),
        "fma" | "mad" => (|[a, b, c]| Exact::multiply_add(a, b, c), 3, 2),
        "mul" => (|[a, b, _]| Exact::product(a, b), 2, 1),
        "min" if modifiers.take("NaN") => {
            (|[a, b, _]| if b.is_nan() || a.is_nan() { a + b } else { minimum(a, b) }.into(), 2, 0)
        }
        "max" if modifiers.take("NaN") => (
            |[a, b, _]| if b.is_nan() || a.is_nan() { a + b } else { -minimum(-a, -b) }.into(),
            2,
            0,
        ),
        "min" => (|[a, b, _]| minimum(a, b).into(), 2, 0),
        "max" => (|[a, b, _]| (-minimum(-a, -b)).into(), 2, 0),
        _ => {
            modifiers.take_any(&["approx", "full"]);
            let operation: ExactFunction = match opcode {
                "div" => |[a, b, _]| Exact::quotient(a, b),
                "rcp" => |[a, ..]| Exact::quotient(1.0, a),
                "sqrt" => |[a, ..]| Exact::root(a),
                "rsqrt" => |[a, ..]| a.sqrt().recip().into(),
                "ex2" => |[a, ..]| a.exp2().into(),
                "lg2" => |[a, ..]| a.log2().into(),
                "sin" => |[a, ..]| a.sin().into(),
                "cos" => |[a, ..]| a.cos().into(),
                "tanh" => |[a, ..]| a.tanh().into(),
                _ => return None,
            };
            (operation, if opcode == "div" { 2 } else { 1 }, 0)
        }
    };

    let scalar = move |[a, b, c, _]: [u64; 4]| {
        format.write(operation([a, b, c].map(|bits| format.read(bits))))
    };
    let alu = match format.is_plain().then(|| native(opcode, ty)).flatten() {
        Some(native) => native.counting(ty, flops),
        None if ty.half().is_none() => Alu::new(scalar).counting(ty, flops),
        None => Alu::new(move |pairs| scalar(pairs) | scalar(pairs.map(|pair| pair >> 16)) << 16)
            .counting(ty, 2 * flops),
    };
    Some(Decoded(alu, vec![ty; sources]))
}

/// The operations that kernels spend their time in, done by the CPU's own instructions.
fn native(opcode: &str, ty: Type) -> Option<Alu> {
    macro_rules! in_type {
        (|$a:ident, $b:ident, $c:ident| $result:expr) => {
            match ty {
                Type::F32 => Alu::new(|[a, b, c, _]| {
                    let [$a, $b, $c] = [
                        f32::from_bits(a as u32),
                        f32::from_bits(b as u32),
                        f32::from_bits(c as u32),
                    ];
                    let result = $result;
                    u64::from(if result.is_nan() { u32::MAX >> 1 } else { result.to_bits() })
                }),
                Type::F64 => Alu::new(|[a, b, c, _]| {
                    let [$a, $b, $c] = [f64::from_bits(a), f64::from_bits(b), f64::from_bits(c)];
                    $result.to_bits()
                }),
                _ => return None,
            }
        };
    }
    Some(match opcode {
        "add" => in_type!(|a, b, _c| a + b),
        "sub" => in_type!(|a, b, _c| a - b),
        "mul" => in_type!(|a, b, _c| a * b),
        "div" => in_type!(|a, b, _c| a / b),
        "fma" => in_type!(|a, b, c| a.mul_add(b, c)),
        _ => return None,
    })
}

/// When rounding down, terms that cancel give -0 where every other mode gives +0.
fn multiply_add_down(a: f64, b: f64, c: f64) -> Exact {
    let negated = Exact::multiply_add(-a, b, -c);
    Exact { nearest: -negated.nearest, rest: -negated.rest }
}

/// Ignores a NaN, and puts -0 below +0.
fn minimum(a: f64, b: f64) -> f64 {
    if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_le()) { a } else { b }
}
