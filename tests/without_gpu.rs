//! `lab`, `bench` and `verify` on a machine with no GPU.

#![cfg(feature = "cli")]

mod common;

use std::fs;

use common::{BINARY, Run, run, without_gpu};

fn gemmlab(arguments: &str) -> Run {
    run(&mut without_gpu(BINARY), arguments)
}

#[test]
fn with_verbose_the_lab_says_why_there_is_no_gpu_and_what_each_rung_reduces() {
    gemmlab("--size 128 --iterations 2 --verbose")
        .exits(0)
        .says("No GPU: ")
        .says("Measured at 128x128x128")
        .says("These are counts, not times")
        .says("coalesced correct 327,680 131,072 0 sectors ÷6.6")
        .says("Why tiling matters")
        .says("[7/");
}

#[test]
fn simulated_rows_never_carry_a_time_and_stop_at_256() {
    let lab = gemmlab("lab --size 300x20x10 --iterations 3 --json").exits(0);
    let cpu = lab.row("matrixmultiply");
    assert_eq!((&cpu["m"], &cpu["timing"]["iterations"]), (&300.into(), &3.into()));
    for rung in gemmlab::ladder() {
        let row = lab.row(rung.name());
        assert_eq!((&row["device"], &row["m"]), (&"sim".into(), &256.into()));
        assert!(row["timing"].is_null() && row["gflops"].is_null() && row["error"].is_null());
        assert!(row["simulated"]["global_load_sectors"].as_u64() > Some(0));
    }
    assert_eq!(lab.json()["machine"]["no_gpu"]["kind"], "no-gpu");
}

#[test]
fn the_device_flag_picks_what_runs() {
    assert_eq!(gemmlab("--device cpu --size 16 --json").exits(0).rows().len(), 6);
    assert!(
        gemmlab("--device sim --size 16 --json").exits(0).json()["machine"]["no_gpu"].is_null()
    );
    assert_eq!(
        gemmlab("--device gpu --json").exits(2).says("error: ").json()["error"]["kind"],
        "no-gpu"
    );
}

#[test]
fn the_cpu_row_says_how_many_threads_it_had() {
    for (asked, used) in [("1", "uses 1 thread"), ("3", "uses 2 threads"), ("64", "uses 4 threads")]
    {
        run(without_gpu(BINARY).env("MATMUL_NUM_THREADS", asked), "--device cpu --size 16")
            .exits(0)
            .says(used);
    }
}

#[test]
fn the_cpu_keeps_to_what_slurm_granted() {
    for call in ["--device cpu --size 16 --json", "--device cpu --task solve --size 16 --json"] {
        let rows = run(
            without_gpu(BINARY).env("SLURM_CPUS_PER_TASK", "1").env_remove("MATMUL_NUM_THREADS"),
            call,
        )
        .exits(0)
        .rows();
        assert!(rows.iter().all(|row| row["threads"] == 1), "{rows:?}");
    }
}

#[test]
fn a_slow_cpu_rung_runs_at_a_smaller_size_and_says_so() {
    gemmlab("--device cpu --size 600x8x8 --iterations 1")
        .exits(0)
        .says("cpu_naive f32 512x8x8 1")
        .says("cpu_packed f32 600x8x8 1");
    assert_eq!(gemmlab("bench --sizes 600x8x8 --json").exits(0).rows().len(), 5);
}

#[test]
fn other_tasks_and_f64_are_timed_on_the_cpu_and_simulated() {
    gemmlab("lab --task solve --size 40")
        .exits(0)
        .says("cpu_solve f64")
        .says("gpu_solve correct")
        .says("an L4 at 1/64 of its f32 rate");
    gemmlab("lab --task layer --size 40").exits(0).says("cpu_layer f32").says("gpu_layer correct");
    gemmlab("lab --precision f64 --size 40")
        .exits(0)
        .says("matrixmultiply_f64 f64")
        .says("auto_f64 correct")
        .says("auto_f64 chose tuned_f64_small");
    gemmlab("lab --task solve --precision f16").exits(2).says("supports only f32 or f64");
}

#[test]
fn bench_sweeps_sizes_and_takes_kernels_by_name_number_or_file() {
    let bench = gemmlab("bench --sizes 8,35x79x19 --kernels CPU,02,shared-tile,01_naive.cu --json")
        .exits(0);
    let rows: Vec<_> = bench
        .rows()
        .iter()
        .map(|row| format!("{} {}", row["kernel"].as_str().unwrap(), row["n"]))
        .collect();
    let names = ["matrixmultiply", "naive", "coalesced", "shared_tile"];
    assert_eq!(rows, [8, 79].map(|n| names.map(|name| format!("{name} {n}"))).concat());
    assert_eq!(gemmlab("bench --sizes 8 --json").exits(0).rows().len(), 6);
}

#[test]
fn asking_only_for_what_cannot_run_is_a_failure() {
    gemmlab("bench --sizes 8 --kernels cublas")
        .exits(2)
        .says("cublas_f32, cublas_f16, cublas_bf16: this contender needs a GPU");
}

#[test]
fn bad_calls_are_refused_with_the_reason() {
    for (arguments, reason) in [
        ("--size 0", "nothing to measure"),
        ("--size 12x3", "neither a whole number"),
        ("--size 1e3", "neither a whole number"),
        ("--size 99999999999999999999999", "neither a whole number"),
        ("--size 1000000", "too large"),
        ("--size 1000000000x100000x1", "of main memory"),
        ("--size 1000000000x100000x1", "would fit"),
        ("--iterations 0", "1..=10000"),
        ("bench --kernels tiled", "no kernel named `tiled`"),
        ("bench --kernels 1 --sizes 4096 --device sim", "too large to simulate"),
        ("bench --kernels 8 --set BLOCK_K", "as in BLOCK_K=8,16"),
        ("bench --kernels 8 --set THREADS=64", "no constant `THREADS`, only BLOCK_M, BLOCK_N"),
        ("bench --kernels 8 --set A=1,2,3,4,5,6,7,8,9 --set B=1,2,3,4,5,6,7,8", "the limit is 64"),
        ("bench --kernels naive --sweep", "has constants to tune"),
        ("bench --kernels missing.cu", "cannot read missing.cu"),
        ("bench --kernel naive", "for your own file, and none was given"),
        ("bench --kernels cpu --gpu t4", "add --predict"),
        ("lab --task solve --with mine.cu", "--with needs --task matmul"),
        ("bench --csv --json", "cannot be used with"),
        ("bench -o no/such/folder/out.csv", "cannot write"),
        ("bench -o mine.cu", "must end in .json or .csv"),
        ("verify --large", "too large to simulate"),
    ] {
        gemmlab(arguments).exits(2).says(reason);
    }
}

#[test]
fn a_saved_file_is_replaced_atomically() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("results.json");
    let bench = |flags: &str| {
        run(
            without_gpu(BINARY).current_dir(&folder),
            &format!("bench --sizes 8 -o results.json {flags}"),
        )
    };
    fs::write(&file, "earlier results").unwrap();

    bench("--device gpu").exits(2);
    assert_eq!(fs::read_to_string(&file).unwrap(), "earlier results");
    let printed = bench("--json").exits(0).stdout;
    assert_eq!(fs::read_to_string(&file).unwrap(), printed);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn text_in_csv_stays_text() {
    let csv = run(
        without_gpu(BINARY).env("NVIDIA_TF32_OVERRIDE", "=SUM(1,\"2\")"),
        "bench --sizes 8 --csv",
    )
    .exits(0)
    .stdout;
    let row = csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap();
    assert!(row.iter().any(|field| field == "'=SUM(1,\"2\")"));
}

#[test]
fn verify_reports_the_cases_that_passed() {
    let verify = gemmlab("verify --kernels cpu,vector_loads --json").exits(0);
    assert!(
        verify.rows().iter().all(|row| row["cases"].as_u64() > Some(20) && row["error"].is_null())
    );
}

#[test]
fn every_released_rung_runs_under_its_name() {
    let rungs = "naive coalesced shared_tile register_1d register_2d vector_loads warp_tile \
        double_buffer tensor_cores mma_swizzle multistage tma_wgmma persistent mma_swizzle_bf16 \
        multistage_bf16 tma_wgmma_bf16 persistent_bf16";
    let rows = gemmlab("bench --device sim --sizes 9x7x5 --kernels all --json").exits(0).rows();
    for name in rungs.split(' ') {
        assert!(rows.iter().any(|row| row["kernel"] == name && row["error"].is_null()), "{name}");
    }
}

#[test]
fn the_lab_shows_auto_after_the_ladder_and_in_tf32_only_when_asked() {
    let simulated = |flags: &str| {
        let rows = gemmlab(&format!("lab --size 40 --iterations 1 --json {flags}")).exits(0).rows();
        rows.into_iter().filter(|row| row["device"] == "sim").collect::<Vec<_>>()
    };
    let usual = simulated("");
    let (ladder, auto) = usual.split_at(gemmlab::ladder().count());
    assert_eq!(ladder.last().unwrap()["precision"], "tf32");
    // So short a k is not emulated.
    let expected = ["tuned_simt", "tuned_simt", "tuned_hopper", "tuned_hopper_bf16"];
    assert_eq!(auto.len(), expected.len());
    for (row, family) in auto.iter().zip(expected) {
        assert!(row["choice"].as_str().unwrap().starts_with(family), "{row}");
    }
    let [split] = &simulated("--precision 3xtf32")[..] else { panic!("expected one row") };
    assert_eq!((&split["kernel"], &split["precision"]), (&"auto_3xtf32".into(), &"3xtf32".into()));
}

#[test]
fn at_its_own_size_the_lab_shows_records_and_predicts_only_what_has_none() {
    let folder = tempfile::tempdir().unwrap();
    let call = "lab --precision tf32 --iterations 1 -o lab.json --report lab.html";
    let lab = run(without_gpu(BINARY).current_dir(&folder), call)
        .exits(0)
        .says("recorded in one run on an NVIDIA H200")
        .says("A kernel with no record is predicted for the H100")
        .says("(simulated at 256)");
    assert!(!lab.stdout.contains("published"), "{}", lab.stdout);

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let (saved, source) =
        (parse(&read("lab.json")), parse(include_str!("../measurements/h200/lab.json")));
    let names = |list: &str| {
        Vec::from_iter(saved[list].as_array().unwrap().iter().map(|row| row["kernel"].clone()))
    };
    assert_eq!(names("recorded"), ["tf32", "cublas_tf32"]);
    assert_eq!(names("predictions"), ["auto_tf32"]);
    let rung = source["rows"].as_array().unwrap().iter().find(|row| row["kernel"] == "tf32");
    assert_eq!(saved["recorded"][0]["timing"]["iterations"], rung.unwrap()["timing"]["iterations"]);
    // The page still has the rung's traffic and its dot, which need counts at the lab's size.
    let page = read("lab.html");
    assert!(page.contains("What each rung loads") && page.matches("<circle").count() == 1);
}
