//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use crate::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::Precision;
use crate::sim::Options;
use crate::tool::files::Destination;
use crate::tool::lab::{Place, Session};
pub use crate::tool::user_kernel::shape_to_time;
use crate::types::{Card, Form, Transposes};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DeviceChoice {
    /// The GPU if there is one, else the simulator
    Auto,
    /// The GPU, or an error
    Gpu,
    /// The simulator, which reports counts, not times
    Sim,
    /// The CPU baseline alone
    Cpu,
}

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Where the kernels run
    #[arg(long, value_enum, default_value = "auto")]
    pub device: DeviceChoice,
    /// Stop a GPU kernel after this long [default: 60, and more for large sizes]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: Option<u64>,
}

impl DeviceArgs {
    pub fn open(&self) -> Result<Session> {
        let place = match self.device {
            DeviceChoice::Auto => None,
            DeviceChoice::Gpu => Some(Place::Gpu),
            DeviceChoice::Sim => Some(Place::Sim),
            DeviceChoice::Cpu => Some(Place::Cpu),
        };
        Session::open(place, self.timeout.map(Duration::from_secs))
    }
}

#[derive(clap::Args)]
pub struct FormArgs {
    /// Which of A and B are stored transposed. The tuned kernels, auto and cuBLAS take these three
    /// options, and the rungs only their defaults
    #[arg(long, default_value = "nn", value_parser = one_of(&Transposes::ALL, &["nn", "nt", "tn", "tt"]))]
    layout: Transposes,
    /// The type of C. A product in f64 has a C in f64
    #[arg(long, default_value = "f32", value_parser = one_of(&[Precision::F32, Precision::F16, Precision::Bf16], &["f32", "f16", "bf16"]))]
    c_type: Precision,
    /// How many products of each size are computed by one call
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=Form::MAX_BATCH as i64))]
    batch: u32,
}

/// The value that is written as one of `names`.
fn one_of<T: Copy + ToString + Send + Sync>(
    values: &'static [T],
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| {
        values.iter().copied().find(|value| value.to_string() == name).ok_or("it is not known")
    })
}

impl FormArgs {
    pub fn form(&self) -> Form {
        Form { layout: self.layout, c_type: self.c_type, batch: self.batch as usize, padded: true }
    }
}

#[derive(clap::Args)]
pub struct SaveArgs {
    /// Also save the results, as JSON or CSV according to the extension (.json or .csv)
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl SaveArgs {
    pub fn destination(&self) -> Result<Option<Destination>> {
        self.output
            .as_deref()
            .map(|path| Destination::with_extension(path, &["json", "csv"]))
            .transpose()
    }
}

#[derive(clap::Args)]
pub struct Iterations {
    /// Timed runs of each kernel. A slow kernel stops early, and its row shows how many it had
    /// [default: 10; up to 100 for a fast kernel on a GPU]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub iterations: Option<u32>,
}

#[derive(clap::Args)]
pub struct SimulatorArgs {
    /// The number of warp instructions after which a block is assumed to be in an infinite loop
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT_MAX_STEPS, value_parser = clap::value_parser!(u32).range(1..=i64::from(Options::MAX_STEPS)))]
    max_steps: u32,
}

impl SimulatorArgs {
    pub fn options(&self, card: Card) -> Options {
        Options { card, max_steps: self.max_steps, ..Options::default() }
    }
}

fn card_names() -> String {
    Card::ALL.iter().map(|card| card.name.to_lowercase()).collect::<Vec<_>>().join(", ")
}

pub fn card(name: &str) -> Result<Card, String> {
    Card::named(name).ok_or_else(|| format!("choose from {}", card_names()))
}

/// The help of a `--gpu` flag.
pub fn with_cards(help: &str) -> String {
    format!("{help}: {}", card_names())
}

/// The `index`th of `count`, from 1.
#[derive(Clone, Copy)]
pub struct Part {
    pub index: usize,
    pub count: usize,
}

impl std::str::FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let part = numbers.filter(|&(index, count)| (1..=count).contains(&index));
        part.map(|(index, count)| Self { index, count })
            .ok_or("expected I/N with I from 1 to N, as in 2/8")
    }
}
