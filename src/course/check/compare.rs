//! Compares a correct kernel with the most similar rung: its traffic, and on a GPU its time.
//! Predicts its time too.

use rayon::prelude::*;

use super::runner::Runner;
use super::{Check, CheckFlags, Tried};
use crate::card::Card;
use crate::explain::{Prediction, profile_product, profile_rung};
use crate::lab::{Checked, Contender, Session, Task, Timing, UserFile};
use crate::sim::{Counters, Options};
use crate::user_kernel::{Opened, Subject};
use crate::verify::{Case, Trial};
use crate::{Error, ErrorKind, Kernel, Result, Shape, ladder};

const COUNTED_SIZE: usize = 256;
/// For one block of a prediction: about two seconds.
const MAX_STEPS: u32 = 1 << 24;

pub struct Comparison {
    pub shape: Shape,
    pub own: Counters,
    pub rung: &'static Kernel,
    pub of_rung: Counters,
}

pub struct Timings {
    pub gpu: String,
    pub shape: Shape,
    /// The kernel, the rung and cuBLAS.
    pub rows: Vec<(String, Result<Timing>)>,
    /// For the known card that is most like this GPU.
    pub predicted: Option<Predicted>,
}

pub struct Predicted {
    pub shape: Shape,
    pub prediction: Prediction,
}

/// The sum of the absolute log ratios of their counts.
fn distance(first: &Counters, second: &Counters) -> f64 {
    // Shared loads are added to the global ones, so that having none gives a finite distance.
    let counts = |c: &Counters| {
        [
            c.global_load_sectors,
            c.global_load_requests,
            c.global_load_requests + c.shared_load_requests,
        ]
    };
    let apart = counts(first)
        .into_iter()
        .zip(counts(second))
        .map(|(a, b)| (a.max(1) as f64 / b.max(1) as f64).ln().abs());
    apart.sum()
}

impl Check {
    /// `None` unless the kernel is correct. This run is larger than any before it, so it may add a
    /// failure.
    pub fn compare(&mut self, card: Card) -> Result<Option<Comparison>> {
        let Some(tried) = self.correct() else { return Ok(None) };
        let runner = tried.runner(card);
        let case = runner.nearest_supported(Case::plain(Shape::cube(COUNTED_SIZE)?));
        let run = runner.run(case, Trial::Random, 0)?;
        let Some(finding) = run.findings.first() else {
            return beside_nearest_rung(run.counters, case.shape, card).map(Some);
        };
        let failure = runner.shrink(&run, finding)?;
        self.failures.push(failure);
        Ok(None)
    }
}

fn beside_nearest_rung(own: Counters, shape: Shape, card: Card) -> Result<Comparison> {
    let alike = |rung: &&Kernel| {
        let on_tensor_cores = rung.precision().bytes() == 2 || rung.precision().uses_tf32();
        on_tensor_cores == (own.tensor_flops > 0) && rung.target_for(card.sm).is_some()
    };
    let rungs: Vec<_> = ladder().filter(alike).collect();
    let counted =
        rungs.into_par_iter().map(|rung| Ok((rung, profile_rung(rung, shape, card)?.counters)));
    let (rung, of_rung) = counted
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .min_by(|a, b| distance(&own, &a.1).total_cmp(&distance(&own, &b.1)))
        .expect("every card runs a rung of each kind");
    Ok(Comparison { shape, own, rung, of_rung })
}

impl Tried {
    fn runner(&self, card: Card) -> Runner<'_> {
        Runner {
            subject: &self.subject,
            signature: self.signature.clone(),
            multiple_of: self.multiple_of,
            card,
            stops_early: false,
        }
    }

    /// The size that `check` times and predicts, unless it is told another.
    pub const USUAL_SIZE: u16 = 2048;

    pub fn predict(&self, size: usize, card: Card) -> Option<Predicted> {
        self.predict_as(&self.subject, size, card)
    }

    /// Takes a small size if a sample of the blocks cannot be run at `size`, or cannot finish.
    fn predict_as(&self, subject: &Subject, size: usize, card: Card) -> Option<Predicted> {
        let sizes = [size, COUNTED_SIZE.min(size)];
        sizes.into_iter().skip(usize::from(!subject.program.can_be_sampled())).find_map(|size| {
            let shape =
                self.runner(card).nearest_supported(Case::plain(Shape::cube(size).ok()?)).shape;
            let options = Options { card, max_steps: MAX_STEPS, ..Options::default() };
            let profile = profile_product(subject, &self.signature, shape, &options).ok()?.ok()?;
            Some(Predicted { shape, prediction: profile.prediction })
        })
    }

    /// `None` if the session has no GPU.
    pub fn time(
        &self,
        flags: &CheckFlags,
        rung: &'static Kernel,
        size: usize,
        session: Session,
    ) -> Result<Option<Timings>> {
        let Some(gpu) = session.machine().gpu.clone() else { return Ok(None) };
        let card = Card::like(gpu.sm);
        let shape = self.runner(card).nearest_supported(Case::plain(Shape::cube(size)?)).shape;

        let subject = self.compiled_for(flags, card);
        let modelled = session.machine().card();
        let predicted =
            subject.as_ref().ok().and_then(|subject| self.predict_as(subject, size, modelled));
        let (signature, multiple_of) = (self.signature.clone(), self.multiple_of);
        let checked = subject.map(|subject| Checked { subject, signature, multiple_of, card });
        let own = UserFile::enter(self.subject.source.path.clone(), self.signature.input, checked);
        let contenders = [own, Contender::Kernel(rung), Contender::Cublas(self.signature.input)];
        let jobs =
            contenders.map(|contender| (contender, Task::Measure { shape, iterations: None }));
        let rows = session.run(&jobs, &mut |_, _, _| ()).rows.into_iter().filter_map(|row| {
            let name = match row.contender {
                Contender::File(_) => self.subject.name.written.clone(),
                other => other.to_string(),
            };
            Some((name, row.error.map(Err).or(row.measured.timing.map(Ok))?))
        });
        let rows = rows.collect();
        Ok(Some(Timings { gpu: gpu.name, shape, rows, predicted }))
    }

    fn compiled_for(&self, flags: &CheckFlags, card: Card) -> Result<Box<Subject>> {
        let Opened::Ready(subject) = Subject::open(
            self.subject.source.path.as_ref(),
            &self.subject.preprocessor,
            flags.kernel.as_deref(),
            &card,
        )?
        else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("the kernel does not compile for sm_{}", card.sm),
            ));
        };
        let sizes = |subject: &Subject| {
            subject.program.parameters.iter().map(|parameter| parameter.bytes).collect::<Vec<_>>()
        };
        if subject.source.text != self.subject.source.text
            || sizes(&subject) != sizes(&self.subject)
        {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the file has changed since it was checked",
            ));
        }
        Ok(subject)
    }
}
