//! Verifies contenders in the simulator, and counts their traffic.

use super::Task;
use super::results::Measured;
use super::user_product::UserProduct;
use crate::device::{Call, Simulator};
use crate::linalg::Engine;
use crate::types::Form;
use crate::verify::{Case, verify_batch};
use crate::workload::load::Loaded;
use crate::workload::{Contender, Workload};
use crate::{Error, Result, Shape};

/// Of m·n·k, with m and n rounded up to whole tiles. About 1000³.
const MAX_SIMULATED_VOLUME: u64 = 1 << 30;

pub fn can_simulate(shape: Shape) -> bool {
    can_simulate_batch(shape, 1)
}

pub fn can_simulate_batch(Shape { m, n, k }: Shape, batch: usize) -> bool {
    let area = m.next_multiple_of(128) as u64 * n.next_multiple_of(128) as u64;
    area.saturating_mul(k.max(64) as u64 * batch as u64) <= MAX_SIMULATED_VOLUME
}

pub fn run(contender: Contender, task: Task, form: Form) -> Result<Measured> {
    let (simulator, precision) = (Simulator::default(), contender.precision());
    let (whole, split) = contender.without_split();
    let shape = match task {
        Task::Verify { large } => {
            let loaded = Loaded::in_simulator(&simulator, whole)?;
            return loaded.verify_cases(&simulator, precision, large, form, &|| ());
        }
        Task::Measure { shape, .. } if can_simulate_batch(shape, form.batch) => shape,
        Task::Measure { shape, .. } => {
            let batch = if form.batch > 1 {
                format!("a batch of {} at ", form.batch)
            } else {
                String::new()
            };
            return Err(Error::usage(format!("{batch}{shape} is too large to simulate"))
                .with_help("the limit is about 1024x1024x1024; --predict takes larger sizes"));
        }
    };
    match contender {
        Contender::Operation { operation, .. } => {
            let engine = Engine::simulator();
            let mut workload = Workload::of_operation(engine.clone(), operation, precision, shape)?;
            // Verifying it is not part of the count.
            engine.take_counters();
            workload.time_once()?;
            Ok(Measured { simulated: engine.take_counters(), ..Measured::default() })
        }
        Contender::File(file) => {
            let checked = file.checked()?;
            let (simulator, code) = (Simulator::new(checked.card), checked.code());
            let start_counting = || _ = simulator.take_counters();
            UserProduct::verified(&simulator, &code, &checked.signature, shape, &start_counting)?;
            Ok(Measured { simulated: Some(simulator.take_counters()), ..Measured::default() })
        }
        _ => {
            let loaded = Loaded::in_simulator(&simulator, whole)?;
            // The last trial may have a shorter k, and the first may include `auto`'s own check.
            let (gemm, mut counts) = (loaded.with_split(split), Vec::new());
            verify_batch(Case::plain(shape), precision, form, |problems| {
                gemm.multiply_batch(&simulator, problems, form)
                    .inspect(|_| counts.push(simulator.take_counters()))
            })?;
            let (simulated, choice) =
                (counts.get(1).copied(), gemm.choice(Call::in_form(shape, precision, form)));
            Ok(loaded.describe(Measured { simulated, choice, ..Measured::default() }))
        }
    }
}
