//! How long each kind of work is predicted to take, and what it occupies meanwhile. docs/run.md
//! gives the source of each figure.

use serde::{Serialize, Serializer};

use super::log::PredictedSum;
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
/// The elements of C below which cuBLAS leaves an SM idle.
const SMALLEST_TILE: f64 = 64.0 * 64.0;
/// A library's time comes from peak rates alone, so it is seldom beaten, and often missed.
const LIBRARY_SPREAD: [f64; 2] = [0.8, 3.0];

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
    let busy = (m * n * batch / SMALLEST_TILE).ceil() / f64::from(card.multiprocessors);
    of_library(card, bytes, (cause, 2.0 * m * n * k * batch / (tflops * busy.min(1.0)) / 1e9))
}

fn of_library(card: &Card, bytes: u64, arithmetic: (Cause, f64)) -> PredictedSum {
    let memory = (Cause::Dram, dram_ms(card, bytes as f64));
    let (cause, ms) = if arithmetic.1 > memory.1 { arithmetic } else { memory };
    let cause = if ms < LIBRARY_LATENCY_MS { Cause::Launch } else { cause };
    PredictedSum::new(LIBRARY_LATENCY_MS + ms, LIBRARY_SPREAD, cause)
}
