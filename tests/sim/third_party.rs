//! PTX from CuTe and Triton, which is known to work on real cards, gives correct results here.

use std::path::PathBuf;
use std::{env, fs};

use half::{bf16, f16};

use crate::course::assert_is_softmax;
use crate::harness::{Sim, integers, product};

/// `.ci/make-peer-ptx` makes these files, and prints the folder to set the variable to.
fn third_party_ptx(name: &str) -> PathBuf {
    let folder = env::var_os("GEMMLAB_PEER_PTX").expect("GEMMLAB_PEER_PTX is not set");
    PathBuf::from(folder).join(format!("{name}.ptx"))
}

fn triton(name: &str, grid: &str) -> Sim {
    let text = fs::read_to_string(third_party_ptx(name)).unwrap();
    let shared = text.lines().find_map(|line| line.strip_prefix("// shared bytes: ")).unwrap();
    Sim::of(third_party_ptx(name)).flags(&format!("--grid {grid} --block 128 --shared {shared}"))
}

/// Triton appends two pointers to scratch memory, which these kernels do not use.
const SCRATCH: &str = "--arg u64:0 --arg u64:0";

fn sizes([m, n, k]: [usize; 3]) -> String {
    format!("--arg i32:{m} --arg i32:{n} --arg i32:{k}")
}

#[test]
#[ignore = "needs CUTLASS"]
fn cute_products() {
    let shape @ [m, n, k] = [64, 96, 64];
    let (a, b) = (integers(1, m * k, 4), integers(2, n * k, 4));
    for kernel in ["f16_k16", "f16_k8", "f16_acc", "bf16_k16", "tf32_k8", "tf32_k4"] {
        let (c, json) = Sim::of(third_party_ptx("cute"))
            .flags(&format!("--kernel {kernel} --grid 3x2 --block 64"))
            .input(&a)
            .input(&b)
            .output("f32", m * n)
            .flags(&sizes(shape))
            .results::<f32>();
        assert_eq!(c, product(&a, |row, col| b[col * k + row], shape), "{kernel}");
        assert_eq!(json["counters"]["tensor_flops"], 2 * m * n * k);
    }
}

#[test]
#[ignore = "needs CUTLASS"]
fn cute_products_in_f64() {
    let shape @ [m, n, k] = [32, 16, 32];
    let (a, b) = (integers(1, m * k, 99), integers(2, n * k, 99));
    let widen = |values: &[f32]| values.iter().copied().map(f64::from).collect::<Vec<_>>();
    for kernel in ["m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"] {
        let (c, json) = Sim::of(third_party_ptx("cute_f64"))
            .flags(&format!("--kernel {kernel} --grid 1 --block 32"))
            .input(&widen(&a))
            .input(&widen(&b))
            .output("f64", m * n)
            .results::<f64>();
        assert_eq!(c, widen(&product(&a, |row, col| b[col * k + row], shape)), "{kernel}");
        assert_eq!(json["counters"]["f64_tensor_flops"], 2 * m * n * k);
    }
}

#[test]
#[ignore = "needs CUTLASS"]
fn cute_wgmma_in_every_layout() {
    let shape @ [m, n, k] = [64, 128, 128];
    let (a, b) = (integers(1, m * k, 3), integers(2, n * k, 3));
    let kernels = "along_0_32 along_64_128 across_32_0 across_64_128 sparse_along sparse_across \
        bf16_from_registers f16_acc_negated_twice tf32";
    for kernel in kernels.split_whitespace() {
        let (c, json) = Sim::of(third_party_ptx("cute_hopper"))
            .flags(&format!("--kernel {kernel} --grid 1 --block 128"))
            .input(&a)
            .input(&b)
            .output("f32", m * n)
            .flags(&format!("--arg i32:{k}"))
            .results::<f32>();
        assert_eq!(c, product(&a, |row, col| b[col * k + row], shape), "{kernel}");
        assert_eq!(json["counters"]["tensor_flops"], 2 * m * n * k);
    }
}

#[test]
#[ignore = "needs CUTLASS"]
fn wgmma_after_ordinary_stores_needs_its_proxy_fence() {
    let ptx = fs::read_to_string(third_party_ptx("cute_hopper")).unwrap();
    Sim::of_text("unfenced.ptx", ptx.replace("fence.proxy.async.shared::cta;", ""))
        .input(&integers(1, 64 * 64, 3))
        .input(&integers(2, 128 * 64, 3))
        .output("f32", 64 * 128)
        .run("--kernel along_64_128 --grid 1 --block 128 --arg i32:64")
        .exits(1)
        .says("put fence.proxy.async after the stores");
}

#[test]
#[ignore = "needs CUTLASS"]
fn cute_reads_what_tma_swizzled_and_finds_zeros_past_every_edge() {
    let (rows, cols) = (20, 72);
    let matrix: Vec<_> = (1..=rows * cols).map(|number| number as f32).collect();
    for swizzle in [0, 32, 64, 128] {
        let width = 8.max(swizzle / 2);
        for (row0, col0) in [(0, 0), (-3, -8), (5, 64)] {
            let sim = Sim::of(third_party_ptx("cute_hopper"))
                .flags(&format!("--kernel box_{swizzle} --grid 1 --block 32"))
                .tensor_map(
                    &bits_of("fp16", &matrix),
                    cols as usize,
                    &format!("24x{width}:{swizzle}"),
                )
                .flags(&format!("--arg i32:{row0} --arg i32:{col0}"))
                .output("f32", 24 * width as usize);
            let element = |at: i32| {
                let (row, col) = (row0 + at / width, col0 + at % width);
                let inside = (0..rows).contains(&row) && (0..cols).contains(&col);
                if inside { matrix[(row * cols + col) as usize] } else { 0.0 }
            };
            assert_eq!(sim.values::<f32>(), (0..24 * width).map(element).collect::<Vec<_>>());
        }
    }
}

#[test]
#[ignore = "needs CUTLASS"]
fn cutlass_pipeline_multicasts_and_stores_in_a_cluster() {
    // The last block has no rows at all.
    let shape @ [m, n, k] = [150, 100, 328];
    let (a, b) = (integers(1, m * k, 3), integers(2, n * k, 3));
    let sim = |ptx: &str| {
        Sim::of_text("pair.ptx", ptx)
            .flags("--kernel pair --grid 4 --block 256 --shared 58368")
            .tensor_map(&bits_of("fp16", &a), k, "64x64:128")
            .tensor_map(&bits_of("fp16", &b), k, "64x64:128")
            .flags(&format!("--arg map:out:out.npy:f32:{m}x{n}:64x32:128 --arg i32:{k}"))
    };
    let ptx = fs::read_to_string(third_party_ptx("cute_cluster")).unwrap();
    assert_eq!(sim(&ptx).values::<f32>(), product(&a, |row, col| b[col * k + row], shape));

    for (deleted, words) in [
        ("fence.mbarrier_init.release.cluster;", "error[race]"),
        ("wgmma.wait_group.sync.aligned 0;", "while a wgmma may still be reading it"),
        ("fence.proxy.async.shared::cta;", "there is no proxy fence"),
        ("cp.async.bulk.wait_group.read 0;", "a TMA store may still be reading it"),
    ] {
        sim(&ptx.replace(deleted, "")).run("").exits(1).says(words);
    }
}

fn bits_of(element: &str, values: &[f32]) -> Vec<u16> {
    let bits = |&value| match element {
        "fp16" => f16::from_f32(value).to_bits(),
        _ => bf16::from_f32(value).to_bits(),
    };
    values.iter().map(bits).collect()
}

fn input_as(sim: Sim, element: &str, values: &[f32]) -> Sim {
    if element == "fp32" { sim.input(values) } else { sim.input(&bits_of(element, values)) }
}

#[test]
#[ignore = "needs Triton"]
fn triton_products() {
    for (style, shape @ [m, n, k]) in [("aligned", [80, 112, 176]), ("unaligned", [67, 79, 45])] {
        let (a, b) = (integers(1, m * k, 9), integers(2, k * n, 9));
        for (element, sm) in
            ["fp16", "bf16", "fp32"].into_iter().flat_map(|ty| [(ty, 80), (ty, 90)])
        {
            let name = format!("{style}_{element}_{sm}");
            assert_eq!(
                fs::read_to_string(third_party_ptx(&name)).unwrap().contains("wgmma."),
                sm == 90
            );
            let (c, json) = input_as(input_as(triton(&name, "2x2"), element, &a), element, &b)
                .output("f32", m * n)
                .flags(&sizes(shape))
                .flags(SCRATCH)
                .results::<f32>();
            assert_eq!(c, product(&a, |row, col| b[row * n + col], shape), "{name}");
            assert_ne!(json["counters"]["tensor_flops"], 0);
        }
    }
}

#[test]
#[ignore = "needs Triton"]
fn triton_products_through_tma_and_mbarriers() {
    let shape @ [m, n, k] = [67, 88, 264];
    let (a, b) = (integers(1, m * k, 9), integers(2, k * n, 9));
    // After each map Triton passes the matrix's sizes and strides.
    let layout =
        |rows, cols| format!("--arg i32:{rows} --arg i32:{cols} --arg i64:{cols} --arg i64:1");
    for element in ["fp16", "bf16"] {
        let c = triton(&format!("tma_{element}"), "2x2")
            .tensor_map(&bits_of(element, &a), k, "64x32:64")
            .flags(&layout(m, k))
            .tensor_map(&bits_of(element, &b), n, "32x64:128")
            .flags(&layout(k, n))
            .flags(&format!("--arg map:out:out.npy:f32:{m}x{n}:64x32:128"))
            .flags(&layout(m, n))
            .flags(&format!("--arg i32:{k}"))
            .flags(SCRATCH)
            .values::<f32>();
        assert_eq!(c, product(&a, |row, col| b[row * n + col], shape), "{element}");
    }
}

#[test]
#[ignore = "needs Triton"]
fn triton_softmax() {
    let x = integers(1, 3 * 781, 20);
    let sim = triton("softmax", "3").input(&x).output("f32", x.len());
    let y = sim.flags("--arg i32:781").flags(SCRATCH).values::<f32>();
    y.chunks(781).zip(x.chunks(781)).for_each(|(y, x)| assert_is_softmax(y, x));
}
