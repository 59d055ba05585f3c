//! Jobs on a Slurm cluster: sites, scripts, and merging the results of their tasks.

mod commands;
mod job;
mod merge;
pub mod options;
mod pace;
mod plan;
pub mod script;
mod site;
mod tracking;

pub use commands::variables_set;
pub use job::{Job, TaskState};
pub use merge::{Merged, Speed};
pub use plan::{Plan, Task, Work};
pub use site::Site;
