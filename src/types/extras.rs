//! The structs of kernels/include/extras.cuh and kernels/support/repack.cu, which explain their fields.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
pub struct Abilities {
    pub layouts: u32,
    /// Of A and of B.
    pub unaligned: [u32; 2],
    pub stream_k_blocks: u32,
    pub group_m: u32,
}

#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Extras {
    /// Of A, B and C.
    pub strides: [u64; 3],
    pub bias: u64,
    pub partials: u64,
    pub condition: u64,
    /// Of A and of B.
    pub scales: [u64; 2],
    pub rejected: u64,

    pub more_products: u32,
    /// Of A and of B.
    pub transposed: [u32; 2],
    pub c_type: u32,
    /// From row to row, and from column to column.
    pub bias_strides: [u32; 2],
    pub activation: u32,
    pub sharers: u32,
    pub shared_tiles: u32,
    pub runs_if: u32,
}

/// By default it copies nothing.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Repacking {
    pub from: u64,
    pub to: u64,
    pub stride: u64,
    pub rows: u32,
    pub cols: u32,
    pub ld: u32,
    pub to_ld: u32,
    pub transposes: u32,
    pub tiles: u32,
}
