//! Encodes a tensor map through the driver, since cust predates tensor maps.

use super::{driver, errors};
use crate::Result;
use crate::types::{Axis, TensorMap};

// From cuda.h.
const UINT64: u32 = 4;
const TFLOAT32: u32 = 11;
const NO_INTERLEAVE: u32 = 0;
const L2_PROMOTION_128_BYTES: u32 = 2;
const FILL_WITH_ZEROS: u32 = 0;

/// CUDA 12 asks for an alignment of 64 bytes, and CUDA 13 for 128.
#[repr(C, align(128))]
struct Encoded([u8; TensorMap::BYTES]);

pub fn encode(map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
    let element = match map.element_bytes() {
        _ if map.rounds_to_tf32 => TFLOAT32,
        // Any other copy does no arithmetic, so the unsigned type of the element's size will do.
        8 => UINT64,
        bytes => bytes.ilog2(),
    };
    let swizzle = (map.swizzle_bytes / 16).max(1).ilog2();
    let along = |field: fn(&Axis) -> u64| map.axes.iter().map(field);
    let sizes: Vec<_> = along(|axis| axis.size).collect();
    let strides: Vec<_> = along(|axis| axis.stride_bytes).skip(1).collect();
    let box_sizes: Vec<_> = along(|axis| axis.box_size).map(|size| size as u32).collect();
    let steps = vec![1; map.axes.len()];

    let mut encoded = Encoded([0; _]);
    // SAFETY: `encoded` has a map's size and alignment, and the arrays are as long as its rank needs.
    let code = unsafe {
        driver::cuTensorMapEncodeTiled(
            encoded.0.as_mut_ptr(),
            element,
            map.axes.len() as u32,
            map.address,
            sizes.as_ptr(),
            strides.as_ptr(),
            box_sizes.as_ptr(),
            steps.as_ptr(),
            NO_INTERLEAVE,
            swizzle,
            L2_PROMOTION_128_BYTES,
            FILL_WITH_ZEROS,
        )
    };
    if code == 0 { Ok(encoded.0) } else { Err(errors::failure(code, "encode a tensor map")) }
}
