//! Verifies contenders in the simulator, and counts their traffic.

use super::load::Loaded;
use super::results::Measured;
use super::verification::verify_cases;
use super::{Contender, Operation, Task, Workload};
use crate::device::Simulator;
use crate::linalg::Engine;
use crate::verify::{Case, verify};
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// Of m·n·k, with m and n rounded up to whole tiles. About 1000³.
const MAX_SIMULATED_VOLUME: u64 = 1 << 30;

pub fn run(contender: Contender, task: Task) -> Result<Measured> {
    let (simulator, precision) = (Simulator::default(), contender.precision());
    let Loaded { gemm, toolkit } = Loaded::in_simulator(&simulator, contender)?;
    let measured = match task {
        Task::Verify { large } => {
            verify_cases(large, precision, |problem| gemm.multiply(&simulator, problem))?
        }
        Task::Measure { shape: shape @ Shape { m, n, k }, .. } => {
            if (m.next_multiple_of(128) as u64 * n.next_multiple_of(128) as u64)
                .saturating_mul(k.max(64) as u64)
                > MAX_SIMULATED_VOLUME
            {
                return Err(Error::new(
                    ErrorKind::Usage,
                    format!("{shape} is too large to simulate"),
                )
                .with_help("the limit is about 1024x1024x1024"));
            }
            // The last trial may have a shorter k, and the first may include `auto`'s own check.
            let mut counts = Vec::new();
            verify(Case::plain(shape), precision, |problem| {
                gemm.multiply(&simulator, problem)
                    .inspect(|_| counts.push(simulator.take_counters()))
            })?;
            Measured {
                simulated: counts.get(1).copied(),
                choice: gemm.choice(shape),
                ..Measured::default()
            }
        }
    };
    Ok(Measured { toolkit: Some(toolkit), warnings: gemm.take_warnings(), ..measured })
}

pub fn operate(operation: Operation, precision: Precision, shape: Shape) -> Result<Measured> {
    let engine = Engine::simulator();
    let mut workload = Workload::of_operation(engine.clone(), operation, precision, shape)?;
    // Verifying it is not part of the count.
    engine.take_counters();
    workload.time_once()?;
    Ok(Measured { simulated: engine.take_counters(), ..Measured::default() })
}
