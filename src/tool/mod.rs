//! The `gemmlab` command and its teaching tools, which the library does not need.

mod check;
pub mod cli;
mod course;
#[allow(missing_docs, reason = "it is public only for the calibration")]
pub mod explain;
mod files;
mod grade;
pub mod lab;
mod npy;
mod nvcc;
mod on_files;
mod report;
mod run;
mod slurm;
mod user_kernel;
