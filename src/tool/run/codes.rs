//! Why a call fails, and the values of `cudaError_t` that gemmlab returns, from `driver_types.h`.

use super::channel::Stop;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    InvalidValue = 1,
    MemoryAllocation = 2,
    InvalidConfiguration = 9,
    InvalidPitchValue = 12,
    InvalidSymbol = 13,
    InvalidMemcpyDirection = 21,
    InvalidDeviceFunction = 98,
    InvalidDevice = 101,
    InvalidResourceHandle = 400,
    IllegalState = 401,
    NotReady = 600,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    LaunchTimeout = 702,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    MisalignedAddress = 716,
    LaunchFailure = 719,
    CooperativeLaunchTooLarge = 720,
    NotSupported = 801,
    StreamCaptureUnsupported = 900,
    StreamCaptureInvalidated = 901,
    StreamCaptureMerge = 902,
    StreamCaptureUnmatched = 903,
    StreamCaptureUnjoined = 904,
    StreamCaptureIsolation = 905,
    StreamCaptureImplicit = 906,
    CapturedEvent = 907,
    GraphExecUpdateFailure = 910,
    InvalidClusterSize = 912,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cudaError{self:?}")
    }
}

/// Why a call did not succeed.
pub enum Failure {
    Returns(Code),
    Stops(Stop),
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        Self::Stops(stop)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Stops(Stop::Refused(error))
    }
}

impl From<crate::sim::Error> for Failure {
    fn from(error: crate::sim::Error) -> Self {
        Error::from(error).into()
    }
}

/// Stops the program, which has reached something that a GPU would do.
pub fn refusal(what: impl std::fmt::Display) -> Failure {
    let help = "docs/run.md lists what is served. The program may still run on a GPU";
    Error::unavailable(format!("the simulator does not serve {what}")).with_help(help).into()
}

pub type Served<T = ()> = Result<T, Failure>;
