//! A ladder of hand-written CUDA matrix-multiply kernels, each one idea faster than the last, and the
//! means to verify and time them against cuBLAS and a CPU.
//!
//! Most people use the `gemmlab` command. The library has [`linalg`], which runs on these kernels;
//! the [`ladder`]; and verified
//! [`Workload`]s to time:
//!
//! ```
//! use gemmlab::{CpuRung, Precision, Shape, Workload};
//!
//! for rung in gemmlab::ladder() {
//!     println!("{}: {}", rung.name(), rung.summary());
//! }
//!
//! let shape = Shape::cube(200)?;
//! let seconds = Workload::on_cpu(CpuRung::Packed, Precision::F32, shape)?.time_once()?.as_secs_f64();
//! println!("{:.1} GFLOP/s", shape.flops() as f64 / seconds / 1e9);
//! # Ok::<(), gemmlab::Error>(())
//! ```

// Without the GPU path, the code that only it calls is unused.
#![cfg_attr(not(feature = "cuda"), allow(dead_code, unused_imports))]

mod activation;
mod auto;
#[allow(missing_docs, reason = "it is public only for the calibration")]
mod card;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod course;
mod cpu;
mod device;
mod doctor;
mod error;
#[allow(missing_docs, reason = "it is public only for the calibration")]
mod explain;
mod extras;
mod files;
mod form;
#[cfg(feature = "cuda")]
pub mod gemm;
mod kernel;
mod lab;
mod launch;
pub mod linalg;
mod matrix;
mod npy;
mod precision;
mod program;
mod report;
mod sim;
mod tensor_map;
mod user_kernel;
mod verify;
mod worker;

use activation::Activation;
pub use cpu::CpuRung;
#[cfg(feature = "cuda")]
pub use device::Gpu;
pub use error::{Error, ErrorKind, Result};
pub use kernel::{Kernel, Tiling, ladder};
pub use lab::{Contender, Operation, Workload};
pub use matrix::Shape;
pub use precision::Precision;

/// For `calibration/fit.rs` alone. It may change in any release.
#[doc(hidden)]
pub mod calibration {
    pub use crate::card::Card;
    pub use crate::explain::predict::constants::{Calibration, Fitted, Spread, Spreads};
    pub use crate::explain::predict::counts::{Counts, Grid, Phase};
    pub use crate::explain::predict::time::time;
    pub use crate::explain::tile_costs;
    pub use crate::lab::measured_costs;
}
