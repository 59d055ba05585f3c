//! A ceiling on a kernel's speed, from its simulated counts and a card's published rates. Nothing
//! is fitted to any kernel. docs/explain.md gives the assumptions.

use serde::Serialize;

use crate::sim::{Counters, SECTOR_BYTES};
use crate::types::{Card, Launch};

const WARP_SIZE: u64 = 32;
const WAVEFRONT_BYTES: u64 = 128;

/// The time that one resource would need if everything else were free.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Limit {
    pub resource: &'static str,
    pub ms: f64,
}

/// `dram_bytes` is what must cross to and from memory even with a perfect cache.
pub fn limits(card: &Card, counters: &Counters, dram_bytes: u64) -> [Limit; 4] {
    let f32_rate = card.f32_tflops * 1e12;
    // Summed over all SMs, at the clock rate that the f32 peak assumes.
    let cycles_per_second = f32_rate / f64::from(2 * card.f32_lanes);
    let c = counters;

    let arithmetic = [
        c.f32_flops as f64 / f32_rate,
        c.f64_flops as f64 / (f32_rate * card.f64_share),
        c.f16_equivalent_flops() / (card.tensor_tflops * 1e12)
            + c.f64_tensor_flops as f64 / (card.f64_mma_tflops() * 1e12),
    ];
    let requests = c.global_load_requests
        + c.global_store_requests
        + c.merged_shared_load_requests
        + c.shared_store_requests
        + c.atomic_requests;
    let l1_bytes = (c.global_load_sectors + c.global_store_sectors) as f64 * SECTOR_BYTES as f64
        + (c.merged_shared_load_wavefronts + c.shared_store_wavefronts) as f64
            * WAVEFRONT_BYTES as f64;
    [
        ("multiply-adds", arithmetic.into_iter().fold(0.0, f64::max)),
        (
            "load/store issue",
            requests as f64 * WARP_SIZE as f64
                / f64::from(card.load_store_lanes)
                / cycles_per_second,
        ),
        ("L1 and shared memory", l1_bytes / f64::from(card.l1_bytes_per_cycle) / cycles_per_second),
        ("DRAM", dram_bytes as f64 / (card.dram_gb_per_s * 1e9)),
    ]
    .map(|(resource, seconds)| Limit { resource, ms: 1e3 * seconds })
}

/// How many of the kernel's blocks and warps can be resident on one SM at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Occupancy {
    pub blocks_per_sm: u64,
    pub warps_per_sm: u64,
    pub max_warps_per_sm: u64,
    pub limited_by: &'static str,
}

/// By the rules of the toolkit's `cuda_occupancy.h`.
pub fn occupancy(card: &Card, launch: Launch, registers: u32, shared_bytes: u64) -> Occupancy {
    let warps = launch.block.volume().div_ceil(WARP_SIZE);
    // Since sm_80 the driver keeps a kilobyte of each block's shared memory for itself.
    let (reserved, granularity) = if card.sm >= 80 { (1024, 128) } else { (0, 256) };
    let shared = (shared_bytes + reserved).next_multiple_of(granularity);
    let bounds = [
        ("threads", card.max_warps / warps),
        ("the number of blocks", card.max_blocks),
        ("registers", Card::warps_with_registers(registers) / warps),
        ("shared memory", (1024 * card.shared_kb).checked_div(shared).unwrap_or(u64::MAX)),
    ];
    let (limited_by, blocks_per_sm) =
        bounds.into_iter().min_by_key(|&(_, blocks)| blocks).expect("there are four");
    Occupancy {
        blocks_per_sm,
        warps_per_sm: blocks_per_sm * warps,
        max_warps_per_sm: card.max_warps,
        limited_by,
    }
}
