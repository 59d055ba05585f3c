//! A kernel's `DECLARE_LAUNCH`, and the grid and tensor maps that follow from it.

use serde::{Deserialize, Serialize};

use crate::launch::{Dim3, Launch};
use crate::sim::Module;
use crate::tensor_map::TensorMap;
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// A row of every box that a rung copies, and so also the width of its swizzle.
const BOX_ROW_BYTES: u64 = 128;

/// How a kernel divides C among blocks, as its `DECLARE_LAUNCH` says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tiling {
    /// `blockDim.x`
    pub threads_x: u32,
    /// `blockDim.y`
    pub threads_y: u32,
    /// The rows of C that one block computes. The grid's y runs over these tiles.
    pub tile_rows: u32,
    /// The columns of C that one block computes. The grid's x runs over these tiles.
    pub tile_cols: u32,
    /// The size of `extern __shared__` memory.
    pub dynamic_shared_bytes: u32,
    /// The granularity of split-K: the grid's z may divide k into multiples of this. Zero if the
    /// kernel does not support split-K.
    pub slice_unit: u32,
    /// Set if the kernel takes tensor maps in place of A and B: the rows of each one's box. A box
    /// is 128 bytes wide, and swizzled as wide.
    pub box_rows: Option<[u32; 2]>,
    /// Whether the kernel is persistent: the grid's x may be any size, and each block loops over
    /// tiles.
    pub persistent: bool,
    /// The cluster size. If it is more than one, the grid's x is a multiple of it, and the blocks
    /// of a cluster compute vertically adjacent tiles.
    #[serde(default)]
    pub cluster_blocks: u32,
    /// Set if a last parameter is a tensor map of C: the rows of its box.
    pub c_box_rows: Option<u32>,
}

impl Tiling {
    pub(crate) fn declared_in(module: &Module<'_>, kernel: &str) -> Result<Self> {
        let variable = format!("{kernel}_launch");
        // PTX from the first release lacks the last two.
        let [.., cluster_blocks, c_box_rows] =
            module.initial_words::<11>(&variable).unwrap_or_default();
        match module.initial_words::<9>(&variable) {
            Some([threads_x, threads_y, tile_rows, tile_cols, rest @ ..])
                if tile_rows > 0 && tile_cols > 0 =>
            {
                let [dynamic_shared_bytes, slice_unit, a_box_rows, b_box_rows, persistent] = rest;
                Ok(Self {
                    threads_x,
                    threads_y,
                    tile_rows,
                    tile_cols,
                    dynamic_shared_bytes,
                    slice_unit,
                    box_rows: (a_box_rows > 0).then_some([a_box_rows, b_box_rows]),
                    persistent: persistent != 0,
                    cluster_blocks,
                    c_box_rows: (c_box_rows > 0).then_some(c_box_rows),
                })
            }
            _ => Err(Error::new(
                ErrorKind::Usage,
                format!("`{kernel}` does not declare its block and tile"),
            )
            .with_help("add a DECLARE_LAUNCH line, as in kernels/01_naive.cu")),
        }
    }

    /// The blocks that share each tile of B.
    pub(crate) fn cluster(self) -> u64 {
        self.cluster_blocks.max(1).into()
    }

    /// How many tiles cover C, in whole clusters: down, and across.
    pub(crate) fn tiles(self, Shape { m, n, .. }: Shape) -> [u64; 2] {
        let down = (m as u64).div_ceil(self.tile_rows.into()).next_multiple_of(self.cluster());
        [down, (n as u64).div_ceil(self.tile_cols.into())]
    }

    /// The largest split-K factor that leaves no split empty.
    pub(crate) fn max_splits(self, k: usize) -> u32 {
        match self.slice_unit {
            0 => 1,
            unit => (k as u32).div_ceil(unit).clamp(1, Launch::MAX_GRID.0[2]),
        }
    }

    pub(crate) fn launch(self, shape: Shape, splits: u32, multiprocessors: u32) -> Launch {
        let [mut y, mut x] = self.tiles(shape);
        if self.persistent {
            // Use the fewest blocks that need no extra wave, so that the other SMs draw no power.
            let (cluster, room) = (self.cluster(), u64::from(multiprocessors / splits));
            let waves = (x * y).div_ceil((room / cluster).max(1) * cluster);
            (x, y) = ((x * y).div_ceil(waves.max(1)).next_multiple_of(cluster), 1);
        }
        Launch {
            grid: Dim3([x as u32, y as u32, splits]),
            block: Dim3([self.threads_x, self.threads_y, 1]),
            dynamic_shared_bytes: self.dynamic_shared_bytes,
        }
    }

    /// The maps of A and B, if the kernel takes any, given the address and leading dimension of each.
    pub(crate) fn tensor_maps(
        self,
        Shape { m, n, k }: Shape,
        precision: Precision,
        matrices: [(u64, usize); 2],
    ) -> Option<[TensorMap; 2]> {
        let ([a, b], [a_box, b_box]) = (matrices, self.box_rows?);
        Some([tensor_map(a, precision, [m, k], a_box), tensor_map(b, precision, [k, n], b_box)])
    }

    /// The map of C, if the kernel takes one. Split-K's partial products are stacked vertically.
    pub(crate) fn c_map(self, shape: Shape, splits: u32, c: (u64, usize)) -> Option<TensorMap> {
        Some(tensor_map(c, Precision::F32, [splits as usize * shape.m, shape.n], self.c_box_rows?))
    }
}

fn tensor_map(
    (address, ld): (u64, usize),
    precision: Precision,
    sizes: [usize; 2],
    box_rows: u32,
) -> TensorMap {
    let element_bytes = precision.bytes() as u64;
    TensorMap::of_matrix(
        address,
        element_bytes,
        sizes.map(|size| size as u64),
        ld as u64 * element_bytes,
        [box_rows.into(), BOX_ROW_BYTES / element_bytes],
        BOX_ROW_BYTES,
    )
}
