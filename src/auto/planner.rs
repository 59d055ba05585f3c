//! The builds that `auto` may still use, and which of them is best for a product.

use std::collections::HashMap;

use super::cost::Costs;
use super::suits;
use super::table::Table;
use crate::device::Call;
use crate::kernel::Split;
use crate::types::Operand;
use crate::{Error, Kernel, Precision, Result, Shape};

/// A program that uses more shapes than this plans some of them again.
const MAX_REMEMBERED: usize = 4096;

/// Measured times this close may differ by noise alone, so the estimate decides between them.
const TIE: f64 = 1.02;

/// All that a plan depends on.
type Key = (Shape, usize, Precision, [Operand; 3], [bool; 2]);

pub struct Planner {
    /// The tuned builds that have costs on this card.
    rated: Vec<Costs>,
    /// The builds for when none of those is left, slowest first.
    fallbacks: Vec<&'static Kernel>,
    /// Why there is no build, once there is none.
    failure: Error,
    remembered: HashMap<Key, (&'static Kernel, Split)>,
}

fn key_of(call: Call) -> Key {
    // Only their alignment counts.
    let operands = [call.a, call.b, call.c].map(|own| Operand { address: own.address % 16, ..own });
    let has_bias = call.bias.is_some() || call.activation.is_some();
    (call.shape, call.batch, call.output, operands, [call.beta == 0.0, has_bias])
}

impl Planner {
    pub fn new(sm: u32, sms: u32, kernels: impl Iterator<Item = &'static Kernel>) -> Result<Self> {
        Self::with_table(&Table::of_card(sm), sm, sms, kernels)
    }

    pub fn with_table(
        table: &Table<'_>,
        sm: u32,
        sms: u32,
        kernels: impl Iterator<Item = &'static Kernel>,
    ) -> Result<Self> {
        let (runs, others): (Vec<_>, Vec<_>) = kernels
            .filter(|kernel| suits(kernel, sm))
            .partition(|kernel| kernel.target_for(sm).is_some());
        let failure = match others.first() {
            Some(oldest) => oldest.unsupported_card_error(sm),
            None => Error::unavailable("`auto` has no kernel of this type"),
        };
        let (tuned, fallbacks): (Vec<_>, _) = runs.into_iter().partition(|own| own.is_tuned());
        let rated = Costs::of_builds(table, sm, sms, &tuned)?;
        Ok(Self { rated, fallbacks, failure, remembered: HashMap::new() })
    }

    pub fn plan(&mut self, call: Call) -> Result<(&'static Kernel, Split)> {
        let key = key_of(call);
        if let Some(&known) = self.remembered.get(&key) {
            return Ok(known);
        }
        let plans: Vec<_> = (self.rated.iter())
            .flat_map(|costs| costs.options(call).map(|option| (costs.kernel, option)))
            .collect();
        let least = plans.iter().map(|&(_, (.., corrected))| corrected).fold(f64::MAX, f64::min);
        let tied = plans.into_iter().filter(|&(_, (.., corrected))| corrected <= TIE * least);
        let best = tied.min_by(|(_, (_, a, _)), (_, (_, b, _))| a.total_cmp(b));
        let best = best.map(|(kernel, (split, ..))| (kernel, split));
        let plan = best.or_else(|| Some((*self.fallbacks.last()?, Split::NONE)));
        let plan = plan.ok_or_else(|| self.failure.clone())?;
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.insert(key, plan);
        Ok(plan)
    }

    /// All that `plan` can return for now.
    pub fn eligible(&self) -> Vec<&'static Kernel> {
        let needs_fallback = self.rated.iter().all(|costs| costs.tiling.is_matrix_vector());
        let fallback = self.fallbacks.last().copied().filter(|_| needs_fallback);
        self.rated.iter().map(|costs| costs.kernel).chain(fallback).collect()
    }

    /// `is_dropped` is also told whether a tuned build has clusters.
    pub fn remove(&mut self, is_dropped: impl Fn(&Kernel, bool) -> bool, why: Error) {
        self.rated.retain(|costs| !is_dropped(costs.kernel, costs.tiling.cluster() > 1));
        self.fallbacks.retain(|kernel| !is_dropped(kernel, false));
        self.failure = why;
        self.remembered.clear();
    }
}
