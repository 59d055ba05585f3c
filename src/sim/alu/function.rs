//! What an arithmetic instruction is lowered to.

use super::simd::{self, MAX_SOURCES, RowFunction};
use crate::sim::Lanes;
use crate::sim::types::Type;

pub struct Alu {
    pub(super) run: RowFunction,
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

    pub(super) fn counting(self, ty: Type, flops: u32) -> Self {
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
