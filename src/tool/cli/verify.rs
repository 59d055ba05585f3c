//! `gemmlab verify`

use super::options::{DeviceArgs, FormArgs, SaveArgs};
use super::{Verdict, output};
use crate::tool::lab::{Place, Task};
use crate::tool::report;
use crate::{Contender, Error, Result};

/// Every shape is verified for each product of a batch. The largest then takes a gigabyte for each.
const MAX_BATCH: usize = 64;
const MAX_LARGE_BATCH: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Kernel names, rung numbers, or the groups cpu, cpu_ladder, ladder, tuned, tiles, auto,
    /// cublas, all_tf32, all_3xtf32, all_f32_emulated, f64, all [default: all that run here]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    kernels: Vec<String>,
    /// Add shapes that are too large for the simulator
    #[arg(long)]
    large: bool,
    #[command(flatten)]
    form: FormArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    save: SaveArgs,
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    let mut contenders = Contender::select(&args.kernels)?;
    let destination = args.save.destination()?;
    let mut session = args.device.open()?;
    session.form = args.form.form();
    if args.large && session.kernels_on() == Some(Place::Sim) {
        return Err(Error::usage("the shapes of --large are too large to simulate")
            .with_help("remove --large, or run on a GPU"));
    }
    if args.large && session.form.batch > MAX_LARGE_BATCH {
        let message = format!("--large takes a batch of at most {MAX_LARGE_BATCH}");
        return Err(Error::usage(message));
    }
    if session.form.batch > MAX_BATCH {
        let message = format!("verify takes a batch of at most {MAX_BATCH}");
        return Err(
            Error::usage(message).with_help("`bench --batch` verifies a larger one, at one size")
        );
    }
    if contenders.is_empty() {
        contenders = Contender::products()
            .filter(|&contender| session.place_of(contender).is_some())
            .filter(|contender| contender.refusal_of(session.form).is_none())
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
