//! Lowers operands to registers.

use std::borrow::Cow;

use super::symbols::Symbol;
use super::{Lowered, Lowerer, Refusal};
use crate::sim::WARP_SIZE;
use crate::sim::alu::Alu;
use crate::sim::program::{Guard, Op, Preset, Reg};
use crate::sim::segments::Segments;
use crate::sim::syntax::Operand;
use crate::sim::types::Type;

pub const U32: Type = Type::Unsigned(32);
pub const U64: Type = Type::Unsigned(64);

/// The two sets of names for the elements of a vector register.
const COMPONENTS: [[&str; 4]; 2] = [["x", "y", "z", "w"], ["r", "g", "b", "a"]];

pub fn exactly<'o, 'a, const N: usize>(
    operands: &'o [Operand<'a>],
) -> Lowered<&'o [Operand<'a>; N]> {
    operands
        .try_into()
        .map_err(|_| Refusal::Malformed(format!("takes {N} operands, not {}", operands.len())))
}

/// The members of `{a, b}`, or a lone operand.
pub fn members<'o, 'a>(operand: &'o Operand<'a>) -> &'o [Operand<'a>] {
    match operand {
        Operand::List(members) => members,
        lone => std::slice::from_ref(lone),
    }
}

fn special_register(name: &str, component: Option<&str>) -> Option<Preset> {
    let axis = ["x", "y", "z"].into_iter().position(|axis| Some(axis) == component);
    Some(match name {
        "%tid" => Preset::Thread(axis?),
        "%ntid" => Preset::BlockSize(axis?),
        "%ctaid" => Preset::Block(axis?),
        "%nctaid" => Preset::GridSize(axis?),
        "%laneid" => Preset::Lane,
        "%warpid" => Preset::Warp,
        "%lanemask_lt" => Preset::LaneMask([true, false, false]),
        "%lanemask_le" => Preset::LaneMask([true, true, false]),
        "%lanemask_eq" => Preset::LaneMask([false, true, false]),
        "%lanemask_ge" => Preset::LaneMask([false, true, true]),
        "%lanemask_gt" => Preset::LaneMask([false, false, true]),
        "%dynamic_smem_size" => Preset::DynamicSharedBytes,
        "%reserved_smem_offset_cap" => Preset::Constant(Segments::RESERVED_BYTES),
        "%envreg1" => Preset::Workspace { shift: 32 },
        "%envreg2" => Preset::Workspace { shift: 0 },
        "WARP_SZ" => Preset::Constant(WARP_SIZE as u64),
        _ => return super::cluster::special_register(name, axis),
    })
}

/// Where a special register points in reserved shared memory. PTX does not say where the two
/// numbered parts lie; cooperative groups need 288 bytes of the second.
fn reserved_offset(name: &str) -> Option<u64> {
    match name.strip_prefix("%reserved_smem_offset_")? {
        "begin" | "0" => Some(0),
        "1" => Some(Segments::RESERVED_BYTES / 2),
        "end" => Some(Segments::RESERVED_BYTES),
        _ => None,
    }
}

impl<'a> Lowerer<'a> {
    /// Spells out each vector register `v` as `{v.x, v.y, ...}`, which every instruction accepts.
    pub(super) fn expand_vectors(
        &mut self,
        operands: &'a [Operand<'a>],
    ) -> Lowered<Cow<'a, [Operand<'a>]>> {
        let mut expanded = Cow::Borrowed(operands);
        for (index, operand) in operands.iter().enumerate() {
            if let Operand::Name(name, 0) = *operand
                && let Some(Symbol::Vector { length, .. }) = self.symbols.find(name)?
            {
                let components = COMPONENTS[0].iter().take(length as usize);
                let elements = components.map(|component| Operand::Component(name, component));
                expanded.to_mut()[index] = Operand::List(elements.collect());
            }
        }
        Ok(expanded)
    }

    /// `None` if `name` is not a vector register that has this component.
    fn element_of(&mut self, name: &'a str, component: &str) -> Lowered<Option<Reg>> {
        let index = COMPONENTS.iter().find_map(|names| names.iter().position(|&n| n == component));
        Ok(match (self.symbols.find(name)?, index) {
            (Some(vector @ Symbol::Vector { .. }), Some(index)) => vector.registers().nth(index),
            _ => None,
        })
    }

    pub(super) fn source(&mut self, operand: &Operand<'a>, ty: Type) -> Lowered<Reg> {
        match *operand {
            Operand::Name(name, 0) => self.value_of(name),
            Operand::Name(name, offset) => {
                let base = self.value_of(name)?;
                Ok(self.compute(Alu::new(move |[a, ..]| a.wrapping_add(offset)), U64, &[base]))
            }
            Operand::Component(name, component)
                if let Some(register) = self.element_of(name, component)? =>
            {
                Ok(register)
            }
            Operand::Component(name, component) => match special_register(name, Some(component)) {
                Some(preset) => Ok(self.symbols.preset(preset)),
                None => Err(Refusal::UnsupportedPart(format!("`{name}.{component}`"))),
            },
            Operand::Not(name) => {
                let predicate = self.value_of(name)?;
                Ok(self.compute(Alu::moving(|[a, ..]| a ^ 1), Type::Pred, &[predicate]))
            }
            _ => match operand.literal(ty) {
                Some(bits) => Ok(self.symbols.constant(bits)),
                None => {
                    Err(Refusal::Malformed("has a list or address where it needs a value".into()))
                }
            },
        }
    }

    pub(super) fn sources(&mut self, operands: &[Operand<'a>], ty: Type) -> Lowered<Vec<Reg>> {
        operands.iter().map(|operand| self.source(operand, ty)).collect()
    }

    fn value_of(&mut self, name: &'a str) -> Lowered<Reg> {
        match (self.symbols.find(name)?, special_register(name, None)) {
            (Some(Symbol::Register(register) | Symbol::Variable { address: register, .. }), _) => {
                Ok(register)
            }
            (None, Some(preset)) => Ok(self.symbols.preset(preset)),
            (None, None) if let Some(offset) = reserved_offset(name) => {
                Ok(self.symbols.reserved_shared(offset))
            }
            (Some(Symbol::Vector { .. }), _) => {
                Err(Refusal::Malformed(format!("has the vector `{name}` where it needs a value")))
            }
            _ => Err(Refusal::UnsupportedPart(format!(
                "`{name}` as a value: it is not a declared register or variable"
            ))),
        }
    }

    pub(super) fn target(&mut self, operand: &Operand<'a>) -> Lowered<Reg> {
        match *operand {
            Operand::Name("_", 0) => Ok(self.symbols.new_register(U64)),
            Operand::Name(name, 0)
                if let Some(Symbol::Register(register)) = self.symbols.find(name)? =>
            {
                Ok(register)
            }
            Operand::Component(name, component)
                if let Some(register) = self.element_of(name, component)? =>
            {
                Ok(register)
            }
            _ => Err(Refusal::Malformed(
                "writes to something that is not a declared register".into(),
            )),
        }
    }

    /// The registers of `a`, `a|b` or `{a, b, ...}`.
    pub(super) fn targets(&mut self, operand: &Operand<'a>) -> Lowered<Vec<Reg>> {
        match *operand {
            Operand::Both(first, second) => {
                [first, second].iter().map(|name| self.target(&Operand::Name(name, 0))).collect()
            }
            _ => members(operand).iter().map(|member| self.target(member)).collect(),
        }
    }

    pub(super) fn guard_of(&mut self, operand: &Operand<'a>) -> Lowered<Guard> {
        match *operand {
            Operand::Name(name, 0) => Ok(Guard { predicate: self.value_of(name)?, negated: false }),
            Operand::Not(name) => Ok(Guard { predicate: self.value_of(name)?, negated: true }),
            _ => Err(Refusal::Malformed("has a guard that is not a predicate".into())),
        }
    }

    /// Emits a step that PTX folds into another instruction, and returns its result.
    pub(super) fn compute(&mut self, alu: Alu, ty: Type, sources: &[Reg]) -> Reg {
        let result = self.symbols.new_register(ty);
        let guard = self.guard.take();
        self.emit(Op::Alu(alu), [result], sources);
        self.guard = guard;
        result
    }
}
