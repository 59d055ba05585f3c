//! How long each kind of work is predicted to take, and what it occupies meanwhile. docs/run.md
//! gives the source of each figure.

use serde::{Serialize, Serializer};

use super::sites::PredictedSum;
use crate::Precision;
use crate::tool::explain::Prediction;
use crate::tool::explain::predict::Cause;
use crate::tool::explain::predict::constants::CALIBRATION;
use crate::types::{Card, Launch};

/// What is left of the link's rate after the packets' headers.
const LINK_EFFICIENCY: f64 = 0.8;
const PAGEABLE_GB_PER_S: f64 = 8.3;
const TRANSFER_LATENCY_MS: f64 = 0.005;
const LIBRARY_LATENCY_MS: f64 = 0.004;
/// The side of the smallest tile of C that cuBLAS gives an SM.
const SMALLEST_TILE: f64 = 64.0;
/// With 16-bit columns that do not start at multiples of 16 bytes, cuBLAS uses older kernels.
const UNALIGNED_SLOWDOWN: f64 = 5.0;
const LIBRARY_SPREAD: [f64; 2] = [0.7, 2.0];

/// The parts of a GPU that work at the same time.
#[derive(Clone, Copy)]
pub enum Engine {
    Compute,
    Upload,
    Download,
    Host,
}

#[derive(Clone, Copy)]
pub struct Duration {
    pub ms: f64,
    pub engine: Engine,
    /// How much of the engine the work takes, up to 1.
    pub share: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    FromPageable,
    FromPinned,
    ToPageable,
    ToPinned,
    OnDevice,
    OnHost,
    Fill,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::FromPageable => "pageable to device",
            Self::FromPinned => "pinned to device",
            Self::ToPageable => "device to pageable",
            Self::ToPinned => "device to pinned",
            Self::OnDevice => "device to device",
            Self::OnHost => "host to host",
            Self::Fill => "fill",
        }
    }
}

impl Serialize for Route {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

fn ms_at(gb_per_s: f64, bytes: f64) -> f64 {
    bytes / gb_per_s / 1e6
}

fn dram_ms(card: &Card, bytes: f64) -> f64 {
    ms_at(card.dram_gb_per_s * CALIBRATION.fitted.dram_efficiency, bytes)
}

fn launch_ms() -> f64 {
    CALIBRATION.fitted.launch_us / 1e3
}

/// Sixteen lanes of PCIe 3, 4 or 5, each way.
fn link_gb_per_s(card: &Card) -> f64 {
    match card.sm {
        ..80 => 15.75,
        80..90 => 31.5,
        90.. => 63.0,
    }
}

pub fn of_copy(card: &Card, route: Route, bytes: u64) -> Duration {
    let bytes = bytes as f64;
    let pinned = TRANSFER_LATENCY_MS + ms_at(LINK_EFFICIENCY * link_gb_per_s(card), bytes);
    let pageable = TRANSFER_LATENCY_MS + ms_at(PAGEABLE_GB_PER_S, bytes);
    let (ms, engine) = match route {
        Route::FromPageable => (pageable, Engine::Upload),
        Route::FromPinned => (pinned, Engine::Upload),
        Route::ToPageable => (pageable, Engine::Download),
        Route::ToPinned => (pinned, Engine::Download),
        Route::OnHost => (pageable, Engine::Host),
        Route::OnDevice => (launch_ms() + dram_ms(card, 2.0 * bytes), Engine::Compute),
        Route::Fill => (launch_ms() + dram_ms(card, bytes), Engine::Compute),
    };
    Duration { ms, engine, share: 1.0 }
}

/// Kernels overlap only as far as they leave each other whole SMs, and the bandwidth of DRAM.
pub fn of_launch(card: &Card, launch: Launch, prediction: Option<&Prediction>) -> Duration {
    let ms = prediction.map_or(launch_ms(), |own| own.ms);
    let causes = prediction.iter().flat_map(|own| &own.causes);
    let dram_ms: f64 = causes.filter(|own| own.cause == Cause::Dram).map(|own| own.ms).sum();
    let share = (launch.grid.volume() as f64 / f64::from(card.multiprocessors)).max(dram_ms / ms);
    Duration { ms, engine: Engine::Compute, share: share.min(1.0) }
}

/// A call that moves `bytes` and does little else.
pub fn of_streaming(card: &Card, bytes: u64) -> PredictedSum {
    of_library(card, bytes, (Cause::Arithmetic, 0.0))
}

/// `input` is the type that the multiplications take.
pub fn of_product(
    card: &Card,
    [m, n, k, batch]: [f64; 4],
    input: Precision,
    is_aligned: bool,
    bytes: u64,
) -> PredictedSum {
    let [f32_share, tensor_share] = card.cublas_shares;
    let (cause, tflops) = match input {
        Precision::F16 => (Cause::TensorCores, card.tensor_tflops * tensor_share),
        Precision::Bf16 if card.sm >= 80 => (Cause::TensorCores, card.tensor_tflops * tensor_share),
        Precision::Tf32 if card.sm >= 80 => {
            (Cause::TensorCores, card.tensor_tflops * tensor_share / 2.0)
        }
        Precision::F64 => (Cause::Arithmetic, card.f64_mma_tflops() * f32_share),
        _ => (Cause::Arithmetic, card.f32_tflops * f32_share),
    };
    let tflops = if is_aligned || input.bytes() > 2 { tflops } else { tflops / UNALIGNED_SLOWDOWN };
    let tiles = (m / SMALLEST_TILE).ceil() * (n / SMALLEST_TILE).ceil() * batch;
    let busy = tiles / f64::from(card.multiprocessors);
    of_library(card, bytes, (cause, 2.0 * m * n * k * batch / (tflops * busy.min(1.0)) / 1e9))
}

fn of_library(card: &Card, bytes: u64, arithmetic: (Cause, f64)) -> PredictedSum {
    let memory = (Cause::Dram, dram_ms(card, bytes as f64));
    let (cause, ms) = if arithmetic.1 > memory.1 { arithmetic } else { memory };
    let cause = if ms < LIBRARY_LATENCY_MS { Cause::Launch } else { cause };
    PredictedSum::new(LIBRARY_LATENCY_MS + ms, LIBRARY_SPREAD, cause)
}

#[test]
fn cublas_is_predicted_near_its_recorded_times() {
    let mut ratios = std::collections::BTreeMap::new();
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/measurements/h200")).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    for file in files.iter().filter(|file| file.extension().is_some_and(|own| own == "json")) {
        let saved: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        for row in saved["rows"].as_array().unwrap() {
            let Some(name) = row["kernel"].as_str().unwrap().strip_prefix("cublas_") else {
                continue;
            };
            let Some(ms) = row["timing"]["median_ms"].as_f64() else { continue };
            let input = Precision::ALL.into_iter().find(|own| own.to_string() == name).unwrap();
            let sizes @ [m, n, k, batch] =
                ["m", "n", "k", "batch"].map(|key| row[key].as_u64().unwrap());
            let c_bytes = if row["c_type"] == "bf16" { 2 } else { input.bytes().max(4) as u64 };
            let bytes = batch * ((m + n) * k * input.bytes() as u64 + m * n * c_bytes);
            let is_aligned = (n | k).is_multiple_of(8);
            let predicted =
                of_product(&Card::H100, sizes.map(|size| size as f64), input, is_aligned, bytes);
            ratios.insert((name.to_owned(), sizes, c_bytes), ms / predicted.ms);
        }
    }
    let mut errors: Vec<_> = ratios.values().map(|ratio| (1.0 / ratio - 1.0).abs()).collect();
    errors.sort_by(f64::total_cmp);
    let within = ratios
        .values()
        .filter(|ratio| (LIBRARY_SPREAD[0]..LIBRARY_SPREAD[1]).contains(*ratio))
        .count();
    let (count, median) = (errors.len(), errors[errors.len() / 2]);
    println!("of {count} products, {within} are in the range, and the median error is {median:.2}");
    assert!(count > 50 && 10 * within >= 8 * count && median < 0.35);
}
