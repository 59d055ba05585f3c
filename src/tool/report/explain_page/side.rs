//! A kernel's side of the page.

use crate::tool::explain::Profile;
use crate::tool::explain::trace::Trace;
use crate::tool::user_kernel::Source;

/// One of the page's kernels.
pub struct Side<'a> {
    /// 1 or 2.
    pub number: usize,
    pub name: String,
    pub source: &'a Source,
    pub profile: &'a Profile,
    pub trace: &'a Trace,
}
