//! What `cuTensorMapEncodeTiled` describes: a tensor, and the box that TMA moves in or out of it.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    /// Innermost first, as the driver counts them. The first one's stride is an element's size.
    pub axes: Vec<Axis>,
    /// 32, 64 or 128, or 0 for none.
    pub swizzle_bytes: u64,
    /// Whether its type is TFLOAT32, so that a load rounds each f32 to the nearest TF32.
    pub rounds_to_tf32: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Axis {
    pub size: u64,
    pub stride_bytes: u64,
    pub box_size: u64,
}

impl TensorMap {
    pub const BYTES: usize = 128;
    pub const ALIGNMENT: u64 = 64;
    pub const MAX_RANK: usize = 5;

    /// A row-major matrix whose rows lie `stride_bytes` apart.
    pub fn of_matrix(
        address: u64,
        element_bytes: u64,
        [rows, cols]: [u64; 2],
        stride_bytes: u64,
        [box_rows, box_cols]: [u64; 2],
        swizzle_bytes: u64,
    ) -> Self {
        let axes = vec![
            Axis { size: cols, stride_bytes: element_bytes, box_size: box_cols },
            Axis { size: rows, stride_bytes, box_size: box_rows },
        ];
        Self { address, axes, swizzle_bytes, rounds_to_tf32: false }
    }

    pub fn element_bytes(&self) -> u64 {
        self.axes[0].stride_bytes
    }
}
