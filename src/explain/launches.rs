//! Profiles a product as the launcher would run it, with split-K's reduction.

use super::{Profile, profile};
use crate::card::Card;
use crate::device::{Call, Device, Launcher, Simulator};
use crate::kernel::reduction_for;
use crate::sim::Options;
use crate::user_kernel::{Bound, Subject};
use crate::{Error, ErrorKind, Kernel, Result, Shape};

/// The counts are those of the first launch, and the predicted time is that of all.
pub fn profile_launches(kernel: &Kernel, splits: u32, shape: Shape, card: Card) -> Result<Profile> {
    let (dry_run, precision) = (Simulator::dry_run(card), kernel.precision());
    let (output, [a_bytes, b_bytes, c_bytes]) =
        (precision.accumulator(), shape.bytes_of_each(precision));
    let a = dry_run.allocate("A", a_bytes as usize)?;
    let b = dry_run.allocate("B", b_bytes as usize)?;
    let c = dry_run.allocate("C", c_bytes as usize)?;
    let [a, b, c] = [
        (Simulator::address(&a), precision.aligned(shape.k)),
        (Simulator::address(&b), precision.aligned(shape.n)),
        (Simulator::address(&c), output.aligned(shape.n)),
    ];
    let call = Call { shape, precision, alpha: 1.0, beta: 0.0, a, b, c, epilogue: None };
    let launcher = Launcher::load(&dry_run, kernel)?;
    launcher.enqueue_split_k(&dry_run, call, splits)?;
    let (launches, memory) = dry_run.into_launches();

    let (mut bound, mut whole) = (Bound::default(), None::<Profile>);
    (bound.memory, bound.input_bytes, bound.output_bytes) = (memory, a_bytes + b_bytes, c_bytes);
    for (launch, arguments) in launches {
        let is_reduction = whole.as_ref().is_some_and(|first| first.launch.grid.0[2] > 1);
        let own = if is_reduction { reduction_for(output) } else { kernel };
        let subject = Subject::from_rung(own, &card)?;
        let is_persistent = subject.declared.is_some_and(|(tiling, _)| tiling.persistent);
        let options = Options { card, is_persistent, ..Options::default() };
        bound.values = arguments;
        let part = profile(&subject, launch, &mut bound, Some((shape, Vec::new())), &options)?
            .map_err(|findings| {
                Error::new(ErrorKind::Fault, format!("{}: {}", own.name(), findings[0]))
            })?;
        match &mut whole {
            Some(first) => first.prediction.append(&part.prediction),
            None => whole = Some(part),
        }
    }
    whole.ok_or_else(|| Error::new(ErrorKind::Usage, "an empty product has no launch"))
}
