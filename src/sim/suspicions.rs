//! What a correct kernel may have, but what explains a wrong result if there is one.

use super::alu::Formula;
use super::dataflow::Dataflow;
use super::finding::{Finding, FindingKind, Related};
use super::program::{Access, Collective, Instruction, Op, Preset, Program, Reg, Space};
use super::types::Type;

/// A smaller local array that `threadIdx` indexes is more likely to be a thread's own.
const MIN_TILE_BYTES: u64 = 128;
/// Limits the search for a sum in a huge kernel.
const MAX_ROUNDINGS: usize = 1 << 10;

pub const SAME_ADDRESS_HELP: &str = "every extern __shared__ array starts at the same address, so declare one and make the others pointers into it, as in `float* b = a + size_of_a;`";
pub const UNSHARED_TILE_HELP: &str = "each thread has its own copy of a local array, so declare the array __shared__ if threads pass data through it";

impl Finding {
    /// The text of a note about one of [`Program::suspicions`].
    pub fn as_possible_cause(&self) -> String {
        format!("{}. If that is why the result is wrong: {}", self.message, self.help)
    }
}

impl Program {
    /// Show these only once the result is known to be wrong.
    pub fn suspicions(&self) -> Vec<Finding> {
        let flow = self.dataflow();
        let all = [self.overlapping_arrays(&flow), self.unshared_tile(&flow), self.half_sum(&flow)];
        all.into_iter().flatten().collect()
    }

    fn suspicion(&self, at: &Instruction, message: String, help: &'static str) -> Finding {
        let line = Some(self.line_of(at).clone());
        Finding { line, ..Finding::new(FindingKind::WrongResult, message, help) }
    }

    /// The name of the one `extern __shared__` array that an instruction accesses.
    pub(super) fn dynamic_array_of(&self, at: &Instruction, flow: &Dataflow<'_>) -> Option<&str> {
        let inputs = flow.inputs(at.addresses().next()?.1);
        let mut arrays = self.dynamic_arrays.iter().filter(|(_, start)| inputs.contains(start));
        arrays.next().filter(|_| arrays.next().is_none()).map(|(name, _)| &name[..])
    }

    fn overlapping_arrays(&self, flow: &Dataflow<'_>) -> Option<Finding> {
        self.dynamic_arrays.get(1)?;
        let writes = |each: &&Instruction| {
            matches!(each.op, Op::LoadBulk(_)) || each.accesses().any(|(.., writes)| writes)
        };
        let stores = self.instructions.iter().filter(writes);
        let mut stores = stores.filter_map(|at| Some((at, self.dynamic_array_of(at, flow)?)));
        let (earlier, first) = stores.next()?;
        let (later, second) = stores.find(|&(_, name)| name != first)?;
        let message = format!(
            "the extern __shared__ arrays {first} and {second} start at the same address, and both are written"
        );
        let related = Related {
            line: self.line_of(earlier).clone(),
            message: format!("{first} is written here"),
        };
        Some(Finding {
            related: Some(related),
            ..self.suspicion(later, message, SAME_ADDRESS_HELP)
        })
    }

    /// A store to a local array at an index from `threadIdx`, if a barrier lies between it and
    /// `load`, which reads local memory.
    pub(super) fn tile_store_before(
        &self,
        load: &Instruction,
        flow: &Dataflow<'_>,
    ) -> Option<&Instruction> {
        let Op::Load(Access { space: Space::Local, .. }) = load.op else { return None };
        let is_barrier = |each: &&Instruction| {
            matches!(each.op, Op::Barrier(_) | Op::Collective(Collective::Sync))
                && each.rank < load.rank
        };
        let barrier = self.instructions.iter().filter(is_barrier).map(|each| each.rank).max()?;
        self.instructions.iter().find(|each| {
            matches!(each.op, Op::Store(Access { space: Space::Local, .. }))
                && each.rank < barrier
                && self
                    .presets_of(flow.inputs(each.sources[0]))
                    .any(|preset| matches!(preset, Preset::Thread(_) | Preset::Lane))
        })
    }

    fn unshared_tile(&self, flow: &Dataflow<'_>) -> Option<Finding> {
        self.local.all.iter().find(|array| array.bytes >= MIN_TILE_BYTES)?;
        let loads = self.instructions.iter().filter(|each| {
            matches!(each.op, Op::Load(Access { space: Space::Local, .. }))
                && self.registers[each.sources[0] as usize].preset.is_none()
        });
        let store = self.tile_store_before(loads.max_by_key(|load| load.rank)?, flow)?;
        let message = "this array is indexed by threadIdx and read after a barrier, but it is not __shared__, so no thread sees what another wrote";
        Some(self.suspicion(store, message.to_owned(), UNSHARED_TILE_HELP))
    }

    fn half_sum(&self, flow: &Dataflow<'_>) -> Option<Finding> {
        let loops: Vec<_> = (self.instructions.iter())
            .filter_map(|each| match each.op {
                Op::Branch { target } => Some(self.instructions[target as usize].rank..=each.rank),
                _ => None,
            })
            .filter(|ranks| !ranks.is_empty())
            .collect();
        let is_in_loop = |at: &Instruction| loops.iter().any(|ranks| ranks.contains(&at.rank));
        let roundings = self.instructions.iter().filter_map(|at| Some((at, rounds_to(at)?)));
        let (at, ty) = roundings
            .filter(|(at, _)| matches!(at.op, Op::Atomic(..)) || is_in_loop(at))
            .take(MAX_ROUNDINGS)
            .find(|(at, _)| self.accumulates(at, flow))?;
        let (name, limit) = if ty == Type::F16 { ("half", 2048) } else { ("bf16", 256) };
        let message =
            format!("this sum is accumulated in {name}, in which {limit} + 1 rounds to {limit}");
        Some(self.suspicion(
            at,
            message,
            "keep the accumulator in float, and convert it once at the end",
        ))
    }

    /// Whether a sum carries the result of `rounding` back to it.
    fn accumulates(&self, rounding: &Instruction, flow: &Dataflow<'_>) -> bool {
        if matches!(rounding.op, Op::Atomic(..) | Op::Collective(Collective::WgmmaMmaAsync(_))) {
            return true;
        }
        let behind = |from: &Instruction| {
            flow.slice(self.addends(from, flow).to_vec(), |writer| self.addends(writer, flow))
        };
        let leads_back = |from: &Instruction| {
            behind(from).iter().any(|register| rounding.targets.contains(register))
        };
        leads_back(rounding)
            && (behind(rounding).into_iter().flat_map(|register| flow.writers(register)))
                .any(|writer| is_sum(writer) && leads_back(writer))
    }

    /// The sources that reach an instruction's result without being scaled.
    fn addends<'a>(&self, instruction: &'a Instruction, flow: &Dataflow<'_>) -> &'a [Reg] {
        let sources = &instruction.sources[..];
        let is_constant = |&register: &Reg| {
            flow.writers(register).all(|writer| {
                matches!(writer.formula(), Some((Formula::Copy, _)))
                    && self.registers[writer.sources[0] as usize].preset.is_some()
            })
        };
        match (&instruction.op, instruction.formula()) {
            // Before sm_90, a sum in bf16 is `a * 1 + b`.
            (_, Some((Formula::MultiplyAdd, Type::Bf16 | Type::Bf16x2)))
                if sources.len() == 3 && is_constant(&sources[1]) =>
            {
                sources
            }
            (_, Some((Formula::MultiplyAdd, _))) => &sources[2..],
            (_, Some((Formula::Convert { .. }, _))) => sources,
            (Op::Alu(alu), _) if alu.moves_bits || is_sum(instruction) => sources,
            (Op::Collective(Collective::Multiply(fragments)), _) => {
                &sources[sources.len() - fragments[2].registers..]
            }
            // A compare-and-swap loop gets back what it, or another like it, has stored.
            (Op::Atomic(..), _) => sources.get(2..).unwrap_or_default(),
            _ => &[],
        }
    }
}

fn is_sum(instruction: &Instruction) -> bool {
    match instruction.formula() {
        Some((Formula::Add | Formula::Subtract, ty)) => ty.is_float(),
        Some((Formula::MultiplyAdd, ty)) => ty.is_float() && instruction.sources.len() == 3,
        _ => matches!(instruction.op, Op::Collective(Collective::Multiply(_))),
    }
}

/// `F16` or `Bf16`, if the instruction adds in that type or converts to it.
fn rounds_to(instruction: &Instruction) -> Option<Type> {
    let ty = match (&instruction.op, instruction.formula()) {
        (Op::Atomic(_, update), _) => update.flops?.0,
        (Op::Collective(Collective::Multiply(fragments)), _) => fragments[3].element,
        (Op::Collective(Collective::WgmmaMmaAsync(wgmma)), _) => wgmma.accumulator.element,
        (_, Some((Formula::Convert { to }, _))) => to,
        (_, Some((_, ty))) if is_sum(instruction) => ty,
        _ => return None,
    };
    Some(ty.half().unwrap_or(ty)).filter(|ty| matches!(ty, Type::F16 | Type::Bf16))
}
