//! One batch of problems on a GPU, which contenders take turns on.

use std::time::Duration;

use rayon::prelude::*;

use super::host_memory::check_host_fit_of_batch;
use crate::device::{Call, Device, Gemm, Gpu, Operands, encode_operand};
use crate::types::{Form, Problem};
use crate::verify::{Case, Reference, Trial, check_each};
use crate::{Error, ErrorKind, Precision, Result, Shape};

pub struct Fixture<'a> {
    gpu: &'a Gpu,
    shape: Shape,
    form: Form,
    trial: Trial,
    problems: Vec<Problem>,
    operands: Operands<Gpu>,
    /// Made for the first verification.
    expected: Option<Expected>,
}

struct Expected {
    references: Vec<Reference>,
    /// What C holds before a product, and room for what it holds after one.
    initial_c: Vec<u8>,
    result: Vec<u8>,
}

impl<'a> Fixture<'a> {
    pub fn new(
        gpu: &'a Gpu,
        (shape, form): (Shape, Form),
        precision: Precision,
        trial: Trial,
    ) -> Result<Self> {
        gpu.check_fit(shape, form.batch, precision)?;
        check_host_fit_of_batch(shape, form.batch)?;
        let problems = trial.batch(Case::plain(shape), precision, form);
        let operands =
            Operands::upload(gpu, &problems, form).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => gpu.out_of_memory(shape, form.batch, precision),
                _ => error,
            })?;
        Ok(Self { gpu, shape, form, trial, problems, operands, expected: None })
    }

    pub fn serves(&self, product: (Shape, Form), precision: Precision, trial: Trial) -> bool {
        ((self.shape, self.form), self.problems[0].precision.stored(), self.trial)
            == (product, precision.stored(), trial)
    }

    pub fn verify(&mut self, gemm: &dyn Gemm<Gpu>, precision: Precision) -> Result<()> {
        self.problems.iter_mut().for_each(|problem| problem.precision = precision);
        let mut outcome = self.run_and_check(gemm);
        // An earlier contender may have passed, and still have written over the inputs.
        let is_wrong = |error: &Error| error.kind() == ErrorKind::WrongResult;
        if outcome.as_ref().is_err_and(is_wrong) && self.restore_inputs()? {
            outcome = self.run_and_check(gemm);
        }
        outcome.map_err(|error| self.trial.locate(error, &self.problems[0]))
    }

    pub fn time(&self, gemm: &dyn Gemm<Gpu>, precision: Precision) -> Result<Duration> {
        self.gpu.time(|| gemm.enqueue(self.gpu, Call { precision, ..self.operands.call() }))
    }

    fn run_and_check(&mut self, gemm: &dyn Gemm<Gpu>) -> Result<()> {
        let Self { gpu, form, trial, problems, operands, expected, .. } = self;
        let Expected { references, initial_c, result } = expected.get_or_insert_with(|| {
            let (_, initial_c) = encode_operand(problems, *form, 2);
            let references = problems.par_iter().map(|own| Reference::new(own, *trial)).collect();
            Expected { references, result: vec![0; initial_c.len()], initial_c }
        });
        let call = Call { precision: problems[0].precision, ..operands.call() };
        // The last contender's result would pass for this one's.
        gpu.copy_to_device(initial_c, call.c.address)?;
        gemm.enqueue(gpu, call)?;
        gpu.copy_to_host(call.c.address, result)?;

        let (output, width) = (call.output, call.output.bytes());
        check_each(call.batch, |index| {
            let own = &result[index * call.c.stride * width..];
            references[index].check(&problems[index], |range| {
                output.decode(&own[range.start * width..range.end * width]).into()
            })
        })
    }

    /// Returns whether A or B had changed.
    fn restore_inputs(&self) -> Result<bool> {
        let Call { a, b, .. } = self.operands.call();
        [a, b].into_iter().enumerate().try_fold(false, |changed, (index, operand)| {
            let (_, original) = encode_operand(&self.problems, self.form, index);
            let mut now = vec![0; original.len()];
            self.gpu.copy_to_host(operand.address, &mut now)?;
            self.gpu.copy_to_device(&original, operand.address).map(|()| changed || now != original)
        })
    }
}
