//! The lab's first screen, and a user's own kernel beside the others.

use std::fs;

use serde_json::Value;

use crate::workspace::Workspace;

const FOUR: &str = "bench --kernels mine.ptx,naive,auto_f32,cublas_f32";

fn with_own_kernel() -> Workspace {
    let (home, ptx) =
        (Workspace::new(), fs::read_to_string("kernels/ptx/coalesced.sm_70.f32.ptx").unwrap());
    home.write("mine.ptx", &ptx).write("wrong.ptx", ptx.replace("fma.rn.f32", "fma.rn.sat.f32"));
    home
}

fn find<'a>(rows: &'a Value, kernel: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["kernel"] == kernel);
    found.unwrap_or_else(|| panic!("no {kernel} in {rows}"))
}

#[test]
fn the_first_screen_fits_70_lines_and_answers_the_labs_questions() {
    let home = with_own_kernel();
    let lab = home
        .run("lab --size 128 --iterations 1 --with mine.ptx --report lab.html")
        .exits(0)
        .says("auto_bf16 bf16 Runs tuned_hopper_bf16")
        .says("mine.ptx f32 Your kernel")
        .says("52,000 GFLOP/s, published")
        .says("GFLOP/s, measured")
        .says("Tiling cut the loads from global memory 20× (simulated)")
        .says("Size 128 is too small to fill the card")
        .says("Next: gemmlab explain mine.ptx");
    let screen = lab.stdout;
    assert!(screen.lines().count() <= 70 && screen.starts_with("C = A·B"), "{screen}");
    assert!(!screen.contains("no-such-driver") && !screen.contains("of cuBLAS"), "{screen}");
    assert!(gemmlab::ladder().all(|rung| screen.contains(&format!("\n  {} ", rung.name()))));
    assert!(home.read("lab.html").contains("In f32, mine.ptx is predicted to run at"));
}

#[test]
fn with_no_gpu_a_file_and_auto_are_predicted_and_cublas_is_published() {
    let home = with_own_kernel();
    let bench = home.run(&format!("{FOUR},coalesced --sizes 2048 --json")).exits(0).json();
    let ms = |kernel| find(&bench["predictions"], kernel)["prediction"]["ms"].as_f64().unwrap();
    assert!((ms("mine.ptx") / ms("coalesced") - 1.0).abs() < 0.5, "{bench}");
    assert!(ms("naive") > 5.0 * ms("mine.ptx") && ms("mine.ptx") > 3.0 * ms("auto_f32"), "{bench}");
    assert_eq!(find(&bench["published"], "cublas_f32")["share_of_peak"], 0.78);
    assert!(bench["rows"].as_array().unwrap().iter().all(|row| row["share_of_cublas"].is_null()));

    let text = home.run(&format!("{FOUR} --sizes 16 --plot")).exits(0);
    let text = text.says("mine.ptx correct").says("cublas_f32 large 52,000 published");
    assert!(!text.stdout.contains("needs a GPU"), "{}", text.stdout);
    assert!(home.read("bench.svg").contains("mine.ptx (predicted)"));
}

#[test]
fn cublas_has_no_row_where_nobody_has_published_a_figure() {
    for (card, published) in [("t4", 2), ("v100", 1), ("rtx3070", 0), ("a100", 3)] {
        let call =
            format!("bench --predict --kernels 1,cublas,cublas_tf32 --sizes 8 --gpu {card} --json");
        let bench = Workspace::new().run(&call).exits(0).json();
        assert_eq!(bench["published"].as_array().map_or(0, Vec::len), published, "{card}");
    }
}

#[test]
fn autos_prediction_is_that_of_its_choice_with_the_reduction() {
    let home = Workspace::new();
    let predictions = |call: &str| {
        home.run(&format!("bench --predict --json {call}")).exits(0).json()["predictions"].clone()
    };
    let whole = predictions("--kernels auto_f32,tuned_simt_medium --sizes 2048x2048x64");
    let [auto, tuned] = ["auto_f32", "tuned_simt_medium"].map(|name| find(&whole, name));
    assert!(
        auto["choice"] == "tuned_simt_medium"
            && auto["prediction"]["ms"] == tuned["prediction"]["ms"],
        "{whole}"
    );

    // Two splits do what twice as many rows with half the k do, and then add their results.
    let ms = |rows: &Value, name| find(rows, name)["prediction"]["ms"].as_f64().unwrap();
    let split = ms(
        &predictions("--kernels tuned_simt_small --splits --sizes 64x128x32"),
        "tuned_simt_small/2",
    );
    let unsplit =
        ms(&predictions("--kernels tuned_simt_small --sizes 128x128x16"), "tuned_simt_small");
    assert!(split > unsplit + 0.001 && split < 3.0 * unsplit, "{split} {unsplit}");
    assert_eq!(predictions("--kernels auto_f64 --sizes 64 --gpu l4")[0]["choice"], "gemm_f64");
}

#[test]
fn a_wrong_file_keeps_its_row_and_gets_no_speed() {
    let bench =
        with_own_kernel().run("bench --kernels wrong.ptx,naive --sizes 2048 --json").exits(1);
    assert_eq!(bench.row("wrong.ptx")["error"]["kind"], "wrong-result");
    assert_eq!(bench.json()["predictions"].as_array().unwrap().len(), 1);
    bench.says("`gemmlab check wrong.ptx`");
}

#[test]
#[cfg(feature = "cuda")]
fn on_a_gpu_a_file_is_verified_there_and_timed_beside_cublas() {
    let home = with_own_kernel();
    let bench = |faults| {
        let mut command = crate::common::with_stand_in(crate::common::BINARY);
        command.current_dir(home.path("")).env("STAND_IN_FAULTS", faults);
        crate::common::run(&mut command, &format!("{FOUR} --sizes 24,9x7x5 --json"))
    };
    let timed = bench("").exits(0);
    assert_eq!(timed.rows().len(), 8);
    assert_eq!(timed.row("mine.ptx")["share_of_cublas"], 0.5);
    let wrong = bench("wrong:coalesced").exits(1);
    assert!(wrong.row("mine.ptx")["timing"].is_null() && wrong.row("naive")["gflops"].is_f64());
}

#[test]
#[ignore = "needs nvcc"]
fn an_existing_file_wins_over_the_rung_of_its_name() {
    let (home, rung) = (Workspace::new(), fs::read_to_string("kernels/03_shared_tile.cu").unwrap());
    let call = "bench --kernels 03_shared_tile.cu,shared_tile --sizes 64 --device sim --json";
    assert_eq!(home.run(call).exits(0).rows().len(), 1);
    home.write("03_shared_tile.cu", rung.replace("TILE = 32", "TILE = 16"));
    let bench = home.run(call).exits(0);
    let sectors = |name| bench.row(name)["simulated"]["global_load_sectors"].as_u64().unwrap();
    assert_eq!(sectors("03_shared_tile.cu"), 2 * sectors("shared_tile"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_students_file_runs_only_at_the_sizes_that_it_takes_and_its_name_stays_text() {
    let home = Workspace::new();
    home.write("=<b>.cu", fs::read_to_string("examples/matmul.cu").unwrap());
    let csv =
        home.run("bench --kernels =<b>.cu --multiple-of 16 --sizes 32,40,32x32x16 --csv").exits(0);
    csv.says("1,'=<b>.cu,sim,f32,32,32,32").says("multiples of 16").says("only square matrices");
    home.run("lab --precision f32 --size 32 --with =<b>.cu --report lab.html").exits(0);
    let page = home.read("lab.html");
    assert!(page.contains("=&lt;b&gt;.cu") && !page.contains("=<b>.cu"));
}
