//! `gemmlab explain`.

use serde_json::Value;

use crate::common::{BINARY, Run, run, without_gpu};

fn explain(arguments: &str) -> Run {
    run(without_gpu(BINARY).arg("explain"), arguments).exits(0)
}

fn json(arguments: &str) -> Value {
    explain(&format!("{arguments} --json")).json()["kernels"][0].take()
}

#[test]
fn the_ceilings_bound_a_published_ladder_and_the_predictions() {
    // siboehm/SGEMM_CUDA on an RTX A6000, in TFLOP/s.
    for (rung, published) in (1..).zip([0.31, 1.99, 2.98, 8.47, 15.97, 18.24, 21.78]) {
        let kernel = json(&format!("{rung} --gpu a6000 --size 4096x4096x512"));
        let ceiling = kernel["model"]["ceiling_tflops"].as_f64().unwrap();
        let predicted = kernel["prediction"]["tflops"].as_f64().unwrap();
        assert!(ceiling >= predicted.max(published) && ceiling < 4.0 * published, "{rung}");
    }
}

#[test]
fn sampled_blocks_give_the_counts_of_the_whole_grid_with_partial_tiles() {
    for rung in ["naive", "shared_tile"] {
        let sampled = json(&format!("{rung} --size 200x170x45"))["simulated"].take();
        let bench = format!("bench --device sim --sizes 200x170x45 --kernels {rung} --json");
        assert_eq!(sampled["blocks_run"], 9);
        assert_eq!(
            sampled["counters"],
            run(&mut without_gpu(BINARY), &bench).row(rung)["simulated"]
        );
    }
}

#[test]
fn four_blocks_stand_for_a_grid_whose_blocks_all_count_the_same() {
    let sampled = json("shared_tile --size 160x192x40")["simulated"].take();
    let bench = "bench --device sim --sizes 160x192x40 --kernels shared_tile --json";
    assert_eq!(sampled["blocks_run"], 4);
    assert_eq!(
        sampled["counters"],
        run(&mut without_gpu(BINARY), bench).row("shared_tile")["simulated"]
    );
}

#[test]
fn the_screen_has_the_source_a_picture_and_a_labelled_model() {
    explain("naive --size 256 --gpu t4")
        .says("Counts are simulated")
        .says("1.05M 17.3M 29 for (int i = 0; i < k; ++i)")
        .says("32 lanes read A, 4 bytes each: 32 sectors, 12% used [█·······]~[█·······]~")
        .says("100% on the T4: 32 of 32 warps")
        .says("limited by L1 and shared memory")
        .says("This is a model, not a measurement");
}

#[test]
fn two_kernels_show_what_changed() {
    explain("2 shared_tile --size 256")
        .says("global load sectors 2,621,440 131,072 ÷20")
        .says("shared load requests 0 1,048,576 new");
}

#[test]
fn every_rung_is_explained_on_a_card_that_runs_it() {
    for rung in gemmlab::ladder() {
        let counters =
            &json(&format!("{} --size 256x256x128", rung.name()))["simulated"]["counters"];
        let flops = ["f32_flops", "tensor_flops"].map(|name| counters[name].as_u64().unwrap());
        assert!(flops[0].max(flops[1]) >= 2 * 256 * 256 * 128, "{}", rung.name());
    }
    run(&mut without_gpu(BINARY), "explain persistent --gpu t4")
        .exits(2)
        .says("needs compute capability 9.0");
}

#[test]
fn tf32_takes_the_tensor_cores_twice_as_long_as_f16() {
    let [f16, tf32] = ["multistage", "tf32"].map(|rung| {
        json(&format!("{rung} --size 256 --gpu a100"))["model"]["limits"][0]["ms"].as_f64().unwrap()
    });
    assert_eq!(tf32, 2.0 * f16);
}

#[test]
fn f64_on_the_tensor_cores_has_the_published_ceiling() {
    for (gpu, tflops) in [("a100", 19.5), ("h100", 66.9)] {
        let kernel = json(&format!("tuned_f64 --size 4096x4096x512 --gpu {gpu}"));
        let [ceiling, predicted] =
            [&kernel["model"]["ceiling_tflops"], &kernel["prediction"]["tflops"]]
                .map(|value| value.as_f64().unwrap());
        assert!((ceiling / tflops - 1.0).abs() < 1e-6, "{gpu}: {ceiling}");
        // Above what the FP64 cores could do.
        assert!((tflops / 2.0..tflops).contains(&predicted), "{gpu}: {predicted}");
    }
}

#[test]
fn a_name_that_is_no_rung_lists_the_rungs() {
    run(&mut without_gpu(BINARY), "explain fastest")
        .exits(2)
        .says("the rungs are naive, coalesced");
}

#[test]
#[ignore = "needs nvcc"]
fn machine_code_is_listed_beside_its_source() {
    let sectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
    let explained = json(&format!("shared_tile --size 64 --sass --metrics {sectors}"));
    assert_eq!(
        explained["metrics"][sectors].as_f64(),
        explained["simulated"]["counters"]["global_load_sectors"].as_f64()
    );
    let source = std::fs::read_to_string("kernels/03_shared_tile.cu").unwrap();
    let instructions = explained["sass"]["instructions"].as_array().unwrap();
    for (opcode, words) in [("BAR.SYNC", "__syncthreads"), ("STS", "_tile["), ("LDS", "+=")] {
        let lines =
            instructions.iter().filter(|own| own["text"].as_str().unwrap().starts_with(opcode));
        let lines: Vec<_> = lines
            .map(|own| source.lines().nth(own["line"].as_u64().unwrap() as usize - 1).unwrap())
            .collect();
        assert!(
            !lines.is_empty() && lines.iter().all(|line| line.contains(words)),
            "{opcode}: {lines:?}"
        );
    }
    assert_eq!(instructions.last().unwrap()["text"], "EXIT");
}

#[test]
#[ignore = "needs nvcc"]
fn a_file_is_explained_by_its_declaration_or_by_flags() {
    let counters = |arguments| json(arguments)["simulated"]["counters"].take();
    assert_eq!(
        counters("kernels/03_shared_tile.cu --size 100"),
        counters("shared_tile --size 100")
    );

    assert_eq!(counters("kernels/13_persistent.cu --size 100"), counters("persistent --size 100"));

    let folder = tempfile::tempdir().unwrap();
    let source = "__global__ void product(const float* a, const float* b, float* c, int n) {
        int row = blockIdx.y * 32 + threadIdx.y, col = blockIdx.x * 32 + threadIdx.x;
        float sum = 0;
        for (int i = 0; i < n; ++i) sum += a[row * n + i] * b[i * n + col];
        c[row * n + col] = sum;
    }";
    std::fs::write(folder.path().join("own.cu"), source).unwrap();
    let own = |size| {
        let arguments = format!("explain own.cu --block 32x32 --size {size}");
        run(without_gpu(BINARY).current_dir(folder.path()), &arguments)
    };
    own(256).exits(0).says("1.05M 2.62M 4 for");
    own(250).exits(1).says("error[out-of-bounds]");
}
