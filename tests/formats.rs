//! Saved results must stay readable: today's output keeps every field of each version's sample.

#![cfg(all(feature = "cli", feature = "cuda"))]

mod common;

use common::{BINARY, assert_covers, run, with_stand_in, without_gpu};

#[test]
fn json_keeps_the_fields_of_format_1() {
    let bench = "bench --sizes 8 --kernels cpu,naive,cublas_f32 --json";
    let samples = [
        (with_stand_in(BINARY), include_str!("formats/results-1-stand-in.json")),
        (without_gpu(BINARY), include_str!("formats/results-1-simulated.json")),
    ];
    for (mut command, sample) in samples {
        assert_covers(&run(&mut command, bench).json(), &serde_json::from_str(sample).unwrap(), "");
    }
}

#[test]
fn sim_check_and_explain_keep_the_fields_of_format_1() {
    let arguments = "--arg i32:1 --arg i32:1 --arg i32:1 --arg f32:1 --arg u64:0 --arg i32:4 --arg u64:0 --arg i32:4 --arg f32:0 --arg u64:0 --arg i32:4";
    let sim = format!("sim kernels/ptx/naive.sm_70.f32.ptx --grid 1 --block 1 {arguments} --json");
    for (call, sample) in [
        (&sim[..], include_str!("formats/sim-1.json")),
        (
            "check kernels/ptx/naive.sm_70.f32.ptx --tile 64x64 --json",
            include_str!("formats/check-1.json"),
        ),
        ("explain naive --size 8 --json", include_str!("formats/explain-1.json")),
    ] {
        assert_covers(
            &run(&mut without_gpu(BINARY), call).json(),
            &serde_json::from_str(sample).unwrap(),
            "",
        );
    }
}

#[test]
fn csv_keeps_the_columns_of_format_1_in_order() {
    let today = run(&mut with_stand_in(BINARY), "bench --sizes 8 --kernels naive --csv")
        .exits(0)
        .says("Stand-in L4")
        .says("nvcc 1");
    assert!(
        today
            .stdout
            .starts_with(include_str!("formats/results-1-stand-in.csv").lines().next().unwrap())
    );
}
