//! Counts by Nsight Compute's names.

use serde_json::{Value, json};

use super::layout::{figure, table};
use crate::tool::explain::{Metric, Totals};

pub fn metrics(kernel: &str, metrics: &[Metric], totals: Totals) -> String {
    let cells = |metric: &Metric| {
        let value = metric.of(totals).map_or("-".to_owned(), figure);
        vec![metric.name.to_owned(), metric.unit.to_owned(), value]
    };
    let table = table(&["metric", "unit", ">value"], metrics.iter().map(cells));
    format!("Simulated metrics of a launch of {kernel}:\n\n{table}")
}

pub fn metrics_json(metrics: &[Metric], totals: Option<Totals>) -> Value {
    let value = |metric: &Metric| json!(totals.and_then(|totals| metric.of(totals)));
    Value::Object(metrics.iter().map(|metric| (metric.name.to_owned(), value(metric))).collect())
}
