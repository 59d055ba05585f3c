//! A launch configuration: the grid, the block and the dynamic shared memory.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The size of a grid or block, or an index into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    pub fn volume(self) -> u64 {
        self.0.iter().fold(1, |volume, &size| volume.saturating_mul(size.into()))
    }

    /// As a flag takes it: `16x16`, or `32x2x2`.
    pub fn as_flag(self) -> String {
        match self.0 {
            [x, y, 1] => format!("{x}x{y}"),
            [x, y, z] => format!("{x}x{y}x{z}"),
        }
    }

    /// The index of the `linear`th element, with x counting fastest.
    pub fn index(self, linear: u64) -> Self {
        let [x, y, _] = self.0.map(u64::from);
        Self([linear % x, linear / x % y, linear / x / y].map(|index| index as u32))
    }
}

/// Reads `X`, `XxY` or `XxYxZ`.
impl FromStr for Dim3 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split(['x', 'X'])
            .map(|size| size.trim().parse().ok())
            .collect::<Option<Vec<_>>>()
            .as_deref()
        {
            Some(&[x]) => Ok(Self([x, 1, 1])),
            Some(&[x, y]) => Ok(Self([x, y, 1])),
            Some(&[x, y, z]) => Ok(Self([x, y, z])),
            _ => {
                Err("expected up to three whole numbers below 2^32, as in 256 or 16x16".to_owned())
            }
        }
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "({x}, {y}, {z})")
    }
}

/// The part of a launch between `<<<` and `>>>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
}

impl Launch {
    pub const MAX_GRID: Dim3 = Dim3([i32::MAX as u32, 65_535, 65_535]);
    /// More than this must be dynamic, and asked for with `cuFuncSetAttribute`.
    pub const DEFAULT_SHARED_BYTES: u64 = 48 * 1024;
}
