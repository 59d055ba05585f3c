//! Verifies and times contenders on the CPU.

use std::time::Duration;

use super::results::Measured;
use super::rounds::{Pace, Run, Track};
use crate::linalg::Engine;
use crate::verify::Trial;
use crate::workload::CpuFixture;
use crate::{Contender, CpuRung, Error, Precision, Result, Shape, Workload};

/// The CPU skips a size at which one product would take longer than this.
const MAX_CPU_SECONDS: f64 = 60.0;

pub struct OnCpu {
    shape: Shape,
    precision: Precision,
    fixture: CpuFixture,
    operation: Option<Workload<'static>>,
}

impl OnCpu {
    pub fn new(shape: Shape, precision: Precision) -> Self {
        Self { shape, precision, fixture: CpuFixture::new(shape, precision), operation: None }
    }

    fn refuse_if_too_slow(&self, rung: CpuRung) -> Result<()> {
        let probe = rung.within_reach(Shape::cube(1024)?);
        let times_the_probe = self.shape.flops() as f64 / probe.flops() as f64;
        if times_the_probe <= 64.0 {
            return Ok(());
        }
        let seconds =
            times_the_probe * CpuFixture::new(probe, self.precision).time_rung(rung).as_secs_f64();
        if seconds <= MAX_CPU_SECONDS {
            return Ok(());
        }
        let message = format!(
            "one product would take this CPU about {seconds:.0} s, and the limit is \
             {MAX_CPU_SECONDS} s"
        );
        Err(Error::unavailable(message).with_help("choose a smaller size"))
    }
}

impl Track for OnCpu {
    /// Being verified has warmed it up.
    const PACE: Pace = Pace {
        warms_up: false,
        budget: Duration::from_secs(3),
        least_time: Duration::ZERO,
        most_runs: 0,
    };

    fn verify(&mut self, contender: Contender, trial: Trial) -> Result<Measured> {
        let is_first = trial == Trial::ALL[0];
        match contender {
            Contender::Cpu(rung, _) => {
                if is_first {
                    self.refuse_if_too_slow(rung)?;
                }
                self.fixture.verify_rung(rung, trial)?;
            }
            Contender::Operation { operation, precision, .. } if is_first => {
                let engine = Engine::cpu();
                self.operation =
                    Some(Workload::of_operation(engine, operation, precision, self.shape)?);
            }
            _ => {}
        }
        Ok(Measured::default())
    }

    fn time(&mut self, contender: Contender) -> Result<Run> {
        let time = match contender {
            Contender::Cpu(rung, _) => self.fixture.time_rung(rung),
            _ => self.operation.as_mut().expect("it has been verified").time_once()?,
        };
        Ok(Run { time, ..Run::default() })
    }
}
