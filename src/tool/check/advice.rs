//! Notes that accompany the verdict, mainly flags with which a failing kernel would pass.

use super::runner::Runner;
use super::{CheckFlags, Failure};
use crate::sim::FindingKind;
use crate::tool::user_kernel::{Role, Signature};
use crate::types::{MARKER, Matrix};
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
        if failures.iter().any(|failure| not_worth_retrying.contains(&failure.finding.kind))
            || self.signature.only_size.is_some()
        {
            return Ok(Vec::new());
        }
        let failed: Vec<_> = failures.iter().filter_map(|failure| failure.case).collect();
        if let Some(advice) = flags.and_then(|flags| self.advice_on_call(flags, &failed)) {
            return Ok(vec![advice]);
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
    pub fn passes_quick_check(&self, failed: &[Case]) -> bool {
        let shapes = [[35, 79, 19], [70, 33, 131], [600, 3, 5], [3, 600, 5]]
            .map(|[m, n, k]| Shape { m, n, k });
        let non_square = shapes.map(|shape| Case { shape, alpha: 2.0, beta: -1.0, padded: true });
        failed.iter().chain(&non_square).all(|&case| {
            [Trial::Integers, Trial::Random].into_iter().all(|trial| {
                self.hasty()
                    .run(self.nearest_supported(case), trial, 0)
                    .is_ok_and(|run| run.findings.is_empty())
            })
        })
    }

    /// Advice with which a failing kernel would pass, although it is not called so.
    fn advice_on_call(&self, flags: &CheckFlags, failed: &[Case]) -> Option<String> {
        let accumulating = Runner {
            signature: Signature { accumulates: true, ..self.signature.clone() },
            ..self.clone()
        };
        if self.signature.only_writes_c() && accumulating.passes_quick_check(failed) {
            let advice = "the kernel appears to be correct with --accumulate, which \
                checks C += A·B. To compute C = A·B, it must not read C";
            return Some(advice.to_owned());
        }
        self.subject.reading.launch.as_ref().filter(|_| !self.signature.under_contract)?;
        let given = flags.convention().with_named_parameters(self.subject);
        let plain = Runner::new(self.subject, &given, flags, self.card).ok()?;
        let others = plain.other_ways_to_call(&given, flags).into_iter().map(|(_, other)| other);
        let correct = [plain.clone()]
            .into_iter()
            .chain(others)
            .find(|other| other.passes_quick_check(failed))?;
        Some(format!(
            "the kernel appears to be correct with {}, so look at \
             the grid and block with which the file launches it",
            correct.signature
        ))
    }

    fn smallest_multiple_that_passes(&self, failed: &[Case]) -> Option<usize> {
        let passes = |&multiple_of: &usize| {
            multiple_of > self.multiple_of
                && Runner { multiple_of, ..self.clone() }.passes_quick_check(failed)
        };
        self.likely_multiples().take_while(passes).last()
    }
}
