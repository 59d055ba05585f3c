//! `gemmlab lab`

use std::path::PathBuf;

use super::options::{
    DeviceArgs, DeviceChoice, Iterations, SaveArgs, card, shape_to_time, with_cards,
};
use super::{Verdict, output, user_files};
use crate::auto::MIN_EMULATED_K;
use crate::tool::check::CheckFlags;
use crate::tool::lab::{Place, RecordedRow, Results, SIMULATED_SIZE, Task};
use crate::tool::report;
use crate::types::Card;
use crate::{Contender, Error, Operation, Precision, Result, Shape, ladder};

/// A solve takes many launches, so its simulated size is smaller than a product's.
const SIMULATED_OPERATION_SIZE: usize = 96;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LabTask {
    /// C = A·B
    Matmul,
    /// A·x = b, for one right-hand side
    Solve,
    /// ReLU(W·x + b), for as many inputs as the size
    Layer,
}

#[derive(clap::Args)]
pub struct Args {
    /// The matrices' size, or MxNxK. Slow CPU rungs and the simulator run a smaller one
    /// [default: 4096; 1000 in f64 and for other tasks]
    #[arg(long, value_parser = shape_to_time)]
    size: Option<Shape>,
    /// What to compare
    #[arg(long, value_enum, default_value = "matmul")]
    task: LabTask,
    /// Only this type [default: those of the ladder, and f32-emulated; f64 for solve, and f32 for layer]
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    #[arg(long, value_parser = card, help = with_cards("The card whose speeds are recorded or predicted, if not this machine's GPU or, with none, the H100"))]
    gpu: Option<Card>,
    #[command(flatten)]
    runs: Iterations,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    save: SaveArgs,
    /// Also write an HTML report with charts, to hand in
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also check your own .cu or .ptx file, and time or predict it beside the others
    #[arg(long, value_name = "FILE", num_args = 1.., value_delimiter = ',')]
    with: Vec<String>,
    /// Print every table and chart: the simulated counts, and the recorded or predicted times with their ranges
    #[arg(long, short)]
    verbose: bool,
    /// Leave out the predictions, which take several seconds
    #[arg(long, conflicts_with = "gpu")]
    no_predict: bool,
    #[command(flatten, next_help_heading = user_files::FLAGS_HEADING)]
    flags: CheckFlags,
}

impl Args {
    fn contenders(&self) -> Result<Vec<Contender>> {
        let (operation, usual) = match self.task {
            LabTask::Matmul if self.precision == Some(Precision::F64) => {
                return Ok(Contender::all_in_f64());
            }
            LabTask::Matmul => {
                let mut contenders = match self.precision {
                    None => Contender::all_with_emulated_f32(),
                    Some(precision) => Contender::products()
                        .filter(|contender| match contender {
                            Contender::Cpu(_, own) => *own == Precision::F32,
                            // Emulated f32 is shown beside the f32 that it stands for.
                            Contender::Auto(Precision::F32)
                                if precision == Precision::F32Emulated =>
                            {
                                true
                            }
                            _ => contender.serves(precision) && !contender.is_tuned(),
                        })
                        .collect(),
                };
                // The ladder comes first, then `auto`, then cuBLAS.
                contenders.sort_by_key(|contender| match contender {
                    Contender::Auto(_) => 1,
                    Contender::Cublas(_) => 2,
                    _ => 0,
                });
                return Ok(contenders);
            }
            LabTask::Solve => (Operation::Solve, Precision::F64),
            LabTask::Layer => (Operation::Layer, Precision::F32),
        };
        match self.precision.unwrap_or(usual) {
            precision @ (Precision::F32 | Precision::F64) => {
                Ok(Contender::both_of(operation, precision).to_vec())
            }
            _ => Err(Error::usage(format!("{operation} supports only f32 or f64"))),
        }
    }
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    let destination = args.save.destination()?;
    let page = output::page_destination(args.report.as_deref())?;
    let mut contenders = args.contenders()?;
    if !args.with.is_empty()
        && (args.task != LabTask::Matmul || args.device.device == DeviceChoice::Cpu)
    {
        return Err(Error::usage("--with needs --task matmul, on a GPU or in the simulator"));
    }
    let classic = args.task == LabTask::Matmul && args.precision != Some(Precision::F64);
    let mut size = args.size.map_or_else(|| Shape::cube(if classic { 4096 } else { 1000 }), Ok)?;
    if args.task == LabTask::Solve {
        size = Shape { n: if size.n == size.m { 1 } else { size.n }, k: size.m, ..size };
    }
    let mut session = args.device.open()?;
    session.check_fit(size)?;
    let card = args.gpu.unwrap_or(session.machine().card());
    user_files::add(&mut contenders, &args.with, &args.flags, &session, card)?;
    // A build in another type of the same width would repeat the same counts.
    let simulates = session.kernels_on() == Some(Place::Sim);
    let repeats = |own: &Contender| own.kernel().is_some_and(|own| own.name() != own.entry());
    contenders.retain(|own| !(simulates && args.precision.is_none() && repeats(own)));

    let cut = |most: usize| Shape { m: size.m.min(most), n: size.n.min(most), k: size.k.min(most) };
    let job = |contender| {
        let shape = match (contender, session.place_of(contender)?) {
            (Contender::Cpu(rung, _), _) => rung.within_reach(size),
            (Contender::Operation { .. }, Place::Sim) => cut(SIMULATED_OPERATION_SIZE),
            (Contender::File(file), Place::Sim) => file.nearest_below(size, SIMULATED_SIZE),
            // At a shorter k, it would not emulate.
            (Contender::Auto(Precision::F32Emulated), Place::Sim) => {
                Shape { k: size.k.min(MIN_EMULATED_K), ..cut(SIMULATED_SIZE) }
            }
            (_, Place::Sim) => cut(SIMULATED_SIZE),
            _ => size,
        };
        Some((contender, Task::Measure { shape, iterations: args.runs.iterations }))
    };
    let jobs: Vec<_> = contenders.iter().copied().filter_map(job).collect();

    let predicts = !args.no_predict && session.kernels_on().is_some();
    let at_size: Vec<_> = contenders.iter().map(|&own| (own, size)).collect();
    let records = if simulates { RecordedRow::all_of(&at_size, card)? } else { Vec::new() };
    let mut results = output::run_with_progress(session, &jobs);
    results.add_recorded(records);
    let (recorded, unrecorded): (Vec<_>, Vec<_>) =
        at_size.into_iter().partition(|&(own, _)| results.record_of(own).is_some());
    if predicts {
        output::predict(&mut results, &unrecorded, card);
    }

    let board = report::Scoreboard::new(&results, size, card);
    let has_speeds =
        results.machine.gpu.is_some() || !results.predictions.is_empty() || !recorded.is_empty();
    let text = match json {
        true => report::to_json(&results),
        false if classic && has_speeds && !args.verbose => report::first_screen(&board),
        false => report::lab(&board),
    };
    let verdict = output::finish(&results, &text, destination)?;
    if let Some(page) = page {
        // The report shows the ladder's traffic, whatever the task, and a record has no counts.
        let mut modelled = Results::new(results.machine.clone(), Vec::new());
        if !args.no_predict {
            let is_rung = |contender: Contender| contender.kernel().is_some();
            let rungs: Vec<_> = match jobs.iter().any(|job| is_rung(job.0)) {
                true => recorded.into_iter().filter(|job| is_rung(job.0)).collect(),
                false => ladder().map(|rung| (Contender::Kernel(rung), size)).collect(),
            };
            output::predict(&mut modelled, &rungs, card);
        }
        modelled.predictions.extend_from_slice(&results.predictions);
        output::save_page(&page, &report::lab_page(&board, &modelled.predictions))?;
    }
    Ok(verdict)
}
