//! The collectives that pass values between the lanes of a warp.

use super::core::Core;
use super::step::{Executed, Step};
use crate::sim::program::{Collective, Instruction, Op, Shuffle, Vote};
use crate::sim::sanitizer::Value;
use crate::sim::{WARP_SIZE, lanes_of, mask_where};

pub fn collective_of(instruction: &Instruction) -> &Collective {
    match &instruction.op {
        Op::Collective(collective) => collective,
        _ => unreachable!("only a collective instruction leaves a path at a collective"),
    }
}

/// Shuffles, votes, matches and reductions: every lane contributes a value and gets a result.
pub fn exchange(core: &mut Core<'_>, steps: &[Step<'_>], present: u32) -> Executed {
    if matches!(collective_of(steps[0].instruction), Collective::Shuffle(_)) {
        core.meter.counters(steps[0]).shuffles += 1;
    }
    let mut offered = [Value { bits: 0, poison: u16::MAX, origin: steps[0].pc }; WARP_SIZE];
    for &step in steps {
        let sources = &step.instruction.sources;
        sources[2..].iter().try_for_each(|&source| {
            core.require_defined(step, source, "the source lane of this shuffle")
        })?;
        lanes_of(step.lanes)
            .for_each(|lane| offered[lane] = core.warps[step.warp].registers.get(sources[1], lane));
    }
    let tainted = lanes_of(present).map(|lane| offered[lane]).find(|value| value.poison != 0);
    let from_all = |bits: u64| Value {
        bits: bits.into(),
        ..tainted.map_or(Value::default(), |value| Value { poison: u16::MAX, ..value })
    };
    let ballot = present & mask_where(|lane| offered[lane].bits & 1 == 1);

    let mut lanes_read = 0_u32;
    for step in steps {
        let (registers, sources) =
            (&mut core.warps[step.warp].registers, &step.instruction.sources);
        let collective = collective_of(step.instruction);
        let reduced = match collective {
            Collective::Reduce(combine) => lanes_of(present)
                .map(|lane| offered[lane].bits as u64)
                .reduce(|a, b| combine.run_one([a, b, 0, 0])),
            _ => None,
        };
        for lane in lanes_of(step.lanes) {
            let results = match *collective {
                Collective::Shuffle(mode) => {
                    let [operand, packed] = [2, 3].map(|at| registers.row(sources[at])[lane]);
                    let source = shuffle_source(mode, lane, operand, packed);
                    lanes_read |= 1 << source.unwrap_or(lane);
                    [offered[source.unwrap_or(lane)], Value::defined(source.is_some().into())]
                }
                Collective::Vote(Vote::All) => [from_all((ballot == present).into()); 2],
                Collective::Vote(Vote::Any) => [from_all((ballot != 0).into()); 2],
                Collective::Vote(Vote::Uniform) => {
                    [from_all((ballot == 0 || ballot == present).into()); 2]
                }
                Collective::Vote(_) => [from_all(ballot.into()); 2],
                Collective::Match { all, ty } => {
                    let alike = present
                        & mask_where(|other| {
                            (offered[other].bits ^ offered[lane].bits) as u64 & ty.mask() == 0
                        });
                    [
                        from_all(if all && alike != present { 0 } else { alike.into() }),
                        from_all((alike == present).into()),
                    ]
                }
                Collective::Elect => {
                    let leader = present.trailing_zeros();
                    [from_all(leader.into()), from_all((lane == leader as usize).into())]
                }
                _ => [from_all(reduced.unwrap_or(0)); 2],
            };
            step.instruction
                .targets
                .iter()
                .zip(results)
                .for_each(|(&target, result)| registers.set(target, lane, result));
        }
    }
    // PTX does not promise this, but cooperative groups rely on it: one lane acquires a flag
    // and broadcasts it, and the others then read what the flag guards.
    if lanes_read.is_power_of_two() {
        core.order.forward_clock(steps[0].warp, lanes_read.ilog2() as usize, present);
    }
    Ok(())
}

/// The lane that `lane` reads, if that is within its segment of the warp.
fn shuffle_source(mode: Shuffle, lane: usize, operand: u64, packed: u64) -> Option<usize> {
    let field = |bits: u64| (bits % WARP_SIZE as u64) as usize;
    let (operand, segment_mask) = (field(operand), field(packed >> 8));
    let first = lane & segment_mask;
    let limit = first | field(packed) & !segment_mask;
    match mode {
        Shuffle::Up => lane.checked_sub(operand).filter(|&source| source >= limit),
        Shuffle::Down => Some(lane + operand).filter(|&source| source <= limit),
        Shuffle::Butterfly => Some(lane ^ operand).filter(|&source| source <= limit),
        Shuffle::Index => Some(first | operand & !segment_mask).filter(|&source| source <= limit),
    }
}
