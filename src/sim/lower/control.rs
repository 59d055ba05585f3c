//! Lowers branches, barriers and warp-level collectives.

use super::operands::{U32, exactly};
use super::symbols::Symbol;
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::alu::{self, Decoded};
use crate::sim::program::{Barrier, Collective, Op, Shuffle, Vote, ZERO};
use crate::sim::syntax::Operand;
use crate::sim::types::Type;

impl<'a> Lowerer<'a> {
    pub(super) fn branch(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take("uni");
        let &[Operand::Name(name, 0)] = operands else {
            return Err(Refusal::Malformed("needs a label".into()));
        };
        let Some(Symbol::Label(target)) = self.symbols.find(name)? else {
            return Err(Refusal::Malformed(format!("branches to `{name}`, which is not a label")));
        };
        self.emit(Op::Branch { target }, [], []);
        Ok(())
    }

    pub(super) fn leave(&mut self, modifiers: &mut Modifiers<'_>, returns: bool) -> Lowered {
        modifiers.take("uni");
        let call = self.calls.last().filter(|_| returns);
        self.emit(call.map_or(Op::Exit, |call| Op::Branch { target: call.return_label }), [], []);
        Ok(())
    }

    pub(super) fn barrier(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
        is_bar: bool,
    ) -> Lowered {
        if modifiers.take("warp") {
            let [mask] = exactly(operands)?;
            return self.collective(Collective::Sync, modifiers, None, &[(mask, U32)]);
        }
        modifiers.take("cta");
        let aligned = modifiers.take("aligned") || is_bar;
        let mode = modifiers.take_any(&["sync", "arrive", "red"]).ok_or(Refusal::Unsupported)?;
        let (reduce, targets, rest, predicate) = match (mode, operands) {
            ("red", [result, rest @ .., predicate]) => {
                modifiers.take_type();
                let vote =
                    match modifiers.take_any(&["and", "or", "popc"]).ok_or(Refusal::Unsupported)? {
                        "and" => Vote::All,
                        "or" => Vote::Any,
                        _ => Vote::Count,
                    };
                (Some(vote), vec![self.target(result)?], rest, self.source(predicate, Type::Pred)?)
            }
            _ => (None, Vec::new(), operands, ZERO),
        };
        let sources = match self.sources(rest, U32)?[..] {
            [number] => [number, ZERO, predicate],
            [number, threads] => [number, threads, predicate],
            _ => {
                return Err(Refusal::Malformed(
                    "takes a barrier number and an optional thread count".into(),
                ));
            }
        };
        self.emit(
            Op::Barrier(Barrier { waits: mode != "arrive", aligned, reduce }),
            targets,
            sources,
        );
        Ok(())
    }

    pub(super) fn shuffle(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let mode = match modifiers
            .take_any(&["up", "down", "bfly", "idx"])
            .filter(|_| modifiers.take("b32"))
        {
            Some("up") => Shuffle::Up,
            Some("down") => Shuffle::Down,
            Some("bfly") => Shuffle::Butterfly,
            Some(_) => Shuffle::Index,
            None => return Err(Refusal::Unsupported),
        };
        let [result, value, lane, clamp, mask] = operands else { return Err(Refusal::Unsupported) };
        self.collective(
            Collective::Shuffle(mode),
            modifiers,
            Some(result),
            &[mask, value, lane, clamp].map(|operand| (operand, U32)),
        )
    }

    pub(super) fn vote(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take_type();
        let vote = match modifiers
            .take_any(&["all", "any", "uni", "ballot"])
            .ok_or(Refusal::Unsupported)?
        {
            "all" => Vote::All,
            "any" => Vote::Any,
            "uni" => Vote::Uniform,
            _ => Vote::Ballot,
        };
        self.exchange(Collective::Vote(vote), Type::Pred, modifiers, operands)
    }

    pub(super) fn match_lanes(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let (mode, ty) = modifiers
            .take_any(&["all", "any"])
            .zip(modifiers.take_type())
            .ok_or(Refusal::Unsupported)?;
        self.exchange(Collective::Match { all: mode == "all", ty }, ty, modifiers, operands)
    }

    pub(super) fn reduce(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let (Decoded(combine, _), ty) =
            alu::decode_update(modifiers).ok_or(Refusal::Unsupported)?;
        self.exchange(Collective::Reduce(combine), ty, modifiers, operands)
    }

    pub(super) fn active_mask(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take("b32");
        let [result] = exactly(operands)?;
        let target = self.target(result)?;
        self.emit(Op::ActiveMask, [target], []);
        Ok(())
    }

    /// A collective whose operands are a result, one value and the member mask.
    fn exchange(
        &mut self,
        collective: Collective,
        ty: Type,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let [result, value, mask] = operands else { return Err(Refusal::Unsupported) };
        self.collective(collective, modifiers, Some(result), &[(mask, U32), (value, ty)])
    }

    fn collective(
        &mut self,
        collective: Collective,
        modifiers: &mut Modifiers<'_>,
        result: Option<&Operand<'a>>,
        operands: &[(&Operand<'a>, Type)],
    ) -> Lowered {
        if !modifiers.take("sync") {
            return Err(Refusal::Unsupported);
        }
        let targets = result.map(|result| self.targets(result)).transpose()?.unwrap_or_default();
        let sources = operands
            .iter()
            .map(|&(operand, ty)| self.source(operand, ty))
            .collect::<Lowered<Vec<_>>>()?;
        self.emit(Op::Collective(collective), targets, sources);
        Ok(())
    }
}
