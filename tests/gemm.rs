//! Layouts, types of C and batches, through the command and through the Rust interface, against
//! the stand-in libraries.

#![cfg(all(feature = "cli", feature = "cuda"))]

mod common;

use std::fs;

use common::{BINARY, Run, run, with_stand_in, without_gpu};
use cust::prelude::*;
use gemmlab::gemm::{Activation, Gemm, Input, Output, Product};
use gemmlab::{ErrorKind, Precision, Shape};
use half::bf16;
use serde_json::json;

fn on_h100(arguments: &str) -> Run {
    run(with_stand_in(BINARY).env("STAND_IN_CARD", "h100"), arguments)
}

#[test]
fn bench_gives_auto_and_cublas_the_same_form_of_product_and_records_it() {
    for layout in ["nn", "nt", "tn", "tt"] {
        let form = format!("--layout {layout} --c-type bf16 --batch 3 --iterations 1 --json");
        let bench =
            on_h100(&format!("bench --kernels auto_bf16,cublas_bf16 --sizes 35x79x19 {form}"));
        for row in bench.exits(0).rows() {
            let fields = ["layout", "c_type", "batch", "padded"].map(|name| row[name].clone());
            assert_eq!(fields, [json!(layout), json!("bf16"), json!(3), json!(false)]);
            let flops =
                row["gflops"].as_f64().unwrap() * row["timing"]["median_ms"].as_f64().unwrap();
            assert!((flops * 1e6 / f64::from(3 * 2 * 35 * 79 * 19) - 1.0).abs() < 1e-6, "{row}");
            assert!(row["share_of_cublas"].is_f64(), "{row}");
        }
    }
}

#[test]
fn rows_are_padded_only_for_a_rung_and_a_copy_is_inside_the_timing() {
    let row = |kernels| {
        on_h100(&format!("bench --kernels {kernels} --sizes 33 --iterations 1 --json"))
            .row("tuned_hopper")
    };
    let [alone, beside] = ["tuned_hopper", "tuned_hopper,naive"].map(row);
    assert_eq!([&alone["padded"], &beside["padded"]], [false, true]);
    assert_eq!([alone, beside].map(|row| row["timing"]["median_ms"].clone()), [160.0, 80.0]);
}

#[test]
fn a_contender_that_lacks_a_form_says_so_and_is_left_out_by_default() {
    on_h100(
        "bench --kernels naive,cublas_f32,auto_f64,auto_f32 --c-type f16 --sizes 9 --iterations 1",
    )
    .exits(0)
    .says("Layout nn, C in f16, batch of 1")
    .says("naive: only the tuned kernels, auto and cuBLAS take")
    .says("cuBLAS has no product of f32 that writes C in f16")
    .says("a product in f64 cannot write C in f16");
    let bench = on_h100("bench --layout nt --sizes 9 --iterations 1 --json").exits(0);
    assert!(bench.rows().iter().all(|row| row["error"].is_null()) && bench.rows().len() >= 6);
    for flags in ["--batch 0", "--layout nx", "--c-type f64", "--batch 65"] {
        run(&mut without_gpu(BINARY), &format!("verify --kernels auto_f32 {flags}")).exits(2);
    }
    run(&mut without_gpu(BINARY), "bench --device sim --kernels auto_f32 --sizes 512 --batch 100")
        .exits(2)
        .says("a batch of 100 at 512x512x512 is too large to simulate");
}

#[test]
fn verify_takes_the_same_forms_on_the_gpu_and_in_the_simulator() {
    let verify =
        "verify --kernels tuned_mma_small,cublas_f16 --layout tn --c-type f16 --batch 2 --json";
    let [gpu, sim] =
        ["gpu", "sim"].map(|device| on_h100(&format!("{verify} --device {device}")).exits(0));
    assert!(
        gpu.row("cublas_f16")["cases"].is_u64() && gpu.row("tuned_mma_small")["layout"] == "tn"
    );
    assert_eq!(gpu.row("tuned_mma_small")["digest"], sim.row("tuned_mma_small")["digest"]);
}

#[test]
fn saved_times_of_tuned_builds_become_rows_of_autos_table() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("h100")).unwrap();
    let file = folder.path().join("h100/tiles.json");
    let bench = "bench --kernels tuned_simt,naive,auto_f32,cublas_f32 --splits --sizes 9x9x32 --iterations 1";
    on_h100(&format!("{bench} -o {}", file.display())).exits(0);
    let rows = gemmlab::calibration::measured_costs(folder.path()).unwrap();
    assert_eq!(rows.lines().count(), 5, "{rows}");
    assert!(rows.lines().all(|row| row.starts_with(r#"90 {"kernel":"tuned_simt""#)), "{rows}");
    assert!(rows.contains("StreamK"));

    // A build that has been edited since is no longer what was measured.
    let edited =
        fs::read_to_string(&file).unwrap().replace(r#""fingerprint": ""#, r#""fingerprint": "0"#);
    fs::write(file, edited).unwrap();
    assert_eq!(gemmlab::calibration::measured_costs(folder.path()).unwrap(), "");
}

#[test]
fn the_stand_in_catches_a_missing_wait() {
    let mut child = with_stand_in(std::env::current_exe().unwrap());
    child.env("STAND_IN_CARD", "t4");
    let run = run(&mut child, "--ignored --exact missing_waits_in_a_child_process");
    let run = run.exits(0).says("1 passed");
    assert_eq!(run.stderr.matches("missing wait").count(), 3, "{}", run.stderr);
}

/// The body of the test above, in a process that has the stand-in.
#[test]
#[ignore = "needs the variables that the test above sets"]
fn missing_waits_in_a_child_process() -> Result<(), Box<dyn std::error::Error>> {
    let Ok(_) = std::env::var("STAND_IN_CARD") else { return Ok(()) };
    let _context = cust::quick_init()?;
    let first = Stream::new(StreamFlags::DEFAULT, None)?;
    let second = Stream::new(StreamFlags::DEFAULT, None)?;
    let on_first = Gemm::new(&first, Precision::F32)?;
    let on_second = Gemm::new(&second, Precision::F32)?;
    let ones = DeviceBuffer::from_slice(&[1.0_f32; 16])?;
    let mut c = DeviceBuffer::from_slice(&[0.0_f32; 16])?;
    let product = Product::new(Shape::new(4, 4, 4)?);
    let multiply = |gemm: &Gemm<'_>, c: &mut DeviceBuffer<f32>| {
        gemm.run(&product, Input::new(&ones), Input::new(&ones), Output::new(c))
    };

    multiply(&on_first, &mut c)?;
    assert!(multiply(&on_second, &mut c).is_err(), "streams do not wait for each other");
    second.synchronize()?;
    assert!(multiply(&on_second, &mut c).is_err(), "that was a wait for the wrong stream");
    first.synchronize()?;
    multiply(&on_second, &mut c)?;

    assert!(multiply(&on_first, &mut c).is_err(), "the second stream is now the busy one");
    assert_eq!(c.as_host_vec()?, [4.0; 16], "a copy waits for every blocking stream");
    multiply(&on_first, &mut c)?;
    Ok(())
}

#[test]
fn the_rust_interface_works_on_the_callers_buffers_and_stream() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut child = with_stand_in(std::env::current_exe().unwrap());
    child.env("STAND_IN_CARD", "t4").env("STAND_IN_LOG", log.path());
    run(&mut child, "--ignored --exact gemm_in_a_child_process").exits(0).says("1 passed");
}

/// The body of the test above, in a process that has the stand-in.
#[test]
#[ignore = "needs the variables that the test above sets"]
fn gemm_in_a_child_process() -> Result<(), Box<dyn std::error::Error>> {
    let Ok(log) = std::env::var("STAND_IN_LOG") else { return Ok(()) };
    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let gemm = Gemm::new(&stream, Precision::F32)?;

    // Each buffer ends with its last element, in the middle of a vector.
    let (m, n, k, lda, ldb, ldc) = (13, 18, 37, 16, 20, 21);
    let values =
        |count: usize, period| (0..count).map(|at| (at % period) as f32 - 2.0).collect::<Vec<_>>();
    let (a, b, bias) =
        (values((2 * k - 1) * lda + m, 5), values((k - 1) * ldb + n, 7), values(m, 3));
    let [a_buffer, b_buffer, bias_buffer] =
        [&a, &b, &bias].map(|own| DeviceBuffer::from_slice(own).unwrap());
    let old = bf16::from_f32(4.0).to_bits();
    let mut c = DeviceBuffer::from_slice(&vec![old; (2 * m - 1) * ldc + n])?;
    let product = Product::new(Shape::new(m, n, k)?).batch(2).alpha(2.0);
    let product = product.row_bias(&bias_buffer).activation(Activation::Relu);
    let (left, right) =
        (Input::new(&a_buffer).transposed().ld(lda), Input::new(&b_buffer).ld(ldb).stride(0));
    let mut multiply = |product: &Product<'_>, left, right| {
        gemm.run(product, left, right, Output::new(&mut c).ld(ldc).precision(Precision::Bf16))
    };

    let work_of = |call: &mut dyn FnMut() -> gemmlab::Result<()>| {
        fs::write(&log, "").unwrap();
        (
            call().map_err(|error| (error.kind(), error.to_string())),
            fs::read_to_string(&log).unwrap(),
        )
    };
    let (outcome, first) = work_of(&mut || multiply(&product.beta(0.5), left, right));
    assert_eq!(outcome, Ok(()));
    let is_on_our_stream = |line: &str| line.starts_with("launch") && line.ends_with("on stream 1");
    assert!(first.lines().all(|line| is_on_our_stream(line) || line == "allocate"), "{first}");
    let (_, again) = work_of(&mut || multiply(&product, left, right));
    assert!(!again.is_empty() && again.lines().all(is_on_our_stream), "{again}");

    let short = DeviceBuffer::from_slice(&b[1..])?;
    let (wide, one_more) = (DeviceBuffer::from_slice(&[0.0_f64; 2000])?, product.batch(3));
    for (product, left, right, why) in [
        (&one_more, left, right, "A has 1181 elements, and needs 1773"),
        (&product, left, Input::new(&short).ld(ldb).stride(0), "B has 737 elements, and needs 738"),
        (&product, left.ld(12), right, "the leading dimension of A is 12"),
        (&product, left.stride(usize::MAX), right, "A has 1181 elements"),
        (&product, Input::new(&wide), right, "A has elements of 8 bytes"),
        (&product.column_bias(&bias_buffer), left, right, "the bias has 13 elements, and needs 18"),
    ] {
        let (outcome, work) = work_of(&mut || multiply(product, left, right));
        let (kind, message) = outcome.unwrap_err();
        assert!(kind == ErrorKind::Usage && message.contains(why) && work.is_empty(), "{message}");
    }
    let overlapping = Output::new(&mut c).stride(1).precision(Precision::Bf16);
    assert!(
        gemm.run(&product, left, right, overlapping).unwrap_err().to_string().contains("overlap")
    );

    stream.synchronize()?;
    for (at, bits) in c.as_host_vec()?.into_iter().enumerate() {
        let (which, row, col) = (at / ldc / m, at / ldc % m, at % ldc);
        let term = |i| a[(which * k + i) * lda + row] * b[i * ldb + col];
        let sum = || (2.0 * (0..k).map(term).sum::<f32>() + bias[row]).max(0.0);
        assert_eq!(bits, if col < n { bf16::from_f32(sum()).to_bits() } else { old }, "at {at}");
    }
    assert_eq!(gemm.take_warnings(), [""; 0]);
    Ok(())
}
