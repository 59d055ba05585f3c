//! The contenders side by side, a group for each precision: the CPU always, and the rungs and cuBLAS
//! where there is a GPU. Throughput is in FLOPs, so criterion's Gelem/s reads as GFLOP/s.
//! criterion gives no ratios, so a run with no filter ends with the lab's comparison.

use std::process::{Command, ExitCode};
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use gemmlab::{Contender, ErrorKind, Precision, Result, Shape, Workload};

const SIZES: [usize; 3] = [256, 1024, 4096];

fn contenders(criterion: &mut Criterion) {
    #[cfg(feature = "cuda")]
    let gpu = gemmlab::Gpu::open()
        .inspect_err(|error| eprintln!("Only the CPU is measured: {error}"))
        .ok();

    for precision in
        [Precision::F32, Precision::F16, Precision::Bf16, Precision::Tf32, Precision::F64]
    {
        let mut group = criterion.benchmark_group(precision.to_string());
        group.sample_size(10).sampling_mode(SamplingMode::Flat);
        for size in SIZES {
            let shape = Shape::cube(size).expect("the sizes are within the limit");
            group.throughput(Throughput::Elements(shape.flops()));
            for contender in Contender::all()
                .into_iter()
                .chain(Contender::all_in_f64())
                .filter(|contender| contender.precision() == precision)
            {
                let prepare: Box<dyn Fn() -> Result<_>> = match contender {
                    Contender::Cpu(rung, _) if rung.within_reach(shape) != shape => continue,
                    Contender::Cpu(rung, _) => {
                        Box::new(move || Workload::on_cpu(rung, precision, shape))
                    }
                    #[cfg(feature = "cuda")]
                    _ if let Some(gpu) = gpu.as_ref().filter(|gpu| runs_on(gpu, contender)) => {
                        Box::new(move || Workload::on_gpu(gpu, contender, shape))
                    }
                    _ => continue,
                };
                // Verified on first use, so that a benchmark that is filtered out costs nothing.
                let mut workload = None;
                group.bench_function(BenchmarkId::new(contender.to_string(), size), |bencher| {
                    let workload = workload.get_or_insert_with(|| or_exit(prepare()));
                    bencher
                        .iter_custom(|runs| (0..runs).map(|_| or_exit(workload.time_once())).sum());
                });
            }
        }
        group.finish();
    }
}

#[cfg(feature = "cuda")]
fn runs_on(gpu: &gemmlab::Gpu, contender: Contender) -> bool {
    contender
        .check_on(gpu)
        .inspect_err(|error| eprintln!("{contender} is left out: {error}"))
        .is_ok()
}

fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("\nerror: {error}");
        std::process::exit(if error.kind() == ErrorKind::WrongResult { 1 } else { 2 })
    })
}

fn main() -> ExitCode {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .configure_from_args();
    contenders(&mut criterion);
    criterion.final_summary();

    if !std::env::args().skip(1).eq(["--bench"]) {
        return ExitCode::SUCCESS;
    }
    let lab = Command::new(env!("CARGO_BIN_EXE_gemmlab")).status().expect("cargo has built it");
    ExitCode::from(lab.code().unwrap_or(2) as u8)
}
