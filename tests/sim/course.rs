//! The kernels of a CUDA course give correct results and no findings.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::harness::{Sim, compile, integers, product};

static PTX: LazyLock<PathBuf> = LazyLock::new(|| compile("course"));
const N: usize = 300;

fn input() -> Vec<f32> {
    integers(1, N, 40)
}

fn call(kernel: &str, launch: &str, output: impl FnOnce(Sim) -> Sim) -> Sim {
    let sim = Sim::of(&*PTX).flags(&format!("--kernel {kernel} {launch}")).input(&input());
    output(sim).flags(&format!("--arg i32:{N}"))
}

fn mapped(kernel: &str) -> Vec<f32> {
    call(kernel, "--grid 3 --block 128", |sim| sim.output("f32", N)).values()
}

fn accumulated(kernel: &str, count: usize) -> Sim {
    call(kernel, "--grid 3 --block 128 --shared 512", |sim| sim.in_and_output(&vec![0_f32; count]))
}

#[test]
#[ignore = "needs nvcc"]
fn the_published_transpose_has_the_counts_that_arithmetic_gives() {
    // At 4096 these are 524,288 requests, 4,194,304 sectors, and so on. 128 is 1,024 times less.
    let matrix: Vec<_> = (0..128 * 128).map(f64::from).collect();
    let (result, json) = Sim::of(&*PTX)
        .flags("--kernel transpose --grid 4x4 --block 32x32")
        .input(&matrix)
        .output("f64", matrix.len())
        .flags("--arg i32:128")
        .results::<f64>();
    assert!(result.iter().enumerate().all(|(at, &x)| x == matrix[at % 128 * 128 + at / 128]));
    for (counter, at_4096) in [
        ("global_load_requests", 524_288),
        ("global_store_requests", 524_288),
        ("global_load_sectors", 4_194_304),
        ("global_store_sectors", 4_194_304),
        ("shared_load_wavefronts", 1_048_576),
        ("shared_load_conflicts", 0),
        ("shared_store_wavefronts", 16_777_216),
        ("shared_store_conflicts", 15_728_640),
    ] {
        assert_eq!(json["counters"][counter], at_4096 / 1024, "{counter}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn reductions() {
    let sum: f32 = input().iter().sum();
    for kernel in [
        "sum_tree",
        "sum_last_warp",
        "sum_shuffle",
        "sum_groups",
        "sum_compare_and_swap",
        "sum_last_block<true>",
        "sum_under_lock",
    ] {
        assert_eq!(accumulated(kernel, 1).values::<f32>(), [sum], "{kernel}");
    }
    let positive = input().iter().filter(|&&x| x > 0.0).count() as f32;
    assert_eq!(accumulated("count_positive", 1).values::<f32>(), [positive]);
    assert_eq!(accumulated("any_negative", 1).values::<f32>(), [1.0]);
}

#[test]
#[ignore = "needs nvcc"]
fn passing_data_between_blocks_needs_a_fence() {
    assert_eq!(accumulated("sum_last_block<false>", 1).findings()[0]["kind"], "race");
}

#[test]
#[ignore = "needs nvcc"]
fn scan_stencil_and_histogram() {
    let x = input();
    let scanned: Vec<f32> = (0..N).map(|i| x[i / 128 * 128..=i].iter().sum()).collect();
    assert_eq!(mapped("scan"), scanned);

    let padded = [&[0.0; 2], &x[..], &[0.0; 2]].concat();
    let filter = |w: &[f32]| w[0] - 2.0 * w[1] + 4.0 * w[2] - 2.0 * w[3] + w[4];
    assert_eq!(mapped("stencil"), padded.windows(5).map(filter).collect::<Vec<_>>());

    let mut bins = [0.0; 16];
    x.iter().for_each(|x| bins[x.abs() as usize % 16] += 1.0);
    assert_eq!(accumulated("histogram", 16).values::<f32>(), bins);
}

#[test]
#[ignore = "needs nvcc"]
fn softmax() {
    let result = call("softmax", "--grid 1 --block 32", |sim| sim.output("f32", N)).values();
    assert_is_softmax(&result, &input());
}

pub fn assert_is_softmax(result: &[f32], row: &[f32]) {
    let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
    for (&got, &x) in result.iter().zip(row) {
        assert!((f64::from(got) * total / f64::from(x).exp() - 1.0).abs() < 1e-4, "{got} for {x}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn calls_local_arrays_and_divergent_loops() {
    let x = input();
    let spread = |i: usize| {
        let mut three = [0, 1, 2].map(|next| x[(i + next) % N]);
        three.sort_by(f32::total_cmp);
        three[2] - three[0]
    };
    assert_eq!(mapped("spread_of_three"), (0..N).map(spread).collect::<Vec<_>>());

    let next = |&x: &u64| (x != 1).then_some(if x % 2 == 1 { 3 * x + 1 } else { x / 2 });
    let steps =
        |x: &f32| std::iter::successors(Some(x.abs() as u64 + 1), next).count() as f32 - 1.0;
    assert_eq!(mapped("collatz_steps"), x.iter().map(steps).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs nvcc"]
fn copies_through_shared_memory() {
    assert_eq!(mapped("copy_async"), input());
    assert_eq!(mapped("copy_through_halves"), input());
    let pipeline = call("producer_consumer", "--grid 1 --block 64", |sim| sim.output("f32", N));
    assert_eq!(pipeline.values::<f32>(), input());
}

#[test]
#[ignore = "needs nvcc"]
fn printf_prints_in_block_order() {
    let line = |at: usize| {
        format!("thread {}.{}: {:6.2} 0x12c -1099511627776%\n", at / 2, at % 2, input()[at % 2])
    };
    let (_, json) = accumulated("greet", 1).results::<f32>();
    assert_eq!(json["printed"], (0..6).map(line).collect::<String>());
}

#[test]
#[ignore = "needs nvcc"]
fn wmma_in_every_shape_and_type() {
    let ptx = compile("wmma");
    for (kernel, [m, n, k]) in [
        ("square", [16; 3]),
        ("tall", [32, 8, 16]),
        ("wide", [8, 32, 16]),
        ("f16_acc", [16; 3]),
        ("bf16", [16; 3]),
        ("tf32", [16, 16, 8]),
    ] {
        let (a, b, c) = (integers(1, m * k, 5), integers(2, k * n, 5), integers(3, m * n, 5));
        let sums = product(&a, |row, col| b[row * n + col], [m, n, k]);
        let sim = Sim::of(&ptx).flags(&format!("--kernel {kernel} --grid 1 --block 32"));
        assert_eq!(
            sim.input(&a).input(&b).in_and_output(&c).values::<f32>(),
            sums.iter().zip(&c).map(|(sum, old)| sum + old).collect::<Vec<_>>(),
            "{kernel}"
        );
    }
}
