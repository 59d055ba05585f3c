//! Lowers `mbarrier`, `wgmma`, `elect` and `setmaxnreg`.

use super::memory::take_space;
use super::operands::{U32, U64, exactly, members};
use super::tensor::{MmaShape, Role};
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::program::{Collective, LeftOperand, MbarrierOp, Op, SharedOperand, Wgmma, ZERO};
use crate::sim::syntax::Operand;
use crate::sim::types::Type;

impl<'a> Lowerer<'a> {
    pub(super) fn mbarrier(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let space = take_space(modifiers);
        modifiers.take("b64");
        modifiers.take_any(&["cta", "cluster"]);
        let name = modifiers.take_any(&["init", "inval", "arrive", "test_wait", "try_wait"]);
        let (expects, by_parity) = (modifiers.take("expect_tx"), modifiers.take("parity"));
        // Only each operation's default memory ordering is modelled.
        modifiers.take(match name {
            Some("arrive") => "release",
            Some(_) => "acquire",
            None => "relaxed",
        });

        let one = Operand::Integer(1);
        let (op, result, address, operand) = match (name, expects, operands) {
            (Some("init"), false, [address, count]) => {
                (MbarrierOp::Initialize, None, address, count)
            }
            (Some("inval"), false, [address]) => (MbarrierOp::Invalidate, None, address, &one),
            (None, true, [address, bytes]) => (MbarrierOp::Expect, None, address, bytes),
            (Some("arrive"), true, [token, address, bytes]) => {
                (MbarrierOp::ArriveAndExpect, Some(token), address, bytes)
            }
            (Some("arrive"), false, [token, address, count @ ..]) if count.len() < 2 => {
                (MbarrierOp::Arrive, Some(token), address, count.first().unwrap_or(&one))
            }
            // An optional last operand is a time limit.
            (
                Some("test_wait" | "try_wait"),
                false,
                [complete, address, phase] | [complete, address, phase, _],
            ) => {
                let call_site = self.lines.call_site(self.ptx_line);
                (MbarrierOp::Test { by_parity, call_site }, Some(complete), address, phase)
            }
            _ => return Err(Refusal::Unsupported),
        };
        let targets =
            result.map(|result| self.target(result)).into_iter().collect::<Lowered<Vec<_>>>()?;
        let (base, access) = self.address(address, space, U64, 8)?;
        let operand = self.source(operand, U64)?;
        self.emit(Op::Mbarrier(access, op), targets, [base, operand]);
        Ok(())
    }

    /// `cp.async.mbarrier.arrive`
    pub(super) fn arrive_after_copies(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        if !modifiers.take("arrive") || !modifiers.take("b64") {
            return Err(Refusal::Unsupported);
        }
        let [address] = exactly(operands)?;
        let (base, barrier) = self.address(address, take_space(modifiers), U64, 8)?;
        self.emit(Op::ArriveAfterCopies { barrier, expected: modifiers.take("noinc") }, [], [base]);
        Ok(())
    }

    pub(super) fn set_register_count(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take_any(&["inc", "dec"]).ok_or(Refusal::Unsupported)?;
        if !["sync", "aligned", "u32"].iter().all(|name| modifiers.take(name)) {
            return Err(Refusal::Unsupported);
        }
        match *operands {
            [Operand::Integer(count @ 24..=256)] if count.is_multiple_of(8) => {
                self.emit(Op::SetRegisterCount(count as u32), [], []);
                Ok(())
            }
            _ => Err(Refusal::Malformed(
                "needs a register count that is a multiple of 8 from 24 to 256".into(),
            )),
        }
    }

    pub(super) fn wgmma(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        if !modifiers.take("sync") || !modifiers.take("aligned") {
            return Err(Refusal::Unsupported);
        }
        let whole_warp = self.whole_warp();
        match (modifiers.take_any(&["fence", "commit_group", "wait_group", "mma_async"]), operands)
        {
            (Some("fence"), []) => {
                self.emit(Op::Collective(Collective::WgmmaFence), [], [whole_warp])
            }
            (Some("commit_group"), []) => {
                self.emit(Op::Collective(Collective::WgmmaCommitGroup), [], [whole_warp])
            }
            (Some("wait_group"), &[Operand::Integer(pending @ 0..1024)]) => {
                self.emit(Op::WgmmaWaitGroup(pending as u32), [], [])
            }
            (Some("mma_async"), _) => self.wgmma_mma_async(modifiers, operands)?,
            _ => return Err(Refusal::Unsupported),
        }
        Ok(())
    }

    fn wgmma_mma_async(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let size = modifiers.take_with(|name| {
            let (n, k) = name.strip_prefix("m64n")?.split_once('k')?;
            n.parse::<usize>().ok().zip(k.parse::<usize>().ok())
        });
        let types: Vec<_> = std::iter::from_fn(|| modifiers.take_type()).collect();
        let (
            Some((n @ 8..=256, k)),
            &[accumulator, element @ (Type::F16 | Type::Bf16 | Type::Tf32), same],
        ) = (size, &types[..])
        else {
            return Err(Refusal::Unsupported);
        };
        let [acc, a, b, accumulates, options @ ..] = operands else {
            return Err(Refusal::Unsupported);
        };
        let in_registers = matches!(a, Operand::List(_));
        // Two signs, then for each 16-bit operand in shared memory whether it is transposed.
        let transposable = if element == Type::Tf32 { 0 } else { 2 - usize::from(in_registers) };
        let options: Vec<_> =
            options.iter().map(|option| option.literal(U64).map(|bits| bits as i32)).collect();
        let &[Some(a_sign @ (1 | -1)), Some(b_sign @ (1 | -1)), ref transposed @ ..] = &options[..]
        else {
            return Err(Refusal::Unsupported);
        };
        if !n.is_multiple_of(8)
            || k != 32 / element.bytes()
            || same != element
            || transposed.len() != transposable
        {
            return Err(Refusal::Unsupported);
        }

        let shape = MmaShape { m: 16, n, k };
        let shared = |transposed: Option<&Option<i32>>| SharedOperand {
            element,
            along_k: transposed != Some(&Some(1)),
        };
        let targets = self.targets(acc)?;
        let wgmma = Wgmma {
            a: match in_registers {
                true => LeftOperand::Registers(shape.mma_fragment(
                    Role::A,
                    element,
                    members(a).len(),
                )?),
                false => LeftOperand::Shared(shared(transposed.first())),
            },
            b: shared(transposed.last()),
            accumulator: shape.mma_fragment(Role::Accumulator, accumulator, targets.len())?,
            negated: a_sign != b_sign,
        };
        let mut sources =
            vec![self.whole_warp(), self.source(accumulates, Type::Pred)?, self.source(b, U64)?];
        sources.extend(self.sources(members(a), U64)?);
        // Its layout takes as much memory as this many ordinary instructions.
        self.statements += targets.len() as u64;
        self.emit(Op::Collective(Collective::WgmmaMmaAsync(Box::new(wgmma))), targets, sources);
        Ok(())
    }

    pub(super) fn elect(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let ([result @ Operand::Both(..), mask], true) = (operands, modifiers.take("sync")) else {
            return Err(Refusal::Unsupported);
        };
        let (targets, mask) = (self.targets(result)?, self.source(mask, U32)?);
        self.emit(Op::Collective(Collective::Elect), targets, [mask, ZERO]);
        Ok(())
    }
}
