//! Verifies and times contenders on the CPU.

use std::time::{Duration, Instant};

use super::host_memory::check_host_fit;
use super::results::Measured;
use super::rounds::{Pace, Run, Track};
use super::{Contender, Workload};
use crate::cpu::{Prepared, Real};
use crate::linalg::Engine;
use crate::matrix::Problem;
use crate::verify::{Case, Reference, Trial};
use crate::{CpuRung, Error, ErrorKind, Precision, Result, Shape};

/// The CPU skips a size at which one product would take longer than this.
const MAX_CPU_SECONDS: f64 = 60.0;

/// Keeps the latest problem, for the next contender.
pub struct OnCpu {
    shape: Shape,
    precision: Precision,
    verifying: Option<(Trial, Problem, Reference)>,
    timing: Option<Box<dyn FnMut(CpuRung) -> Duration>>,
    operation: Option<Workload<'static>>,
}

impl OnCpu {
    pub fn new(shape: Shape, precision: Precision) -> Self {
        Self { shape, precision, verifying: None, timing: None, operation: None }
    }

    pub fn verify_rung(&mut self, rung: CpuRung, trial: Trial) -> Result<()> {
        let kept = self.verifying.take().filter(|(own, ..)| *own == trial);
        let made = || {
            check_host_fit(self.shape)?;
            let problem = trial.problem(Case::plain(self.shape), self.precision);
            let reference = Reference::new(&problem, trial);
            Ok::<_, Error>((trial, problem, reference))
        };
        let (_, problem, reference) = self.verifying.insert(kept.map_or_else(made, Ok)?);
        let result = rung.multiply(problem);
        let checked = reference.check(problem, |range| result[range].into());
        checked.map_err(|error| trial.locate(error, problem))
    }

    pub fn time_rung(&mut self, rung: CpuRung) -> Duration {
        fn timer<T: Real>(problem: &Problem) -> Box<dyn FnMut(CpuRung) -> Duration> {
            let mut prepared = Prepared::<T>::new(problem);
            Box::new(move |rung| {
                let start = Instant::now();
                rung.run(prepared.product());
                start.elapsed()
            })
        }
        self.verifying = None;
        self.timing.get_or_insert_with(|| {
            let problem = Trial::Normal.problem(Case::plain(self.shape), self.precision);
            if self.precision == Precision::F64 {
                timer::<f64>(&problem)
            } else {
                timer::<f32>(&problem)
            }
        })(rung)
    }

    fn refuse_if_too_slow(&self, rung: CpuRung) -> Result<()> {
        let probe = rung.within_reach(Shape::cube(1024)?);
        let times_the_probe = self.shape.flops() as f64 / probe.flops() as f64;
        if times_the_probe <= 64.0 {
            return Ok(());
        }
        let seconds =
            times_the_probe * Self::new(probe, self.precision).time_rung(rung).as_secs_f64();
        if seconds <= MAX_CPU_SECONDS {
            return Ok(());
        }
        let message = format!(
            "one product would take this CPU about {seconds:.0} s, and the limit is \
             {MAX_CPU_SECONDS} s"
        );
        Err(Error::new(ErrorKind::Unavailable, message).with_help("choose a smaller size"))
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
                self.verify_rung(rung, trial)?;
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
            Contender::Cpu(rung, _) => self.time_rung(rung),
            _ => self.operation.as_mut().expect("it has been verified").time_once()?,
        };
        Ok(Run { time, ..Run::default() })
    }
}
