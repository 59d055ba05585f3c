//! The parts of a sweep as one result. Rows are passed on as they were saved, with their task and
//! card added, so that nothing is lost if another release of gemmlab made them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Job, TaskState};
use crate::{Error, Precision, Shape};

/// What one task of `lab` or `bench` saved.
#[derive(Deserialize)]
pub struct Part {
    machine: Value,
    rows: Vec<Map<String, Value>>,
}

#[derive(Serialize)]
pub struct Merged {
    pub job: String,
    pub tasks: Vec<TaskOutcome>,
    rows: Vec<Map<String, Value>>,
    #[serde(skip)]
    pub csv: String,
}

#[derive(Serialize)]
pub struct TaskOutcome {
    pub task: usize,
    pub label: String,
    #[serde(flatten)]
    pub state: TaskState,
    pub machine: Option<Value>,
}

/// The part of a row that the cards are compared by.
#[derive(Deserialize)]
pub struct Speed {
    pub card: String,
    pub kernel: String,
    pub precision: Precision,
    #[serde(flatten)]
    pub shape: Shape,
    pub gflops: Option<f64>,
    pub error: Option<Error>,
}

impl Part {
    pub fn of(job: &Job, task: usize) -> Option<Self> {
        serde_json::from_str(&job.text(task, "json")).ok()
    }

    pub fn first_error(&self) -> Option<String> {
        self.rows.iter().find_map(|row| row.get("error")?["message"].as_str()).map(str::to_owned)
    }

    fn card(&self) -> String {
        match (self.machine["gpu"]["name"].as_str(), self.machine["cpu"].as_str()) {
            (Some(gpu), _) => gpu.to_owned(),
            (None, cpu) => format!("{} (no GPU)", cpu.unwrap_or("CPU")),
        }
    }
}

impl Merged {
    /// A task that failed may still have saved some rows, and those count.
    pub fn of(job: &Job, states: Vec<TaskState>) -> Self {
        let mut merged = Self {
            job: job.plan.name.clone(),
            tasks: Vec::new(),
            rows: Vec::new(),
            csv: String::new(),
        };
        for ((task, state), number) in job.plan.tasks.iter().zip(states).zip(1..) {
            let part =
                Part::of(job, number).filter(|_| !matches!(state, TaskState::InQueue { .. }));
            if let Some(part) = &part {
                let added =
                    [("task".to_owned(), number.into()), ("card".to_owned(), part.card().into())];
                merged.rows.extend(
                    part.rows
                        .iter()
                        .map(|row| row.clone().into_iter().chain(added.clone()).collect()),
                );
                let headings = usize::from(!merged.csv.is_empty());
                merged.csv.extend(job.text(number, "csv").split_inclusive('\n').skip(headings));
            }
            let machine = part.map(|part| part.machine);
            merged.tasks.push(TaskOutcome {
                task: number,
                label: task.label.clone(),
                state,
                machine,
            });
        }
        merged
    }

    pub fn speeds(&self) -> Vec<Speed> {
        self.rows.iter().filter_map(|row| Speed::deserialize(row).ok()).collect()
    }

    pub fn is_complete(&self) -> bool {
        self.tasks.iter().all(|task| matches!(task.state, TaskState::Finished { .. }))
    }
}
