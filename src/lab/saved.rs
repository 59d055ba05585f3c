//! Results that `lab -o` or `bench -o` saved on a GPU, read again on any machine.

use std::path::Path;

use serde::Deserialize;

use super::{Contender, Machine, PredictedRow, Timing};
use crate::card::Card;
use crate::device::{Choice, GpuInfo};
use crate::files::read_text;
use crate::kernel::products;
use crate::{Error, ErrorKind, Result, Shape};

pub struct Saved {
    /// The known card that is most like that GPU.
    pub card: Card,
    rows: Vec<SavedRow>,
}

#[derive(Deserialize)]
struct File {
    machine: SavedMachine,
    rows: Vec<SavedRow>,
}

#[derive(Deserialize)]
struct SavedMachine {
    gpu: Option<GpuInfo>,
}

#[derive(Deserialize)]
struct SavedRow {
    kernel: String,
    device: String,
    #[serde(flatten)]
    shape: Option<Shape>,
    timing: Option<Timing>,
    choice: Option<Choice>,
    fingerprint: Option<String>,
}

impl Saved {
    /// Keeps the rows that a GPU timed, of builds that have not been edited since.
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |why: String| {
            Error::new(ErrorKind::Usage, format!("cannot use {}: {why}", path.display())).with_help(
                "save it on a GPU with `gemmlab bench -o FILE.json`, from the same kernels",
            )
        };
        let File { machine, mut rows } =
            serde_json::from_str(&read_text(path)?).map_err(|error| refuse(error.to_string()))?;
        let is_current = |own: &str| products().any(|kernel| kernel.fingerprint == own);
        rows.retain(|row| {
            row.device == "gpu" && row.fingerprint.as_deref().is_some_and(is_current)
        });
        let card = Machine { gpu: machine.gpu, ..Machine::without_gpu() }.card();
        let saved = Self { card, rows };
        match saved.jobs().is_empty() {
            true => Err(refuse("it has no GPU's time for any of today's kernels".to_owned())),
            false => Ok(saved),
        }
    }

    pub fn jobs(&self) -> Vec<(Contender, Shape)> {
        let job = |row: &SavedRow| {
            let Shape { m, n, k } = row.shape.filter(|_| row.timing.is_some())?;
            Some((row.kernel.parse().ok()?, Shape::new(m, n, k).ok()?))
        };
        self.rows.iter().filter_map(job).collect()
    }

    pub fn ms_of(&self, predicted: &PredictedRow) -> Option<f64> {
        let wanted = (&predicted.contender.to_string(), Some(predicted.shape), &predicted.choice);
        let row = self.rows.iter().find(|row| (&row.kernel, row.shape, &row.choice) == wanted)?;
        Some(row.timing?.median_ms)
    }
}
