//! `gemmlab check`

use std::path::PathBuf;

use super::options::{DeviceArgs, DeviceChoice, card, shape_to_time, with_cards};
use super::{Verdict, exercises, output, watch};
use crate::tool::check::{CheckFlags, check};
use crate::tool::course::Folder;
use crate::tool::report;
use crate::types::Card;
use crate::{Error, ErrorKind, Result, Shape};

#[derive(clap::Args)]
pub struct Args {
    /// A .cu file, which needs nvcc, or a .ptx file
    file: PathBuf,
    #[command(flatten)]
    flags: CheckFlags,
    /// Check again whenever the file, or a header beside it, is saved
    #[arg(long)]
    watch: bool,
    #[arg(long, default_value = "h100", value_parser = card, help = with_cards("The card to compile and predict for, whose limits also apply"))]
    gpu: Card,
    /// The size at which a correct kernel's time is predicted, and measured if there is a GPU [default: 2048]
    #[arg(long, value_name = "N|MxNxK", value_parser = size)]
    size: Option<Shape>,
    #[command(flatten)]
    device: DeviceArgs,
}

fn size(text: &str) -> Result<Shape> {
    const MAX_SIZE: usize = 16_384;
    let shape = shape_to_time(text)?;
    if shape.m.max(shape.n).max(shape.k) > MAX_SIZE {
        return Err(Error::usage(format!("each size may be at most {MAX_SIZE}")));
    }
    Ok(shape)
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    if args.device.device == DeviceChoice::Cpu {
        return Err(
            Error::usage("a CUDA kernel cannot run on the CPU").with_help("pass --device sim")
        );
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
    let mut checked = check(&args.file, &args.flags, None, args.gpu)?;
    let comparison = checked.compare()?;
    let mut predicted = checked.predict(args.size)?;
    let comparison = comparison.filter(|_| checked.failures.is_empty());
    let mut timings = None;
    if let Some((tried, comparison)) = checked.correct().zip(comparison.as_ref()) {
        timings = tried.time(&args.flags, comparison.rung, args.size, args.device.open()?)?;
    }
    if let Some(timings) = &mut timings {
        predicted = timings.predicted.take();
    }
    output::print(&if json {
        report::to_json(&report::check_json(
            &checked,
            comparison.as_ref(),
            timings.as_ref(),
            predicted.as_ref(),
        ))
    } else {
        report::check(&checked, comparison.as_ref(), timings.as_ref(), predicted.as_ref())
    })?;
    let on_gpu = timings
        .and_then(|timings| timings.rows[0].1.as_ref().err().map(Error::kind))
        .filter(|kind| kind.is_caused_by_kernel());
    Ok(checked.failures.first().map(|_| ErrorKind::Fault).or(on_gpu))
}
