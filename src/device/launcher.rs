//! The launcher shared by all kernels. It handles empty matrices, k of zero, grids beyond the
//! hardware's limit, and the split-K reduction.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use super::{Call, Device, Gemm, LoadedKernel};
use crate::kernel::{self, Kernel, Tiling};
use crate::launch::Launch;
use crate::{Error, Precision, Result, Shape};

/// How many parameters the kernel contract has.
const CONTRACT: usize = 11;

pub struct Launcher<D: Device> {
    pub kernel: LoadedKernel<D>,
    /// Loaded when first needed.
    reduction: OnceCell<Result<Box<Self>>>,
    /// The split-K workspace for the partial products: its size in bytes, and the buffer.
    workspace: RefCell<Option<(usize, D::Buffer)>>,
}

impl<D: Device> From<LoadedKernel<D>> for Launcher<D> {
    fn from(kernel: LoadedKernel<D>) -> Self {
        Self { kernel, reduction: OnceCell::new(), workspace: RefCell::new(None) }
    }
}

impl<D: Device> Launcher<D> {
    pub fn load(device: &D, kernel: &Kernel) -> Result<Self> {
        LoadedKernel::load(device, kernel).map(Self::from)
    }

    /// Whether it has extra parameters for a layer's epilogue. Such a kernel also handles k of
    /// zero.
    fn has_epilogue(&self) -> bool {
        let c_maps = usize::from(self.kernel.tiling.c_box_rows.is_some());
        self.kernel.parameter_bytes.len() > CONTRACT + c_maps
    }

    /// Runs split-K with `splits` splits, or with as many as the kernel and the shape allow.
    pub fn enqueue_split_k(&self, device: &D, call: Call, splits: u32) -> Result<()> {
        self.enqueue_on(device, device.multiprocessors(), call, splits)
    }

    /// The same, with a persistent grid sized for this many SMs.
    pub fn enqueue_on(&self, device: &D, sms: u32, call: Call, splits: u32) -> Result<()> {
        let shape @ Shape { m, n, k } = call.shape;
        // Partial products are m rows apart, which a launch over only some of the rows cannot know.
        let splits = if m > Launch::MAX_GRID.0[1] as usize {
            1
        } else {
            splits.min(self.kernel.tiling.max_splits(k))
        };
        let output = call.precision.accumulator();
        if m == 0 || n == 0 {
            Ok(())
        } else if k == 0 && !self.has_epilogue() {
            self.reduction(device, output)?.launch_in_bands(device, sms, call, 1)
        } else if splits <= 1 {
            self.launch_in_bands(device, sms, call, 1)
        } else {
            let ld = output.aligned(n);
            let partial = (self.workspace(device, splits as usize * m * ld * output.bytes())?, ld);
            self.launch_in_bands(
                device,
                sms,
                Call { alpha: 1.0, beta: 0.0, c: partial, ..call },
                splits,
            )?;
            let shape = Shape { k: splits as usize, ..shape };
            let reduction = self.reduction(device, output)?;
            reduction.launch_in_bands(device, sms, Call { shape, a: partial, ..call }, 1)
        }
    }

    fn reduction(&self, device: &D, output: Precision) -> Result<&Self> {
        let load = || Self::load(device, kernel::reduction_for(output)).map(Box::new);
        self.reduction.get_or_init(load).as_deref().map_err(Error::clone)
    }

    fn workspace(&self, device: &D, bytes: usize) -> Result<u64> {
        let mut workspace = self.workspace.borrow_mut();
        let kept = workspace.take().filter(|(size, _)| *size >= bytes);
        let allocate =
            || device.allocate("the split-K workspace", bytes).map(|buffer| (bytes, buffer));
        Ok(D::address(&workspace.insert(kept.map_or_else(allocate, Ok)?).1))
    }

    fn launch_in_bands(&self, device: &D, sms: u32, call: Call, splits: u32) -> Result<()> {
        let band_rows = Launch::MAX_GRID.0[1] as usize * self.kernel.tiling.tile_rows as usize;
        for first_row in (0..call.shape.m).step_by(band_rows) {
            let skip_rows = |(address, ld): (u64, usize), precision: Precision| {
                (address + (first_row * ld * precision.bytes()) as u64, ld)
            };
            let band = Call {
                shape: Shape { m: band_rows.min(call.shape.m - first_row), ..call.shape },
                a: skip_rows(call.a, call.precision),
                c: skip_rows(call.c, call.precision.accumulator()),
                epilogue: call
                    .epilogue
                    .map(|(bias, activation)| (skip_rows(bias, call.precision), activation)),
                ..call
            };
            let launch = self.kernel.tiling.launch(band.shape, splits, sms);
            let mut arguments = band.arguments(device, self.kernel.tiling, splits)?;
            if self.has_epilogue() {
                let ((bias, stride), activation) = band
                    .epilogue
                    .map_or(((0, 0), 0), |(bias, activation)| (bias, activation as i32));
                arguments.push(bias.to_le_bytes().to_vec());
                arguments
                    .extend([stride as i32, activation].map(|value| value.to_le_bytes().to_vec()));
            }
            self.kernel.launch(device, launch, &arguments)?;
        }
        Ok(())
    }
}

impl Call {
    /// The bytes of each parameter.
    pub fn arguments(
        self,
        device: &impl Device,
        tiling: Tiling,
        splits: u32,
    ) -> Result<Vec<Vec<u8>>> {
        let Self { shape: shape @ Shape { m, n, k }, precision, alpha, beta, a, b, c, .. } = self;
        let int = |value: usize| (value as i32).to_le_bytes().to_vec();
        let float = |value: f64| precision.accumulator().encode(&[value]);
        let pointer = |address: u64| address.to_le_bytes().to_vec();
        let [left, right] = match tiling.tensor_maps(shape, precision, [a, b]) {
            Some([a, b]) => [device.encode(&a)?.to_vec(), device.encode(&b)?.to_vec()],
            None => [pointer(a.0), pointer(b.0)],
        };
        let contract: [_; CONTRACT] = [
            int(m),
            int(n),
            int(k),
            float(alpha),
            left,
            int(a.1),
            right,
            int(b.1),
            float(beta),
            pointer(c.0),
            int(c.1),
        ];
        let c_map = tiling.c_map(shape, splits, c).map(|map| device.encode(&map)).transpose()?;
        Ok(contract.into_iter().chain(c_map.map(Vec::from)).collect())
    }
}

impl<D: Device> Gemm<D> for Launcher<D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        self.enqueue_split_k(device, call, 1)
    }
}

/// A launcher with a fixed split-K factor.
impl<D: Device, L: Deref<Target = Launcher<D>>> Gemm<D> for (L, u32) {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        self.0.enqueue_split_k(device, call, self.1)
    }
}
