//! A kernel's `DECLARE_LAUNCH`, and the grid and tensor maps that follow from it.

use serde::{Deserialize, Serialize};

use crate::sim::Module;
use crate::types::{Abilities, Axis, Dim3, Launch, Operand, TensorMap, Transposes};
use crate::{Error, Precision, Result, Shape};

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
    pub split_k_unit: u32,
    /// Set if the kernel takes tensor maps in place of A and B: the rows of each one's box. A box
    /// is 128 bytes wide, and swizzled as wide.
    pub box_rows: Option<[u32; 2]>,
    /// Whether the kernel is persistent: the grid's x may be any size, and each block loops over
    /// tiles.
    pub persistent: bool,
    /// The cluster size. If it is more than one, the grid's x is a multiple of it, and the blocks
    /// of a cluster compute vertically adjacent tiles.
    pub cluster_blocks: u32,
    /// Set if a last parameter is a tensor map of C: the rows of its box.
    pub c_box_rows: Option<u32>,
    /// Set for a tuned kernel, whose last parameter is `Extras`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) abilities: Option<Abilities>,
}

impl Tiling {
    pub(crate) fn declared_in(module: &Module<'_>, kernel: &str) -> Result<Self> {
        match module.initial_words::<11>(&format!("{kernel}_launch")) {
            Some([threads_x, threads_y, tile_rows, tile_cols, dynamic_shared_bytes, rest @ ..])
                if tile_rows > 0 && tile_cols > 0 =>
            {
                let [split_k_unit, a_box_rows, b_box_rows, persistent, cluster_blocks, c_box_rows] =
                    rest;
                Ok(Self {
                    threads_x,
                    threads_y,
                    tile_rows,
                    tile_cols,
                    dynamic_shared_bytes,
                    split_k_unit,
                    box_rows: (a_box_rows > 0).then_some([a_box_rows, b_box_rows]),
                    persistent: persistent != 0,
                    cluster_blocks,
                    c_box_rows: (c_box_rows > 0).then_some(c_box_rows),
                    abilities: module
                        .initial_words::<5>(&format!("{kernel}_abilities"))
                        .map(bytemuck::cast),
                })
            }
            _ => Err(Error::usage(format!("`{kernel}` does not declare its block and tile"))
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

    pub(crate) fn tile_count(self, shape: Shape, batch: usize) -> u64 {
        self.tiles(shape).into_iter().fold(batch as u64, u64::saturating_mul)
    }

    pub(crate) fn is_matrix_vector(self) -> bool {
        self.abilities.is_some() && self.tile_cols == 1
    }

    /// Those that the kernel reads as they are.
    pub(crate) fn layouts(self) -> impl Iterator<Item = Transposes> {
        let mask = self.abilities.map_or(1, |own| own.layouts).max(1);
        Transposes::ALL.into_iter().filter(move |&layout| mask >> layout as u32 & 1 == 1)
    }

    /// Whether the rows of A, which is operand 0, or of B may start anywhere.
    pub(crate) fn takes_unaligned(self, operand: usize) -> bool {
        self.abilities.is_some_and(|own| own.unaligned[operand] != 0)
    }

    pub(crate) fn on_grid(self, grid: Dim3) -> Launch {
        let block = Dim3([self.threads_x, self.threads_y, 1]);
        Launch { grid, block, dynamic_shared_bytes: self.dynamic_shared_bytes }
    }

    pub(crate) fn launch(self, shape: Shape, splits: u32, multiprocessors: u32) -> Launch {
        self.launch_batch(shape, 1, splits, multiprocessors)
    }

    pub(crate) fn launch_batch(self, shape: Shape, batch: usize, splits: u32, sms: u32) -> Launch {
        let [down, mut x] = self.tiles(shape);
        let mut y = down * batch as u64;
        if self.persistent {
            // Use the fewest blocks that need no extra wave, so that the other SMs draw no power.
            let (cluster, room) = (self.cluster(), u64::from(sms / splits));
            let waves = (x * y).div_ceil((room / cluster).max(1) * cluster);
            (x, y) = ((x * y).div_ceil(waves.max(1)).next_multiple_of(cluster), 1);
        } else if self.abilities.is_some() && y > Launch::MAX_GRID.0[1].into() {
            // Such a kernel only numbers its blocks.
            (x, y) = (x * y, 1);
        }
        self.on_grid(Dim3([x as u32, y as u32, splits]))
    }

    /// The maps of A and B, if the kernel takes any. In emulated f32, each matrix is two in f16.
    pub(crate) fn tensor_maps(
        self,
        Shape { m, n, k }: Shape,
        batch: usize,
        precision: Precision,
        [a, b]: [Operand; 2],
    ) -> Option<[TensorMap; 2]> {
        let map = |operand: Operand, sizes, box_rows| {
            let count = operand.count(batch);
            let (precision, count) = match precision {
                Precision::F32Emulated => (Precision::F16, 2 * count),
                _ => (precision, count),
            };
            let map = self.tensor_map(operand, precision, operand.stored(sizes), count, box_rows);
            TensorMap {
                rounds_to_tf32: precision == Precision::Tf32 && self.abilities.is_some(),
                ..map
            }
        };
        let [a_box, b_box] = self.box_rows?;
        Some([map(a, [m, k], a_box), map(b, [k, n], b_box)])
    }

    /// The map of C, if the kernel takes one. `count` includes split-K's partial products.
    pub(crate) fn c_map(
        self,
        Shape { m, n, .. }: Shape,
        count: usize,
        output: Precision,
        c: Operand,
    ) -> Option<TensorMap> {
        Some(self.tensor_map(c, output, [m, n], count, self.c_box_rows?))
    }

    /// A tuned kernel's maps have a third axis for the `count` matrices. Any other's have them one
    /// below the other.
    fn tensor_map(
        self,
        Operand { address, ld, stride, .. }: Operand,
        precision: Precision,
        [rows, cols]: [usize; 2],
        count: usize,
        box_rows: u32,
    ) -> TensorMap {
        let element_bytes = precision.bytes() as u64;
        let all_rows = if self.abilities.is_some() { rows } else { count * rows };
        let mut map = TensorMap::of_matrix(
            address,
            element_bytes,
            [all_rows as u64, cols as u64],
            ld as u64 * element_bytes,
            [box_rows.into(), BOX_ROW_BYTES / element_bytes],
            BOX_ROW_BYTES,
        );
        let stride_bytes = if stride == 0 { rows * ld } else { stride } as u64 * element_bytes;
        map.axes.extend(self.abilities.map(|_| Axis {
            size: count as u64,
            stride_bytes,
            box_size: 1,
        }));
        map
    }
}
