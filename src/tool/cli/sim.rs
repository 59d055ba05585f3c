//! `gemmlab sim`

use std::path::{Path, PathBuf};

use super::Verdict;
use super::options::{SimulatorArgs, card, with_cards};
use super::output;
use crate::tool::files::Destination;
use crate::tool::nvcc::PreprocessorFlags;
use crate::tool::report;
use crate::tool::user_kernel::{Argument, Opened, Subject, simulate};
use crate::types::{Card, Dim3, Launch};
use crate::{ErrorKind, Result};

#[derive(clap::Args)]
#[command(after_help = "Each --arg is one of:
  i32:64  u64:0  f32:1.5 ...   a number (also i8, u8, i16, u16, u32, i64, f16, f64)
  in:a.npy                     an array's elements: dense, row-major, type unchanged
  out:c.npy:f32:64x64          starts unwritten, and is saved afterwards
  inout:c0.npy:c1.npy          starts as the first file, and is saved as the second
  map:a.npy:128x64:128         a tensor map of an array: its box, and its swizzle in bytes or 0
  map:...:shape=4x512x64:strides=128x512
                               the same, of a view with these sizes, and strides in bytes
  map:out:c.npy:f32:8x8:8x8:0  the same for an out: or inout: array, for TMA stores
  mapptr:...                   like map:, but passes the address of the map")]
pub struct Args {
    /// A .cu file, which needs nvcc, or a .ptx file
    file: PathBuf,
    /// The kernel to run, if the file has several; 'name<32>' instantiates a template
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[xY[xZ]]")]
    grid: Dim3,
    /// Threads in a block
    #[arg(long, value_name = "X[xY[xZ]]")]
    block: Dim3,
    /// Dynamic shared memory per block
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// One for each of the kernel's parameters, in order
    #[arg(long = "arg", value_name = "ARG", value_parser = super::kernel_argument::parse)]
    arguments: Vec<Argument>,
    #[arg(long, default_value = "h100", value_parser = card, help = with_cards("The card to compile for, whose limits also apply"))]
    gpu: Card,
    #[command(flatten)]
    simulator: SimulatorArgs,
    #[command(flatten)]
    preprocessor: PreprocessorFlags,
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    let paths: Vec<_> = args.arguments.iter().filter_map(Argument::output).collect();
    let destinations = destinations(&paths, &args.arguments)?;
    let opened = Subject::open(
        &args.file,
        &args.preprocessor.preprocessor(),
        args.kernel.as_deref(),
        &args.gpu,
    )?;
    if let Opened::Ready(subject) = &opened {
        output::note(&report::notes::on_call(subject, None));
    }
    let launch = Launch { grid: args.grid, block: args.block, dynamic_shared_bytes: args.shared };

    let simulation = simulate(opened, launch, &args.arguments, &args.simulator.options(args.gpu))?;
    for (output, destination) in simulation.outputs.iter().zip(destinations) {
        destination.write(&output.layout.encode(&output.data))?;
    }
    output::print(&if json {
        report::to_json(&report::simulation_json(&simulation, &paths))
    } else {
        report::simulation(&simulation, &paths)
    })?;
    Ok(simulation.outcome.findings.first().map(|_| ErrorKind::Fault))
}

fn destinations(paths: &[&Path], arguments: &[Argument]) -> Result<Vec<Destination>> {
    let mut taken: Vec<_> = arguments
        .iter()
        .filter_map(Argument::input_only)
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let mut destinations = Vec::new();
    for path in paths {
        let destination = Destination::for_array(path, &taken)?;
        taken.push(destination.path().to_owned());
        destinations.push(destination);
    }
    Ok(destinations)
}
