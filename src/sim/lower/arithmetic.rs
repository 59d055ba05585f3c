//! Lowers instructions that only compute. What has several results becomes several steps.

use super::operands::{exactly, members};
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::alu::{self, Alu, Decoded, MAX_SOURCES};
use crate::sim::program::{Op, Reg, ZERO};
use crate::sim::syntax::Operand;
use crate::sim::types::Type;

impl<'a> Lowerer<'a> {
    pub(super) fn arithmetic(
        &mut self,
        opcode: &str,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let (carries_in, carries_out) =
            (["addc", "subc", "madc"].contains(&opcode), modifiers.take("cc"));
        if carries_in || carries_out {
            return self.extended_precision(opcode, modifiers, operands, carries_in, carries_out);
        }
        let combine =
            (opcode == "setp").then(|| modifiers.take_any(&["and", "or", "xor"])).flatten();
        let Decoded(alu, mut types) = alu::decode(opcode, modifiers).ok_or(Refusal::Unsupported)?;
        if !modifiers.is_empty() {
            return Err(Refusal::Unsupported);
        }
        types.extend(combine.map(|_| Type::Pred));
        let (targets, sources) = self.typed_operands(operands, &types)?;
        match (&targets[..], combine) {
            (&[_], None) => self.emit(Op::Alu(alu), targets, sources),
            // `setp p|q` gives q the opposite comparison.
            ([_] | [_, _], _) if opcode == "setp" => {
                let holds = self.compute(alu, Type::Pred, &sources[..2]);
                let other = self.compute(
                    Alu::copy(),
                    Type::Pred,
                    &[sources.get(2).copied().unwrap_or(ZERO)],
                );
                for (flip, target) in (0..).zip(targets) {
                    let alu = match combine {
                        Some("and") => Alu::moving(move |[a, b, ..]| (a ^ flip) & b),
                        Some("xor") => Alu::moving(move |[a, b, ..]| a ^ flip ^ b),
                        _ => Alu::moving(move |[a, b, ..]| a ^ flip | b),
                    };
                    self.emit(Op::Alu(alu), [target], [holds, other]);
                }
            }
            _ => return Err(Refusal::Unsupported),
        }
        Ok(())
    }

    fn typed_operands(
        &mut self,
        operands: &[Operand<'a>],
        types: &[Type],
    ) -> Lowered<(Vec<Reg>, Vec<Reg>)> {
        if operands.len() != types.len() + 1 {
            return Err(Refusal::Malformed(format!(
                "takes {} operands, not {}",
                types.len() + 1,
                operands.len()
            )));
        }
        let sources = operands[1..]
            .iter()
            .zip(types)
            .map(|(operand, &ty)| self.source(operand, ty))
            .collect::<Lowered<_>>()?;
        Ok((self.targets(&operands[0])?, sources))
    }

    fn extended_precision(
        &mut self,
        opcode: &str,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
        carries_in: bool,
        carries_out: bool,
    ) -> Lowered {
        let known = ["add", "sub", "mad"].contains(&opcode.trim_end_matches('c'));
        let (Decoded(sum, types), carry) =
            alu::with_carry(opcode, modifiers).filter(|_| known).ok_or(Refusal::Unsupported)?;
        let (_, mut sources) = self.typed_operands(operands, &types)?;
        sources.resize(MAX_SOURCES - 1, ZERO);
        sources.push(match carries_in {
            true => self.symbols.carry,
            false => self.symbols.constant((opcode == "sub").into()),
        });
        // The sum may overwrite one of its own sources, so the carry is worked out first.
        let carry = self.compute(carry, Type::Pred, &sources);
        let target = self.target(&operands[0])?;
        self.emit(Op::Alu(sum), [target], sources);
        if carries_out {
            self.emit(Op::Alu(Alu::copy()), [self.symbols.carry], [carry]);
        }
        Ok(())
    }

    pub(super) fn copy(
        &mut self,
        targets: impl IntoIterator<Item = Reg>,
        sources: impl IntoIterator<Item = Reg>,
    ) {
        for (target, source) in targets.into_iter().zip(sources) {
            self.emit(Op::Alu(Alu::copy()), [target], [source]);
        }
    }

    /// `mov`, which also copies vectors, packs `{a, b}` into one register and unpacks it again.
    pub(super) fn mov(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let ty = modifiers.take_type().ok_or(Refusal::Unsupported)?;
        let [target, source] = exactly(operands)?;
        let (targets, sources) = (self.targets(target)?, self.sources(members(source), ty)?);
        if let Some(vector) = modifiers.take_any(&["v2", "v4", "v8"]) {
            if vector[1..].parse() != Ok(targets.len()) || sources.len() != targets.len() {
                return Err(Refusal::Malformed(
                    "needs two vector operands of the length that its modifier specifies".into(),
                ));
            }
            // A target may be a later source.
            let saved: Vec<_> =
                sources.iter().map(|&source| self.compute(Alu::copy(), ty, &[source])).collect();
            self.copy(targets, saved);
            return Ok(());
        }
        match (targets.len() as u32, sources.len() as u32) {
            (1, 1) => self.emit(Op::Alu(Alu::copy()), targets, sources),
            (1, parts @ (2 | 4)) => {
                let bits = ty.bits() / parts;
                let pack = move |parts: [u64; 4]| {
                    parts
                        .iter()
                        .rev()
                        .fold(0, |packed, part| packed << bits | part & ((1 << bits) - 1))
                };
                self.emit(Op::Alu(Alu::moving(pack)), targets, sources);
            }
            (parts @ (2 | 4), 1) => {
                for (part, target) in (0..).zip(targets) {
                    let shift = ty.bits() / parts * part;
                    self.emit(
                        Op::Alu(Alu::moving(move |[a, ..]| a >> shift)),
                        [target],
                        &sources[..],
                    );
                }
            }
            _ => return Err(Refusal::Unsupported),
        }
        Ok(())
    }
}
