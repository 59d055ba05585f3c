//! The lab's half of the GPU worker: carries out each request.

use std::time::Duration;

use super::load::Loaded;
use super::request::Request;
use super::results::Measured;
use super::verification::verify_cases;
use super::{Contender, Operation, Task, Timing, Workload};
use crate::device::{Device, Gpu};
use crate::linalg::Engine;
use crate::worker::{self, still_alive};
use crate::{Precision, Result, Shape};

const BUDGET: Duration = Duration::from_secs(5);
const COPY_ITERATIONS: u32 = 5;

/// The time of the copies is measured once for each shape and type, so that every row is charged the same.
type CopyTimes = Vec<(Shape, Precision, f64)>;

pub fn serve() {
    let mut copy_times = CopyTimes::new();
    worker::serve(|gpu, request| {
        let outcome = answer(gpu, request, &mut copy_times);
        let warning = gpu.take_timing_warning();
        outcome.map(|mut measured| {
            measured.warnings.extend(warning);
            measured.warnings.dedup();
            measured
        })
    });
}

fn answer(gpu: &Gpu, request: Request, copy_times: &mut CopyTimes) -> Result<Measured> {
    match request {
        Request::CheckFit(shape) => {
            gpu.check_fit(shape, Precision::F32).map(|()| Measured::default())
        }
        Request::Run { contender, rebuilt, task } => {
            let rebuilt = rebuilt.map(|rebuilt| rebuilt.into_kernel().map(Contender::Kernel));
            run(gpu, rebuilt.unwrap_or_else(|| contender.parse())?, task, copy_times)
        }
        Request::TimeOperation { operation, precision, shape, iterations } => {
            time_operation(gpu, operation, precision, shape, iterations)
        }
        Request::TimeUserKernel { code, signature, shape, iterations } => {
            let mut workload =
                Workload::of_user_kernel(gpu, &code, &signature, shape, &still_alive)?;
            Ok(Measured { timing: Some(time(&mut workload, iterations)?), ..Measured::default() })
        }
    }
}

fn time(workload: &mut Workload<'_>, iterations: u32) -> Result<Timing> {
    Timing::measure(iterations, BUDGET, || {
        still_alive();
        workload.time_once()
    })
}

fn time_operation(
    gpu: &Gpu,
    operation: Operation,
    precision: Precision,
    shape: Shape,
    iterations: u32,
) -> Result<Measured> {
    let engine = Engine::gpu()?;
    let mut workload = Workload::of_operation(engine.clone(), operation, precision, shape)?
        .warmed_up(&still_alive)?;
    let timing = Some(time(&mut workload, iterations)?);
    let mut warnings = engine.take_warnings();
    warnings.extend(engine.take_timing_warning());
    drop((workload, engine));
    let copies_ms = Some(time_copies(gpu, shape, precision)?);
    Ok(Measured { timing, copies_ms, warnings, ..Measured::default() })
}

fn run(
    gpu: &Gpu,
    contender: Contender,
    task: Task,
    copy_times: &mut CopyTimes,
) -> Result<Measured> {
    let precision = contender.precision();
    let Loaded { gemm, toolkit } = Loaded::on_gpu(gpu, contender)?;
    let measured = match task {
        Task::Verify { large } => verify_cases(large, precision, |problem| {
            still_alive();
            gemm.multiply(gpu, problem)
        })?,
        Task::Measure { shape, iterations } => {
            let mut workload =
                Workload::prepare(gpu, gemm.clone(), precision, shape, &still_alive)?;
            let timing = time(&mut workload, iterations)?;
            drop(workload);
            let known = copy_times.iter().find(|known| (known.0, known.1) == (shape, precision));
            let copies_ms =
                known.map_or_else(|| time_copies(gpu, shape, precision), |known| Ok(known.2))?;
            copy_times.push((shape, precision, copies_ms));
            Measured {
                timing: Some(timing),
                copies_ms: Some(copies_ms),
                choice: gemm.choice(shape),
                ..Measured::default()
            }
        }
    };
    Ok(Measured { toolkit: Some(toolkit), warnings: gemm.take_warnings(), ..measured })
}

fn time_copies(gpu: &Gpu, shape: Shape, precision: Precision) -> Result<f64> {
    let mut host = shape.bytes_of_each(precision).map(|bytes| vec![1_u8; bytes as usize]);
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
    Ok(Timing::measure(COPY_ITERATIONS, BUDGET, copy)?.median_ms)
}
