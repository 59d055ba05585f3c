//! `cuTensorMapEncodeTiled`, with the checks that `cuda.h` lists.

use super::codes::{Code, Served, refusal};
use super::session::Session;
use crate::types::{Axis, TensorMap};

/// The size of an element of each `CUtensorMapDataType`.
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
const FIRST_FLOAT: u64 = 6;
const FLUSHES_TO_ZERO: [u64; 2] = [10, 12];
const TF32: u64 = 11;
const SWIZZLE_BYTES: [u64; 4] = [0, 32, 64, 128];
const HELP: &str = "the innermost dimension comes first. Sizes and the box count elements, and the \
    strides, which leave out the innermost dimension, count bytes";

impl Session<'_, '_> {
    /// The driver numbers the errors that this returns as the runtime does.
    pub fn encode_tensor_map(&mut self, arguments: [u64; 12]) -> Served {
        let [result, ty, rank, address, sizes, strides, boxes, steps, options @ ..] = arguments;
        let [interleave, swizzle, promotion, fill] = options;
        if self.card.sm < 90 {
            let message =
                format!("cuTensorMapEncodeTiled fails, because the {} has no TMA", self.card.name);
            return Err(self.caller.reject(Code::NotSupported, message, "pass --gpu h100"));
        }
        let known = ELEMENT_BYTES.get(ty as usize).zip(SWIZZLE_BYTES.get(swizzle as usize));
        let Some((&element_bytes, &swizzle_bytes)) =
            known.filter(|_| !FLUSHES_TO_ZERO.contains(&ty))
        else {
            return Err(refusal(format!("a tensor map of data type {ty} with swizzle {swizzle}")));
        };
        let why = if !(1..=TensorMap::MAX_RANK as u64).contains(&rank) {
            "the tensor must have between 1 and 5 dimensions"
        } else if result == 0 || !result.is_multiple_of(TensorMap::ALIGNMENT) {
            "the CUtensorMap itself must lie at a multiple of 64 bytes"
        } else if [address, sizes, boxes, steps].contains(&0) || rank > 1 && strides == 0 {
            "one of its pointers is null"
        } else if interleave > 2 || promotion > 3 || fill > 1 {
            "its interleave, L2 promotion or fill is not a value of that enum"
        } else if fill == 1 && ty < FIRST_FLOAT {
            "only floating-point elements can be filled with NaN"
        } else if interleave != 0 {
            return Err(refusal("an interleaved tensor map"));
        } else {
            let mut read = |address, count, bytes| self.buffers.host.read(address, count * bytes);
            let sizes: Vec<u64> = bytemuck::pod_collect_to_vec(&read(sizes, rank, 8)?);
            let strides: Vec<u64> = bytemuck::pod_collect_to_vec(&read(strides, rank - 1, 8)?);
            let boxes: Vec<u32> = bytemuck::pod_collect_to_vec(&read(boxes, rank, 4)?);
            let steps: Vec<u32> = bytemuck::pod_collect_to_vec(&read(steps, rank, 4)?);
            let axes =
                sizes.into_iter().zip([element_bytes].into_iter().chain(strides)).zip(&boxes);
            let axes = axes.map(|((size, stride_bytes), &own)| Axis {
                size,
                stride_bytes,
                box_size: own.into(),
            });
            let map = TensorMap {
                address,
                axes: axes.collect(),
                swizzle_bytes: 0,
                rounds_to_tf32: ty == TF32,
            };
            let row_bytes = u64::from(boxes[0]) * element_bytes;
            match map.validation_error() {
                Some(why) => why,
                None if steps.iter().any(|step| !(1..=8).contains(step)) => {
                    "each element stride must be between 1 and 8"
                }
                None if (1..row_bytes).contains(&swizzle_bytes) => {
                    "a row of a swizzled box must be no wider than the swizzle"
                }
                None if swizzle_bytes > row_bytes => {
                    return Err(refusal("a box that is narrower than its swizzle"));
                }
                None if steps[1..].iter().any(|&step| step != 1) => {
                    return Err(refusal("a tensor map's element strides other than 1"));
                }
                None if fill == 1 => return Err(refusal("a tensor map that fills with NaN")),
                None => {
                    let encoded = TensorMap { swizzle_bytes, ..map }.encode()?;
                    return self.buffers.host.write(result, &encoded).map(drop);
                }
            }
        };
        let message = format!("cuTensorMapEncodeTiled fails with CUDA_ERROR_INVALID_VALUE: {why}");
        Err(self.caller.reject(Code::InvalidValue, message, HELP))
    }
}
