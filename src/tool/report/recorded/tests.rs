//! From a saved lab to each output. The saved lab is made up here, so no test needs a real speed.

use serde_json::{Value, json};

use crate::tool::lab::{Machine, Place, PredictedRow, RecordedRow, Results, Row};
use crate::tool::report::{Scoreboard, first_screen, lab, lab_page, to_csv, to_json};
use crate::types::{Card, Form};
use crate::workload::Contender;
use crate::{Error, ErrorKind, Shape};

/// A product of 0.25 GFLOP.
const SHAPE: Shape = Shape { m: 500, n: 500, k: 500 };

fn contender(name: &str) -> Contender {
    name.parse().unwrap()
}

/// As `lab -o` would save it today.
fn saved_row(name: &str, ms: f64) -> Value {
    let contender = contender(name);
    let choice = matches!(contender, Contender::Auto(_)).then(|| {
        PredictedRow::new(contender, SHAPE, Form::default(), Card::H100).unwrap().choice.unwrap()
    });
    let measured = json!({
        "timing": {"median_ms": ms, "min_ms": ms, "max_ms": ms, "iterations": 9},
        "choice": choice,
        "warnings": [],
    });
    let measured = Ok(serde_json::from_value(measured).unwrap());
    let row = Row::new(contender, Place::Gpu, Some(SHAPE), Form::default(), measured);
    json!(Row { share_of_cublas: Some(0.01 / ms), ..row })
}

fn saved_lab(rows: &[Value]) -> String {
    let gpu = json!({
        "name": "NVIDIA H100 <test>", "sm": 90, "multiprocessors": 132, "memory_bytes": 1,
        "driver": "1.2.3", "driver_cuda": "12.2",
    });
    json!({"machine": {"gpu": gpu}, "rows": rows}).to_string()
}

/// A lab with no GPU, whose CPU runs at 100 GFLOP/s and in which the kernel `wrong` fails.
fn results(saved: &[Value], kernels: &[&str], wrong: Option<&str>) -> Results {
    let row = |name: &&str| {
        let failure = Error::new(ErrorKind::WrongResult, "it is wrong");
        let outcome = if wrong == Some(name) { Err(failure) } else { Ok(Default::default()) };
        Row::new(contender(name), Place::Sim, Some(SHAPE), Form::default(), outcome)
    };
    let cpu = Row { device: Place::Cpu, gflops: Some(100.0), ..row(&"matrixmultiply") };
    let rows = [cpu].into_iter().chain(kernels.iter().map(row)).collect();
    let mut results = Results::new(Machine::without_gpu(), rows);
    let jobs = kernels.iter().chain(&["cublas_f32"]).map(|name| (contender(name), SHAPE));
    let jobs = Vec::from_iter(jobs);
    results.add_recorded(RecordedRow::all_in(&saved_lab(saved), &jobs, Card::H100).unwrap());
    results
}

/// The first screen, the verbose one and the page, each on one line.
fn outputs(results: &Results) -> [String; 3] {
    let board = Scoreboard::new(results, SHAPE, Card::H100);
    [first_screen(&board), lab(&board), lab_page(&board, &[])]
        .map(|text| Vec::from_iter(text.split_whitespace()).join(" "))
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected `{phrase}` in:\n{text}");
    }
}

#[test]
fn every_output_labels_a_record_and_names_its_card() {
    let saved = [("coalesced", 0.2), ("shared_tile", 0.05), ("cublas_f32", 0.01)];
    let saved = saved.map(|(name, ms)| saved_row(name, ms));
    let results = results(&saved, &["coalesced", "shared_tile"], None);
    let [first, verbose, page] = outputs(&results);
    let closing = "shared_tile was recorded at 5,000 GFLOP/s: 50× the speed of this CPU, and 20.0%";
    assert_says(
        &first,
        &[closing, "recorded in one run on an NVIDIA H100 <test> with driver 1.2.3"],
    );
    assert_says(&first, &["5,000 50× 20.0% recorded", "▓ 25,000 GFLOP/s, recorded"]);
    assert_says(&first, &["made the f32 product 4× as fast (recorded)"]);
    assert_says(&verbose, &["driver 1.2.3, not measured here", "0.0500 9 5,000 20.0% recorded"]);
    assert_says(
        &page,
        &[closing, "H100 &lt;test&gt; with driver 1.2.3", r#"<div class="recorded">"#],
    );
    for text in [first, verbose] {
        assert!(!text.contains("predicted for") && !text.contains("edit"), "{text}");
    }

    let json: Value = serde_json::from_str(&to_json(&results)).unwrap();
    assert_eq!(json["recorded"][1]["gflops"], 5000.0);
    assert_eq!(json["recorded"][1]["gpu"]["driver"], "1.2.3");
    assert!(json["rows"][2]["gflops"].is_null() && json["machine"]["gpu"].is_null());

    let csv = to_csv(&results);
    let mut lines = csv::Reader::from_reader(csv.as_bytes());
    let lines = lines.deserialize::<std::collections::HashMap<String, String>>();
    let last = lines.map(Result::unwrap).last().unwrap();
    let columns = ["kernel", "device", "recorded_gflops", "recorded_driver", "gflops", "gpu"];
    assert_eq!(
        columns.map(|name| &last[name]),
        ["cublas_f32", "recorded", "25000", "1.2.3", "", ""]
    );
}

#[test]
fn the_record_of_an_edited_kernel_says_so_and_so_does_a_ratio_to_it() {
    let mut saved = [saved_row("coalesced", 0.2), saved_row("shared_tile", 0.05)];
    saved[0]["fingerprint"] = "that of an earlier source".into();
    let results = results(&saved, &["coalesced", "shared_tile"], None);
    assert_eq!(Vec::from_iter(results.recorded.iter().map(|own| own.edited)), [true, false]);
    let [first, verbose, page] = outputs(&results);
    for text in [&first, &verbose, &page] {
        assert_says(text, &["earlier code: coalesced. ", "4× as fast (recorded before an edit)"]);
    }
    assert_says(&first, &["5.0% recorded before an edit", "20.0% recorded loads:"]);
    assert_says(&page, &["coalesced, before an edit"]);
}

#[test]
fn autos_record_is_outdated_by_an_edit_to_its_choice_and_by_another_choice() {
    let today = saved_row("auto_f32", 0.1);
    let [mut edited, mut other] = [today.clone(), today.clone()];
    edited["fingerprint"] = "that of an earlier source".into();
    other["choice"] = "naive".into();
    other["fingerprint"] = saved_row("naive", 1.0)["fingerprint"].clone();
    let screen = |row| outputs(&results(&[row], &["auto_f32"], None))[0].clone();
    let [today, edited, other] = [today, edited, other].map(screen);
    assert!(today.contains("10.0% recorded") && !today.contains("edit"), "{today}");
    assert!(
        edited.contains("earlier code: auto_f32. `") && !edited.contains("chooses"),
        "{edited}"
    );
    assert_says(&other, &["Runs naive", "earlier code: auto_f32. auto_f32 now chooses tuned_simt"]);
}

#[test]
fn a_kernel_with_no_record_is_predicted_and_a_wrong_one_gets_no_speed() {
    let saved = [saved_row("naive", 1.0), saved_row("shared_tile", 0.05)];
    let mut results = results(&saved, &["naive", "coalesced", "shared_tile"], Some("naive"));
    results.predict(&[(contender("coalesced"), SHAPE)], Card::H100);
    let [first, ..] = outputs(&results);
    assert_says(&first, &["element of C wrong-result", "× predicted shared_tile"]);
    assert_says(&first, &["A kernel with no record is predicted for the H100", "fast (predicted)"]);
}

#[test]
fn a_record_counts_only_at_its_own_size_and_only_if_a_gpu_timed_it() {
    let mut saved = ["naive", "coalesced", "shared_tile"].map(|name| saved_row(name, 1.0));
    saved[1]["device"] = "sim".into();
    saved[2]["timing"] = Value::Null;
    let count = |shape| {
        let jobs = ["naive", "coalesced", "shared_tile"].map(|name| (contender(name), shape));
        RecordedRow::all_in(&saved_lab(&saved), &jobs, Card::H100).unwrap().len()
    };
    assert_eq!([count(SHAPE), count(Shape { k: 501, ..SHAPE })], [1, 0]);
}

#[test]
fn a_damaged_file_is_an_error_that_names_it() {
    let error = RecordedRow::all_in("{}", &[], Card::H100).unwrap_err();
    assert_says(&error.to_string(), &["cannot use measurements/h100/lab.json"]);
}

#[test]
fn the_built_in_records_cover_the_h100s_lab_and_no_other_card_or_size() {
    let on_gpu =
        Contender::all_with_emulated_f32().into_iter().filter(|own| own.threads().is_none());
    let on_gpu = Vec::from_iter(on_gpu);
    let count = |size, card| {
        let jobs = on_gpu.iter().map(|&own| (own, Shape::cube(size).unwrap()));
        RecordedRow::all_of(&Vec::from_iter(jobs), card).unwrap().len()
    };
    // A rung that is added later has no record until a GPU runs the lab again.
    assert!(count(4096, Card::H100) > on_gpu.len() / 2);
    assert_eq!([count(2048, Card::H100), count(4096, Card::T4)], [0, 0]);
}
