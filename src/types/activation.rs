//! What a layer does to each element of W·x + b.

use serde::{Deserialize, Serialize};

/// The function that ends a layer. NaN stays NaN in each.
// kernels/include/extras.cuh has the same numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Activation {
    /// max(x, 0)
    Relu = 1,
    /// x·Φ(x), with the exact normal distribution
    Gelu = 2,
    /// 1 / (1 + e⁻ˣ)
    Sigmoid = 3,
    /// The hyperbolic tangent
    Tanh = 4,
}

impl Activation {
    #[inline(always)]
    pub(crate) fn of(self, x: f64) -> f64 {
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Relu => x,
            Self::Gelu => 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
        }
    }
}
