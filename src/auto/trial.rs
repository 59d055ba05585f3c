//! The known-answer test that a build passes on the device before `auto` first uses it.

use crate::device::{Call, Device, Gemm, Launcher, TimeLimit};
use crate::verify::{Case, Trial};
use crate::{Precision, Result, Shape};

/// They do not divide the steps along k evenly.
const SPLITS: u32 = 3;

/// Multiplies small integers, with partial tiles in every dimension and a k long enough to reuse
/// every pipeline stage.
pub fn run<D: Device>(
    device: &D,
    launcher: &Launcher<D>,
    precision: Precision,
    with_split_k: bool,
) -> Result<()> {
    let tiling = launcher.kernel.tiling;
    // For a cluster, an odd number of tiles.
    let rows = tiling.tile_rows * tiling.cluster() as u32;
    let [m, n, k] = [rows + 3, tiling.tile_cols + 5, 9 * tiling.slice_unit.max(8) + 3];
    let shape = Shape::new(m as usize, n as usize, k as usize)?;
    let on_trial = OnTrial { launcher, splits: if with_split_k { SPLITS } else { 1 } };
    // A kernel that stores C through TMA does so only where beta is zero.
    let betas = [-1.0].into_iter().chain(tiling.c_box_rows.map(|_| 0.0));
    betas.map(|beta| Case { shape, alpha: 2.0, beta, padded: true }).try_for_each(|case| {
        Trial::Integers.run(case, precision, |problem| on_trial.multiply(device, problem))
    })
}

struct OnTrial<'a, D: Device> {
    launcher: &'a Launcher<D>,
    splits: u32,
}

impl<D: Device> Gemm<D> for OnTrial<'_, D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        // With one cluster for each split, a persistent block takes several tiles, as it will in a
        // large product. That is where a pipeline's phases go wrong.
        let sms = self.launcher.kernel.tiling.cluster() as u32 * self.splits;
        let enqueued = self.launcher.enqueue_on(device, sms, call, self.splits);
        device.watch(TimeLimit::TRIAL);
        enqueued
    }
}
