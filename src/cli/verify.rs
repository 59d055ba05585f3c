//! `gemmlab verify`

use super::options::{DeviceArgs, SaveArgs};
use super::{Verdict, output};
use crate::lab::{Place, Task};
use crate::{Contender, Error, ErrorKind, Result, report};

#[derive(clap::Args)]
pub struct Args {
    /// Kernel names, rung numbers, or the groups cpu, cpu_ladder, ladder, tuned, tiles, auto,
    /// cublas, all_tf32, all_3xtf32, f64, all [default: all that run here]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    kernels: Vec<String>,
    /// Add shapes that are too large for the simulator
    #[arg(long)]
    large: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    save: SaveArgs,
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    let mut contenders = Contender::select(&args.kernels)?;
    let destination = args.save.destination()?;
    let session = args.device.open()?;
    if args.large && session.kernels_on() == Some(Place::Sim) {
        return Err(Error::new(
            ErrorKind::Usage,
            "the shapes of --large are too large to simulate",
        )
        .with_help("remove --large, or run on a GPU"));
    }
    if contenders.is_empty() {
        contenders = Contender::products()
            .filter(|&contender| session.place_of(contender).is_some())
            .collect();
    }

    let jobs: Vec<_> = contenders
        .into_iter()
        .map(|contender| (contender, Task::Verify { large: args.large }))
        .collect();
    let results = output::run_with_progress(session, &jobs);
    let text = if json { report::to_json(&results) } else { report::verify(&results) };
    output::finish(&results, &text, destination)
}
