//! Arithmetic: each instruction becomes a function from rows of 32 lanes to a row of 32 lanes.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
pub mod rounding;
mod simd;
mod tensor_core;

use super::Lanes;
use super::lower::Modifiers;
use super::types::Type;

pub use integer::with_carry;
pub use simd::with_vector_unit;
pub use tensor_core::TensorCore;

pub const MAX_SOURCES: usize = 4;

type RowFunction = Box<dyn Fn(&[&Lanes; MAX_SOURCES], &mut Lanes) + Send + Sync>;

pub struct Alu {
    run: RowFunction,
    /// Whether it only moves and masks bits, so that poison can be followed byte by byte.
    pub moves_bits: bool,
    /// The type that it computes in, and the operations in each lane.
    pub flops: Option<(Type, u32)>,
    /// With the type of its first source.
    pub formula: Option<(Formula, Type)>,
}

/// What an instruction computes, as far as finding the cause of a fault needs to know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formula {
    Copy,
    Convert {
        to: Type,
    },
    Add,
    Subtract,
    /// A plain product if there is no third source.
    MultiplyAdd,
    ShiftLeft,
    /// Also a remainder, and the steps of a division by a constant.
    Divide,
    SharedToGeneric,
}

impl Alu {
    /// Applies `operation` in every lane.
    pub fn new(operation: impl Fn([u64; MAX_SOURCES]) -> u64 + Send + Sync + 'static) -> Self {
        Self { run: simd::over_lanes(operation), moves_bits: false, flops: None, formula: None }
    }

    pub fn moving(operation: impl Fn([u64; MAX_SOURCES]) -> u64 + Send + Sync + 'static) -> Self {
        Self { moves_bits: true, ..Self::new(operation) }
    }

    pub fn copy() -> Self {
        Self { formula: Some((Formula::Copy, Type::Bits(64))), ..Self::moving(|[a, ..]| a) }
    }

    fn counting(self, ty: Type, flops: u32) -> Self {
        Self { flops: (flops > 0).then_some((ty, flops)), ..self }
    }

    pub fn run(&self, sources: &[&Lanes; MAX_SOURCES], result: &mut Lanes) {
        (self.run)(sources, result);
    }

    /// For atomics and reductions, whose lanes take turns.
    pub fn run_one(&self, sources: [u64; MAX_SOURCES]) -> u64 {
        let mut result = Lanes::default();
        self.run(&sources.map(|value| [value; _]).each_ref(), &mut result);
        result[0]
    }
}

/// An operation, and the types of the operands that it reads.
pub struct Decoded(pub Alu, pub Vec<Type>);

/// `None` if the simulator has no such instruction. Modifiers that it understands are consumed.
pub fn decode(opcode: &str, modifiers: &mut Modifiers<'_>) -> Option<Decoded> {
    let ty = modifiers.take_type()?;
    let formula = match opcode {
        "cvt" => Some(Formula::Convert { to: ty }),
        "add" => Some(Formula::Add),
        "sub" => Some(Formula::Subtract),
        "mul" | "mad" if modifiers.has("hi") => Some(Formula::Divide),
        "mul" | "mad" | "fma" => Some(Formula::MultiplyAdd),
        "shl" => Some(Formula::ShiftLeft),
        "div" | "rem" | "shr" => Some(Formula::Divide),
        _ => None,
    };
    let Decoded(alu, types) = match opcode {
        "cvt" if modifiers.take("pack") => convert::pack(ty, modifiers),
        "cvt" => convert::decode(ty, modifiers.take_type()?, modifiers),
        "setp" => compare::decode(Type::Pred, ty, modifiers),
        "set" => compare::decode(ty, modifiers.take_type()?, modifiers),
        "testp" => compare::classify(ty, modifiers),
        "selp" => Some(Decoded(
            Alu::moving(|[a, b, c, _]| if c & 1 == 1 { a } else { b }),
            vec![ty, ty, Type::Pred],
        )),
        _ if ty.is_float() => float::decode(opcode, ty, modifiers),
        _ => bits::decode(opcode, ty, modifiers).or_else(|| integer::decode(opcode, ty, modifiers)),
    }?;
    Some(Decoded(Alu { formula: formula.zip(types.first().copied()), ..alu }, types))
}

/// The operation of `atom`, `red` or `redux`: from the old value and the operands to the new value.
pub fn decode_update(modifiers: &mut Modifiers<'_>) -> Option<(Decoded, Type)> {
    let ty = modifiers.take_type()?;
    let operation = modifiers
        .take_any(&["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"])?;
    let mask = ty.mask();
    let alu = match operation {
        "exch" => Alu::moving(|[_, value, ..]| value),
        "cas" => Alu::new(
            move |[old, expected, value, _]| if (old ^ expected) & mask == 0 { value } else { old },
        ),
        "inc" => Alu::new(move |[old, top, ..]| if old & mask >= top & mask { 0 } else { old + 1 }),
        "dec" => Alu::new(
            move |[old, top, ..]| {
                if old & mask == 0 || old & mask > top & mask { top } else { old - 1 }
            },
        ),
        _ if ty.is_float() => {
            modifiers.take("noftz");
            float::decode(operation, ty, modifiers)?.0
        }
        _ => Alu {
            moves_bits: false,
            ..bits::decode(operation, ty, modifiers)
                .or_else(|| integer::decode(operation, ty, modifiers))?
                .0
        },
    };
    Some((Decoded(alu, vec![ty; if operation == "cas" { 2 } else { 1 }]), ty))
}
