//! Solves stacks of systems, on a GPU or in the simulator. Small systems share one launch, and
//! large ones, which each fill the card, take turns.

use ndarray::Array2;

use super::accelerator::Accelerator;
use super::accelerator::Argument::{Int, Matrix, Pointer};
use super::condition::{Doubt, Symptoms, probe};
use super::device_lu;
use super::stack::Stack;
use crate::device::Device;
use crate::{Precision, Result};

/// From here the matrix products of a blocked LU should outweigh its many launches. It is
/// `MAX_N` in solve_stack.cu.
const LARGE_SYSTEM: usize = 256;

impl<D: Device> Accelerator<D> {
    /// In f64, whatever their types. Returns the doubtful systems: see [`Doubt::about`].
    pub fn solve_stacks(&self, [a, b, x]: [&Stack; 3], limit: f64) -> Result<Vec<Doubt>> {
        if x.count() > 1 && x.sizes()[0] <= LARGE_SYSTEM {
            return self.solve_small_systems([a, b, x], limit);
        }
        let mut doubts = Vec::new();
        for (index, ((a, b), x)) in a.matrices().zip(b.matrices()).zip(x.matrices()).enumerate() {
            let (a, b) = (self.staged(&a, Precision::F64)?, self.staged(&b, Precision::F64)?);
            let condition = device_lu::solve::<f64, D>(self, a.0, b.0, limit)
                .and_then(|found| self.copy(&found.x.block.into(), &x).map(|()| found.condition));
            doubts.extend(Doubt::about(index, condition, limit)?);
        }
        Ok(doubts)
    }

    fn solve_small_systems(&self, [a, b, x]: [&Stack; 3], limit: f64) -> Result<Vec<Doubt>> {
        let (count, [n, sides]) = (x.count(), x.sizes());
        let (a, b) = (self.gather(a, Precision::F64)?, self.gather(b, Precision::F64)?);
        let probes = Array2::from_shape_fn((1, n), |(_, row)| probe(row));
        let probes = self.upload(probes.view())?;
        let symptoms = self.allocate(count, 2, Precision::F64)?;
        let [probe, notes] = [&probes, &symptoms].map(|matrix| Pointer(matrix.block.address));
        let arguments = [Int(n), Int(sides), Matrix(a.block), Matrix(b.block), probe, notes];
        self.run("solve_stack", Precision::F64, [1, 1, count], &arguments)?;
        self.copy(&Stack::cut_from(b.block, count), x)?;
        let symptoms = symptoms.download::<f64>()?;
        let is_doubtful = |&index: &usize| {
            let (growth, sensitivity) = (symptoms[[index, 0]], symptoms[[index, 1]]);
            !Symptoms { growth, sensitivity }.are_harmless(n, limit)
        };
        Ok((0..count).filter(is_doubtful).map(|index| Doubt { index, condition: None }).collect())
    }
}
