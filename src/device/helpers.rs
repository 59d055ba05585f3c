//! The kernels that run before and after a product, and the memory that they pass it through.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bytemuck::Pod;

use super::call::{int, long};
use super::{Call, Device, LoadedKernel};
use crate::kernel::{self, Tiling};
use crate::types::{Dim3, Extras, Launch, Operand, Repacking};
use crate::{Error, Precision, Result, Shape};

/// `LineScale` in kernels/include/emulation.cuh.
const LINE_SCALE_BYTES: usize = 8;

/// Each is one buffer, which the next product uses again. That is safe because they share a stream.
#[derive(Debug, Clone, Copy)]
pub enum Workspace {
    A,
    B,
    Partials,
    Scales,
}

/// Kernels are loaded, and workspaces grown, when they are first needed.
pub struct Helpers<D: Device> {
    pub(super) kernels: RefCell<HashMap<&'static str, Rc<LoadedKernel<D>>>>,
    workspaces: RefCell<[Option<Grown<D>>; 4]>,
}

struct Grown<D: Device> {
    bytes: usize,
    buffer: D::Buffer,
}

impl<D: Device> Default for Helpers<D> {
    fn default() -> Self {
        Self { kernels: RefCell::default(), workspaces: RefCell::default() }
    }
}

/// The build of `repack` that copies elements of this type's size.
fn copied_as(precision: Precision) -> Precision {
    if precision.bytes() == 2 { Precision::F16 } else { precision.stored() }
}

fn bytes_of(parameter: &impl Pod) -> Vec<u8> {
    bytemuck::bytes_of(parameter).to_vec()
}

/// Along the grid's x.
fn blocks(count: u64) -> Result<u32> {
    let fitting = u32::try_from(count).ok().filter(|&count| count <= Launch::MAX_GRID.0[0]);
    fitting.ok_or_else(|| Error::usage("the batch has too many tiles for one grid"))
}

impl<D: Device> Helpers<D> {
    pub fn kernel(
        &self,
        device: &D,
        entry: &str,
        precision: Precision,
    ) -> Result<Rc<LoadedKernel<D>>> {
        let (kernel, mut loaded) = (kernel::helper(entry, precision), self.kernels.borrow_mut());
        if let Some(known) = loaded.get(kernel.name()) {
            return Ok(known.clone());
        }
        let new = Rc::new(LoadedKernel::load(device, kernel)?);
        loaded.insert(kernel.name(), new.clone());
        Ok(new)
    }

    /// Loads all that a product of this type can need.
    pub fn load_for(&self, device: &D, precision: Precision) -> Result<()> {
        let sums = ["sum_slices", "sum_shares"].map(|entry| (entry, precision.accumulator()));
        let split = (precision == Precision::F32Emulated).then_some(("split_f32", Precision::F32));
        let mut all = sums.into_iter().chain([("repack", copied_as(precision))]).chain(split);
        all.try_for_each(|(entry, precision)| self.kernel(device, entry, precision).map(drop))
    }

    pub fn workspace(&self, device: &D, which: Workspace, bytes: usize) -> Result<u64> {
        let place = &mut self.workspaces.borrow_mut()[which as usize];
        let grown = match place.take().filter(|grown| grown.bytes >= bytes) {
            Some(kept) => kept,
            None => {
                let name = match which {
                    Workspace::A => "the copy of A",
                    Workspace::B => "the copy of B",
                    Workspace::Partials => "the workspace for partial sums",
                    Workspace::Scales => "the scales of emulated f32",
                };
                Grown { bytes, buffer: device.allocate(name, bytes)? }
            }
        };
        Ok(D::address(&place.insert(grown).buffer))
    }

    pub fn free_workspaces(&self) {
        self.workspaces.take();
    }

    /// `grid` is given the kernel's tiling.
    fn launch(
        &self,
        device: &D,
        (entry, precision): (&str, Precision),
        grid: impl FnOnce(Tiling) -> [u64; 2],
        arguments: &[Vec<u8>],
    ) -> Result<()> {
        let kernel = self.kernel(device, entry, precision)?;
        let [x, y] = grid(kernel.tiling);
        kernel.launch(device, kernel.tiling.on_grid(Dim3([blocks(x)?, y as u32, 1])), arguments)
    }

    /// Copies `count` matrices, each of `rows` × `cols` once it is copied, into aligned rows at
    /// `to`. If `from` is transposed, so is each matrix.
    pub fn repack(
        &self,
        device: &D,
        precision: Precision,
        sizes: [usize; 3],
        copy: (Operand, u64),
        condition: Option<(u64, u32)>,
    ) -> Result<()> {
        let only = self.repacking(device, precision, sizes, copy)?;
        self.repack_both(device, precision, [only, Repacking::default()], condition)
    }

    fn repacking(
        &self,
        device: &D,
        precision: Precision,
        [count, rows, cols]: [usize; 3],
        (from, to): (Operand, u64),
    ) -> Result<Repacking> {
        let tiling = self.kernel(device, "repack", copied_as(precision))?.tiling;
        Ok(Repacking {
            from: from.address,
            to,
            stride: from.stride as u64,
            rows: rows as u32,
            cols: cols as u32,
            ld: from.ld as u32,
            to_ld: precision.aligned(cols) as u32,
            transposes: from.transposed.into(),
            tiles: blocks(tiling.tile_count(Shape { m: rows, n: cols, k: 0 }, count))?,
        })
    }

    fn repack_both(
        &self,
        device: &D,
        precision: Precision,
        [first, second]: [Repacking; 2],
        condition: Option<(u64, u32)>,
    ) -> Result<()> {
        let tiles = u64::from(first.tiles) + u64::from(second.tiles);
        if tiles == 0 {
            return Ok(());
        }
        let (condition, runs_if) = condition.unwrap_or_default();
        let extras = Extras { condition, runs_if, ..Extras::default() };
        let arguments = [bytes_of(&first), bytes_of(&second), bytes_of(&extras)];
        self.launch(device, ("repack", copied_as(precision)), |_| [tiles, 1], &arguments)
    }

    /// `call`, on copies of the operands that the kernel cannot read where they lie.
    pub fn repacked_for(&self, device: &D, tiling: Tiling, call: Call) -> Result<Call> {
        let (Call { precision, batch, condition, .. }, plan) = (call, call.repacking_for(tiling));
        let repacked = |index: usize, workspace| -> Result<_> {
            let (from, sizes) = call.factors()[index];
            let Some(transposed) = plan[index] else { return Ok((from, Repacking::default())) };
            let to = Operand { transposed, ..Operand::default() };
            let ([rows, cols], count) = (to.stored(sizes), from.count(batch));
            let ld = precision.aligned(cols);
            let address =
                self.workspace(device, workspace, count * rows * ld * precision.bytes())?;
            let from = Operand { transposed: from.transposed != transposed, ..from };
            let copy = self.repacking(device, precision, [count, rows, cols], (from, address))?;
            Ok((Operand { address, ld, stride: if count > 1 { rows * ld } else { 0 }, ..to }, copy))
        };
        let ((a, of_a), (b, of_b)) = (repacked(0, Workspace::A)?, repacked(1, Workspace::B)?);
        self.repack_both(device, precision, [of_a, of_b], condition)?;
        Ok(Call { a, b, ..call })
    }

    /// The first pass of emulated f32. Returns `call` on the parts of its operands, and the fields
    /// of `Extras` that say where the scales and the verdict are.
    pub fn split_f32(&self, device: &D, call: Call) -> Result<(Call, Extras)> {
        let (Call { batch, a, b, .. }, Shape { m, n, k }) = (call, call.shape);
        let [a_lines, b_lines] = [a.count(batch) * m, b.count(batch) * n];
        let bytes = (1 + a_lines + b_lines) * LINE_SCALE_BYTES;
        let rejected = self.workspace(device, Workspace::Scales, bytes)?;
        let scales = [1, 1 + a_lines].map(|skipped| rejected + (skipped * LINE_SCALE_BYTES) as u64);

        let parts = |index: usize, workspace, lines: usize, is_k_major: bool| -> Result<_> {
            let (from, sizes) = call.factors()[index];
            let ([rows, cols], count) = (from.stored(sizes), from.count(batch));
            let ld = Precision::F16.aligned(cols);
            let address =
                self.workspace(device, workspace, count * rows * ld * size_of::<f32>())?;
            let arguments = [
                int(lines),
                int(k),
                int(is_k_major.into()),
                long(from.address),
                int(from.ld),
                long(from.stride as u64),
                long(address),
                int(ld),
                long(scales[index]),
                long(rejected),
            ];
            let grid = |tiling: Tiling| [tiling.tile_count(Shape { m: 1, n: lines, k }, count), 1];
            self.launch(device, ("split_f32", Precision::F32), grid, &arguments)?;
            let stride = if count > 1 { rows * ld } else { 0 };
            Ok(Operand { address, ld, stride, lacks_padding: false, ..from })
        };
        let a = parts(0, Workspace::A, m, !a.transposed)?;
        let b = parts(1, Workspace::B, n, b.transposed)?;
        Ok((Call { a, b, ..call }, Extras { scales, rejected, ..Extras::default() }))
    }

    /// Finishes `call` from `splits` partial products of its whole batch.
    pub fn sum_slices(&self, device: &D, call: Call, partials: Operand, splits: u32) -> Result<()> {
        let sum = Call { shape: Shape { k: splits as usize, ..call.shape }, a: partials, ..call };
        let mut arguments = sum.contract([long(partials.address), long(0)]);
        arguments.push(bytes_of(&call.extras()));
        let grid = |tiling: Tiling| {
            let [down, across] = tiling.tiles(Shape { m: call.batch * call.shape.m, ..call.shape });
            [across, down.min(Launch::MAX_GRID.0[1].into())]
        };
        self.launch(device, ("sum_slices", call.precision.accumulator()), grid, &arguments)
    }

    /// Finishes the tiles that Stream-K shared, in a launch of `product` with `extras`.
    pub fn sum_shares(
        &self,
        device: &D,
        call: Call,
        product: Tiling,
        extras: Extras,
    ) -> Result<()> {
        let (Shape { m, n, k }, cluster) = (call.shape, product.cluster() as usize);
        let (rows, cols) = (cluster * product.tile_rows as usize, product.tile_cols as usize);
        let arguments = [
            int(m),
            int(n),
            int(k.div_ceil(product.split_k_unit as usize)),
            call.scalar(call.alpha),
            call.scalar(call.beta),
            long(call.c.address),
            int(call.c.ld),
            int(rows),
            int(cols),
            int(product.abilities.map_or(1, |own| own.group_m as usize / cluster)),
            bytes_of(&extras),
        ];
        let grid = |tiling: Tiling| {
            [tiling.tile_count(Shape { m: 1, n: rows * cols, k }, 1), extras.shared_tiles.into()]
        };
        self.launch(device, ("sum_shares", call.precision.accumulator()), grid, &arguments)
    }
}
