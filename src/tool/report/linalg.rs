//! What `matmul`, `solve` and `layer` saved.

use std::path::Path;

use serde_json::{Value, json};

use crate::linalg::Engine;
use crate::tool::on_files::{Outcome, Plan};

pub fn array(file: &Path, plan: &Plan, engine: &Engine, outcome: &Outcome) -> String {
    format!(
        "Saved {}: {} of shape {:?}, computed in {} on the {}.\n",
        file.display(),
        outcome.element,
        plan.result.shape,
        plan.precision,
        engine.name()
    )
}

pub fn array_json(file: &Path, plan: &Plan, engine: &Engine, outcome: &Outcome) -> Value {
    json!({
        "file": file.to_string_lossy(),
        "shape": plan.result.shape,
        "type": outcome.element.to_string(),
        "device": engine.name(),
        "precision": plan.precision,
        "condition": outcome.condition,
        "warnings": outcome.warnings,
    })
}
