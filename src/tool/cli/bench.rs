//! `gemmlab bench`

use std::path::PathBuf;

use super::options::{
    DeviceArgs, DeviceChoice, FormArgs, Iterations, SaveArgs, card, shape_to_time, with_cards,
};
use super::{Verdict, output, user_files};
use crate::tool::check::CheckFlags;
use crate::tool::files::Destination;
use crate::tool::lab::{
    Machine, Place, Results, SIMULATED_SIZE, Saved, Session, Task, can_simulate_batch,
};
use crate::tool::nvcc::Setting;
use crate::tool::report;
use crate::types::{Card, Form};
use crate::{Contender, Error, ErrorKind, Result, Shape};

const SIZES: [usize; 4] = [512, 1024, 2048, 4096];

#[derive(clap::Args)]
pub struct Args {
    /// Sizes such as 1024 or 35x79x19 (MxNxK) [default: 512,1024,2048,4096; with no GPU,
    /// simulated at 256 and predicted at 4096]
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = shape_to_time)]
    sizes: Vec<Shape>,
    /// Your own .cu or .ptx files, kernel names, rung numbers, or the groups cpu, cpu_ladder, ladder,
    /// tuned, tiles, auto, cublas, all_tf32, all_3xtf32, all_f32_emulated, f64, all [default: all that can be timed here]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    kernels: Vec<String>,
    /// Also compile the chosen kernels with these values of a constant, as in BLOCK_K=8,16. Needs nvcc
    #[arg(long = "set", value_name = "NAME=VALUES", requires = "kernels", value_parser = setting)]
    settings: Vec<Setting>,
    /// Also compile the kernels with the settings that their files suggest. Needs nvcc
    #[arg(long)]
    sweep: bool,
    /// Also run each tuned kernel with every split-K factor that auto considers, as tuned_simt/2,
    /// and with Stream-K, as tuned_simt/stream
    #[arg(long, requires = "kernels")]
    splits: bool,
    /// Also predict each kernel's time. With no GPU, the kernels are only predicted
    #[arg(long, conflicts_with = "csv")]
    predict: bool,
    /// Predict the rows that a GPU saved in this file, and show each beside its measured time
    #[arg(long, value_name = "FILE.json", requires = "predict", conflicts_with_all = ["sizes", "kernels", "sweep", "gpu", "device", "layout", "c_type", "batch"])]
    measured: Option<PathBuf>,
    #[arg(long, value_parser = card, help = with_cards("The card to predict for, if not this machine's GPU or, with none, the H100"))]
    gpu: Option<Card>,
    #[command(flatten)]
    form: FormArgs,
    #[command(flatten)]
    runs: Iterations,
    #[command(flatten)]
    device: DeviceArgs,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    save: SaveArgs,
    /// Also plot speed against size
    #[arg(long, value_name = "FILE.svg", num_args = 0..=1, default_missing_value = "bench.svg")]
    plot: Option<PathBuf>,
    #[command(flatten, next_help_heading = user_files::FLAGS_HEADING)]
    flags: CheckFlags,
}

fn setting(text: &str) -> Result<Setting, &'static str> {
    let parse = || {
        let (name, values) = text.split_once('=')?;
        let values = values.split(',').map(|value| value.trim().parse().ok());
        Some(Setting { name: name.trim().to_owned(), values: values.collect::<Option<_>>()? })
    };
    parse().ok_or("expected a name and whole numbers up to 65535, as in BLOCK_K=8,16")
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    let destination = args.save.destination()?;
    let picture =
        args.plot.as_deref().map(|path| Destination::with_extension(path, &["svg"])).transpose()?;
    let results = match &args.measured {
        Some(file) => predict_saved(&Saved::read(file)?),
        None => measure(args)?,
    };

    if let Some(error) = results.machine.no_gpu.as_ref().filter(|_| json || args.csv) {
        output::note(&report::no_gpu_line(error));
    }
    let text = match (json, args.csv) {
        (true, _) => report::to_json(&results),
        (_, true) => report::to_csv(&results),
        _ => report::bench(&results),
    };
    let verdict = output::finish(&results, &text, destination)?;
    if let Some(picture) = picture {
        let nothing = || {
            Error::usage("nothing was timed, so there is nothing to plot").with_help(
                "the simulator reports counts, not times: run on a GPU, or pass --predict",
            )
        };
        picture.write(report::speed_plot(&results).ok_or_else(nothing)?.as_bytes())?;
        output::note(&report::notes::saved("The plot is", picture.path()));
    }
    Ok(verdict)
}

fn predict_saved(saved: &Saved) -> Results {
    let mut results =
        Results { form: saved.form(), ..Results::new(Machine::without_gpu(), Vec::new()) };
    output::predict(&mut results, &saved.jobs(), saved.card);
    results.predictions.iter_mut().for_each(|own| own.measured_ms = saved.ms_of(own));
    results
}

fn measure(args: &Args) -> Result<Results> {
    let (files, names): (Vec<_>, Vec<_>) =
        args.kernels.iter().cloned().partition(|name| user_files::is_file(name));
    let named = Contender::select(&names)?;
    let mut session = args.device.open()?;
    let card = args.gpu.unwrap_or(session.machine().card());
    let in_simulator = session.kernels_on() == Some(Place::Sim);
    let only_predicts = args.predict && in_simulator;

    let mut contenders = if args.kernels.is_empty() { usual(args, &session) } else { named };
    user_files::add(&mut contenders, &files, &args.flags, &session, card)?;
    if args.sweep || !args.settings.is_empty() {
        contenders = with_rebuilt(contenders, args, &mut session, &card)?;
    }
    // Contenders take turns on the same matrices, whose rows are padded only if one needs that.
    let asked = args.form.form();
    let needs_padding = |own: &Contender| !own.takes_any_form() && own.threads().is_none();
    let form = Form { padded: asked.is_plain() && contenders.iter().any(needs_padding), ..asked };
    session.form = form;
    let is_simulated = |contender| session.place_of(contender) == Some(Place::Sim);
    let simulates = contenders.iter().copied().any(is_simulated);
    // A benchmark is about time, so with no GPU it predicts, unless it was asked for counts.
    let predicts =
        args.predict || simulates && args.device.device == DeviceChoice::Auto && !args.csv;
    if args.gpu.is_some() && !predicts {
        return Err(Error::usage("--gpu chooses the card to predict for")
            .with_help("add --predict; --gpu-index chooses among this machine's GPUs"));
    }

    let sizes_or = |usual: &[usize]| match &args.sizes[..] {
        [] => usual.iter().map(|&size| Shape::cube(size)).collect(),
        given => Ok(given.to_vec()),
    };
    let largest = &SIZES[SIZES.len() - 1..];
    let run_at = sizes_or(match (only_predicts, simulates) {
        (true, _) => largest,
        (false, true) => &[SIMULATED_SIZE],
        (false, false) => &SIZES,
    })?;
    let predict_at = if in_simulator { sizes_or(largest)? } else { run_at.clone() };
    let gpu = session.machine().gpu.as_ref();
    let sizes = gpu.map_or((card.sm, card.multiprocessors), |gpu| (gpu.sm, gpu.multiprocessors));
    let split_for = args.splits.then_some((sizes, form.batch));

    let task = |shape| Task::Measure { shape, iterations: args.runs.iterations };
    let is_run = |&(contender, shape): &(Contender, Shape)| match contender {
        // One that did not compile, or failed its check, keeps its row, which says why.
        _ if session.refusal(contender, task(shape)).is_some() => true,
        // A slow CPU rung skips the large sizes, unless it was requested by name.
        Contender::Cpu(rung, _) => !args.kernels.is_empty() || rung.within_reach(shape) == shape,
        Contender::Cublas(_) => !(only_predicts && args.kernels.is_empty()),
        _ => {
            !(is_simulated(contender)
                && (only_predicts || predicts && !can_simulate_batch(shape, form.batch)))
        }
    };
    let jobs = pairs(&contenders, &run_at, split_for)?;
    let jobs: Vec<_> =
        jobs.into_iter().filter(is_run).map(|(own, shape)| (own, task(shape))).collect();
    let mut to_predict = pairs(&contenders, &predict_at, split_for)?;
    to_predict.retain(|&(own, shape)| predicts && session.refusal(own, task(shape)).is_none());

    let mut results = output::run_with_progress(session, &jobs);
    output::predict(&mut results, &to_predict, card);
    let has_failed = results.failure().is_some_and(ErrorKind::is_caused_by_kernel);
    if (only_predicts || jobs.is_empty()) && results.predictions.is_empty() && !has_failed {
        let error = match results.unpredicted.first() {
            Some((_, why)) => why.clone(),
            None => Error::usage("there is no kernel to predict")
                .with_help("name a rung, a tuned kernel, auto or your own file in --kernels"),
        };
        return Err(error.during(format_args!("nothing could be predicted for the {}", card.name)));
    }
    Ok(results)
}

/// The files that suggest settings to try, each in its first type and tile, and cuBLAS in their types.
fn to_sweep() -> Vec<Contender> {
    let files = || {
        crate::kernel::builds()
            .filter(|kernel| kernel.name() == kernel.entry() && kernel.sweep().next().is_some())
    };
    let wanted = |contender: &Contender| match *contender {
        Contender::Kernel(kernel) => files().any(|file| file.name() == kernel.name()),
        Contender::Cublas(precision) => files().any(|file| file.precision() == precision),
        _ => false,
    };
    Contender::products().filter(wanted).collect()
}

/// The contenders when none is named.
fn usual(args: &Args, session: &Session) -> Vec<Contender> {
    let is_wanted =
        |&contender: &Contender| match (session.place_of(contender), session.kernels_on()) {
            (place, _) if args.sweep => place.is_some(),
            (place, Some(Place::Sim)) if args.predict => place != Some(Place::Cpu),
            // A benchmark is about time, so it simulates only when asked to.
            (Some(Place::Sim), _) => {
                args.device.device == DeviceChoice::Sim || !args.form.form().is_plain()
            }
            (place, _) => place.is_some(),
        };
    let all = if args.sweep { to_sweep() } else { Contender::all() };
    let takes_form = |own: &Contender| own.refusal_of(args.form.form()).is_none();
    all.into_iter().filter(is_wanted).filter(takes_form).collect()
}

/// Each contender at each shape. Given a card's compute capability and SMs, and a batch, a tuned
/// kernel is followed by its splits.
fn pairs(
    contenders: &[Contender],
    shapes: &[Shape],
    split_for: Option<((u32, u32), usize)>,
) -> Result<Vec<(Contender, Shape)>> {
    let mut pairs = vec![Vec::new(); shapes.len()];
    for &contender in contenders {
        // A build that did not compile has no variant.
        let divided = contender.kernel().filter(|own| !own.variants.is_empty()).zip(split_for);
        let tiling = divided.map(|(kernel, ((sm, _), _))| kernel.tiling_on(sm)).transpose()?;
        for (&shape, at_shape) in shapes.iter().zip(&mut pairs) {
            at_shape.push((contender, shape));
            if let (Some((kernel, ((_, sms), batch))), Some(tiling)) = (divided, tiling) {
                let splits = tiling.splits(shape, batch, sms).skip(1);
                at_shape.extend(splits.map(|split| (Contender::Split(kernel, split), shape)));
            }
        }
    }
    Ok(pairs.concat())
}

/// Inserts each kernel's rebuilds with other constants after it.
fn with_rebuilt(
    contenders: Vec<Contender>,
    args: &Args,
    session: &mut Session,
    card: &Card,
) -> Result<Vec<Contender>> {
    let combinations = Setting::combinations(&args.settings)?;
    let (mut wanted, mut counts) = (Vec::new(), Vec::new());
    for &contender in &contenders {
        let before = wanted.len();
        if let Contender::Kernel(kernel) = contender {
            let all = kernel.sweep().filter(|_| args.sweep).chain(combinations.clone());
            wanted.extend(all.map(|settings| (kernel, settings)));
        }
        counts.push(wanted.len() - before);
    }
    if wanted.is_empty() {
        return Err(Error::usage("none of these kernels has constants to tune").with_help(
            "name a rung in --kernels; for --sweep, one whose file has `// Sweep:` lines",
        ));
    }
    output::note(&report::notes::compiling(wanted.len()));
    let mut rebuilt = session.rebuild(&wanted, card.sm)?.into_iter().map(Contender::Kernel);
    let mut all = Vec::new();
    for (contender, count) in contenders.into_iter().zip(counts) {
        all.push(contender);
        all.extend(rebuilt.by_ref().take(count));
    }
    Ok(all)
}
