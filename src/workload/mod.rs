//! A product that has been verified and may now be timed.

mod contender;
#[cfg(feature = "cuda")]
pub mod fixture;
pub mod host_memory;
pub mod load;
mod on_cpu;
mod operation;
pub mod timing;

use std::time::{Duration, Instant};

pub use self::contender::{Contender, UserFile};
#[cfg(feature = "cuda")]
use self::fixture::Fixture;
pub use self::host_memory::check_free_memory;
use self::load::Loaded;
pub use self::on_cpu::CpuFixture;
pub use self::operation::Operation;
pub use self::timing::Timing;
use self::timing::{MAX_WARM_UP_RUNS, WARM_UP};
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::{Call, Device, Gemm, Launcher, Operands, Simulator, TimeLimit};
use crate::types::Form;
use crate::verify::{Case, Trial, verify};
use crate::{CpuRung, Kernel, Precision, Result, Shape};

/// C = A·B on random matrices, by one contender, verified on the same device at the same size.
pub struct Workload<'a> {
    run: Box<dyn FnMut() -> Result<Duration> + 'a>,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(run: impl FnMut() -> Result<Duration> + 'a) -> Self {
        Self { run: Box::new(run) }
    }

    /// Verifies a CPU rung or the baseline, in f32 or f64, which also warms it up.
    pub fn on_cpu(rung: CpuRung, precision: Precision, shape: Shape) -> Result<Self> {
        let mut cpu = CpuFixture::new(shape, precision);
        Trial::ALL.into_iter().try_for_each(|trial| cpu.verify_rung(rung, trial))?;
        Ok(Self::new(move || Ok(cpu.time_rung(rung))))
    }

    /// Verifies a rung in the simulator, for measuring the simulator itself. Its times say nothing
    /// about a GPU.
    pub fn in_simulator(kernel: &Kernel, shape: Shape) -> Result<Self> {
        let (simulator, case) = (Simulator::default(), Case::plain(shape));
        let launcher = Launcher::load(&simulator, kernel)?;
        verify(case, kernel.precision(), |problem| launcher.multiply(&simulator, problem))?;
        let operands = Operands::upload(
            &simulator,
            &[Trial::Random.problem(case, kernel.precision())],
            Form::default(),
        )?;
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
    /// Verifies a rung or cuBLAS on `gpu`, uploads the matrices and warms up.
    pub fn on_gpu(gpu: &'a Gpu, contender: Contender, shape: Shape) -> Result<Self> {
        let (gemm, precision) = (Watched(Loaded::on_gpu(gpu, contender)?), contender.precision());
        for trial in Trial::ALL {
            Fixture::new(gpu, (shape, Form::default()), precision, trial)?
                .verify(&gemm, precision)?;
        }
        let fixture = Fixture::new(gpu, (shape, Form::default()), precision, Trial::Normal)?;
        let mut workload = Self::new(move || fixture.time(&gemm, precision));
        Timing::measure(MAX_WARM_UP_RUNS, WARM_UP, || workload.time_once())?;
        Ok(workload)
    }
}

/// In the caller's own process, no supervisor stops a kernel that hangs.
struct Watched<'a, D: Device>(Loaded<'a, D>);

impl<D: Device> Gemm<D> for Watched<'_, D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        self.0.gemm.enqueue(device, call)?;
        device.watch(TimeLimit::for_flops(call.shape.flops()));
        Ok(())
    }
}

#[cfg(feature = "cuda")]
impl Contender {
    /// Says why this cannot run on `gpu`, if it cannot, without running it.
    pub fn check_on(self, gpu: &Gpu) -> Result<()> {
        Loaded::on_gpu(gpu, self).map(drop)
    }
}
