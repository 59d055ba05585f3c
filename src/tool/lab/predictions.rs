//! The speeds that stand in for measurements: ours as predicted, and cuBLAS's as published.

use serde::Serialize;

use super::can_simulate;
use super::results::by_name;
use crate::auto::Auto;
use crate::device::{Call, Choice, Gemm, Launcher, Simulator};
use crate::kernel::products;
use crate::sim::{Counters, Options};
use crate::tool::explain::{
    Prediction, is_only_long, profile_launches, profile_product, profile_rung,
};
use crate::types::{Card, Form};
use crate::workload::Contender;
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// For one block of a user's kernel: several seconds.
const MAX_STEPS: u32 = 1 << 26;

#[derive(Debug, Clone, Serialize)]
pub struct PredictedRow {
    #[serde(rename = "kernel", serialize_with = "by_name")]
    pub contender: Contender,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(flatten)]
    pub form: Form,
    pub prediction: Prediction,
    /// What `auto` would choose on that card.
    pub choice: Option<Choice>,
    /// Set if it was timed, on a GPU like the one that the prediction is for.
    pub measured_ms: Option<f64>,
    /// Of the whole product, from the blocks that were simulated.
    #[serde(skip)]
    pub counters: Counters,
    #[serde(skip)]
    pub flops_per_byte: f64,
}

/// cuBLAS on large matrices, as others have measured it.
#[derive(Debug, Clone, Serialize)]
pub struct PublishedRow {
    #[serde(rename = "kernel", serialize_with = "by_name")]
    pub contender: Contender,
    pub gpu: &'static str,
    pub gflops: f64,
    pub share_of_peak: f64,
}

impl PredictedRow {
    /// Fails if `card` does not run it, or the shape is past the simulator's limits.
    pub fn new(contender: Contender, shape: Shape, form: Form, card: Card) -> Result<Self> {
        contender.refusal_of(form).map_or(Ok(()), Err)?;
        let (dry_run, mut choice) = (Simulator::dry_run(card), None);
        let call = Call::in_form(shape, contender.precision(), form);
        let profile = match contender {
            Contender::Kernel(kernel) if !kernel.is_tuned() => profile_rung(kernel, shape, card)?,
            Contender::Kernel(kernel) | Contender::Split(kernel, _) => {
                let launcher =
                    Launcher::load(&dry_run, kernel).map_err(|why| why.during(kernel.name()))?;
                profile_launches(dry_run, &(&launcher, contender.without_split().1), kernel, call)?
            }
            Contender::Auto(precision) => {
                let auto = Auto::new(&dry_run, precision)?;
                choice = auto.choice(call);
                let Choice { kernel: name, .. } = choice.as_ref().expect("it has a kernel");
                let kernel = products().find(|kernel| kernel.name() == name);
                profile_launches(dry_run, &auto, kernel.expect("it chooses among these"), call)?
            }
            Contender::File(file) => {
                let checked = file.checked_for(shape)?;
                if checked.card.sm != card.sm {
                    let why = "it was compiled for this machine's GPU; --device sim compiles it for --gpu";
                    return Err(Error::unavailable(why));
                }
                if !checked.subject.program.can_be_sampled() && !can_simulate(shape) {
                    let why = "its blocks may wait for one another, and are too many to simulate";
                    return Err(Error::unavailable(why));
                }
                let options = Options { card, max_steps: MAX_STEPS, ..Options::default() };
                let profile =
                    profile_product(&checked.subject, &checked.signature, shape, &options)?;
                profile.map_err(|findings| {
                    // Running out of steps shows only that it is slow.
                    let is_slow = findings.iter().all(is_only_long);
                    let kind = if is_slow { ErrorKind::Unavailable } else { ErrorKind::Fault };
                    Error::new(kind, format!("at {shape}: {}", findings[0]))
                })?
            }
            _ => return Err(Error::unavailable("only kernels are predicted")),
        };
        let (counters, flops_per_byte) = (profile.counters, profile.flops_per_byte());
        let prediction = profile.prediction;
        Ok(Self {
            contender,
            shape,
            form: form.for_row(contender.precision()),
            prediction,
            choice,
            measured_ms: None,
            counters,
            flops_per_byte,
        })
    }
}

impl PublishedRow {
    pub fn new(contender: Contender, card: Card) -> Option<Self> {
        let Contender::Cublas(precision) = contender else { return None };
        let [of_f32, of_tensor] = card.published_cublas_shares();
        let (share_of_peak, peak_tflops) = match precision {
            Precision::F32 => (of_f32?, card.f32_tflops),
            Precision::F16 => (of_tensor?, card.tensor_tflops),
            Precision::Bf16 if card.sm >= 80 => (of_tensor?, card.tensor_tflops),
            _ => return None,
        };
        let gflops = 1e3 * share_of_peak * peak_tflops;
        Some(Self { contender, gpu: card.name, gflops, share_of_peak })
    }
}
