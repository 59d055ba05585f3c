//! Profiles a product as a launcher or `auto` would run it, with the launches before and after it.

use super::{Profile, profile};
use crate::device::{Call, Device, Gemm, Simulator};
use crate::kernel::{helpers, products};
use crate::sim::Options;
use crate::tool::user_kernel::{Bound, Subject};
use crate::types::Operand;
use crate::{Error, ErrorKind, Kernel, Result, Shape};

/// A persistent block of emulated f32 needs most of these at 8192³.
const MAX_STEPS: u32 = 1 << 27;

/// The profile of each launch of `call`, whose addresses do not matter, and which of them is
/// `kernel`'s. `gemm` has been loaded on `dry_run`.
pub fn profile_each_launch(
    dry_run: Simulator,
    gemm: &dyn Gemm<Simulator>,
    kernel: &Kernel,
    call: Call,
) -> Result<(Vec<Profile>, usize)> {
    let card = dry_run.card();
    let [a_bytes, b_bytes, c_bytes] = call.stored_bytes();
    let place = |name, operand: Operand, bytes| {
        dry_run
            .allocate(name, bytes)
            .map(|buffer| Operand { address: Simulator::address(&buffer), ..operand })
    };
    let (a, b, c) =
        (place("A", call.a, a_bytes)?, place("B", call.b, b_bytes)?, place("C", call.c, c_bytes)?);
    gemm.enqueue(&dry_run, Call { a, b, c, ..call })?;
    let (launches, memory) = dry_run.into_launches();

    let own = launches.iter().position(|launch| launch.kernel == kernel.name());
    let own = own.ok_or_else(|| Error::usage("an empty product has no launch"))?;
    let mut bound = Bound::default();
    (bound.memory, bound.input_bytes, bound.output_bytes) =
        (memory, (a_bytes + b_bytes) as u64, c_bytes as u64);
    let stacked = Shape { m: call.batch * call.shape.m, ..call.shape };
    let profiles = launches.into_iter().map(|skipped| {
        // A rebuilt kernel is in no table.
        let known = helpers().chain(products()).find(|other| other.name() == skipped.kernel);
        let kernel = known.unwrap_or(kernel);
        let subject = Subject::from_rung(kernel, &card)?;
        let is_persistent = subject.declared.is_some_and(|(tiling, _)| tiling.persistent);
        let options = Options { card, is_persistent, max_steps: MAX_STEPS, ..Options::default() };
        bound.values = skipped.arguments;
        profile(&subject, skipped.launch, &mut bound, Some((stacked, Vec::new())), &options)?
            .map_err(|findings| {
                Error::new(ErrorKind::Fault, format!("{}: {}", kernel.name(), findings[0]))
            })
    });
    Ok((profiles.collect::<Result<_>>()?, own))
}

/// The counts are those of `kernel`'s launch, and the predicted time is that of all.
pub fn profile_launches(
    dry_run: Simulator,
    gemm: &dyn Gemm<Simulator>,
    kernel: &Kernel,
    call: Call,
) -> Result<Profile> {
    let (mut others, own) = profile_each_launch(dry_run, gemm, kernel, call)?;
    let mut whole = others.remove(own);
    others.iter().for_each(|other| whole.prediction.append(&other.prediction));
    Ok(whole)
}
