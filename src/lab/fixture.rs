//! One problem on a GPU, which contenders take turns on.

use std::time::Duration;

use super::host_memory::check_host_fit;
use crate::device::{Call, Device, Gemm, Gpu, Operands};
use crate::matrix::Problem;
use crate::verify::{Case, Reference, Trial};
use crate::{Error, ErrorKind, Precision, Result, Shape};

pub struct Fixture<'a> {
    gpu: &'a Gpu,
    shape: Shape,
    trial: Trial,
    problem: Problem,
    operands: Operands<Gpu>,
    /// Made for the first verification.
    expected: Option<Expected>,
}

struct Expected {
    reference: Reference,
    /// What C holds before a product, and room for what it holds after one.
    initial_c: Vec<u8>,
    result: Vec<u8>,
}

impl<'a> Fixture<'a> {
    pub fn new(gpu: &'a Gpu, shape: Shape, precision: Precision, trial: Trial) -> Result<Self> {
        gpu.check_fit(shape, precision)?;
        check_host_fit(shape)?;
        let problem = trial.problem(Case::plain(shape), precision);
        let operands = Operands::upload(gpu, &problem).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => gpu.out_of_memory(shape, precision),
            _ => error,
        })?;
        Ok(Self { gpu, shape, trial, problem, operands, expected: None })
    }

    pub fn serves(&self, shape: Shape, precision: Precision, trial: Trial) -> bool {
        (self.shape, self.problem.precision.stored(), self.trial)
            == (shape, precision.stored(), trial)
    }

    pub fn verify(&mut self, gemm: &dyn Gemm<Gpu>, precision: Precision) -> Result<()> {
        self.problem.precision = precision;
        let mut outcome = self.run_and_check(gemm);
        // An earlier contender may have passed, and still have written over the inputs.
        let is_wrong = |error: &Error| error.kind() == ErrorKind::WrongResult;
        if outcome.as_ref().is_err_and(is_wrong) && self.restore_inputs()? {
            outcome = self.run_and_check(gemm);
        }
        outcome.map_err(|error| self.trial.locate(error, &self.problem))
    }

    pub fn time(&self, gemm: &dyn Gemm<Gpu>, precision: Precision) -> Result<Duration> {
        self.gpu.time(|| gemm.enqueue(self.gpu, Call { precision, ..self.operands.call() }))
    }

    fn run_and_check(&mut self, gemm: &dyn Gemm<Gpu>) -> Result<()> {
        let Self { gpu, trial, problem, operands, expected, .. } = self;
        let Expected { reference, initial_c, result } = expected.get_or_insert_with(|| {
            let initial_c = problem.c.encoded(problem.output);
            let (reference, result) = (Reference::new(problem, *trial), vec![0; initial_c.len()]);
            Expected { reference, initial_c, result }
        });
        let call = Call { precision: problem.precision, ..operands.call() };
        // The last contender's result would pass for this one's.
        gpu.copy_to_device(initial_c, call.c.0)?;
        gemm.enqueue(gpu, call)?;
        gpu.copy_to_host(call.c.0, result)?;

        let (output, width) = (problem.output, problem.output.bytes());
        reference.check(problem, |range| {
            output.decode(&result[range.start * width..range.end * width]).into()
        })
    }

    /// Returns whether A or B had changed.
    fn restore_inputs(&self) -> Result<bool> {
        let (Problem { a, b, precision, .. }, call) = (&self.problem, self.operands.call());
        [(a, call.a.0), (b, call.b.0)].into_iter().try_fold(false, |changed, (matrix, address)| {
            let original = matrix.encoded(*precision);
            let mut now = vec![0; original.len()];
            self.gpu.copy_to_host(address, &mut now)?;
            self.gpu.copy_to_device(&original, address).map(|()| changed || now != original)
        })
    }
}
