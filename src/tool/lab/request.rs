//! What the lab asks of a contender, and of the GPU worker.

use serde::{Deserialize, Serialize};

use crate::device::Code;
use crate::kernel::Split;
use crate::tool::nvcc::Rebuilt;
use crate::tool::user_kernel::Signature;
use crate::types::Form;
use crate::verify::Trial;
use crate::workload::{Contender, Operation};
use crate::{Precision, Result, Shape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Task {
    /// Verify at `shape`, then time it, or in the simulator count its traffic. By default a fast
    /// kernel on a GPU gets more iterations than a slow one.
    Measure { shape: Shape, iterations: Option<u32> },
    /// Verify on the edge-case shapes, and optionally on the large ones.
    Verify { large: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    CheckFit(Shape),
    /// Loads a contender, which later requests call by this name.
    Enter(String, Entry),
    /// Answered with a `Measured`, as `Verify` is.
    VerifyCases {
        name: String,
        large: bool,
        form: Form,
    },
    Verify(Turn, Trial),
    /// Answered with a `Run`.
    Time(Turn),
    /// Frees the operands. Answered with the milliseconds that copying such matrices takes.
    Finish(Shape, Form, Precision),
}

/// What the worker needs to load a contender.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    BuiltIn,
    Rebuilt(Rebuilt),
    File(Code, Box<Signature>),
    Operation(Operation, Precision),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    pub name: String,
    pub shape: Shape,
    pub form: Form,
    /// For a contender that does not choose for itself.
    pub split: Split,
}

impl Entry {
    pub fn of(contender: Contender) -> Result<Self> {
        Ok(match contender {
            Contender::Kernel(kernel) => kernel.as_rebuilt().map_or(Self::BuiltIn, Self::Rebuilt),
            Contender::File(file) => {
                let checked = file.checked()?;
                Self::File(checked.code(), Box::new(checked.signature.clone()))
            }
            Contender::Operation { operation, precision, .. } => {
                Self::Operation(operation, precision)
            }
            _ => Self::BuiltIn,
        })
    }
}
