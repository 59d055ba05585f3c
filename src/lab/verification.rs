//! `verify`: one contender on every edge-case shape, and a digest of its results.

use sha2::{Digest, Sha256};

use super::load::Loaded;
use super::results::Measured;
use crate::device::Device;
use crate::matrix::Problem;
use crate::verify::{self, verify};
use crate::{Precision, Result};

pub fn verify_cases(
    large: bool,
    precision: Precision,
    mut multiply: impl FnMut(&Problem) -> Result<Vec<f64>>,
) -> Result<Measured> {
    let (edge, mut hasher) = (verify::edge_cases(), Sha256::new());
    for &case in &edge {
        verify(case, precision, |problem| {
            multiply(problem).inspect(|c| hasher.update(bytemuck::cast_slice::<f64, u8>(c)))
        })?;
    }
    let mut more = vec![verify::odd_cluster_case()];
    more.extend(large.then(verify::large_cases).unwrap_or_default());
    more.iter().try_for_each(|&case| verify(case, precision, &mut multiply))?;
    let digest = hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Measured {
        cases: Some(edge.len() + more.len()),
        digest: Some(digest),
        ..Measured::default()
    })
}

impl<'a, D: Device + 'a> Loaded<'a, D> {
    /// With split-K too, if it has that. `still_alive` is called between launches.
    pub fn verify_cases(
        &self,
        device: &D,
        precision: Precision,
        large: bool,
        still_alive: &dyn Fn(),
    ) -> Result<Measured> {
        let multiply = |problem: &Problem, splits| {
            still_alive();
            self.with_splits(splits).multiply(device, problem)
        };
        let mut measured = verify_cases(large, precision, |problem| multiply(problem, 1))?;
        for (case, splits) in verify::split_k_cases().into_iter().filter(|_| self.has_split_k()) {
            verify(case, precision, |problem| multiply(problem, splits))
                .map_err(|error| error.during(format_args!("with split-K {splits}")))?;
            measured.cases = measured.cases.map(|cases| cases + 1);
        }
        Ok(self.describe(measured))
    }
}
