//! Data to text: for the terminal, or as CSV, JSON, SVG or HTML.

mod check;
mod class;
mod csv;
mod doctor;
mod exercises;
mod explain;
mod explain_page;
mod feedback;
mod figure;
mod findings;
mod first_screen;
mod grades;
mod job;
mod lab_page;
mod layout;
mod linalg;
pub mod notes;
mod page;
mod picture;
mod plot;
mod predicted;
mod recorded;
mod results;
mod roofline;
mod run;
mod scoreboard;
mod simulated;
mod timed;

use serde::Serialize;
use serde_json::{Value, json};

pub use self::check::{check, check_json};
pub use self::class::class_page;
pub use self::csv::{gradebook_csv, to_csv};
pub use self::doctor::{doctor, doctor_json};
pub use self::exercises::{
    exercise, exercise_json, hints, hints_json, progress, progress_json, proofs, proofs_json,
};
pub use self::explain::{explanations, explanations_json};
pub use self::explain_page::explain_page;
pub use self::feedback::{feedback_html, feedback_in_brief, feedback_text, gradescope};
pub use self::findings::{simulation, simulation_json};
pub use self::first_screen::first_screen;
pub use self::grades::{grades, grades_csv, grades_json, pending, warning};
pub use self::job::{cards, cards_page, cards_plot, script_json, task_line, unfinished};
pub use self::lab_page::lab_page;
pub use self::layout::printable;
pub use self::linalg::{array, array_json};
pub use self::plot::speed_plot;
pub use self::results::{bench, lab, no_gpu_line, verify};
pub use self::run::{
    compiler_warnings, run_finding, run_json, run_note, run_progress, run_summary, slow_simulation,
};
pub use self::scoreboard::Scoreboard;
use crate::Error;

/// The version of every JSON object and CSV file. Fields may be added without changing it.
const FORMAT: u32 = 1;

pub fn to_json(data: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u32,
        gemmlab: &'static str,
        #[serde(flatten)]
        data: &'a T,
    }
    let versioned = Versioned { format: FORMAT, gemmlab: env!("CARGO_PKG_VERSION"), data };
    serde_json::to_string_pretty(&versioned).expect("reports are plain data") + "\n"
}

/// `label: message`, and the help on a line below.
pub fn problem(label: &str, error: &Error) -> String {
    error
        .help()
        .into_iter()
        .fold(format!("{label}: {error}\n"), |text, help| format!("{text}help: {help}\n"))
}

/// Formats an error for a submission's feedback, without the help, which is about flags and tools.
pub fn error_line(error: &Error) -> String {
    format!("error: {error}\n")
}

pub fn error_json(error: &Error) -> Value {
    json!({ "error": error })
}
