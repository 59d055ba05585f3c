//! `doctor` and `slurm`.

#![cfg(all(feature = "cli", feature = "cuda", target_os = "linux"))]

#[path = "../common/mod.rs"]
mod common;
mod doctor;
mod machine;
mod real_slurm;
mod scripts;
mod submission;
