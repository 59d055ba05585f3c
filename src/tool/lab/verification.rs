//! `verify`: one contender on every edge-case shape, and a digest of its results.

use sha2::{Digest, Sha256};

use super::results::Measured;
use crate::device::Device;
use crate::kernel::Split;
use crate::types::{Form, Problem};
use crate::verify::{self, verify_batch};
use crate::workload::load::Loaded;
use crate::{Precision, Result};

pub fn verify_cases(
    large: bool,
    precision: Precision,
    form: Form,
    mut multiply: impl FnMut(&[Problem]) -> Result<Vec<f64>>,
) -> Result<Measured> {
    let (edge, mut hasher) = (verify::edge_cases(), Sha256::new());
    for &case in &edge {
        verify_batch(case, precision, form, |problems| {
            multiply(problems).inspect(|c| hasher.update(bytemuck::cast_slice::<f64, u8>(c)))
        })?;
    }
    let mut more = vec![verify::odd_cluster_case()];
    more.extend(large.then(verify::large_cases).unwrap_or_default());
    more.iter().try_for_each(|&case| verify_batch(case, precision, form, &mut multiply))?;
    let digest = hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Measured {
        cases: Some(edge.len() + more.len()),
        digest: Some(digest),
        ..Measured::default()
    })
}

impl<'a, D: Device + 'a> Loaded<'a, D> {
    /// Adds its toolkit, and the warnings since the last call.
    pub fn describe(&self, measured: Measured) -> Measured {
        Measured {
            toolkit: Some(self.toolkit.clone()),
            warnings: self.gemm.take_warnings(),
            ..measured
        }
    }

    /// Also with each way of dividing k and with unaligned rows, if it takes those. `still_alive`
    /// is called between launches.
    pub fn verify_cases(
        &self,
        device: &D,
        precision: Precision,
        large: bool,
        form: Form,
        still_alive: &dyn Fn(),
    ) -> Result<Measured> {
        let multiply = |problems: &[Problem], form, split| {
            still_alive();
            self.with_split(split).multiply_batch(device, problems, form)
        };
        let whole = |problems: &[Problem]| multiply(problems, form, Split::NONE);
        let mut measured = verify_cases(large, precision, form, whole)?;

        let divided = verify::split_k_cases().map(|(case, split)| (case, form, split));
        let dense = Form { padded: false, ..form };
        let unaligned = verify::unaligned_cases().map(|case| (case, dense, Split::NONE));
        let more = divided.into_iter().filter(|_| self.has_split_k());
        for (case, form, split) in more.chain(unaligned.into_iter().filter(|_| self.takes_any_form))
        {
            let context = match split {
                Split::NONE => "with unaligned rows".to_owned(),
                Split::Slices(count) => format!("with split-K {count}"),
                Split::StreamK => "with Stream-K".to_owned(),
            };
            verify_batch(case, precision, form, |problems| multiply(problems, form, split))
                .map_err(|error| error.during(context))?;
            measured.cases = measured.cases.map(|cases| cases + 1);
        }
        Ok(self.describe(measured))
    }
}
