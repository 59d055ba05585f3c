//! The known-answer tests that a build passes on the device before `auto` first relies on it.

use crate::device::{Call, Device, Gemm, Launcher, Plan, TimeLimit};
use crate::kernel::Split;
use crate::types::{Form, Transposes};
use crate::verify::{Case, Trial};
use crate::{Precision, Result, Shape};

/// What a product can rely on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Feature {
    Product,
    SplitK,
    StreamK,
    /// Transposed or unaligned operands, a 16-bit C, or a batch.
    Forms,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::Product, Self::SplitK, Self::StreamK, Self::Forms];

    pub fn needed_for(call: Call, split: Split) -> impl Iterator<Item = Self> {
        let is_plain = call.batch == 1
            && call.output == call.precision.accumulator()
            && call.c.is_aligned(call.output)
            && [call.a, call.b].iter().all(|own| !own.transposed && own.is_aligned(call.precision));
        let division = match split {
            Split::NONE => Self::Product,
            Split::Slices(_) => Self::SplitK,
            Split::StreamK => Self::StreamK,
        };
        [division].into_iter().chain((!is_plain).then_some(Self::Forms))
    }
}

/// Multiplies small integers, with partial tiles in every dimension and a k long enough to reuse
/// every pipeline stage.
pub fn run<D: Device>(
    device: &D,
    launcher: &Launcher<D>,
    precision: Precision,
    feature: Feature,
) -> Result<()> {
    let tiling = launcher.kernel.tiling;
    // For a cluster, an odd number of tiles.
    let rows = tiling.tile_rows * tiling.cluster() as u32;
    let [m, n, k] = [rows + 3, tiling.tile_cols + 5, 9 * tiling.split_k_unit.max(8) + 3];
    let shape = Shape::new(m as usize, n as usize, k as usize)?;

    // With so few clusters, a persistent block takes several tiles, as it will in a large product.
    // That is where a pipeline's phases go wrong. And neither 3 nor 5 divides the steps evenly.
    let (split, clusters) = match feature {
        Feature::SplitK => (Split::Slices(3), 3),
        Feature::StreamK => (Split::StreamK, 5),
        _ => (Split::NONE, 1),
    };
    let sms = clusters * tiling.cluster() as u32;
    let on_trial = OnTrial { launcher, plan: Plan { split, sms, plain: None } };

    // A kernel that stores C through TMA does so only where beta is zero.
    let own = Form { layout: tiling.layouts().next().unwrap_or_default(), ..Form::default() };
    let mut trials = vec![(own, -1.0)];
    if feature == Feature::Forms {
        let c_type = if precision == Precision::F64 { Precision::F32 } else { Precision::Bf16 };
        let transposed = Form { layout: Transposes::Tt, c_type, ..own };
        trials = vec![(transposed, 0.0), (Form { batch: 2, padded: false, ..own }, -1.0)];
    } else if tiling.c_box_rows.is_some() {
        trials.push((own, 0.0));
    }
    trials.into_iter().try_for_each(|(form, beta)| {
        let case = Case { shape, alpha: 2.0, beta, padded: true };
        Trial::Integers.run_batch(case, precision, form, |problems| {
            on_trial.multiply_batch(device, problems, form)
        })
    })
}

struct OnTrial<'a, D: Device> {
    launcher: &'a Launcher<D>,
    plan: Plan<'a, D>,
}

impl<D: Device> Gemm<D> for OnTrial<'_, D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        let enqueued = self.launcher.enqueue_as(device, call, &self.plan);
        device.watch(TimeLimit::TRIAL);
        enqueued
    }
}
