//! The simulator's encoding of a tensor map, and the addresses that one gives.

use super::Error;
use crate::types::{Axis, TensorMap};

/// Marks our own encoding. The driver's is not published.
const MAGIC: u64 = u64::from_le_bytes(*b"gemm map");
/// In that encoding an axis has a word for its size, and one for its stride and then its box.
const BOX_BITS: u32 = 16;
/// In the word for the swizzle.
const ROUNDS_TO_TF32: u64 = 1 << 8;

impl TensorMap {
    /// Which word of the encoding holds `address`.
    pub(super) const ADDRESS_WORD: u64 = 1;

    /// A run of bytes that is its own box, as a bulk copy with no map moves.
    pub(super) fn of_bytes(address: u64, bytes: u64) -> Self {
        let axes = vec![Axis { size: bytes, stride_bytes: 1, box_size: bytes }];
        Self { address, axes, swizzle_bytes: 0, rounds_to_tf32: false }
    }

    pub fn encode(&self) -> Result<[u8; Self::BYTES], Error> {
        if let Some(why) = self.validation_error() {
            return Err(Error::Call(format!("bad tensor map: {why}")));
        }
        let options = self.swizzle_bytes | if self.rounds_to_tf32 { ROUNDS_TO_TF32 } else { 0 };
        let mut words = vec![MAGIC, self.address, options, self.axes.len() as u64];
        for axis in &self.axes {
            words.extend([axis.size, axis.stride_bytes << BOX_BITS | axis.box_size]);
        }
        Ok(std::array::from_fn(|at| words.get(at / 8).map_or(0, |word| word.to_le_bytes()[at % 8])))
    }

    /// `None` if `encode` did not make these words.
    pub(super) fn decode(words: [u64; Self::BYTES / 8]) -> Option<Self> {
        let [magic, address, options, rank, axes @ ..] = words;
        let (swizzle_bytes, rounds_to_tf32) =
            (options & !ROUNDS_TO_TF32, options & ROUNDS_TO_TF32 != 0);
        let axes = axes.as_chunks().0.iter().take(rank as usize).map(|&[size, packed]| Axis {
            size,
            stride_bytes: packed >> BOX_BITS,
            box_size: packed % (1 << BOX_BITS),
        });
        Some(Self { address, axes: axes.collect(), swizzle_bytes, rounds_to_tf32 })
            .filter(|map| magic == MAGIC && map.validation_error().is_none())
    }

    pub(super) fn box_row_bytes(&self) -> u64 {
        self.axes[0].box_size * self.element_bytes()
    }

    pub(super) fn box_bytes(&self) -> u64 {
        self.axes.iter().map(|axis| axis.box_size).product::<u64>() * self.element_bytes()
    }

    /// The address of byte `offset` of the box at `coordinates`, and how many bytes its row has
    /// from there on. `None` if that byte is outside the tensor.
    pub(super) fn locate(&self, coordinates: &[i64], offset: u64) -> Option<(u64, u64)> {
        let (mut address, mut rest) = (self.address, offset / self.element_bytes());
        let mut left_in_row = None;
        for (axis, &start) in self.axes.iter().zip(coordinates) {
            let index = (rest % axis.box_size).checked_add_signed(start);
            let index = index.filter(|&index| index < axis.size)?;
            left_in_row.get_or_insert_with(|| (axis.size - index) * axis.stride_bytes);
            address = address.wrapping_add(index.wrapping_mul(axis.stride_bytes));
            rest /= axis.box_size;
        }
        Some((address, left_in_row?))
    }

    /// Sixteen bytes, as a load delivers them. Rounding is to nearest even, and leaves infinities
    /// and NaN alone, as Triton's tests of `round_f32_to_tf32` show on hardware.
    pub(super) fn loaded(&self, piece: u128) -> u128 {
        if !self.rounds_to_tf32 {
            return piece;
        }
        bytemuck::cast(bytemuck::cast::<_, [u32; 4]>(piece).map(|bits| {
            let is_finite = f32::from_bits(bits).is_finite();
            if is_finite { (bits + 0xfff + (bits >> 13 & 1)) & !0x1fff } else { bits }
        }))
    }

    /// By the rules in `cuda.h`, but for the last: it does not say where a narrower box's rows land.
    pub(crate) fn validation_error(&self) -> Option<&'static str> {
        let bad_stride =
            |axis: &Axis| !axis.stride_bytes.is_multiple_of(16) || axis.stride_bytes >= 1 << 40;
        Some(if !(1..=Self::MAX_RANK).contains(&self.axes.len()) {
            "the tensor must have between 1 and 5 dimensions"
        } else if ![1, 2, 4, 8].contains(&self.element_bytes()) {
            "an element must have 1, 2, 4 or 8 bytes"
        } else if !self.address.is_multiple_of(16) {
            "the matrix must start on a multiple of 16 bytes"
        } else if self.axes.iter().any(|axis| !(1..=1 << 32).contains(&axis.size)) {
            "the matrix must have between 1 and 2^32 rows and columns"
        } else if self.axes[1..].iter().any(bad_stride) {
            "the rows must lie a multiple of 16 bytes apart, and less than 2^40"
        } else if self.axes.iter().any(|axis| !(1..=256).contains(&axis.box_size)) {
            "the box must have between 1 and 256 rows and columns"
        } else if !self.box_row_bytes().is_multiple_of(16) {
            "a row of the box must be a multiple of 16 bytes"
        } else if ![0, 32, 64, 128].contains(&self.swizzle_bytes) {
            "the swizzle must be 0, 32, 64 or 128 bytes"
        } else if ![0, self.box_row_bytes()].contains(&self.swizzle_bytes) {
            "a row of a swizzled box must be as wide as the swizzle"
        } else {
            return None;
        })
    }
}

/// Where TMA and `wgmma` keep the bytes that would lie at this shared address with no swizzle.
pub(super) fn swizzled(address: u64, swizzle_bytes: u64) -> u64 {
    address ^ (address >> 7 & (swizzle_bytes / 16).saturating_sub(1)) << 4
}
