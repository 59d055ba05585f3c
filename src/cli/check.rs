//! `gemmlab check`

use std::path::PathBuf;

use super::options::{DeviceArgs, DeviceChoice};
use super::{Verdict, exercises, output, watch};
use crate::card::Card;
use crate::course::{CheckFlags, Folder, check};
use crate::{Error, ErrorKind, Result, report};

#[derive(clap::Args)]
pub struct Args {
    /// A .cu file, which needs nvcc, or a .ptx file
    file: PathBuf,
    #[command(flatten)]
    flags: CheckFlags,
    /// Check again whenever the file, or a header beside it, is saved
    #[arg(long)]
    watch: bool,
    /// The card to compile for, whose limits also apply: t4, v100, l4, a100, a6000, h100, b200 or
    /// rtx5090
    #[arg(long, default_value = "h100", value_parser = super::options::card)]
    gpu: Card,
    /// The size at which a correct kernel is timed, if there is a GPU
    #[arg(long, default_value_t = 2048, value_parser = clap::value_parser!(u16).range(1..=16_384))]
    size: u16,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    if args.device.device == DeviceChoice::Cpu {
        return Err(Error::new(ErrorKind::Usage, "a CUDA kernel cannot run on the CPU")
            .with_help("pass --device sim"));
    }
    // With no flags, an exercise's file is checked as its exercise asks.
    if args.flags == CheckFlags::default()
        && let Some((mut folder, exercise)) = Folder::holding(&args.file)?
    {
        return watch::run(args.watch, &args.file, json, || {
            exercises::check_one(&mut folder, &exercise, json)
        });
    }
    watch::run(args.watch, &args.file, json, || once(args, json))
}

fn once(args: &Args, json: bool) -> Result<Verdict> {
    let checked = check(&args.file, &args.flags, None, args.gpu)?;
    let correct = checked.tried.as_ref().filter(|_| checked.failures.is_empty());
    let comparison = correct.map(|tried| tried.compare(args.gpu)).transpose()?;
    let mut timings = None;
    if let Some((tried, comparison)) = correct.zip(comparison.as_ref()) {
        timings =
            tried.time(&args.flags, comparison.rung, args.size.into(), args.device.open()?)?;
    }
    output::print(&if json {
        report::to_json(&report::check_json(&checked, comparison.as_ref(), timings.as_ref()))
    } else {
        report::check(&checked, comparison.as_ref(), timings.as_ref())
    })?;
    let on_gpu = timings
        .and_then(|timings| timings.rows[0].1.as_ref().err().map(Error::kind))
        .filter(|kind| kind.is_caused_by_kernel());
    Ok(checked.failures.first().map(|_| ErrorKind::Fault).or(on_gpu))
}
