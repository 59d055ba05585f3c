//! The floating-point exceptions that the CPU records for each thread, at no cost to the arithmetic.

use std::ffi::c_int;

// SAFETY: these are the signatures in fenv.h, and they touch only the thread's status flags.
unsafe extern "C" {
    safe fn fetestexcept(flags: c_int) -> c_int;
    safe fn feclearexcept(flags: c_int) -> c_int;
    safe fn feraiseexcept(flags: c_int) -> c_int;
}

/// NumPy's name for each, and its flag in fenv.h.
const FLAGS: [(&str, c_int); 3] = if cfg!(target_arch = "x86_64") {
    [("invalid", 1), ("over", 8), ("under", 16)]
} else {
    [("invalid", 1), ("over", 4), ("under", 8)]
};

/// A set of exceptions.
#[derive(Clone, Copy)]
pub struct Exceptions(c_int);

impl Exceptions {
    /// Those that this thread has raised since the last call.
    pub fn take() -> Self {
        let raised = fetestexcept(FLAGS.iter().fold(0, |all, (_, flag)| all | flag));
        if raised != 0 {
            feclearexcept(raised);
        }
        Self(raised)
    }

    /// Makes them this thread's.
    pub(super) fn raise(self) {
        if self.0 != 0 {
            feraiseexcept(self.0);
        }
    }

    /// As `numpy.errstate` calls them.
    pub fn names(self) -> Vec<&'static str> {
        FLAGS.iter().filter(|(_, flag)| self.0 & flag != 0).map(|&(name, _)| name).collect()
    }
}
