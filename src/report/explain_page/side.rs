//! A kernel's side of the page.

use crate::explain::Profile;
use crate::explain::trace::Trace;
use crate::user_kernel::Source;

/// One of the page's kernels.
pub struct Side<'a> {
    /// 1 or 2.
    pub number: usize,
    pub name: String,
    pub source: &'a Source,
    pub profile: &'a Profile,
    pub trace: &'a Trace,
}
