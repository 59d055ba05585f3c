//! What the lab asks of a contender, and of the GPU worker.

use serde::{Deserialize, Serialize};

use super::Operation;
use crate::device::Code;
use crate::kernel::Rebuilt;
use crate::user_kernel::Signature;
use crate::{Precision, Shape};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Task {
    /// Verify at `shape`, then time it, or in the simulator count its traffic.
    Measure { shape: Shape, iterations: u32 },
    /// Verify on the edge-case shapes, and optionally on the large ones.
    Verify { large: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    CheckFit(Shape),
    Run { contender: String, rebuilt: Option<Rebuilt>, task: Task },
    TimeOperation { operation: Operation, precision: Precision, shape: Shape, iterations: u32 },
    TimeUserKernel { code: Code, signature: Signature, shape: Shape, iterations: u32 },
}
