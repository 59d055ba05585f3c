//! The speeds that the lab measured on a real card, which are built in for machines that have none.

use std::path::Path;

use serde::Serialize;

use super::results::by_name;
use super::saved::{File, SavedRow};
use crate::auto::Auto;
use crate::device::{Call, Choice, Gemm, GpuInfo, Simulator};
use crate::kernel::products;
use crate::types::{Card, Form};
use crate::workload::{Contender, Timing};
use crate::{Result, Shape};

/// Each `CARD`, and the text of `measurements/CARD/lab.json`.
const LABS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/labs.rs"));

#[derive(Debug, Clone, Serialize)]
pub struct RecordedRow {
    #[serde(rename = "kernel", serialize_with = "by_name")]
    pub contender: Contender,
    #[serde(flatten)]
    pub shape: Shape,
    pub gpu: GpuInfo,
    pub toolkit: Option<String>,
    pub timing: Timing,
    pub gflops: f64,
    /// In the run that was recorded.
    pub share_of_cublas: Option<f64>,
    pub share_of_cublas_range: Option<[f64; 2]>,
    /// What `auto` chose.
    pub choice: Option<Choice>,
    /// Whether the code that was timed differs from what would run today.
    pub edited: bool,
    /// What `auto` would choose today, if that is something else.
    pub new_choice: Option<Choice>,
}

impl RecordedRow {
    /// Those of `jobs` that have been recorded on `card`. An H200 is an H100 with faster memory.
    pub fn all_of(jobs: &[(Contender, Shape)], card: Card) -> Result<Vec<Self>> {
        let lab =
            LABS.iter().find(|(name, _)| Card::named(&name.replace("h200", "h100")) == Some(card));
        lab.map_or(Ok(Vec::new()), |(_, json)| Self::all_in(json, jobs, card))
    }

    /// `json` is what `lab -o` saved on `card`.
    pub fn all_in(json: &str, jobs: &[(Contender, Shape)], card: Card) -> Result<Vec<Self>> {
        let path = format!("measurements/{}/lab.json", card.name.to_lowercase());
        let File { machine, rows } = File::parse(json, Path::new(&path))?;
        let find = |&(contender, shape): &(Contender, Shape)| {
            let wanted = (&contender.to_string(), Some(shape), "gpu");
            let is_wanted = |row: &&SavedRow| (&row.kernel, row.shape, &row.device[..]) == wanted;
            Self::new(contender, rows.iter().find(is_wanted)?, machine.gpu.as_ref()?, card)
        };
        Ok(jobs.iter().filter_map(find).collect())
    }

    /// `None` if the row was not timed.
    fn new(contender: Contender, row: &SavedRow, gpu: &GpuInfo, card: Card) -> Option<Self> {
        let (shape, timing) = row.shape.zip(row.timing)?;
        let chosen = |choice: &Choice| products().find(|kernel| kernel.name() == choice.kernel);
        let build = contender.kernel().or(row.choice.as_ref().and_then(chosen));
        let is_same_source =
            build.is_some_and(|build| row.fingerprint.as_deref() == Some(build.fingerprint));
        let new_choice =
            todays_choice(contender, shape, card).filter(|own| Some(own) != row.choice.as_ref());
        Some(Self {
            contender,
            shape,
            gpu: gpu.clone(),
            toolkit: row.toolkit.clone(),
            timing,
            gflops: contender.flops(shape) as f64 / timing.median_ms / 1e6,
            share_of_cublas: row.share_of_cublas,
            share_of_cublas_range: row.share_of_cublas_range,
            choice: row.choice.clone(),
            edited: contender.is_kernel() && (!is_same_source || new_choice.is_some()),
            new_choice,
        })
    }
}

fn todays_choice(contender: Contender, shape: Shape, card: Card) -> Option<Choice> {
    let Contender::Auto(precision) = contender else { return None };
    let auto = Auto::new(&Simulator::dry_run(card), precision).ok()?;
    auto.choice(Call::in_form(shape, precision, Form::default()))
}
