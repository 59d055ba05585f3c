//! Hashes of all that a contender's results depend on, so that `gpu-check.sh` can tell what a new
//! binary has changed. build.rs hashes the host's code.

use crate::kernel::{Kernel, helpers, products};
use crate::tool::files::fingerprint;
use crate::workload::Contender;

fn of_code<'a>(host: &str, kernels: impl Iterator<Item = &'a Kernel>) -> String {
    let ptx: Vec<_> = kernels.flat_map(|kernel| kernel.variants).map(|own| own.ptx()).collect();
    fingerprint(&(host, ptx))
}

/// Each one's name, kind, type and hash, for those that run on a GPU. Then the linear algebra's.
pub fn fingerprints(contenders: &[Contender]) -> Vec<[String; 4]> {
    let is_linalg = |kernel: &&Kernel| kernel.file().starts_with("linalg/");
    let common = of_code(env!("LAB_CODE_HASH"), helpers().filter(|kernel| !is_linalg(kernel)));
    let with_auto = common.clone() + env!("AUTO_CODE_HASH");
    let line = |&contender: &Contender| {
        let (kind, hash) = match contender {
            Contender::Kernel(kernel) => (
                if kernel.is_tuned() { "tuned" } else { "rung" },
                of_code(&common, [kernel].into_iter()),
            ),
            Contender::Auto(precision) => {
                let candidates = products().filter(|kernel| {
                    [precision, precision.in_cublas()].contains(&kernel.precision())
                });
                ("other", of_code(&with_auto, candidates))
            }
            Contender::Cublas(_) => ("other", common.clone()),
            _ => return None,
        };
        Some([contender.to_string(), kind.to_owned(), contender.precision().to_string(), hash])
    };
    let linalg = of_code(env!("LINALG_CODE_HASH"), helpers().filter(is_linalg));
    let linalg = ["linalg".to_owned(), "part".to_owned(), "any".to_owned(), linalg];
    contenders.iter().filter_map(line).chain([linalg]).collect()
}
