//! Results as CSV. Every line repeats the machine, so that files from several can be concatenated.

use super::version::FORMAT;
use crate::tool::grade::Cell;
use crate::tool::lab::{Machine, Place, RecordedRow, Results, Row};

pub fn to_csv(results: &Results) -> String {
    // A record has columns of its own, so that the others hold only what this run found.
    let recorded = results.recorded.iter().map(|own| {
        let nothing = Ok(Default::default());
        let row = Row::new(own.contender, Place::Gpu, Some(own.shape), results.form, nothing);
        fields(&results.machine, &row, Some(own))
    });
    let rows = results.rows.iter().map(|row| fields(&results.machine, row, None));
    let rows: Vec<_> = rows.chain(recorded).collect();
    let headings =
        rows.first().map(|row| row.iter().map(|(heading, _)| (*heading).to_owned()).collect());
    write_csv(
        headings
            .into_iter()
            .chain(rows.into_iter().map(|row| row.into_iter().map(|(_, value)| value).collect())),
    )
}

pub fn write_csv(records: impl Iterator<Item = Vec<String>>) -> String {
    unguarded(records.map(|record| record.into_iter().map(as_text).collect()))
}

pub fn gradebook_csv(rows: Vec<Vec<Cell>>) -> String {
    let field = |cell| match cell {
        Cell::Copied(text) => text,
        Cell::Written(text) => as_text(text),
    };
    unguarded(rows.into_iter().map(|row| row.into_iter().map(field).collect()))
}

fn unguarded(records: impl Iterator<Item = Vec<String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer.write_record(record).expect("a Vec takes any bytes");
    }
    String::from_utf8(writer.into_inner().expect("a Vec takes any bytes"))
        .expect("every field is a string")
}

/// Keeps a spreadsheet from running a field as a formula.
fn as_text(field: String) -> String {
    let is_formula = field.trim_start().starts_with(['=', '+', '-', '@']) && field != "-";
    if is_formula || field.starts_with(['\t', '\r']) { format!("'{field}") } else { field }
}

fn fields(
    machine: &Machine,
    row: &Row,
    record: Option<&RecordedRow>,
) -> Vec<(&'static str, String)> {
    fn text(value: Option<impl ToString>) -> String {
        value.map_or(String::new(), |value| value.to_string())
    }
    let (gpu, timing, counters) =
        (machine.gpu.as_ref(), row.measured.timing, row.measured.simulated);
    vec![
        ("format", FORMAT.to_string()),
        ("kernel", row.contender.to_string()),
        ("device", record.map_or(row.device.to_string(), |_| "recorded".to_owned())),
        ("precision", row.precision.to_string()),
        ("m", text(row.shape.map(|shape| shape.m))),
        ("n", text(row.shape.map(|shape| shape.n))),
        ("k", text(row.shape.map(|shape| shape.k))),
        ("median_ms", text(timing.map(|timing| timing.median_ms))),
        ("min_ms", text(timing.map(|timing| timing.min_ms))),
        ("max_ms", text(timing.map(|timing| timing.max_ms))),
        ("iterations", text(timing.map(|timing| timing.iterations))),
        ("gflops", text(row.gflops)),
        ("copies_ms", text(row.measured.copies_ms)),
        ("speedup_over_cpu", text(row.speedup_over_cpu)),
        ("speedup_with_copies", text(row.speedup_with_copies)),
        ("share_of_cublas", text(row.share_of_cublas)),
        (
            "simulated_global_load_requests",
            text(counters.map(|counters| counters.global_load_requests)),
        ),
        (
            "simulated_global_load_sectors",
            text(counters.map(|counters| counters.global_load_sectors)),
        ),
        (
            "simulated_shared_load_requests",
            text(counters.map(|counters| counters.shared_load_requests)),
        ),
        (
            "simulated_shared_load_wavefronts",
            text(counters.map(|counters| counters.shared_load_wavefronts)),
        ),
        ("error_kind", text(row.error.as_ref().map(|error| error.kind()))),
        ("error", text(row.error.as_ref())),
        ("toolkit", text(row.measured.toolkit.as_ref())),
        ("gpu", text(gpu.map(|gpu| &gpu.name))),
        ("driver", text(gpu.and_then(|gpu| gpu.driver.as_ref()))),
        ("driver_cuda", text(gpu.map(|gpu| &gpu.driver_cuda))),
        ("cpu", machine.cpu.clone()),
        ("cpu_threads", machine.cpu_threads.to_string()),
        ("nvidia_tf32_override", text(machine.nvidia_tf32_override.as_ref())),
        ("choice", text(row.measured.choice.as_ref())),
        ("warnings", row.measured.warnings.join("; ")),
        ("threads", text(row.threads)),
        ("share_of_cublas_low", text(row.share_of_cublas_range.map(|[low, _]| low))),
        ("share_of_cublas_high", text(row.share_of_cublas_range.map(|[_, high]| high))),
        ("clock_mhz", text(row.measured.clock_mhz)),
        ("power_w", text(row.measured.power_w)),
        ("layout", row.form.layout.to_string()),
        ("c_type", row.form.c_type.to_string()),
        ("batch", row.form.batch.to_string()),
        ("padded", row.form.padded.to_string()),
        ("recorded_gpu", text(record.map(|own| &own.gpu.name))),
        ("recorded_driver", text(record.and_then(|own| own.gpu.driver.as_ref()))),
        ("recorded_ms", text(record.map(|own| own.timing.median_ms))),
        ("recorded_gflops", text(record.map(|own| own.gflops))),
        ("recorded_share_of_cublas", text(record.and_then(|own| own.share_of_cublas))),
        ("recorded_edited", text(record.map(|own| own.edited))),
    ]
}
