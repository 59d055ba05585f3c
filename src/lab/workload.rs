//! A product that has been verified and may now be timed. There is no other way to time one.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::load::Loaded;
use crate::cpu::{Prepared, Real};
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::{Gemm, Launcher, Operands, Simulator};
use crate::matrix::Problem;
use crate::verify::{Case, Trial, verify};
use crate::{Contender, CpuRung, ErrorKind, Kernel, Precision, Result, Shape};

/// C = A·B on random matrices, by one contender, verified on the same device at the same size.
pub struct Workload<'a> {
    run: Box<dyn FnMut() -> Result<Duration> + 'a>,
}

impl<'a> Workload<'a> {
    pub(super) fn new(run: impl FnMut() -> Result<Duration> + 'a) -> Self {
        Self { run: Box::new(run) }
    }

    /// Verifies a CPU rung or the baseline, in f32 or f64, which also warms it up.
    pub fn on_cpu(rung: CpuRung, precision: Precision, shape: Shape) -> Result<Self> {
        fn timed<T: Real>(rung: CpuRung, problem: &Problem) -> Workload<'static> {
            let mut prepared = Prepared::<T>::new(problem);
            Workload::new(move || {
                let start = Instant::now();
                rung.run(prepared.product());
                Ok(start.elapsed())
            })
        }
        super::host_memory::check_host_fit(shape)?;
        let case = Case::plain(shape);
        verify(case, precision, |problem| Ok(rung.multiply(problem)))?;
        let problem = Trial::Random.problem(case, precision);
        Ok(if precision == Precision::F64 {
            timed::<f64>(rung, &problem)
        } else {
            timed::<f32>(rung, &problem)
        })
    }

    /// Verifies a rung in the simulator, for measuring the simulator itself. Its times say nothing
    /// about a GPU.
    pub fn in_simulator(kernel: &Kernel, shape: Shape) -> Result<Self> {
        let (simulator, case) = (Simulator::default(), Case::plain(shape));
        let launcher = Launcher::load(&simulator, kernel)?;
        verify(case, kernel.precision(), |problem| launcher.multiply(&simulator, problem))?;
        let operands =
            Operands::upload(&simulator, &Trial::Random.problem(case, kernel.precision()))?;
        let run = move || {
            let start = Instant::now();
            launcher.enqueue(&simulator, operands.call()).map(|()| start.elapsed())
        };
        Ok(Self { run: Box::new(run) })
    }

    /// Runs the product once. On a GPU this is the kernel alone, between two events, from a cold L2.
    pub fn time_once(&mut self) -> Result<Duration> {
        (self.run)()
    }
}

#[cfg(feature = "cuda")]
impl<'a> Workload<'a> {
    /// An idle GPU runs at a low clock, and needs some work to raise it.
    const WARM_UP: Duration = Duration::from_millis(100);
    const MAX_WARM_UP_RUNS: u32 = 200;

    /// Verifies a rung or cuBLAS on `gpu`, uploads the matrices and warms up.
    pub fn on_gpu(gpu: &'a Gpu, contender: Contender, shape: Shape) -> Result<Self> {
        Self::prepare(
            gpu,
            Loaded::on_gpu(gpu, contender)?.gemm,
            contender.precision(),
            shape,
            &|| (),
        )
    }

    /// `still_alive` is called between launches.
    pub(super) fn prepare(
        gpu: &'a Gpu,
        gemm: Rc<dyn Gemm<Gpu> + 'a>,
        precision: Precision,
        shape: Shape,
        still_alive: &dyn Fn(),
    ) -> Result<Self> {
        gpu.check_fit(shape, precision)?;
        super::host_memory::check_host_fit(shape)?;
        let case = Case::plain(shape);
        let verified = verify(case, precision, |problem| {
            still_alive();
            gemm.multiply(gpu, problem)
        });
        let operands = verified
            .and_then(|()| Operands::upload(gpu, &Trial::Random.problem(case, precision)))
            .map_err(|error| {
                if error.kind() == ErrorKind::OutOfMemory {
                    gpu.out_of_memory(shape, precision)
                } else {
                    error
                }
            })?;

        Self::new(move || gpu.time(|| gemm.enqueue(gpu, operands.call()))).warmed_up(still_alive)
    }

    pub(super) fn warmed_up(mut self, still_alive: &dyn Fn()) -> Result<Self> {
        super::Timing::measure(Self::MAX_WARM_UP_RUNS, Self::WARM_UP, || {
            still_alive();
            self.time_once()
        })?;
        Ok(self)
    }
}

#[cfg(feature = "cuda")]
impl Contender {
    /// Says why this cannot run on `gpu`, if it cannot, without running it.
    pub fn check_on(self, gpu: &Gpu) -> Result<()> {
        Loaded::on_gpu(gpu, self).map(drop)
    }
}
