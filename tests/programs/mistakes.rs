//! Each kind of mistake in host code is explained at its own line.

use std::collections::BTreeSet;

use crate::{list, run_source};

/// The number of each line that has a comment `// MARK: TEXT`, with the text.
fn marked<'a>(source: &'a str, mark: &str) -> Vec<(u64, &'a str)> {
    (1..)
        .zip(source.lines())
        .filter_map(|(line, text)| Some((line, text.split_once(&format!("// {mark}: "))?.1)))
        .collect()
}

/// The findings and the notes that have a line must be exactly those that the comments give.
fn assert_verdicts(source: &str, status: i32) {
    let (run, result) = run_source(source, "");
    let findings = list(&result, "findings")
        .iter()
        .map(|finding| (finding["line"].as_u64().unwrap(), finding["kind"].as_str().unwrap()));
    assert_eq!(
        findings.collect::<BTreeSet<_>>(),
        marked(source, "finding").into_iter().collect(),
        "{}",
        run.stderr
    );

    let notes = list(&result, "notes")
        .iter()
        .map(|note| note.as_str().unwrap())
        .filter(|note| note.starts_with("main.cu:"));
    let (notes, expected): (Vec<_>, _) = (notes.collect(), marked(source, "note"));
    assert_eq!(notes.len(), expected.len(), "{}", run.stderr);
    for (line, words) in expected {
        let fits =
            |note: &&str| note.starts_with(&format!("main.cu:{line}: ")) && note.contains(words);
        assert!(notes.iter().any(fits), "no note on line {line}: {}", run.stderr);
    }
    // A note takes no prediction away.
    assert!(
        status != 0 || list(&result, "launches").iter().all(|site| site["prediction"].is_object())
    );
    run.exits(status).says("every code was as in CUDA");
}

#[test]
#[ignore = "needs nvcc"]
fn a_mistaken_call_is_a_finding_and_returns_cudas_code() {
    assert_verdicts(include_str!("sources/mistaken_calls.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn an_argument_that_gives_a_wrong_result_is_a_finding() {
    assert_verdicts(include_str!("sources/mistaken_arguments.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_missing_wait_is_a_race() {
    assert_verdicts(include_str!("sources/races.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_graph_replays_its_capture_and_a_mistake_ends_that() {
    assert_verdicts(include_str!("sources/graphs.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_tensor_map_is_checked_as_the_driver_checks_it() {
    assert_verdicts(include_str!("sources/tensor_maps.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn under_thrust_and_cub_only_the_users_own_code_is_blamed() {
    assert_verdicts(include_str!("sources/thrust.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_file_may_need_cpp20_and_rename_its_lines() {
    let source = "#line 7 \"kernels.cu\"\nconsteval int zero() { return 0; }\n__global__ void clash(int* x) { *x = threadIdx.x; }
        int main() { int* x; cudaMalloc(&x, 4); clash<<<1, 2>>>(x); return zero(); }";
    run_source(source, "").0.exits(1).says("needs C++20").says("error[race]").says("kernels.cu:8");
}

#[test]
#[ignore = "needs nvcc"]
fn a_failure_with_no_finding_is_given_its_known_causes() {
    assert_verdicts(include_str!("sources/causes.cu"), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn the_default_stream_can_be_the_threads_own() {
    let source =
        "__global__ void set(int* x) { *x = 1; }\nint main() { int *x, y; cudaStream_t other;
        cudaMalloc(&x, 4); cudaStreamCreate(&other); set<<<1, 1>>>(x);
        cudaMemcpyAsync(&y, x, 4, cudaMemcpyDefault, other); }";
    let (run, _) = run_source(source, "-D CUDA_API_PER_THREAD_DEFAULT_STREAM");
    run.exits(1).says("error[race]: cudaMemcpyAsync reads `x`");
}

#[test]
#[ignore = "needs nvcc"]
fn what_a_correct_program_might_do_is_only_a_note() {
    assert_verdicts(include_str!("sources/notes.cu"), 0);
}

#[test]
#[ignore = "needs nvcc"]
fn a_crash_is_explained_at_its_line() {
    for (statement, kind, words) in [
        (
            "printf(\"%f\", device[3]);",
            "invalid-pointer",
            "byte 12 of `device`, which is device memory",
        ),
        ("cudaFree(managed); managed[0] = 1;", "use-after-free", "`managed`, which has been freed"),
        ("free(device);", "invalid-pointer", "passes `device` to free()"),
        (
            "cudaMemcpy((void*)0x1000, device, 4, cudaMemcpyDeviceToHost);",
            "crash",
            "cudaMemcpy crashes on the host address 0x1000",
        ),
        (
            "[] { volatile float big[1 << 24]; big[0] = 1; puts(\"\"); }();",
            "crash",
            "stack overflows",
        ),
    ] {
        let source = format!(
            "#include <cstdio>\nint main() {{ float *device, *managed;\ncudaMalloc(&device, 64); cudaMemset(device, 0, 64);\n\
             cudaMallocManaged(&managed, 64); printf(\"before\"); cudaDeviceSynchronize();\n{statement}\n}}"
        );
        let (run, result) = run_source(&source, "");
        let [finding] = list(&result, "findings") else { panic!("{}", run.stderr) };
        assert_eq!(
            (&finding["kind"], &finding["line"], &result["exit_status"]),
            (&kind.into(), &5.into(), &139.into())
        );
        assert_eq!(run.exits(1).says(words).stdout, "before");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_checked_launch_error_explains_a_program_that_fails() {
    let source = "__global__ void idle() {}\nint main() { idle<<<1, 2048>>>(); return cudaGetLastError() ? 9 : 0; }";
    let (run, result) = run_source(source, "");
    run.exits(1).says("error[launch]: the launch of idle fails with cudaErrorInvalid");
    crate::common::assert_covers(
        &result,
        &serde_json::json!({ "exit_status": 9, "findings": [{ "line": 2 }] }),
        "",
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_compile_error_names_only_the_users_file() {
    for mistake in ["int count = missing;", "#include \"missing.h\""] {
        let (run, result) = run_source(&format!("int main() {{}}\n{mistake}\n"), "");
        let [finding] = list(&result, "findings") else { panic!("{}", run.stderr) };
        assert_eq!((&finding["kind"], &finding["line"]), (&"compile-error".into(), &2.into()));
        assert!(!run.stderr.contains("unit0"), "{}", run.stderr);
        run.exits(1).says("missing");
    }
}
