//! Results that `lab -o` or `bench -o` saved on a GPU, read again on any machine.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::{Machine, PredictedRow};
use crate::auto::Measurement;
use crate::device::{Choice, GpuInfo};
use crate::kernel::{Split, products};
use crate::tool::files::read_text;
use crate::types::{Card, Form};
use crate::workload::{Contender, Timing};
use crate::{Error, Result, Shape};

pub struct Saved {
    /// The known card that is most like that GPU.
    pub card: Card,
    rows: Vec<SavedRow>,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub machine: SavedMachine,
    pub rows: Vec<SavedRow>,
}

#[derive(Deserialize)]
pub(super) struct SavedMachine {
    pub gpu: Option<GpuInfo>,
}

#[derive(Deserialize)]
pub(super) struct SavedRow {
    pub kernel: String,
    pub device: String,
    #[serde(flatten)]
    pub shape: Option<Shape>,
    #[serde(flatten)]
    pub form: Form,
    pub toolkit: Option<String>,
    pub timing: Option<Timing>,
    pub choice: Option<Choice>,
    pub fingerprint: Option<String>,
    pub share_of_cublas: Option<f64>,
    pub share_of_cublas_range: Option<[f64; 2]>,
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot use {}: {why}", path.display()))
        .with_help("save it on a GPU with `gemmlab bench -o FILE.json`, from the same kernels")
}

/// The rows of `auto`'s table for the tuned builds' times in `folder/CARD/NAME.json`.
pub fn measured_costs(folder: &Path) -> Result<String> {
    let sorted = |folder: &Path| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect::<BTreeSet<_>>()
    };
    let files = sorted(folder).into_iter().flat_map(|card| sorted(&card));
    let rows = files.filter(|path| path.extension() == Some("json".as_ref())).map(|path| {
        let Saved { card, rows } = Saved::read_current(&path)?;
        Ok(rows
            .iter()
            .filter_map(|row| Some(row.measurement()?.row_for(&card)))
            .collect::<String>())
    });
    rows.collect()
}

impl File {
    pub fn parse(json: &str, path: &Path) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| refusal(path, error))
    }
}

impl SavedRow {
    fn contender(&self) -> Option<Contender> {
        let Some((name, split)) = self.kernel.split_once('/') else {
            return self.kernel.parse().ok();
        };
        let split =
            if split == "stream" { Split::StreamK } else { Split::Slices(split.parse().ok()?) };
        Some(Contender::Split(name.parse::<Contender>().ok()?.kernel()?, split))
    }

    fn job(&self) -> Option<(Contender, Shape)> {
        let Shape { m, n, k } = self.shape.filter(|_| self.timing.is_some())?;
        let is_possible = (1..=Form::MAX_BATCH).contains(&self.form.batch);
        Some((self.contender().filter(|_| is_possible)?, Shape::new(m, n, k).ok()?))
    }

    /// A row of `auto` gives none. It would correct one build at its shape, and not that build's rivals.
    fn measurement(&self) -> Option<Measurement> {
        let (contender, shape) = self.job()?;
        let (whole, split) = contender.without_split();
        let kernel = whole.is_tuned().then(|| whole.to_string())?;
        Some(Measurement { kernel, split, shape, form: self.form, ms: self.timing?.median_ms })
    }
}

impl Saved {
    pub fn read(path: &Path) -> Result<Self> {
        let saved = Self::read_current(path)?;
        match saved.jobs().is_empty() {
            true => Err(refusal(path, "it has no GPU's time for any of today's kernels")),
            false => Ok(saved),
        }
    }

    /// Keeps the rows that a GPU timed, of builds that have not been edited since.
    fn read_current(path: &Path) -> Result<Self> {
        let File { machine, mut rows } = File::parse(&read_text(path)?, path)?;
        let is_current = |own: &str| products().any(|kernel| kernel.fingerprint == own);
        rows.retain(|row| {
            row.device == "gpu" && row.fingerprint.as_deref().is_some_and(is_current)
        });
        Ok(Self { card: Machine { gpu: machine.gpu, ..Machine::without_gpu() }.card(), rows })
    }

    /// All the rows of one run have the same.
    pub fn form(&self) -> Form {
        self.rows.iter().find(|row| row.job().is_some()).map_or_else(Form::default, |row| row.form)
    }

    pub fn jobs(&self) -> Vec<(Contender, Shape)> {
        self.rows.iter().filter_map(SavedRow::job).collect()
    }

    pub fn ms_of(&self, predicted: &PredictedRow) -> Option<f64> {
        let wanted = (&predicted.contender.to_string(), Some(predicted.shape), &predicted.choice);
        let row = self.rows.iter().find(|row| (&row.kernel, row.shape, &row.choice) == wanted)?;
        Some(row.timing?.median_ms)
    }
}
