//! The types that A and B can have.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// Marks an element that must not be read or has not been written. No arithmetic yields this NaN.
pub const MARKER: f64 = f64::from_bits(0x7ff8_b4b4_a5a5_a5a5);

/// The type of A and B. The accumulators and C are f32, or f64 for f64 inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// IEEE single precision, never TF32.
    F32,
    /// IEEE half precision, for tensor cores.
    F16,
    /// The top 16 bits of an f32: its range, with less precision than f16. From sm_80.
    Bf16,
    /// IEEE double precision.
    F64,
    /// f32 in memory, rounded to 11 significant bits for the tensor cores. From sm_80.
    Tf32,
    /// f32 in memory, multiplied as three TF32 products: about as accurate as f32. From sm_80.
    #[serde(rename = "3xtf32")]
    #[cfg_attr(feature = "cli", value(name = "3xtf32"))]
    Tf32x3,
    /// f32 in memory, multiplied as three f16 products: at least as accurate as f32. Hopper only.
    #[serde(rename = "f32-emulated")]
    F32Emulated,
}

impl Precision {
    pub(crate) const ALL: [Self; 7] =
        [Self::F32, Self::F32Emulated, Self::F16, Self::Bf16, Self::Tf32, Self::Tf32x3, Self::F64];

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::Tf32 | Self::Tf32x3 | Self::F32Emulated => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// The type of the accumulators, and of C, alpha and beta.
    pub(crate) fn accumulator(self) -> Self {
        if self == Self::F64 { self } else { Self::F32 }
    }

    /// Whether tensor cores multiply it although it is f32 in memory. Only a user who names such a
    /// type gets it.
    pub(crate) fn is_f32_on_tensor_cores(self) -> bool {
        matches!(self, Self::Tf32 | Self::Tf32x3 | Self::F32Emulated)
    }

    /// The type that A and B have in memory.
    pub(crate) fn stored(self) -> Self {
        if self.is_f32_on_tensor_cores() { Self::F32 } else { self }
    }

    /// The type of similar accuracy in which cuBLAS is its baseline.
    pub(crate) fn in_cublas(self) -> Self {
        if matches!(self, Self::Tf32x3 | Self::F32Emulated) { Self::F32 } else { self }
    }

    /// The largest relative error in one product of two elements, before it is added to anything.
    pub(crate) fn product_error(self) -> f64 {
        match self {
            // Each factor may be truncated to 10 fraction bits.
            Self::Tf32 => 2_f64.powi(-9),
            // Each low part may lose a bit, 2^-23, and the product of the low parts, 2^-22, is left out.
            Self::Tf32x3 | Self::F32Emulated => 2_f64.powi(-21),
            _ => 0.0,
        }
    }

    /// The largest relative error of rounding a number to store it.
    pub(crate) fn unit_roundoff(self) -> f64 {
        match self {
            Self::F64 => f64::EPSILON / 2.0,
            Self::F32 | Self::Tf32 | Self::Tf32x3 | Self::F32Emulated => {
                f64::from(f32::EPSILON) / 2.0
            }
            Self::F16 => f16::EPSILON.to_f64() / 2.0,
            Self::Bf16 => bf16::EPSILON.to_f64() / 2.0,
        }
    }

    /// The smallest leading dimension for `cols` columns that aligns every row to 16 bytes.
    pub(crate) fn aligned(self, cols: usize) -> usize {
        cols.max(1).next_multiple_of(16 / self.bytes())
    }

    pub(crate) fn round(self, value: f64) -> f64 {
        match self {
            Self::F64 => value,
            Self::F32 | Self::Tf32 | Self::Tf32x3 | Self::F32Emulated => (value as f32).into(),
            Self::F16 => f16::from_f32(value as f32).to_f64(),
            Self::Bf16 => bf16::from_f32(value as f32).to_f64(),
        }
    }

    /// `value`, rounded as it would be for the tensor cores.
    pub(crate) fn round_as_input(self, value: f64) -> f64 {
        // TF32 lacks the last 13 fraction bits of f32. Ties go away from zero, as in `cvt.rna`.
        const TF32_UNIT: u32 = 1 << 13;
        if self != Self::Tf32 || value.is_nan() {
            return self.round(value);
        }
        f32::from_bits(((value as f32).to_bits() + TF32_UNIT / 2) & !(TF32_UNIT - 1)).into()
    }

    /// `values` as a device holds them.
    pub(crate) fn encode(self, values: &[f64]) -> Vec<u8> {
        fn each<const N: usize>(
            values: &[f64],
            marker: [u8; N],
            encode: impl Fn(f64) -> [u8; N],
        ) -> Vec<u8> {
            let one = |&value: &f64| if is_marker(value) { marker } else { encode(value) };
            values.iter().map(one).collect::<Vec<_>>().into_flattened()
        }
        match self {
            Self::F64 => bytemuck::cast_slice(values).to_vec(),
            Self::F32 | Self::Tf32 | Self::Tf32x3 | Self::F32Emulated => {
                each(values, MARKER_32, |value| (value as f32).to_le_bytes())
            }
            Self::F16 => each(values, MARKER_16, |value| f16::from_f32(value as f32).to_le_bytes()),
            Self::Bf16 => {
                each(values, MARKER_16, |value| bf16::from_f32(value as f32).to_le_bytes())
            }
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(
            bytes: &[u8],
            marker: [u8; N],
            decode: impl Fn([u8; N]) -> f64,
        ) -> Vec<f64> {
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bits| if bits == marker { MARKER } else { decode(bits) })
                .collect()
        }
        match self {
            Self::F64 => bytemuck::pod_collect_to_vec(bytes),
            Self::F32 | Self::Tf32 | Self::Tf32x3 | Self::F32Emulated => {
                each(bytes, MARKER_32, |bits| f32::from_le_bytes(bits).into())
            }
            Self::F16 => each(bytes, MARKER_16, |bits| f16::from_le_bytes(bits).to_f64()),
            Self::Bf16 => each(bytes, MARKER_16, |bits| bf16::from_le_bytes(bits).to_f64()),
        }
    }
}

// Spelled out, since a conversion need not keep a NaN's bits. The second is NaN in f16 and in bf16.
const MARKER_32: [u8; 4] = 0x7fc5_a5a5_u32.to_le_bytes();
const MARKER_16: [u8; 2] = 0x7fc5_u16.to_le_bytes();

pub fn is_marker(value: f64) -> bool {
    value.to_bits() == MARKER.to_bits()
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
