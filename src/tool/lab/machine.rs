//! What a result was measured on.

use std::env;

use serde::Serialize;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::device::GpuInfo;
use crate::types::Card;
use crate::{Error, cpu};

#[derive(Debug, Clone, Serialize)]
pub struct Machine {
    pub cpu: String,
    /// How many CPUs this process may use, which under Slurm can be fewer than the threads.
    pub cpus: usize,
    pub cpu_threads: usize,
    pub gpu: Option<GpuInfo>,
    /// Why there is no GPU, if one was looked for.
    pub no_gpu: Option<Error>,
    /// This variable can make cuBLAS use TF32 where f32 was asked for.
    pub nvidia_tf32_override: Option<String>,
}

impl Machine {
    /// The card to model: the known one that is most like this GPU or, with none, the H100. A MIG
    /// slice gets the peak rates of its own SMs, and the bandwidth of its own memory.
    pub fn card(&self) -> Card {
        let most_like = |gpu: &GpuInfo| {
            let is_same =
                |card: &Card| (card.sm, card.multiprocessors) == (gpu.sm, gpu.multiprocessors);
            Card::ALL.iter().copied().find(is_same).unwrap_or(Card::like(gpu.sm))
        };
        let whole = self.gpu.as_ref().map_or(Card::H100, most_like);
        let Some(slice) = self.mig_slice() else { return whole };
        let share = f64::from(slice.multiprocessors) / f64::from(whole.multiprocessors);
        Card {
            multiprocessors: slice.multiprocessors,
            f32_tflops: share * whole.f32_tflops,
            tensor_tflops: share * whole.tensor_tflops,
            l2_mb: share * whole.l2_mb,
            dram_gb_per_s: slice.dram_gb_per_s.unwrap_or(share * whole.dram_gb_per_s),
            ..whole
        }
    }

    /// The GPU, if it is a Multi-Instance GPU slice, such as `NVIDIA A100 80GB PCIe MIG 1g.10gb`.
    pub fn mig_slice(&self) -> Option<&GpuInfo> {
        self.gpu.as_ref().filter(|gpu| gpu.name.contains(" MIG "))
    }

    pub fn without_gpu() -> Self {
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let brand = system
            .iter()
            .flat_map(System::cpus)
            .next()
            .map(|cpu| cpu.brand().trim())
            .filter(|brand| !brand.is_empty());
        Self {
            cpu: brand.unwrap_or(env::consts::ARCH).to_owned(),
            cpus: cpu::granted_cpus(),
            cpu_threads: cpu::baseline_threads(),
            gpu: None,
            no_gpu: None,
            nvidia_tf32_override: env::var("NVIDIA_TF32_OVERRIDE").ok(),
        }
    }
}

#[test]
fn a_mig_slice_gets_its_share_of_each_peak() {
    let gpu = GpuInfo {
        name: "NVIDIA A100 80GB PCIe MIG 1g.10gb".into(),
        sm: 80,
        multiprocessors: 14,
        memory_bytes: 10 << 30,
        driver: None,
        driver_cuda: "12.3".into(),
        dram_gb_per_s: Some(242.0),
    };
    let card = Machine { gpu: Some(gpu), ..Machine::without_gpu() }.card();
    // 64 FP32 cores and 1024 tensor-core multiply-adds per cycle in each SM, at 1.41 GHz.
    let peak = |per_clock: f64| 14.0 * 2.0 * per_clock * 1.41e-3;
    assert!((card.f32_tflops / peak(64.0) - 1.0).abs() < 0.01, "{card:?}");
    assert!((card.tensor_tflops / peak(1024.0) - 1.0).abs() < 0.01, "{card:?}");
    assert_eq!((card.multiprocessors, card.dram_gb_per_s), (14, 242.0));
}
