//! Notes that accompany the verdict, mainly flags with which a failing kernel would pass.

use super::runner::Runner;
use super::{CheckFlags, Failure};
use crate::launch::Dim3;
use crate::matrix::Matrix;
use crate::precision::MARKER;
use crate::sim::FindingKind;
use crate::user_kernel::{Convention, GridX, Role, Signature};
use crate::verify::{Case, Trial};
use crate::{Result, Shape};

impl Runner<'_> {
    /// `flags` is `None` if they are not the user's to change.
    pub fn advise(&self, failures: &[Failure], flags: Option<&CheckFlags>) -> Result<Vec<String>> {
        if failures.is_empty() {
            let note = "the kernel reads C when beta is 0. Most textbook kernels do, but BLAS does not, \
             so that C may be uninitialised";
            return Ok(self.reads_c_at_beta_zero()?.then(|| note.to_owned()).into_iter().collect());
        }
        let not_worth_retrying = [FindingKind::Timeout, FindingKind::CompileError];
        if failures.iter().any(|failure| not_worth_retrying.contains(&failure.finding.kind)) {
            return Ok(Vec::new());
        }
        let failed: Vec<_> = failures.iter().filter_map(|failure| failure.case).collect();
        for (advice, signature) in
            flags.map(|flags| self.other_ways_to_call(flags)).unwrap_or_default()
        {
            if (Runner { signature, ..self.clone() }).passes_quick_check(&failed) {
                return Ok(vec![format!("the kernel appears to be correct with {advice}")]);
            }
        }
        Ok(self.smallest_multiple_that_passes(&failed).map(|multiple| {
            let note = format!("the kernel fails only on partial edge tiles: it appears to be correct when every \
             size is a multiple of {multiple}");
            if flags.is_some() { format!("{note}. If that is enough, pass --multiple-of {multiple}") } else { note }
        }).into_iter().collect())
    }

    fn reads_c_at_beta_zero(&self) -> Result<bool> {
        if !self.signature.has(Role::Beta)
            || self.signature.under_contract
            || self.signature.accumulates
        {
            return Ok(false);
        }
        let poison = |role, matrix: &mut Matrix| {
            if role == Role::C {
                matrix.data.fill(MARKER);
            }
        };
        let case = self.nearest_supported(Case::plain(Shape::cube(5)?));
        Ok(!self.run_altered(case, Trial::Integers, 0, poison)?.findings.is_empty())
    }

    /// Runs only the cases that failed and a few non-square ones.
    fn passes_quick_check(&self, failed: &[Case]) -> bool {
        let shapes = [[35, 79, 19], [70, 33, 131]].map(|[m, n, k]| Shape { m, n, k });
        let non_square = shapes.map(|shape| Case { shape, alpha: 2.0, beta: -1.0, padded: true });
        failed.iter().chain(&non_square).all(|&case| {
            [Trial::Integers, Trial::Random].into_iter().all(|trial| {
                self.run(self.nearest_supported(case), trial, 0)
                    .is_ok_and(|run| run.findings.is_empty())
            })
        })
    }

    fn other_ways_to_call(&self, flags: &CheckFlags) -> Vec<(String, Signature)> {
        let (mut ways, given) = (Vec::new(), flags.convention());
        if self.signature.under_contract {
            return ways;
        }
        if self.signature.only_writes_c() {
            let advice =
                "--accumulate, which checks C += A·B. To compute C = A·B, it must not read C";
            ways.push((
                advice.to_owned(),
                Signature { accumulates: true, ..self.signature.clone() },
            ));
        }
        let mut conventions = Vec::new();
        if given.grid_x.is_none() {
            for (name, grid_x) in [("rows", GridX::Rows), ("flat", GridX::Flat)] {
                conventions.push((
                    format!("--grid-x {name}"),
                    Convention { grid_x: Some(grid_x), ..given.clone() },
                ));
            }
        }
        if given.block.is_none() {
            for side in [32, 8, 4] {
                conventions.push((
                    format!("--block {side}x{side}"),
                    Convention { block: Some(Dim3([side, side, 1])), ..given.clone() },
                ));
            }
            let flat = Convention {
                block: Some(Dim3([256, 1, 1])),
                grid_x: Some(GridX::Flat),
                ..given.clone()
            };
            conventions.push(("--block 256 --grid-x flat".to_owned(), flat));
        }
        if given.args.is_empty() {
            use Role::*;
            let pointers = [[A, B, C], [C, A, B]];
            let sizes = [[M, N, K], [M, K, N], [N, M, K], [N, K, M], [K, M, N], [K, N, M]];
            let sizes = &sizes[..if self.signature.is_square_only() { 1 } else { sizes.len() }];
            for order in pointers
                .iter()
                .flat_map(|pointers| sizes.iter().map(|sizes| [*pointers, *sizes].concat()))
                .skip(1)
            {
                let rename = |&(role, _): &(Role, usize)| {
                    [A, B, C, M, N, K]
                        .iter()
                        .position(|&usual| usual == role)
                        .map_or(role, |at| order[at])
                };
                let args: Vec<_> = self.signature.parameters.iter().map(rename).collect();
                let names: Vec<_> = args.iter().map(Role::to_string).collect();
                conventions.push((
                    format!("--args {}", names.join(",")),
                    Convention { args, ..given.clone() },
                ));
            }
        }
        for (advice, convention) in conventions {
            let signature = convention
                .signature(self.subject)
                .map(|signature| Signature { accumulates: flags.accumulate, ..signature });
            ways.extend(signature.ok().map(|signature| (advice, signature)));
        }
        ways
    }

    fn smallest_multiple_that_passes(&self, failed: &[Case]) -> Option<usize> {
        let tiling = self.signature.tiling;
        let largest = (tiling.tile_rows.max(tiling.tile_cols) as usize).min(128);
        // A tile need not be a power of two.
        let start = largest * (64 / largest).max(1).next_power_of_two();
        let multiples = std::iter::successors(Some(start), |&multiple| {
            multiple.is_multiple_of(2).then_some(multiple / 2)
        });
        let passes = |&multiple_of: &usize| {
            multiple_of > self.multiple_of
                && Runner { multiple_of, ..self.clone() }.passes_quick_check(failed)
        };
        multiples.take_while(passes).last()
    }
}
