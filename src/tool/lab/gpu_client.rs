//! The session's half of the GPU worker: turns what the lab wants into requests.

use std::collections::HashSet;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::request::{Entry, Request, Turn};
use super::results::Measured;
use super::rounds::{Pace, Run, Track, compete};
use crate::device::{GpuInfo, TimeLimit};
use crate::tool::lab::worker::Supervisor;
use crate::types::Form;
use crate::verify::Trial;
use crate::workload::Contender;
use crate::{Result, Shape};

pub struct GpuClient {
    supervisor: Supervisor,
    /// For one launch. By default it grows with the size.
    timeout: Option<Duration>,
    /// The contenders that the running worker has loaded.
    entered: HashSet<String>,
}

impl GpuClient {
    pub fn open(timeout: Option<Duration>) -> Result<(Self, GpuInfo)> {
        let mut supervisor = Supervisor::default();
        let info = supervisor.open()?;
        Ok((Self { supervisor, timeout, entered: HashSet::new() }, info))
    }

    pub fn check_fit(&mut self, shape: Shape) -> Result<()> {
        self.ask(&Request::CheckFit(shape), 0)
    }

    pub fn verify_cases(
        &mut self,
        contender: Contender,
        large: bool,
        form: Form,
    ) -> Result<Measured> {
        let name = self.enter(contender)?;
        self.ask(&Request::VerifyCases { name, large, form }, 0)
    }

    /// The contenders store A and B in the same type. Each is charged the same time for the copies.
    pub fn measure(
        &mut self,
        contenders: &[Contender],
        (shape, form): (Shape, Form),
        iterations: Option<u32>,
    ) -> Vec<Result<Measured>> {
        let outcomes = compete(&mut AtShape(self, shape, form), contenders, iterations);
        if outcomes.iter().all(Result::is_err) {
            return outcomes;
        }
        let copies = self.ask(&Request::Finish(shape, form, contenders[0].precision()), 0);
        let charged = |measured| Ok(Measured { copies_ms: Some(copies.clone()?), ..measured });
        outcomes.into_iter().map(|outcome| outcome.and_then(charged)).collect()
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request, flops: u64) -> Result<T> {
        let timeout = self.timeout.unwrap_or(TimeLimit::for_flops(flops).total());
        let answer = self.supervisor.ask(request, timeout);
        if !self.supervisor.is_running() {
            self.entered.clear();
        }
        answer
    }

    /// Returns the worker's name for it.
    fn enter(&mut self, contender: Contender) -> Result<String> {
        let name = contender.to_string();
        if !self.entered.contains(&name) {
            self.ask::<()>(&Request::Enter(name.clone(), Entry::of(contender)?), 0)?;
            self.entered.insert(name.clone());
        }
        Ok(name)
    }
}

struct AtShape<'a>(&'a mut GpuClient, Shape, Form);

impl AtShape<'_> {
    fn ask<T: DeserializeOwned>(
        &mut self,
        contender: Contender,
        request: impl FnOnce(Turn) -> Request,
    ) -> Result<T> {
        let (Self(client, shape, form), (whole, split)) = (self, contender.without_split());
        let turn = Turn { name: client.enter(whole)?, shape: *shape, form: *form, split };
        client.ask(&request(turn), contender.flops(*shape).saturating_mul(form.batch as u64))
    }
}

impl Track for AtShape<'_> {
    const PACE: Pace = Pace {
        warms_up: true,
        budget: Duration::from_secs(5),
        least_time: Duration::from_millis(100),
        most_runs: 100,
    };

    fn verify(&mut self, contender: Contender, trial: Trial) -> Result<Measured> {
        self.ask(contender, |turn| Request::Verify(turn, trial))
    }

    fn time(&mut self, contender: Contender) -> Result<Run> {
        self.ask(contender, Request::Time)
    }
}
