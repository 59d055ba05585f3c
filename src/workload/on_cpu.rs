//! One problem on the CPU, which contenders take turns on.

use std::time::{Duration, Instant};

use super::host_memory::check_host_fit;
use crate::cpu::{Prepared, Real};
use crate::types::Problem;
use crate::verify::{Case, Reference, Trial};
use crate::{CpuRung, Error, Precision, Result, Shape};

/// Keeps the latest problem, for the next contender.
pub struct CpuFixture {
    shape: Shape,
    precision: Precision,
    verifying: Option<(Trial, Problem, Reference)>,
    timing: Option<Box<dyn FnMut(CpuRung) -> Duration>>,
}

impl CpuFixture {
    pub fn new(shape: Shape, precision: Precision) -> Self {
        Self { shape, precision, verifying: None, timing: None }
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
}
