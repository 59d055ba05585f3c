//! How long products may run before they are taken to have hung.

use std::time::Duration;

/// Several times slower than any rung on a T4.
const SLOWEST_FLOPS_PER_SECOND: u64 = 10_000_000_000;

#[derive(Clone, Copy)]
pub struct TimeLimit {
    patience: Duration,
    flops: u64,
}

impl TimeLimit {
    /// For `auto`'s trial, which takes microseconds.
    pub const TRIAL: Self = Self { patience: Duration::from_secs(10), flops: 0 };

    pub fn for_flops(flops: u64) -> Self {
        Self { patience: Duration::from_secs(60), flops }
    }

    /// For both, one after the other.
    pub fn and(self, other: Self) -> Self {
        Self {
            patience: self.patience.max(other.patience),
            flops: self.flops.saturating_add(other.flops),
        }
    }

    pub fn total(self) -> Duration {
        self.patience + Duration::from_secs(self.flops / SLOWEST_FLOPS_PER_SECOND)
    }
}
