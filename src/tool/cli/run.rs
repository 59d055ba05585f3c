//! `gemmlab run`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::options::{card, with_cards};
use super::{Verdict, output};
use crate::tool::files::Destination;
use crate::tool::lab::{Place, Session};
use crate::tool::nvcc::PreprocessorFlags;
use crate::tool::report;
use crate::tool::run::{self, Event, Progress, RunRequest};
use crate::types::Card;
use crate::{Error, ErrorKind, Result};

/// Simulation that ends sooner than this shows no progress.
const QUIET_TIME: Duration = Duration::from_secs(2);
/// Between lines of progress, where there is no terminal to redraw one.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Device {
    /// The GPU if there is one, else the simulator
    Auto,
    /// The GPU, where only the calls and launches that fail are found
    Gpu,
    /// The simulator, which checks every launch and call
    Sim,
}

#[derive(clap::Args)]
#[command(
    after_help = "The program has standard input and output. Findings and the summary go to standard error.\n\
    Exit status: 0 if the program exits with 0 and has no finding, 1 if not, and 2 if gemmlab cannot run it."
)]
pub struct Args {
    /// The program's .cu, .cpp and .c files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    preprocessor: PreprocessorFlags,
    #[arg(long, default_value = "h100", value_parser = card, help = with_cards("The card to simulate"))]
    gpu: Card,
    /// Where the kernels run
    #[arg(long, value_enum, default_value = "auto")]
    device: Device,
    /// Stop the program after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Also save the exit status, findings, notes and launches
    #[arg(long, short, value_name = "RESULT.json")]
    output: Option<PathBuf>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGUMENTS")]
    arguments: Vec<OsString>,
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    if json {
        return Err(Error::usage("`run` leaves standard output to the program")
            .with_help("pass -o result.json instead of --json"));
    }
    let destination = args
        .output
        .as_deref()
        .map(|path| Destination::with_extension(path, &["json"]))
        .transpose()?;
    let place = match args.device {
        Device::Auto => None,
        Device::Gpu => Some(Place::Gpu),
        Device::Sim => Some(Place::Sim),
    };
    let gpu = Session::open(place, None)?.machine().gpu.clone();
    let request = RunRequest {
        files: args.files.clone(),
        preprocessor: args.preprocessor.preprocessor(),
        arguments: args.arguments.clone(),
        card: gpu.as_ref().map_or(args.gpu, |gpu| Card::like(gpu.sm)),
        on_gpu: gpu.is_some(),
        time_limit: Duration::from_secs(args.timeout),
        harness: None,
    };
    let gpu = gpu.as_ref().map(|gpu| &gpu.name[..]);

    let mut display = Display::default();
    let outcome = run::run(&request, &mut |event| display.show(event));
    output::note(&report::run_summary(&outcome, &request, gpu));
    if let Some(destination) = destination {
        destination
            .write(report::to_json(&report::run_json(&outcome, &request, gpu)).as_bytes())?;
    }
    let passed = outcome.exit_status == Some(0) && outcome.findings.is_empty();
    outcome.error.map_or(Ok((!passed).then_some(ErrorKind::Fault)), Err)
}

#[derive(Default)]
struct Display {
    /// In the launches that have ended.
    time_before: Duration,
    time_in_launch: Duration,
    last_line: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Display {
    fn show(&mut self, event: Event<'_>) {
        match event {
            Event::CompilerWarnings(text) => output::note(&report::compiler_warnings(text)),
            Event::Finding(finding) => output::note(&report::run_finding(finding)),
            Event::Note(note) => output::note(&report::run_note(note)),
            Event::Progress(progress) => self.show_progress(&progress),
            Event::LaunchEnded => {
                self.time_before += std::mem::take(&mut self.time_in_launch);
                self.bar.take().inspect(|bar| bar.finish_and_clear());
            }
        }
    }

    fn show_progress(&mut self, progress: &Progress<'_>) {
        self.time_in_launch = progress.elapsed;
        if self.time_before + progress.elapsed < QUIET_TIME {
            return;
        }
        if self.last_line.is_none() {
            output::note(&report::slow_simulation());
        }
        let bar = self.bar.get_or_insert_with(ProgressBar::new_spinner);
        bar.set_message(report::run_progress(progress));
        if self.last_line.is_none_or(|last| last.elapsed() > LINE_INTERVAL) {
            self.last_line = Some(Instant::now());
            if bar.is_hidden() {
                output::note(&(bar.message() + "\n"));
            }
        }
    }
}
