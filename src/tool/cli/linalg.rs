//! `gemmlab matmul`, `solve` and `layer`

use std::path::{Path, PathBuf};

use super::options::DeviceChoice;
use super::{Verdict, output};
use crate::linalg::{Activation, Engine};
use crate::tool::files::Destination;
use crate::tool::on_files::{Computation, Plan};
use crate::tool::report;
use crate::workload::check_free_memory;
use crate::{Precision, Result};

#[derive(clap::Args)]
pub struct Common {
    /// Where to save the result. It may replace an earlier .npy file, but not an input
    #[arg(long, short, value_name = "FILE.npy")]
    output: PathBuf,
    /// Where to compute. auto uses the GPU if there is one, and otherwise the CPU
    #[arg(
        long,
        value_enum,
        default_value = "auto",
        hide_possible_values = true,
        value_name = "auto|gpu|sim|cpu"
    )]
    device: DeviceChoice,
    /// Compute in this type. For tensor cores, matmul also takes f16, bf16, tf32 (11 significant bits)
    /// and 3xtf32 and f32-emulated (as accurate as f32) [default: as NumPy does]
    #[arg(long, value_enum, hide_possible_values = true, value_name = "f32|f64")]
    precision: Option<Precision>,
}

#[derive(clap::Args)]
pub struct TwoArrays {
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct LayerArgs {
    #[arg(value_name = "W.npy")]
    w: PathBuf,
    /// A vector, or a matrix with a column for each input
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// A value for each row of W
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    #[arg(long, value_enum, default_value = "relu")]
    activation: Activation,
    #[command(flatten)]
    common: Common,
}

pub fn matmul(args: &TwoArrays, json: bool) -> Result<Verdict> {
    run(Computation::Matmul, &[&args.a, &args.b], &args.common, json)
}

pub fn solve(args: &TwoArrays, json: bool) -> Result<Verdict> {
    run(Computation::Solve, &[&args.a, &args.b], &args.common, json)
}

pub fn layer(args: &LayerArgs, json: bool) -> Result<Verdict> {
    run(Computation::Layer(args.activation), &[&args.w, &args.x, &args.b], &args.common, json)
}

fn run(operation: Computation, inputs: &[&Path], common: &Common, json: bool) -> Result<Verdict> {
    let plan = Plan::new(operation, inputs, common.precision)?;
    let taken: Vec<_> = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let destination = Destination::for_array(&common.output, &taken)?;
    check_free_memory(plan.bytes_needed())?;
    let engine = match common.device {
        DeviceChoice::Auto => Engine::gpu_or_cpu()?,
        DeviceChoice::Gpu => Engine::gpu()?,
        DeviceChoice::Cpu => Engine::cpu(),
        DeviceChoice::Sim => Engine::simulator(),
    };

    let outcome = plan.run(&engine)?;
    destination.write(&outcome.file)?;
    outcome.warnings.iter().for_each(|warning| output::note(&report::notes::warning(warning)));
    output::print(&if json {
        report::to_json(&report::array_json(&common.output, &plan, &engine, &outcome))
    } else {
        report::array(&common.output, &plan, &engine, &outcome)
    })?;
    Ok(None)
}
