//! `gemmlab doctor`

use super::{Verdict, output};
use crate::Result;
use crate::tool::lab::doctor::Examination;
use crate::tool::report;

/// A machine with no GPU is still usable for learning, so problems do not change the exit status.
pub fn run(json: bool) -> Result<Verdict> {
    let found = Examination::of_this_machine();
    let problems = found.problems();
    output::print(&if json {
        report::to_json(&report::doctor_json(&found, &problems))
    } else {
        report::doctor(&found, &problems)
    })?;
    Ok(None)
}
