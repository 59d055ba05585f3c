//! A program written against the library of the first release, which names everything that release
//! exported. It is a crate of its own, so it sees what a user's crate sees. Add to it, but change
//! it only by an upgrade step that CHANGELOG.md lists.

use std::fmt::{Debug, Display};
use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use gemmlab::linalg::{self, Activation, Element, Engine, Resident, Solution, VectorOrMatrix};
use gemmlab::{
    Contender, CpuRung, Error, ErrorKind, Kernel, Operation, Precision, Result, Shape, Tiling,
    Workload, ladder,
};
use ndarray::{Array, Array2, ArrayRef, array};
use serde::Serialize;
use serde::de::DeserializeOwned;

const RUNGS: [&str; 13] = [
    "naive",
    "coalesced",
    "shared_tile",
    "register_1d",
    "register_2d",
    "vector_loads",
    "warp_tile",
    "double_buffer",
    "tensor_cores",
    "mma_swizzle",
    "multistage",
    "tma_wgmma",
    "persistent",
];

const _: unsafe fn() -> ExitCode = gemmlab::cli::main;

/// Its JSON, which must read back as the same value.
fn json<T: Serialize + DeserializeOwned + Clone + Eq + Debug + Send + Sync>(value: T) -> String {
    let text = serde_json::to_string(&value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&text).unwrap(), value);
    text.trim_matches('"').to_owned()
}

fn names<T: Display>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_ladder_and_its_tilings() -> Result<()> {
    let rungs: Vec<&'static Kernel> = ladder().clone().collect();
    for (index, (rung, name)) in rungs.iter().zip(RUNGS).enumerate() {
        assert_eq!([rung.name(), rung.entry()], [name; 2]);
        assert_eq!(rung.file(), format!("{:02}_{name}.cu", index + 1));
        assert!(rung.source().contains(rung.summary()));
        assert!(rung.ptx().contains(&format!(".entry {name}(")));
        assert_eq!(rung.precision(), if index < 8 { Precision::F32 } else { Precision::F16 });
    }
    let tiling = rungs[2].tiling()?;
    let Tiling { threads_x, threads_y, tile_rows, tile_cols, .. } = tiling;
    assert_eq!([threads_x, threads_y, tile_rows, tile_cols], [32_u32; 4]);
    let Tiling { dynamic_shared_bytes, split_k_unit, box_rows, persistent, .. } = tiling;
    assert_eq!(
        (dynamic_shared_bytes, split_k_unit, box_rows, persistent),
        (0_u32, 0_u32, None::<[u32; 2]>, false)
    );
    assert!(json(tiling).contains(r#""split_k_unit":0"#));
    Ok(())
}

#[test]
fn plain_types_keep_their_spelling() -> Result<()> {
    use ErrorKind::*;
    let precisions = [Precision::F32, Precision::F16, Precision::Bf16, Precision::F64];
    assert_eq!([names(precisions), names(precisions.map(json))], ["f32 f16 bf16 f64"; 2]);
    assert_eq!(Precision::from_str("bf16", false), Ok(Precision::Bf16));

    let activations = [Activation::Relu, Activation::Gelu, Activation::Sigmoid, Activation::Tanh];
    assert_eq!(names(activations.map(json)), "Relu Gelu Sigmoid Tanh");
    assert_eq!(activations.map(|activation| activation as u8), [1, 2, 3, 4]);
    assert_eq!(Activation::from_str("gelu", false), Ok(Activation::Gelu));

    let operations = [Operation::Solve, Operation::Layer];
    assert_eq!([names(operations), names(operations.map(json))], ["solve layer"; 2]);

    let kinds = [
        NoGpu,
        Unavailable,
        OutOfMemory,
        WrongResult,
        Fault,
        Timeout,
        Singular,
        NotFinite,
        Usage,
        System,
    ];
    let spelled = "no-gpu unavailable out-of-memory wrong-result fault timeout singular not-finite usage system";
    assert_eq!([names(kinds), names(kinds.map(json))], [spelled; 2]);

    let shape: Shape = "2x3x4".parse()?;
    assert_eq!((shape, shape.flops()), (Shape::new(2, 3, 4)?, 48_u64));
    assert_eq!([shape.to_string(), json(shape)], ["2x3x4", r#"{"m":2,"n":3,"k":4}"#]);

    let error: Error = "no_such_kernel".parse::<Contender>().unwrap_err();
    assert_eq!(error.kind(), Usage);
    assert!(error.help().is_some_and(|help| help.contains("naive")));
    assert!(json(error.clone()).starts_with(r#"{"kind":"usage","message":"#));
    let boxed: Box<dyn std::error::Error + Send + Sync> = error.into();
    assert!(boxed.to_string().contains("no_such_kernel"));
    Ok(())
}

#[test]
fn contenders_are_verified_and_timed() -> Result<()> {
    use CpuRung::*;
    let shape = Shape::cube(20)?;
    for rung in [Naive, LoopOrder, CacheTiles, Packed, Threads, Baseline] {
        let mut workload: Workload<'_> =
            Workload::on_cpu(rung, Precision::F64, rung.within_reach(shape))?;
        assert!(workload.time_once()? > Duration::ZERO);
    }
    for name in ["shared_tile", "tuned_simt_small", "tuned_mma_bf16_small", "tuned_hopper_medium"] {
        let Contender::Kernel(kernel) = name.parse()? else { panic!("{name} is not a kernel") };
        assert!(Workload::in_simulator(kernel, shape)?.time_once()? > Duration::ZERO);
    }
    for contender in [Contender::all(), Contender::all_in_f64()].concat() {
        let precision = match contender {
            Contender::Kernel(kernel) => kernel.precision(),
            Contender::Cpu(_, own) | Contender::Auto(own) | Contender::Cublas(own) => own,
            Contender::Operation { operation: _, precision, on_cpu: _, .. } => precision,
            _ => continue,
        };
        assert_eq!(contender.to_string().parse::<Contender>()?.precision(), precision);
    }
    Ok(())
}

#[test]
#[cfg(feature = "cuda")]
fn a_gpu_is_used_or_is_said_to_be_missing() -> Result<()> {
    match gemmlab::Gpu::open() {
        Ok(gpu) => {
            let contender = Contender::Auto(Precision::F32);
            contender.check_on(&gpu)?;
            Workload::on_gpu(&gpu, contender, Shape::cube(20)?)?.time_once()?;
            assert_eq!([Engine::gpu()?.name(), &linalg::device()], [gpu.name(); 2]);
        }
        Err(error) => {
            assert_eq!(Engine::gpu().err().map(|error| error.kind()), Some(error.kind()));
            assert_eq!([Engine::auto().name(), &linalg::device()], ["CPU"; 2]);
        }
    }
    Ok(())
}

fn apply_twice<T: Element, D: VectorOrMatrix>(
    a: &Array2<T>,
    x: &ArrayRef<T, D>,
) -> Result<Array<T, D>> {
    linalg::matmul(a, &linalg::matmul(a, x)?)
}

#[test]
fn linear_algebra_on_arrays_and_resident_matrices() -> Result<()> {
    let (a, b) = (array![[2.0_f32, 0.0], [2.0, 4.0]], array![2.0, -6.0]);
    assert_eq!(apply_twice(&a, &b)?, array![8.0, -72.0]);
    let mut c = Array2::eye(2);
    linalg::gemm(1.0, &a, &a, -4.0, &mut c)?;
    assert_eq!(c, array![[0.0, 0.0], [12.0, 12.0]]);
    assert_eq!(linalg::layer(&a, &b, &b, Activation::Relu)?, array![6.0, 0.0]);
    let solution: Solution<_> = linalg::solve(&a, &b)?;
    assert!(solution.condition >= 1.0_f64 && solution.warning().is_none());
    assert_eq!(solution.x, array![1.0, -2.0]);

    for (engine, name) in [(Engine::cpu(), "CPU"), (Engine::simulator(), "simulator")] {
        assert_eq!(engine.clone().name(), name);
        assert_eq!(engine.with_inputs(Precision::F16).matmul(&a, &b)?, array![4.0, -20.0]);
        engine.gemm(1.0, &a, &a, 0.0, &mut c)?;
        assert_eq!(c, array![[4.0, 0.0], [12.0, 16.0]]);
        assert_eq!(engine.solve(&a, &b)?.x, solution.x);
        assert_eq!(engine.layer(&a, &b, &b, Activation::Relu)?, array![6.0, 0.0]);

        let (a, b): (Resident<f32>, _) = (engine.upload(&a)?, engine.upload(&b)?);
        assert_eq!(engine.take_warnings(), Vec::<String>::new());
        // The matrices outlive the engine that uploaded them.
        drop(engine);
        let mut y = a.matmul(&a.solve(&b)?.x)?;
        y.gemm(1.0, &a, &a.layer(&b, &b, Activation::Relu)?, 1.0)?;
        assert_eq!((y.dim(), y.t()?.to_array()?), ((2, 1), array![[14.0, 6.0]]));
    }
    Ok(())
}
