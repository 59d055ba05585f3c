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

pub type Served<T = ()> = Result<T, Failure>;
