//! What `lab`, `bench` and `verify` found. Serialised, this is their JSON.

use std::collections::HashSet;
use std::time::Duration;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Machine, PredictedRow, PublishedRow, RecordedRow};
use crate::device::Choice;
use crate::kernel::products;
use crate::sim::Counters;
use crate::types::{Card, Form};
use crate::workload::timing::Ratio;
use crate::workload::{Contender, Timing};
use crate::{Error, ErrorKind, Precision, Shape};

#[derive(Debug, Clone, Serialize)]
pub struct Results {
    pub machine: Machine,
    /// What was asked for. Each row has its own.
    #[serde(skip)]
    pub form: Form,
    pub rows: Vec<Row>,
    /// With no GPU: what a real card measured, in another run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recorded: Vec<RecordedRow>,
    /// Apart from the rows, so that no ratio between those can rest on a prediction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub predictions: Vec<PredictedRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub published: Vec<PublishedRow>,
    /// The contenders that could not be predicted, and why.
    #[serde(skip)]
    pub unpredicted: Vec<(Contender, Error)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Cpu,
    Gpu,
    Sim,
}

/// The measurements of one contender, all taken after it was verified.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Measured {
    /// What made the code that ran, such as `nvcc 12.2` or `cuBLAS 12.2.5`.
    pub toolkit: Option<String>,
    pub timing: Option<Timing>,
    /// One for each round.
    #[serde(skip)]
    pub times: Vec<Duration>,
    /// The medians of the GPU's sensors, read after each run.
    pub clock_mhz: Option<f64>,
    pub power_w: Option<f64>,
    /// A and B to the GPU and C back, from and to ordinary pageable memory.
    pub copies_ms: Option<f64>,
    /// For `verify`: how many cases passed, and a hash of all their results.
    pub cases: Option<usize>,
    pub digest: Option<String>,
    /// Of the code of the build that ran, which tells whether it has been edited since.
    pub fingerprint: Option<String>,
    /// What `auto` chose.
    pub choice: Option<Choice>,
    pub warnings: Vec<String>,
    #[serde(skip_deserializing)]
    pub simulated: Option<Counters>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    #[serde(rename = "kernel", serialize_with = "by_name")]
    pub contender: Contender,
    pub device: Place,
    pub precision: Precision,
    /// On the CPU.
    pub threads: Option<usize>,
    /// `None` for `verify`, which tries many.
    #[serde(flatten)]
    pub shape: Option<Shape>,
    #[serde(flatten)]
    pub form: Form,
    pub error: Option<Error>,
    #[serde(flatten)]
    pub measured: Measured,
    pub gflops: Option<f64>,
    pub speedup_over_cpu: Option<f64>,
    pub speedup_with_copies: Option<f64>,
    /// The speed relative to cuBLAS in the same run, with the same shape and precision (f32 for
    /// 3xTF32 and emulated f32). 1 means equally fast.
    pub share_of_cublas: Option<f64>,
    /// Its 95% confidence interval.
    pub share_of_cublas_range: Option<[f64; 2]>,
}

pub fn by_name<S: serde::Serializer>(
    contender: &Contender,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(contender)
}

impl Row {
    pub fn new(
        contender: Contender,
        device: Place,
        shape: Option<Shape>,
        form: Form,
        outcome: crate::Result<Measured>,
    ) -> Self {
        let (error, mut measured) = (outcome.as_ref().err().cloned(), outcome.unwrap_or_default());
        let chosen = |choice: &Choice| products().find(|kernel| kernel.name() == choice.kernel);
        let build =
            contender.without_split().0.kernel().or(measured.choice.as_ref().and_then(chosen));
        measured.fingerprint = (build.map(|kernel| kernel.fingerprint.to_owned()))
            .filter(|fingerprint| error.is_none() && !fingerprint.is_empty());
        if let Contender::File(file) = contender {
            let nvcc = file.checked().ok().and_then(|checked| checked.subject.nvcc.as_ref());
            measured.toolkit = nvcc.map(|release| format!("nvcc {release}"));
        }
        let gflops = shape.zip(measured.timing).map(|(shape, timing)| {
            form.batch as f64 * contender.flops(shape) as f64 / timing.median_ms / 1e6
        });
        let precision = contender.precision();
        Self {
            contender,
            device,
            precision,
            threads: contender.threads(),
            shape,
            form: form.for_row(precision),
            error,
            measured,
            gflops,
            speedup_over_cpu: None,
            speedup_with_copies: None,
            share_of_cublas: None,
            share_of_cublas_range: None,
        }
    }

    pub fn median_ms(&self) -> Option<f64> {
        self.measured.timing.map(|timing| timing.median_ms)
    }
}

impl Results {
    /// Fills in each GPU row's ratios to the CPU and to cuBLAS.
    pub fn new(machine: Machine, mut rows: Vec<Row>) -> Self {
        let is_peer =
            |row: &&Row| row.device == Place::Cpu || matches!(row.contender, Contender::Cublas(_));
        let peers: Vec<_> = rows.iter().filter(is_peer).cloned().collect();
        for row in rows.iter_mut().filter(|row| row.device == Place::Gpu) {
            let Some(ms) = row.median_ms() else { continue };
            let mut peers = peers.iter().filter(|peer| peer.shape == row.shape);
            let cpu = peers.clone().find(|peer| peer.contender.is_baseline_for(row.contender));
            let cpu = cpu.and_then(Row::median_ms);
            row.speedup_over_cpu = cpu.map(|cpu| cpu / ms);
            row.speedup_with_copies =
                cpu.zip(row.measured.copies_ms).map(|(cpu, copies)| cpu / (ms + copies));

            let is_comparable =
                !matches!(row.contender, Contender::File(file) if !file.is_like_cublas());
            let cublas = peers.find(|peer| {
                is_comparable
                    && peer.device == Place::Gpu
                    && peer.precision == row.precision.in_cublas()
            });
            let share =
                cublas.and_then(|peer| Ratio::of(&row.measured.times, &peer.measured.times));
            row.share_of_cublas = share.map(|share| share.median);
            row.share_of_cublas_range = share.and_then(|share| share.range);
        }
        let (recorded, predictions, published, unpredicted) = Default::default();
        Self { machine, form: Form::default(), rows, recorded, predictions, published, unpredicted }
    }

    fn rows_of(&self, contender: Contender) -> impl Iterator<Item = &Row> {
        let name = contender.to_string();
        self.rows.iter().filter(move |row| row.contender.to_string() == name)
    }

    /// Whether it is wrong, faults or hangs.
    fn has_failed(&self, contender: Contender) -> bool {
        let mut errors = self.rows_of(contender).filter_map(|row| row.error.as_ref());
        errors.any(|error| error.kind().is_caused_by_kernel())
    }

    /// A kernel that fails today gets no speed, whatever it once had.
    pub fn add_recorded(&mut self, mut records: Vec<RecordedRow>) {
        records.retain(|own| !self.has_failed(own.contender));
        self.recorded = records;
    }

    pub fn record_of(&self, contender: Contender) -> Option<&RecordedRow> {
        let name = contender.to_string();
        self.recorded.iter().find(|own| own.contender.to_string() == name)
    }

    /// The kernels among `jobs`, without those that have failed.
    pub fn worth_predicting(&self, jobs: &[(Contender, Shape)]) -> Vec<(Contender, Shape)> {
        let is_worth =
            |&(contender, _): &(Contender, _)| contender.is_kernel() && !self.has_failed(contender);
        jobs.iter().copied().filter(is_worth).collect()
    }

    pub fn predict(&mut self, jobs: &[(Contender, Shape)], card: Card) {
        let predict = |&(contender, shape): &(Contender, Shape)| {
            PredictedRow::new(contender, shape, self.form, card)
        };
        let outcomes: Vec<_> = jobs.par_iter().with_max_len(1).map(predict).collect();
        for (&(contender, shape), outcome) in jobs.iter().zip(outcomes) {
            match outcome {
                Ok(mut predicted) => {
                    let is_same = |row: &&Row| {
                        (row.shape, &row.measured.choice) == (Some(shape), &predicted.choice)
                            && card == self.machine.card()
                    };
                    predicted.measured_ms =
                        self.rows_of(contender).find(is_same).and_then(Row::median_ms);
                    self.predictions.push(predicted);
                }
                // The sampled blocks of a large size can meet a fault that small ones do not.
                Err(error)
                    if error.kind() == ErrorKind::Fault
                        && matches!(contender, Contender::File(_)) =>
                {
                    self.rows.push(Row::new(
                        contender,
                        Place::Sim,
                        Some(shape),
                        self.form,
                        Err(error),
                    ));
                }
                Err(error) => self.unpredicted.push((contender, error)),
            }
        }
    }

    /// With no GPU, predictions are shown beside what others have published of cuBLAS.
    pub fn add_published(&mut self, contenders: impl Iterator<Item = Contender>, card: Card) {
        if self.machine.gpu.is_none() && !self.predictions.is_empty() && self.form.is_plain() {
            let mut names = HashSet::new();
            let distinct = contenders.filter(|contender| names.insert(contender.to_string()));
            self.published = distinct.filter_map(|own| PublishedRow::new(own, card)).collect();
        }
    }

    /// The kind of failure of the whole run, if any. A row that cannot run here is not a failure,
    /// as long as some rung did run.
    pub fn failure(&self) -> Option<ErrorKind> {
        let a_rung_ran = !self.predictions.is_empty() && self.machine.gpu.is_none()
            || self.rows.iter().any(|row| row.contender.is_kernel() && row.error.is_none());
        let kinds = self.rows.iter().filter_map(|row| Some(row.error.as_ref()?.kind()));
        kinds
            .filter(|&kind| kind != ErrorKind::Unavailable || !a_rung_ran)
            .max_by_key(|kind| kind.is_caused_by_kernel())
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
