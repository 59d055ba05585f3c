//! Parses PTX into a syntax tree. Any instruction parses; `lower` decides which ones are supported.

mod body;
mod declarations;
mod tokens;

use std::collections::BTreeMap;

use super::Error;
use super::types::{Target, Type};

/// A parsed PTX file, borrowing its names from the text.
#[derive(Debug)]
pub struct Module<'a> {
    /// The PTX ISA version, as (major, minor).
    pub version: (u32, u32),
    pub target: Target,
    pub(super) variables: Vec<Variable<'a>>,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) files: BTreeMap<u32, &'a str>,
}

impl<'a> Module<'a> {
    pub const MAX_BYTES: u64 = 16 << 20;

    pub fn parse(text: &'a str) -> Result<Self, Error> {
        Error::check_limit(text.len() as u64, "bytes of PTX", Self::MAX_BYTES)?;
        tokens::Parser::new(text)?.module()
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &'a str> {
        self.functions.iter().filter(|function| function.is_kernel).map(|function| function.name)
    }

    /// The size of each of a kernel's parameters.
    pub fn parameter_bytes(&self, kernel: &str) -> Vec<u64> {
        let function = self.functions.iter().find(|function| function.name == kernel);
        function
            .iter()
            .flat_map(|function| &function.parameters)
            .map(|parameter| parameter.bytes)
            .collect()
    }

    /// The first `N` words of a `__constant__` or `__device__` variable's initial value.
    pub fn initial_words<const N: usize>(&self, name: &str) -> Option<[u32; N]> {
        let variable = self.variables.iter().find(|variable| variable.name == name)?;
        // nvcc leaves out trailing zeros.
        let byte = |index| variable.initial.get(index).copied().unwrap_or(0);
        let word = |index: usize| u32::from_le_bytes([0, 1, 2, 3].map(|i| byte(4 * index + i)));
        (variable.bytes >= 4 * N as u64).then(|| std::array::from_fn(word))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StateSpace {
    Global,
    Const,
    Shared,
    Local,
    Param,
    /// Only for the parameters and results of a device function.
    Reg,
}

#[derive(Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub space: StateSpace,
    pub element: Type,
    pub align: u64,
    /// Zero for `extern __shared__` arrays, which the launch sizes.
    pub bytes: u64,
    pub initial: Vec<u8>,
    pub pointers: Vec<InitialPointer<'a>>,
    pub line: u32,
}

/// A place in a variable's initial value that holds the address of `target`, plus `offset`.
#[derive(Debug)]
pub struct InitialPointer<'a> {
    pub at: usize,
    pub target: &'a str,
    pub offset: u64,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub min_blocks: Option<u32>,
    pub cluster: Option<[u32; 3]>,
    pub needs_cluster: bool,
    /// Directives that change how the kernel runs and that the simulator lacks.
    pub unknown_directive: Option<(&'a str, u32)>,
    pub body: Vec<Statement<'a>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    Scope(Vec<Statement<'a>>),
    /// `%r<4>` declares `%r0` to `%r3`.
    Register {
        name: &'a str,
        count: Option<u32>,
        ty: Type,
        /// 2 or 4 for a vector register, and otherwise 1.
        length: u32,
    },
    Variable(Variable<'a>),
    Label(&'a str),
    Loc {
        position: Position,
        inlined_at: Option<Position>,
    },
    Instruction(Instruction<'a>),
}

/// A place in the source that the PTX was compiled from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    pub line: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand<'a> {
    /// A register, label or variable, or a variable plus an offset.
    Name(&'a str, u64),
    /// `%tid.x`, or an element of a vector register.
    Component(&'a str, &'a str),
    /// `!%p`
    Not(&'a str),
    /// `%r|%p`
    Both(&'a str, &'a str),
    Integer(u64),
    F32(u32),
    F64(u64),
    /// `{a, b}`, or a call's `(a, b)`.
    List(Vec<Operand<'a>>),
    /// `[a]`; textures and tensor copies have several parts.
    Address(Vec<Operand<'a>>),
}

impl Operand<'_> {
    /// The bits of a literal when an instruction or variable of type `ty` takes it.
    pub fn literal(&self, ty: Type) -> Option<u64> {
        Some(match (self, ty) {
            (&Self::Integer(value), Type::F32) => (value as i64 as f32).to_bits().into(),
            (&Self::Integer(value), Type::F64) => (value as i64 as f64).to_bits(),
            (&Self::Integer(value), Type::Pred) => u64::from(value != 0),
            (&Self::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (&Self::F64(bits), Type::F32) => (f64::from_bits(bits) as f32).to_bits().into(),
            (&Self::F32(bits), _) => bits.into(),
            (&Self::Integer(bits) | &Self::F64(bits), _) => bits,
            _ => return None,
        })
    }
}
