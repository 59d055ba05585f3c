//! The simulator's counts, by the names that Nsight Compute gives them.

use std::str::FromStr;

use crate::sim::{Counters, SECTOR_BYTES};

/// The sums over some launches.
#[derive(Clone, Copy)]
pub struct Totals {
    pub counters: Counters,
    pub predicted_ms: Option<f64>,
    pub launches: u64,
}

#[derive(Clone, Copy)]
enum Source {
    Count(fn(&Counters) -> u64),
    /// Of sectors to requests.
    Ratio(fn(&Counters) -> [u64; 2]),
    PredictedTime,
}
use Source::*;

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub unit: &'static str,
    source: Source,
}

const fn metric(name: &'static str, unit: &'static str, source: Source) -> Metric {
    Metric { name, unit, source }
}

#[rustfmt::skip]
const METRICS: [Metric; 20] = [
    metric("l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", "request", Count(|c| c.global_load_requests)),
    metric("l1tex__t_requests_pipe_lsu_mem_global_op_st.sum", "request", Count(|c| c.global_store_requests)),
    metric("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "sector", Count(|c| c.global_load_sectors)),
    metric("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", "sector", Count(|c| c.global_store_sectors)),
    metric("l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum", "byte", Count(|c| SECTOR_BYTES * c.global_load_sectors)),
    metric("l1tex__t_bytes_pipe_lsu_mem_global_op_st.sum", "byte", Count(|c| SECTOR_BYTES * c.global_store_sectors)),
    metric("l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio", "sector/request", Ratio(|c| [c.global_load_sectors, c.global_load_requests])),
    metric("l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_st.ratio", "sector/request", Ratio(|c| [c.global_store_sectors, c.global_store_requests])),
    // Nsight Compute counts machine instructions, so the loads that ptxas merges count once.
    metric("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum", "", Count(|c| c.merged_shared_load_wavefronts)),
    metric("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum", "", Count(|c| c.shared_store_wavefronts)),
    metric("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", "", Count(|c| c.merged_shared_load_wavefronts + c.shared_store_wavefronts)),
    metric("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum", "", Count(|c| c.shared_load_conflicts)),
    metric("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum", "", Count(|c| c.shared_store_conflicts)),
    metric("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", "", Count(|c| c.shared_load_conflicts + c.shared_store_conflicts)),
    metric("smsp__inst_executed_op_global_ld.sum", "inst", Count(|c| c.global_load_requests - c.async_copy_requests)),
    metric("smsp__inst_executed_op_global_st.sum", "inst", Count(|c| c.global_store_requests)),
    metric("smsp__inst_executed_op_shared_ld.sum", "inst", Count(|c| c.merged_shared_load_requests)),
    metric("smsp__inst_executed_op_shared_st.sum", "inst", Count(|c| c.shared_store_requests)),
    metric("smsp__inst_executed_op_shared_atom.sum", "inst", Count(|c| c.atomic_requests - c.global_atomic_requests)),
    metric("gpu__time_duration.sum", "us, predicted", PredictedTime),
];

impl Metric {
    /// For the mean launch. `None` if that is not known.
    pub fn of(&self, Totals { counters, predicted_ms, launches }: Totals) -> Option<f64> {
        let launches = launches as f64;
        Some(match self.source {
            Count(count) => count(&counters) as f64 / launches,
            Ratio(counts) => {
                let [sectors, requests] = counts(&counters);
                sectors as f64 / requests.max(1) as f64
            }
            PredictedTime => 1e3 * predicted_ms? / launches,
        })
    }
}

impl FromStr for Metric {
    type Err = String;

    /// As in Nsight Compute, the suffix may be left out.
    fn from_str(name: &str) -> Result<Self, String> {
        let is_named = |metric: &Metric| {
            [Some(metric.name), metric.name.split('.').next()].contains(&Some(name.trim()))
        };
        METRICS.into_iter().find(is_named).ok_or_else(|| {
            let known = METRICS.map(|metric| format!("\n  {}", metric.name)).concat();
            format!("the simulator does not count {name}. It has:{known}")
        })
    }
}
