//! The cust and cuBLAS paths, against the stand-in libraries. Their clock is fake: a kernel takes
//! 80 ms, cuBLAS 40, and a copy 10.

#![cfg(all(feature = "cli", feature = "cuda"))]

mod common;

use std::fs;

use common::{BINARY, Run, run, stand_in_library, with_stand_in, without_gpu};
use serde_json::json;

const LAB: &str = "lab --size 35x79x19 --iterations 4";

fn on_card(settings: &[(&str, &str)], arguments: &str) -> Run {
    run(
        with_stand_in(BINARY)
            .env("STAND_IN_CARD", "h100")
            .envs(settings.iter().map(|(name, value)| (format!("STAND_IN_{name}"), value))),
        arguments,
    )
}

/// Also returns what the stand-in was asked to do, a line for each.
fn logged(arguments: &str) -> (Run, String) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let run = on_card(&[("LOG", log.path().to_str().unwrap())], arguments).exits(0);
    (run, fs::read_to_string(log).unwrap())
}

/// The kernels whose rows have an error, each with its kind.
fn failures(run: &Run) -> Vec<String> {
    let failed = run.rows().into_iter().filter(|row| row["timing"].is_null());
    failed
        .map(|row| format!("{} {}", row["kernel"], row["error"]["kind"]).replace('"', ""))
        .collect()
}

#[test]
fn the_lab_times_the_kernel_alone_and_the_copies_apart() {
    let lab = on_card(&[], &format!("{LAB} --json")).exits(0);
    assert_eq!(failures(&lab), [""; 0]);
    assert_eq!(lab.json()["machine"]["gpu"]["name"], "Stand-in H100");
    assert_eq!(lab.row("cublas_f16")["toolkit"], "cuBLAS 12.2.5");

    let cpu_ms = lab.row("matrixmultiply")["timing"]["median_ms"].as_f64().unwrap();
    for rung in gemmlab::ladder() {
        let row = lab.row(rung.name());
        let near = |value: &serde_json::Value, expected: f64| {
            assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 1e-5, "{row}")
        };
        near(&row["timing"]["median_ms"], 80.0);
        near(&row["timing"]["iterations"], 4.0);
        near(&row["copies_ms"], 30.0);
        near(&row["gflops"], 2.0 * 35.0 * 79.0 * 19.0 / 80e6);
        near(&row["share_of_cublas"], 0.5);
        near(&row["speedup_over_cpu"], cpu_ms / 80.0);
        near(&row["speedup_with_copies"], cpu_ms / 110.0);
    }
}

#[test]
fn the_first_screen_compares_each_kernel_with_cublas_and_the_cpu() {
    let times = ("MS", "coalesced:160,tuned_simt:32,tuned_hopper:20");
    on_card(&[times], "lab --size 35x79x19 --iterations 6")
        .exits(0)
        .says("auto_bf16 chose tuned_hopper_bf16")
        .says("125.0% ±0.0")
        .says("The GPU's clock was 1,500 MHz. It drew 300 W.")
        .says("the speed of the CPU, and 200.0% of cuBLAS's.")
        .says("made the f32 product 2× as fast (measured), from coalesced to")
        .says("too small to fill the card");
}

#[test]
fn the_screen_has_the_card_the_table_and_the_chart() {
    on_card(&[("CARD", "l4")], &format!("{LAB} --verbose"))
        .exits(0)
        .says("GPU: Stand-in L4, sm_89")
        .says(
            "clusters_bf16: the kernel needs compute capability 9.0 exactly (sm_90a), and this \
         GPU has 8.9",
        )
        .says("Speed in bf16:")
        .says("of cuBLAS")
        .says("naive f32 80 0.0% 4")
        .says("takes 30 ms in f32")
        .says("Speed in f16:")
        .says("██");
}

#[test]
fn a_kernel_is_verified_and_warmed_up_before_it_is_timed_from_a_cold_cache() {
    let (_, log) = logged("bench --kernels naive --sizes 8 --iterations 3");
    let timed = &["host function", "launch flush_l2", "event", "launch naive", "event"]
        .map(|what| format!("{what} on stream 1\n"))
        .concat();
    let (before, _) = log.split_once(timed).unwrap();
    assert_eq!(before.matches("launch naive on stream 1\ndownload").count(), 3);
    assert_eq!(log.matches(timed).count(), 2 + 3);
    // A fill would leave dirty lines. The only one makes the buffer that the flush reads.
    assert_eq!(log.matches("fill ").count(), 1);
    assert!(before.contains("fill 2x L2"));
}

#[test]
fn contenders_share_their_operands() {
    let allocations = |kernels| {
        logged(&format!("bench --kernels {kernels} --sizes 8")).1.matches("allocate").count()
    };
    assert_eq!(allocations("1,2,3,tf32,cublas_f32"), allocations("1"));
}

#[test]
fn a_contender_is_not_blamed_for_what_another_did_to_the_shared_inputs() {
    let bench = on_card(&[("FAULTS", "scribble:naive")], "bench --kernels 1,2 --sizes 8 --json");
    assert!(bench.row("coalesced")["error"].is_null(), "{}", bench.stdout);
}

#[test]
fn a_difference_of_two_percent_shows_although_the_clock_drifts_by_far_more() {
    let settings = [("MS", "naive:1.02,coalesced:0.98,cublas:1"), ("DRIFT", "0.0003")];
    let bench = on_card(&settings, "bench --kernels 1,2,cublas_f32 --sizes 8 --json").exits(0);
    for (kernel, share) in [("naive", 1.0 / 1.02), ("coalesced", 1.0 / 0.98)] {
        let row = bench.row(kernel);
        let number = |pointer| row.pointer(pointer).unwrap().as_f64().unwrap();
        assert!(number("/timing/max_ms") > 1.1 * number("/timing/min_ms"), "{row}");
        assert!(number("/timing/iterations") > 50.0 && number("/clock_mhz") < 1400.0, "{row}");
        for figure in ["/share_of_cublas", "/share_of_cublas_range/0", "/share_of_cublas_range/1"] {
            assert!((number(figure) - share).abs() < 0.002, "{row}");
        }
    }
}

#[test]
fn a_large_spread_gets_a_warning() {
    let bench = on_card(&[("FAULTS", "erratic:naive")], "bench --kernels 1,2 --sizes 8");
    let bench = bench.exits(0).says("1400.0%").says("naive: warning: the times have a spread");
    assert_eq!(bench.stdout.matches("warning").count(), 1, "{}", bench.stdout);
}

#[test]
fn the_sensors_are_those_of_the_chosen_gpu_and_may_be_missing() {
    let bench = "bench --kernels 1 --sizes 8 --json --gpu-index 1";
    assert_eq!(on_card(&[("CARD", "t4,h100")], bench).row("naive")["power_w"], 600.0);
    let mut command = with_stand_in(BINARY);
    command.env("STAND_IN_CARD", "t4,h100").env("GEMMLAB_LIBNVML", "no-such-nvml.so");
    assert!(run(&mut command, bench).exits(0).row("naive")["clock_mhz"].is_null());
}

#[test]
fn every_split_that_auto_considers_can_be_timed_and_verify_covers_split_k() {
    let call = "bench --kernels tuned_simt_small,cublas_f32 --splits --sizes 9x9x40,9x9x9 --json";
    let names = |run: &Run| {
        Vec::from_iter(run.rows().iter().map(|row| row["kernel"].to_string()))
            .join(" ")
            .replace('"', "")
    };
    assert_eq!(
        names(&on_card(&[], call).exits(0)),
        "tuned_simt_small tuned_simt_small/2 tuned_simt_small/3 cublas_f32 tuned_simt_small cublas_f32"
    );
    let faults = [("FAULTS", "wrong:sum_slices")];
    assert_eq!(
        failures(&on_card(&faults, call).exits(1)),
        ["tuned_simt_small/2 wrong-result", "tuned_simt_small/3 wrong-result"]
    );
    let (_, log) = logged("verify --kernels tuned_simt_small");
    assert!(log.contains("launch tuned_simt on stream 1\nlaunch sum_slices"), "{log}");
}

#[test]
fn saved_times_get_their_predictions_later_on_any_machine() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("saved.json");
    let bench = format!("bench --kernels 1,2,auto_f32,cublas_f32 --sizes 64 -o {}", file.display());
    on_card(&[("CARD", "t4")], &bench).exits(0);
    let mut saved: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    saved["rows"][0]["fingerprint"] = json!("of a naive that has since been edited");
    fs::write(&file, saved.to_string()).unwrap();

    let call = format!("bench --predict --json --measured {}", file.display());
    let predictions = run(&mut without_gpu(BINARY), &call).exits(0).json()["predictions"].clone();
    assert_eq!(predictions.as_array().unwrap().len(), 2);
    for (index, kernel) in ["coalesced", "auto_f32"].into_iter().enumerate() {
        let own = &predictions[index];
        assert!(
            own["kernel"] == kernel
                && own["prediction"]["gpu"] == "T4"
                && own["measured_ms"].is_f64()
        );
    }
    fs::write(&file, "[]").unwrap();
    run(&mut without_gpu(BINARY), &call).exits(2).says("cannot use");
}

#[test]
fn the_hosts_time_to_enqueue_is_not_measured_for_us_or_for_cublas() {
    let slow_host = ("HOST_MS", "500");
    let bench = on_card(&[slow_host], "bench --kernels naive,cublas_f32 --sizes 8 --json").exits(0);
    let layer = on_card(&[slow_host], "lab --task layer --size 8 --json").exits(0);
    for (row, ms) in [
        (bench.row("naive"), 80.0),
        (bench.row("cublas_f32"), 40.0),
        (layer.row("gpu_layer"), 80.0),
    ] {
        assert_eq!(row["timing"]["max_ms"].as_f64().unwrap().round(), ms, "{row}");
        assert_eq!(row["warnings"], json!([]));
    }
}

#[test]
fn where_the_stream_cannot_be_held_the_times_come_with_a_warning_and_no_deadlock() {
    let bench = "bench --kernels naive,coalesced --sizes 8 --json";
    let warns = |run: &Run, kernel| run.row(kernel)["warnings"].to_string().contains("overhead");
    // A launch that waits for the stream, as under a profiler or when the queue is full.
    let blocked = on_card(&[("FAULTS", "blocking:naive")], bench).exits(0);
    assert!(warns(&blocked, "naive") && !warns(&blocked, "coalesced"), "{}", blocked.stdout);

    let refused =
        on_card(&[("FAULTS", "reject:host-function"), ("HOST_MS", "500")], bench).exits(0);
    assert!(warns(&refused, "naive") && warns(&refused, "coalesced"), "{}", refused.stdout);
    assert_eq!(refused.row("naive")["timing"]["median_ms"].as_f64().unwrap().round(), 580.0);
}

#[test]
fn solve_and_layer_neither_allocate_nor_free_between_the_events() {
    for task in ["solve", "layer"] {
        let (_, log) = logged(&format!("lab --task {task} --size 40 --iterations 2"));
        assert!(log.contains("allocate\n") && log.contains("free\n"));
        let timed: Vec<_> = log.split("event on stream").skip(1).step_by(2).collect();
        assert!(timed.iter().filter(|region| region.contains("launch")).count() > 2, "{log}");
        for region in timed {
            assert!(!region.contains("allocate") && !region.contains("free"), "{task}: {region}");
        }
    }
}

#[test]
fn a_mig_slice_is_drawn_under_its_own_roofline() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("lab.html");
    let report = |settings: &[_]| {
        let call =
            format!("lab --precision f32 --size 8 --iterations 1 --report {}", page.display());
        on_card(&[&[("CARD", "a100")], settings].concat(), &call).exits(0);
        fs::read_to_string(&page).unwrap()
    };
    let (whole, slice) = (report(&[]), report(&[("MIG", "yes")]));
    assert!(whole.contains("Roofline of the A100<"));
    assert!(slice.contains("Roofline of the A100, scaled to this MIG slice's 14 SMs and 194 GB/s"));
}

#[test]
fn a_card_after_hopper_is_modelled_as_itself_and_refuses_an_older_cublas() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("lab.html");
    let lab = format!("lab --precision bf16 --size 8 --iterations 1 --report {}", page.display());
    for (sm, card) in [("121", "RTX5090"), ("103", "B200")] {
        on_card(&[("CARD", card), ("SM", sm)], &lab)
            .exits(0)
            .says("multistage_bf16 bf16 80")
            .says("persistent_bf16 bf16 unavailable")
            .says(&format!("cuBLAS 12.2.5 is older than the Stand-in {card}, which needs the cuBLAS of CUDA 12.8"))
            .says("pip install --upgrade");
        assert!(fs::read_to_string(&page).unwrap().contains(&format!("Roofline of the {card}")));
    }

    let bench = "bench --kernels naive,cublas_f32 --sizes 8 --json";
    for (card, version, toolkit) in [
        ("rtx5090", "120803", json!("cuBLAS 12.8.3")),
        ("h100", "111103", json!("cuBLAS 11.11.3")),
        ("h100", "11605", json!(null)),
        ("a100", "11605", json!("cuBLAS 11.6.5")),
    ] {
        let bench = on_card(&[("CARD", card), ("CUBLAS", version)], bench).exits(0);
        assert_eq!(bench.row("cublas_f32")["toolkit"], toolkit, "{card} {version}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn any_nvcc_compiles_for_the_rtx_5090_which_has_99_kb_and_no_wgmma() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("kernel.cu");
    let sim = |body: &str, flags: &str| {
        fs::write(&file, format!("__global__ void kernel() {{ {body} }}")).unwrap();
        on_card(&[], &format!("sim {} --grid 1 --block 128 {flags}", file.display()))
    };
    sim("", "--gpu rtx5090 --shared 101376").exits(0);
    sim("", "--gpu rtx5090 --shared 101377").exits(1).says("over the RTX5090's 101376");
    let fence = r#"asm volatile("wgmma.fence.sync.aligned;");"#;
    sim(fence, "--gpu h100").exits(0);
    sim(fence, "--gpu rtx5090").exits(1).says("compile-error").says("'wgmma.fence' not supported");
}

#[test]
fn tf32_is_compared_with_cublas_in_tf32_and_3xtf32_with_cublas_in_f32() {
    for (kernels, in_tf32) in [("auto_tf32,cublas_tf32", true), ("auto_3xtf32,cublas_f32", false)] {
        let (bench, log) =
            logged(&format!("bench --kernels {kernels} --sizes 8 --iterations 1 --json"));
        assert_eq!(log.contains("launch cublas in TF32"), in_tf32);
        assert!(bench.rows().iter().all(|row| row["share_of_cublas"].is_f64()), "{}", bench.stdout);
    }
}

#[test]
fn a_slow_row_stops_at_its_budget_and_says_how_many_runs_it_had() {
    let bench =
        on_card(&[("FAULTS", "slow:naive")], "bench --kernels 1,2 --sizes 8 --json").exits(0);
    assert_eq!(bench.row("naive")["timing"]["iterations"], 3);
    assert_eq!(bench.row("coalesced")["timing"]["iterations"], 10);
}

#[test]
fn cublas_and_a_rung_are_correct_on_the_edge_case_shapes() {
    let verify =
        on_card(&[], "verify --kernels cublas,vector_loads,tuned_hopper_small --json").exits(0);
    assert!(
        verify.rows().iter().all(|row| row["device"] == "gpu" && row["cases"].as_u64() > Some(20))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_libraries_are_found_by_their_usual_names() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["libcuda.so.1", "libcublas.so.13"] {
        std::os::unix::fs::symlink(stand_in_library(), folder.path().join(name)).unwrap();
    }
    let mut command = std::process::Command::new(BINARY);
    command
        .env_remove("GEMMLAB_LIBCUDA")
        .env_remove("GEMMLAB_LIBCUBLAS")
        .env("LD_LIBRARY_PATH", folder.path());
    assert_eq!(
        failures(&run(&mut command, "bench --kernels 1,cublas --sizes 8 --json").exits(0)),
        [""; 0]
    );
}

#[test]
fn a_driver_with_no_usable_gpu_says_why() {
    for (code, why) in [
        ("100", "sees no GPU"),
        ("34", "stub"),
        ("803", "unsupported display driver"),
        ("998", "CUDA error 998"),
    ] {
        on_card(&[("INIT", code)], "--size 8").exits(0).says(why).says("verified in the simulator");
        on_card(&[("INIT", code)], "--device gpu").exits(2).says(why);
    }
}

#[test]
fn out_of_memory_names_a_size_that_does_fit() {
    let memory = [("MEMORY", "100000")];
    let refusal =
        on_card(&memory, "lab --json").exits(2).says("4096x4096x4096 needs 201.3 MB of GPU memory");
    let help = refusal.json()["error"]["help"].as_str().unwrap().to_owned();
    let size: u32 = help.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(size > 70, "{help}");
    on_card(&memory, &format!("bench --kernels 8,cublas --iterations 1 --sizes {size}")).exits(0);

    let sweep = on_card(&memory, "bench --kernels 2 --sizes 100,8 --json").exits(2);
    assert_eq!(failures(&sweep), ["coalesced out-of-memory"]);
}

#[test]
fn an_allocation_can_fail_although_memory_seemed_free() {
    on_card(
        &[("MEMORY", "100000"), ("FAULTS", "hidden-use:memory")],
        "bench --kernels 2 --sizes 80",
    )
    .exits(2)
    .says("would fit");
}

#[test]
fn ptx_that_is_too_new_names_both_versions() {
    on_card(&[("CUDA", "12000")], LAB)
        .exits(2)
        .says("CUDA 12.0) cannot load PTX 8.2, which nvcc 12.2 generated from 01_naive.cu")
        .says("or pass --device sim");
}

#[test]
fn an_old_driver_or_a_v100_gets_the_snapshot_whichever_nvcc_built_this() {
    let bench = "bench --kernels ladder --sizes 8 --iterations 1 --json";
    let old_driver = on_card(&[("CUDA", "12020")], bench).exits(0);
    assert!(old_driver.rows().iter().all(|row| row["toolkit"] == "nvcc 12.2"));
    let v100 = on_card(&[("CARD", "v100")], bench).exits(0);
    assert_eq!(v100.rows().iter().filter(|row| row["error"].is_null()).count(), 9);
}

#[test]
fn a_kernel_that_the_card_cannot_run_is_a_row_that_says_why() {
    on_card(&[("SM", "61")], LAB).exits(2).says(
        "tensor_cores, auto_f32, auto_f16: the kernel needs compute capability 7.0 or later, \
         and this GPU has 6.1",
    );
    on_card(&[("CARD", "t4")], LAB)
        .exits(0)
        .says("multistage f16 80")
        .says("multistage_bf16, tf32, auto_bf16: the kernel needs compute capability 8.0 or later");
    on_card(&[("FAULTS", "reject:coalesced")], LAB)
        .exits(0)
        .says("coalesced f32 unavailable")
        .says("the stand-in was told to say so");
}

#[test]
fn a_bad_kernel_affects_no_other_row() {
    let lab = on_card(
        &[("FAULTS", "fault:naive,wrong:shared_tile,crash:register_2d,new-error:tensor_cores")],
        &format!("{LAB} --json"),
    );
    let lab = lab
        .exits(1)
        .says("an illegal memory access")
        .says("on small integers: C[0][0] is")
        .says("died")
        .says("CUDA error 912");
    assert_eq!(
        failures(&lab),
        ["naive fault", "shared_tile wrong-result", "register_2d system", "tensor_cores system"]
    );
}

#[test]
fn a_hanging_kernel_is_stopped_and_the_rest_still_run() {
    let bench = on_card(
        &[("FAULTS", "hang:coalesced")],
        "bench --kernels 1,2,3 --sizes 8 --timeout 8 --json",
    );
    assert_eq!(failures(&bench.exits(1).says("still running after 8 s")), ["coalesced timeout"]);
}

#[test]
fn no_cublas_costs_only_its_own_rows() {
    let missing = run(
        with_stand_in(BINARY)
            .env("STAND_IN_CARD", "h100")
            .env("GEMMLAB_LIBCUBLAS", "no-such-cublas.so"),
        &format!("{LAB} --json"),
    );
    let broken = on_card(&[("FAULTS", "init:cublas")], &format!("{LAB} --json"));
    for lab in [missing.says("cuBLAS was not found"), broken.says("did not start")] {
        assert_eq!(
            failures(&lab),
            ["f32", "f16", "bf16", "tf32"].map(|name| format!("cublas_{name} unavailable"))
        );
        assert!(lab.exits(0).row("naive")["share_of_cublas"].is_null());
    }
}

#[test]
fn with_nothing_set_auto_takes_hoppers_kernel_after_a_trial_that_covers_split_k() {
    let bench = "bench --kernels auto_bf16 --sizes 32x32x4096 --iterations 1";
    on_card(&[], bench).exits(0).says("chose tuned_hopper_bf16").says("with split-K");
    on_card(&[("FAULTS", "wrong:sum_slices")], bench)
        .exits(0)
        .says("warning: `tuned_hopper_bf16")
        .says("failed its check");
    on_card(&[("FAULTS", "reject:tuned_hopper")], bench).exits(0).says("chose tuned_mma_bf16");
}

/// The body of the next test, in a process of its own.
#[test]
#[ignore = "needs the variables that the next test sets"]
fn engine_auto_in_a_child_process() {
    use gemmlab::linalg::{self, Activation, Engine};
    let (a, b) = (ndarray::array![[2.0_f32]], ndarray::array![1.0_f32]);
    let errors = [
        Engine::auto().with_inputs(gemmlab::Precision::Bf16).matmul(&a, &a).err(),
        linalg::gemm(1.0, &a, &a, 0.0, &mut a.clone()).err(),
        linalg::solve(&a, &b).err(),
        linalg::layer(&a, &b, &b, Activation::Relu).err(),
        Engine::auto().upload(&a).err(),
    ];
    let kinds = errors.map(|error| error.map_or("none".to_owned(), |own| own.kind().to_string()));
    assert_eq!(kinds, [0; 5].map(|_| std::env::var("EXPECTED").unwrap_or("none".into())));
}

#[test]
fn in_rust_a_gpu_that_fails_or_hangs_is_an_error_and_only_a_missing_one_means_the_cpu() {
    for (variable, value, expected) in [
        ("STAND_IN_INIT", "100", "none"),
        ("STAND_IN_INIT", "803", "system"),
        ("GEMMLAB_GPU_INDEX", "7", "usage"),
        ("STAND_IN_FAULTS", "hang:tuned_gemv,hang:tuned_hopper", "timeout"),
    ] {
        let mut child = with_stand_in(std::env::current_exe().unwrap());
        child.env("STAND_IN_CARD", "h100").env(variable, value).env("EXPECTED", expected);
        run(&mut child, "--ignored --exact engine_auto_in_a_child_process")
            .exits(0)
            .says("1 passed");
    }
}

#[test]
fn auto_falls_back_with_a_warning_when_its_choice_is_wrong() {
    on_card(&[("FAULTS", "wrong:tuned_simt")], "bench --kernels auto_f32 --sizes 40")
        .exits(0)
        .says("auto_f32 chose double_buffer")
        .says("warning: `tuned_simt")
        .says("failed its check");
}

#[test]
#[ignore = "needs nvcc"]
fn constants_can_be_swept_and_a_setting_that_does_not_compile_costs_only_its_row() {
    let bench = on_card(
        &[],
        "bench --kernels warp_tile --set BLOCK_K=16,1 --set WARP_M=32 --sizes 70 --json",
    );
    assert_eq!(failures(&bench), ["warp_tile[BLOCK_K=1 WARP_M=32] unavailable"]);
    assert!(
        bench.exits(0).says("the kernel does not compile").row("warp_tile[BLOCK_K=16 WARP_M=32]")["gflops"]
            .is_f64()
    );

    // The driver is offered the machine code, which saves it from compiling each variant again.
    assert!(logged("bench --kernels 7 --set BLOCK_K=16 --sizes 8").1.contains("cubin"));

    // The number reaches the kernel: half the tile fetches B twice as often.
    let counts = on_card(&[], "bench --device sim --kernels 7 --set BLOCK_M=64 --sizes 128 --json");
    let sectors = |name| counts.row(name)["simulated"]["global_load_sectors"].as_u64().unwrap();
    assert_eq!(2 * sectors("warp_tile[BLOCK_M=64]"), 3 * sectors("warp_tile"));
}

#[test]
fn solve_layer_and_f64_are_compared_with_the_cpu() {
    for (flags, kernel) in [
        ("--task solve", "gpu_solve"),
        ("--task layer", "gpu_layer"),
        ("--precision f64", "auto_f64"),
    ] {
        let lab = on_card(&[], &format!("lab {flags} --size 40 --iterations 1 --json")).exits(0);
        assert_eq!(failures(&lab), [""; 0]);
        let row = lab.row(kernel);
        assert_eq!(row["warnings"], json!([]));
        assert!(
            row["device"] == "gpu"
                && row["speedup_over_cpu"].as_f64() > row["speedup_with_copies"].as_f64(),
            "{row}"
        );
    }
    for (task, faults) in [("layer", "fault:tuned_simt"), ("solve", "wrong:swap_rows")] {
        on_card(&[("FAULTS", faults)], &format!("lab --task {task} --size 40"))
            .exits(1)
            .says(if task == "solve" { "wrong-result" } else { "fault" });
    }
}

#[test]
fn files_are_multiplied_on_the_gpu_if_it_runs_our_kernels_and_else_on_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    let [a, c] = ["a.npy", "c.npy"].map(|name| folder.path().join(name));
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 1), }\n";
    fs::write(
        &a,
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &3_f32.to_le_bytes()]
            .concat(),
    )
    .unwrap();
    let call = format!("matmul {0} {0} -o {1}", a.display(), c.display());
    for (settings, place) in [
        (&[][..], "on the Stand-in H100"),
        (&[("SM", "61")], "on the CPU"),
        (&[("INIT", "100")], "on the CPU"),
    ] {
        on_card(settings, &call).exits(0).says(place);
        assert!(fs::read(&c).unwrap().ends_with(&9_f32.to_le_bytes()));
    }
    for (settings, why) in
        [(("INIT", "803"), "unsupported display driver"), (("CUDA", "12000"), "cannot load PTX")]
    {
        on_card(&[settings], &call).exits(2).says("the GPU cannot be used").says(why);
    }
    on_card(
        &[("FAULTS", "hang:tuned_gemv,hang:tuned_hopper")],
        &format!("{call} --precision bf16"),
    )
    .exits(1)
    .says("checking `tuned_")
    .says("a kernel was still running after 10 s");
    for precision in ["tf32", "3xtf32"] {
        let call = format!("{call} --precision {precision}");
        on_card(&[], &call).exits(0).says(&format!("computed in {precision} on the Stand-in H100"));
        assert!(fs::read(&c).unwrap().ends_with(&9_f32.to_le_bytes()));
        on_card(&[("CARD", "t4")], &call).exits(2).says("needs compute capability 8.0 or later");
        on_card(&[], &call.replacen("matmul", "solve", 1)).exits(2).says("only matmul takes");
    }
    let emulated = format!("{call} --precision f32-emulated");
    on_card(&[], &emulated).exits(0).says("computed in f32-emulated");
    on_card(&[("CARD", "a100")], &emulated).exits(2).says("needs compute capability 9.0");
    on_card(&[], &format!("{call} --precision 3xtf32 --device cpu"))
        .says("f32 was used instead of 3xtf32");
    on_card(&[], &format!("matmul {0} {0} -o {0}", a.display()))
        .exits(2)
        .says("will not overwrite");
}
