//! The launcher shared by all kernels. It turns any product into launches that its kernel takes:
//! copies of operands that lie otherwise, the product, and the sums and epilogue that it leaves out.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::helpers::Workspace;
use super::{Call, Device, Gemm, Helpers, LoadedKernel};
use crate::kernel::{self, Kernel, Sharing, Split};
use crate::types::{Extras, Launch, Operand};
use crate::{Error, Precision, Result, Shape};

pub struct Launcher<D: Device> {
    pub kernel: LoadedKernel<D>,
    helpers: Rc<Helpers<D>>,
    /// For a product that emulation rejects. Loaded when first needed.
    plain: OnceCell<Result<Box<Self>>>,
}

/// How to run one product.
#[derive(Clone, Copy)]
pub struct Plan<'a, D> {
    pub split: Split,
    /// The SMs that a persistent grid is sized for.
    pub sms: u32,
    /// What computes a product that emulation rejects, if not `tuned_simt`.
    pub plain: Option<&'a dyn Gemm<D>>,
}

impl<D: Device> From<LoadedKernel<D>> for Launcher<D> {
    fn from(kernel: LoadedKernel<D>) -> Self {
        Self { kernel, helpers: Rc::default(), plain: OnceCell::new() }
    }
}

impl<D: Device> Launcher<D> {
    pub fn load(device: &D, kernel: &Kernel) -> Result<Self> {
        LoadedKernel::load(device, kernel).map(Self::from)
    }

    /// Launchers on one stream can share their helpers, and so their workspaces.
    pub fn load_with(device: &D, kernel: &Kernel, helpers: &Rc<Helpers<D>>) -> Result<Self> {
        Ok(Self { helpers: helpers.clone(), ..Self::load(device, kernel)? })
    }

    /// Divides k as `plan` says, as far as the kernel and the shape allow.
    pub fn enqueue_as(&self, device: &D, call: Call, plan: &Plan<'_, D>) -> Result<()> {
        let Shape { m, n, k } = call.shape;
        if call.batch == 0 || m == 0 || n == 0 {
            return Ok(());
        }
        // The kernels count the rows of a whole batch, and its tiles, in an `int`.
        let rows = Shape::new(m.saturating_mul(call.batch), n, k);
        if rows.is_err() || self.kernel.tiling.tile_count(call.shape, call.batch) >= 1 << 30 {
            let message =
                format!("a batch of {} products of {} is too large", call.batch, call.shape);
            return Err(Error::usage(message).with_help("divide it into several"));
        }
        if k == 0 {
            return self.helpers.sum_slices(device, call, Operand::default(), 0);
        }
        if call.precision == Precision::F32Emulated {
            return self.emulate(device, call, plan);
        }
        let call = call.oriented_for(self.kernel.tiling);
        let call = self.helpers.repacked_for(device, self.kernel.tiling, call)?;
        let has_epilogue = self.kernel.tiling.abilities.is_some() || call.has_plain_epilogue();
        self.compute(device, call, plan, Extras::default(), has_epilogue)
    }

    /// Nothing waits for the verdict on the inputs. The plain product is always launched, and
    /// returns at once unless it is needed.
    fn emulate(&self, device: &D, call: Call, plan: &Plan<'_, D>) -> Result<()> {
        let (on_parts, extras) = self.helpers.split_f32(device, call)?;
        let if_accepted = Call { condition: Some((extras.rejected, 0)), ..on_parts };
        // With beta, the plain product needs what C held. So C is written only after the verdict.
        self.compute(device, if_accepted, plan, extras, call.beta == 0.0)?;

        let condition = Some((extras.rejected, 1));
        let if_rejected = Call { precision: Precision::F32, condition, ..call };
        if let Some(plain) = plan.plain {
            return plain.enqueue(device, if_rejected);
        }
        let load = || Self::load_with(device, kernel::plain_f32(), &self.helpers).map(Box::new);
        self.plain.get_or_init(load).as_deref().map_err(Error::clone)?.enqueue(device, if_rejected)
    }

    /// The kernel can read the operands of `call`. Unless it `writes_c`, a second launch does.
    fn compute(
        &self,
        device: &D,
        call: Call,
        plan: &Plan<'_, D>,
        emulation: Extras,
        writes_c: bool,
    ) -> Result<()> {
        let (tiling, Shape { m, n, k }) = (self.kernel.tiling, call.shape);
        let (sums, batch) = (call.precision.accumulator(), call.batch);
        let extras_of = |call: Call| Extras {
            scales: emulation.scales,
            rejected: emulation.rejected,
            ..call.extras()
        };
        let is_streamed = plan.split == Split::StreamK && writes_c;
        if let Some(sharing) = tiling.sharing(call.shape, batch, plan.sms).filter(|_| is_streamed) {
            let Sharing { sharers, shared_tiles, .. } = sharing;
            let bytes = sharing.partial_elements(tiling) * sums.bytes();
            let partials = self.helpers.workspace(device, Workspace::Partials, bytes)?;
            let extras = Extras { partials, sharers, shared_tiles, ..extras_of(call) };
            let arguments = call.arguments(device, tiling, 1, extras)?;
            self.kernel.launch(device, sharing.launch(tiling), &arguments)?;
            return self.helpers.sum_shares(device, call, tiling, extras);
        }

        let splits = plan.split.slices().min(tiling.max_splits(k));
        // Partial products are m rows apart, which a launch over only some of the rows cannot know.
        let is_banded = tiling.abilities.is_none() && (batch > 1 || m > self.band_rows());
        let splits = if is_banded { 1 } else { splits };
        if splits == 1 && writes_c {
            return self.launch(device, call, plan.sms, 1, extras_of(call));
        }
        let ld = sums.aligned(n);
        let bytes = splits as usize * batch * m * ld * sums.bytes();
        let address = self.helpers.workspace(device, Workspace::Partials, bytes)?;
        let partials = Operand { stride: m * ld, ..Operand::plain(address, ld) };
        let bare = Call::new(call.shape, call.precision, [call.a, call.b, partials]);
        let bare = Call { batch, condition: call.condition, ..bare };
        self.launch(device, bare, plan.sms, splits, extras_of(bare))?;
        self.helpers.sum_slices(device, call, partials, splits)
    }

    /// The rows of C that one grid of a rung covers.
    fn band_rows(&self) -> usize {
        Launch::MAX_GRID.0[1] as usize * self.kernel.tiling.tile_rows as usize
    }

    fn launch(&self, device: &D, call: Call, sms: u32, splits: u32, extras: Extras) -> Result<()> {
        let tiling = self.kernel.tiling;
        let once = |part: Call| {
            let launch = tiling.launch_batch(part.shape, part.batch, splits, sms);
            self.kernel.launch(device, launch, &part.arguments(device, tiling, splits, extras)?)
        };
        if tiling.abilities.is_some() {
            return once(call);
        }
        let Call { shape, precision, output, a, b, c, .. } = call;
        for product in 0..call.batch {
            for row in (0..shape.m).step_by(self.band_rows()) {
                once(Call {
                    shape: Shape { m: self.band_rows().min(shape.m - row), ..shape },
                    batch: 1,
                    a: a.after(product * a.stride + row * a.ld, precision),
                    b: b.after(product * b.stride, precision),
                    c: c.after(product * c.stride + row * c.ld, output),
                    ..call
                })?;
            }
        }
        Ok(())
    }
}

impl<D: Device> Gemm<D> for Launcher<D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        (self, Split::NONE).enqueue(device, call)
    }
}

/// A launcher that always divides k in one way.
impl<D: Device, L: Deref<Target = Launcher<D>>> Gemm<D> for (L, Split) {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        let plan = Plan { split: self.1, sms: device.multiprocessors(), plain: None };
        self.0.enqueue_as(device, call, &plan)
    }
}
