//! The worker's half of the GPU: carries out each request, and keeps what the next can use again.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::request::{Entry, Request, Turn};
use super::results::Measured;
use super::rounds::Run;
use super::user_product::UserProduct;
use crate::device::{Call, Device, Gpu};
use crate::linalg::Engine;
use crate::tool::lab::worker::{self, still_alive};
use crate::types::Form;
use crate::verify::Trial;
use crate::workload::fixture::Fixture;
use crate::workload::load::Loaded;
use crate::workload::{Contender, Timing, Workload};
use crate::{Error, Precision, Result, Shape};

const COPY_BUDGET: Duration = Duration::from_secs(5);
const COPY_ITERATIONS: u32 = 3;

pub fn serve() {
    worker::serve(|gpu, requests| {
        let mut server = Server { gpu, entered: HashMap::new(), fixture: None };
        requests.answer_each(|request| server.answer(request));
    });
}

struct Server<'a> {
    gpu: &'a Gpu,
    entered: HashMap<String, Entered<'a>>,
    /// The latest problem. With only one, sharing needs no more memory than a single product.
    fixture: Option<Fixture<'a>>,
}

enum Entered<'a> {
    Product(Loaded<'a, Gpu>, Precision),
    /// A user's kernel or an operation, which lays out its own operands.
    Apart(Box<Entry>, Option<Apart<'a>>),
}

/// Verified, and ready to be timed.
struct Apart<'a> {
    shape: Shape,
    workload: Workload<'a>,
    engine: Option<Engine>,
}

fn json(answer: Result<impl Serialize>) -> Result<Value> {
    serde_json::to_value(answer?).map_err(Error::system)
}

impl<'a> Server<'a> {
    fn answer(&mut self, request: Request) -> Result<Value> {
        let gpu = self.gpu;
        match request {
            Request::CheckFit(shape) => json(gpu.check_fit(shape, 1, Precision::F32)),
            Request::Enter(name, entry) => json(self.enter(name, entry)),
            Request::VerifyCases { name, large, form } => match &self.entered[&name] {
                Entered::Product(loaded, precision) => {
                    json(loaded.verify_cases(gpu, *precision, large, form, &still_alive))
                }
                Entered::Apart(..) => Err(Error::system(format!("{name} has no edge cases"))),
            },
            Request::Verify(turn, trial) => json(self.verify(turn, trial)),
            Request::Time(turn) => json(self.time(turn)),
            Request::Finish(shape, form, precision) => {
                self.fixture = None;
                for entered in self.entered.values_mut() {
                    if let Entered::Apart(_, apart) = entered {
                        *apart = None;
                    }
                }
                json(time_copies(gpu, Call::in_form(shape, precision, form)))
            }
        }
    }

    fn enter(&mut self, name: String, entry: Entry) -> Result<()> {
        let product = |contender: Contender| {
            Loaded::on_gpu(self.gpu, contender)
                .map(|loaded| Entered::Product(loaded, contender.precision()))
        };
        let entered = match entry {
            Entry::BuiltIn => product(name.parse()?)?,
            Entry::Rebuilt(rebuilt) => product(Contender::Kernel(rebuilt.into_kernel()?))?,
            Entry::File(..) | Entry::Operation(..) => Entered::Apart(entry.into(), None),
        };
        self.entered.insert(name, entered);
        Ok(())
    }

    fn verify(
        &mut self,
        Turn { name, shape, form, split }: Turn,
        trial: Trial,
    ) -> Result<Measured> {
        match self.entered.get_mut(&name).expect("the client enters it first") {
            Entered::Product(loaded, precision) => {
                let fixture =
                    fixture_for(&mut self.fixture, self.gpu, (shape, form), *precision, trial)?;
                fixture.verify(&*loaded.with_split(split), *precision)?;
                let choice = loaded.gemm.choice(Call::in_form(shape, *precision, form));
                Ok(loaded.describe(Measured { choice, ..<_>::default() }))
            }
            Entered::Apart(entry, apart) => {
                let Apart { engine, .. } = Apart::verified(apart, self.gpu, entry, shape)?;
                let warnings = engine.iter().flat_map(Engine::take_warnings).collect();
                Ok(Measured { warnings, ..Measured::default() })
            }
        }
    }

    fn time(&mut self, Turn { name, shape, form, split }: Turn) -> Result<Run> {
        let gpu = self.gpu;
        let (time, warning) = match self.entered.get_mut(&name).expect("the client enters it first")
        {
            Entered::Product(loaded, precision) => {
                let fixture =
                    fixture_for(&mut self.fixture, gpu, (shape, form), *precision, Trial::Normal)?;
                (fixture.time(&*loaded.with_split(split), *precision)?, gpu.timing_warning())
            }
            Entered::Apart(entry, apart) => {
                let Apart { workload, engine, .. } = Apart::verified(apart, gpu, entry, shape)?;
                let time = workload.time_once()?;
                (time, engine.as_ref().map_or_else(|| gpu.timing_warning(), Engine::timing_warning))
            }
        };
        Ok(Run { time, reading: gpu.read_sensors(), warning })
    }
}

fn fixture_for<'f, 'a>(
    kept: &'f mut Option<Fixture<'a>>,
    gpu: &'a Gpu,
    product: (Shape, Form),
    precision: Precision,
    trial: Trial,
) -> Result<&'f mut Fixture<'a>> {
    let same = kept.take().filter(|fixture| fixture.serves(product, precision, trial));
    let made = || Fixture::new(gpu, product, precision, trial).inspect(|_| still_alive());
    Ok(kept.insert(same.map_or_else(made, Ok)?))
}

impl<'a> Apart<'a> {
    fn verified<'k>(
        kept: &'k mut Option<Self>,
        gpu: &'a Gpu,
        entry: &Entry,
        shape: Shape,
    ) -> Result<&'k mut Self> {
        if let Some(same) = kept.take().filter(|apart| apart.shape == shape) {
            return Ok(kept.insert(same));
        }
        let (workload, engine) = match *entry {
            Entry::File(ref code, ref signature) => {
                gpu.check_fit(shape, 1, signature.input)?;
                let mut product = UserProduct::verified(gpu, code, signature, shape, &still_alive)?;
                product.upload(signature, Trial::Normal)?;
                (Workload::new(move || gpu.time(|| product.enqueue())), None)
            }
            Entry::Operation(operation, precision) => {
                let engine = Engine::gpu()?;
                (Workload::of_operation(engine.clone(), operation, precision, shape)?, Some(engine))
            }
            Entry::BuiltIn | Entry::Rebuilt(_) => unreachable!("these are entered as products"),
        };
        Ok(kept.insert(Self { shape, workload, engine }))
    }
}

fn time_copies(gpu: &Gpu, call: Call) -> Result<f64> {
    let mut host = call.stored_bytes().map(|bytes| vec![1_u8; bytes]);
    let [a, b, c] = &mut host;
    let (mut device_a, mut device_b, mut device_c) =
        (gpu.allocate("A", a.len())?, gpu.allocate("B", b.len())?, gpu.allocate("C", c.len())?);
    // This warm-up also initialises C, so that it can be read back.
    gpu.upload(c, &mut device_c)?;
    let copy = || {
        still_alive();
        gpu.time(|| {
            gpu.upload(a, &mut device_a)?;
            gpu.upload(b, &mut device_b)?;
            gpu.download(&device_c, c)
        })
    };
    Ok(Timing::measure(COPY_ITERATIONS, COPY_BUDGET, copy)?.median_ms)
}
