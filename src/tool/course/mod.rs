//! Coursework: checking a student's kernel, the exercises, and grading a class.

mod budget;
mod built_in;
mod check;
mod exercise;
mod file;
mod flags;
mod folder;
mod formula;
pub mod grading;
mod prove;
mod reference;
mod rubric;
mod sources;
mod submissions;

pub use budget::{Spending, Spent};
pub use built_in::Edition;
pub use check::{Calling, Check, Compared, Comparison, Failure, Guess, Predicted, Timings, check};
pub use exercise::{Demands, Exercise};
pub use file::Course;
pub use flags::{CheckFlags, ConventionFlags, PreprocessorFlags, shape_to_time};
pub use folder::{ExerciseStatus, Folder};
pub use formula::{Formula, Size};
pub use prove::{Proof, prove};
pub use rubric::{Credit, Criterion, rounded};
pub use sources::Files;
pub use submissions::{Class, Download, Layout, Unused};
