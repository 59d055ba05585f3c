//! The call that issued some work, and what kind of work it is.

use crate::sim::Line;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Launch,
    /// A launch with volatile stores or system-scope accesses, through which it may signal to the host.
    SignallingLaunch,
    Copy,
    /// A synchronous copy from pageable memory, which returns once the data is in a staging buffer.
    StagedCopy,
    Allocation,
    Free,
}

impl Role {
    pub fn verb(self, writes: bool) -> &'static str {
        match self {
            Self::Allocation => "allocates",
            Self::Free => "frees",
            _ if writes => "writes",
            _ => "reads",
        }
    }
}

/// The call that issued some work.
#[derive(PartialEq)]
pub struct Issuer {
    /// As messages call it.
    pub name: String,
    pub line: Option<Line>,
    pub role: Role,
}

impl Issuer {
    pub fn is_launch(&self) -> bool {
        matches!(self.role, Role::Launch | Role::SignallingLaunch)
    }
}
