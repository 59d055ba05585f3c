//! `verify`: one contender on every edge-case shape, and a digest of its results.

use sha2::{Digest, Sha256};

use super::results::Measured;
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
