//! Verifies and times contenders on the CPU.

use std::time::Duration;

use super::results::Measured;
use super::verification::verify_cases;
use super::{Operation, Task, Timing, Workload};
use crate::linalg::Engine;
use crate::{CpuRung, Error, ErrorKind, Precision, Result, Shape};

const BUDGET: Duration = Duration::from_secs(3);
/// The CPU skips a size at which one product would take longer than this.
const MAX_CPU_SECONDS: f64 = 60.0;

pub fn run(rung: CpuRung, precision: Precision, task: Task) -> Result<Measured> {
    let (shape, iterations) = match task {
        Task::Verify { large } => {
            return verify_cases(large, precision, |problem| Ok(rung.multiply(problem)));
        }
        Task::Measure { shape, iterations } => (shape, iterations),
    };
    let probe = rung.within_reach(Shape::cube(1024)?);
    if shape.flops() > 64 * probe.flops() {
        let seconds = Workload::on_cpu(rung, precision, probe)?.time_once()?.as_secs_f64()
            * shape.flops() as f64
            / probe.flops() as f64;
        if seconds > MAX_CPU_SECONDS {
            let message = format!(
                "one product would take this CPU about {seconds:.0} s, and the limit is \
                 {MAX_CPU_SECONDS} s"
            );
            return Err(
                Error::new(ErrorKind::Unavailable, message).with_help("choose a smaller size")
            );
        }
    }
    time(Workload::on_cpu(rung, precision, shape)?, iterations)
}

pub fn operate(
    operation: Operation,
    precision: Precision,
    shape: Shape,
    iterations: u32,
) -> Result<Measured> {
    time(Workload::of_operation(Engine::cpu(), operation, precision, shape)?, iterations)
}

fn time(mut workload: Workload<'_>, iterations: u32) -> Result<Measured> {
    let timing = Timing::measure(iterations, BUDGET, || workload.time_once())?;
    Ok(Measured { timing: Some(timing), ..Measured::default() })
}
