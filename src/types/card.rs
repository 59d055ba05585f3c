//! The GPUs that gemmlab knows: their limits and peak rates. docs/explain.md gives the source of each figure.

pub const WARP_SIZE: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Card {
    pub name: &'static str,
    /// Compute capability: 80 for 8.0.
    pub sm: u32,
    pub multiprocessors: u32,
    pub f32_tflops: f64,
    pub f64_share: f64,
    /// The tensor cores' f64 rate, over the f32 peak. `None` if NVIDIA publishes none for the card.
    pub f64_tensor_share: Option<f64>,
    pub tensor_tflops: f64,
    pub dram_gb_per_s: f64,
    pub l2_mb: f64,
    /// The share of the f32 peak, and of the tensor peak, that cuBLAS sustains. They show how far
    /// the power limit lowers the clock.
    pub cublas_shares: [f64; 2],
    /// GeForce cards run above their boost clock, and `mma` twice as fast with an f16 accumulator.
    pub is_geforce: bool,
    /// With the opt-in. Without it the limit is 48 KB on every card.
    pub shared_kb_per_block: u64,

    // The remaining fields are per SM.
    pub shared_kb: u64,
    pub max_warps: u64,
    pub max_blocks: u64,
    pub f32_lanes: u32,
    pub load_store_lanes: u32,
    pub l1_bytes_per_cycle: u32,
}

impl Card {
    pub const V100: Self = Self {
        name: "V100",
        sm: 70,
        multiprocessors: 80,
        f32_tflops: 15.7,
        f64_share: 1.0 / 2.0,
        f64_tensor_share: None,
        tensor_tflops: 125.0,
        dram_gb_per_s: 900.0,
        l2_mb: 6.0,
        cublas_shares: [0.91, 0.71],
        is_geforce: false,
        shared_kb_per_block: 96,
        shared_kb: 96,
        max_warps: 64,
        max_blocks: 32,
        f32_lanes: 64,
        load_store_lanes: 32,
        l1_bytes_per_cycle: 128,
    };
    pub const T4: Self = Self {
        name: "T4",
        sm: 75,
        multiprocessors: 40,
        f32_tflops: 8.1,
        f64_share: 1.0 / 32.0,
        f64_tensor_share: None,
        tensor_tflops: 65.0,
        dram_gb_per_s: 320.0,
        l2_mb: 4.0,
        cublas_shares: [0.53, 0.65],
        is_geforce: false,
        shared_kb_per_block: 64,
        shared_kb: 64,
        max_warps: 32,
        max_blocks: 16,
        f32_lanes: 64,
        load_store_lanes: 16,
        l1_bytes_per_cycle: 64,
    };
    pub const A100: Self = Self {
        name: "A100",
        sm: 80,
        multiprocessors: 108,
        f32_tflops: 19.5,
        f64_share: 1.0 / 2.0,
        f64_tensor_share: Some(1.0),
        tensor_tflops: 312.0,
        dram_gb_per_s: 1555.0,
        l2_mb: 40.0,
        cublas_shares: [0.95, 0.81],
        is_geforce: false,
        shared_kb_per_block: 163,
        shared_kb: 164,
        max_warps: 64,
        max_blocks: 32,
        f32_lanes: 64,
        load_store_lanes: 32,
        l1_bytes_per_cycle: 128,
    };
    pub const A6000: Self = Self {
        name: "A6000",
        sm: 86,
        multiprocessors: 84,
        f32_tflops: 38.7,
        f64_share: 1.0 / 64.0,
        f64_tensor_share: None,
        tensor_tflops: 154.8,
        dram_gb_per_s: 768.0,
        l2_mb: 6.0,
        cublas_shares: [0.62, 0.78],
        is_geforce: false,
        shared_kb_per_block: 99,
        shared_kb: 100,
        max_warps: 48,
        max_blocks: 16,
        f32_lanes: 128,
        load_store_lanes: 16,
        l1_bytes_per_cycle: 128,
    };
    pub const L4: Self = Self {
        name: "L4",
        sm: 89,
        multiprocessors: 58,
        f32_tflops: 30.3,
        f64_share: 1.0 / 64.0,
        f64_tensor_share: None,
        tensor_tflops: 121.0,
        dram_gb_per_s: 300.0,
        l2_mb: 48.0,
        cublas_shares: [0.41, 0.45],
        is_geforce: false,
        shared_kb_per_block: 99,
        shared_kb: 100,
        max_warps: 48,
        max_blocks: 24,
        f32_lanes: 128,
        load_store_lanes: 16,
        l1_bytes_per_cycle: 128,
    };
    pub const H100: Self = Self {
        name: "H100",
        sm: 90,
        multiprocessors: 132,
        f32_tflops: 66.9,
        f64_share: 1.0 / 2.0,
        f64_tensor_share: Some(1.0),
        tensor_tflops: 989.0,
        dram_gb_per_s: 3350.0,
        l2_mb: 50.0,
        cublas_shares: [0.78, 0.77],
        is_geforce: false,
        shared_kb_per_block: 227,
        shared_kb: 228,
        max_warps: 64,
        max_blocks: 32,
        f32_lanes: 128,
        load_store_lanes: 32,
        l1_bytes_per_cycle: 128,
    };
    pub const B200: Self = Self {
        name: "B200",
        sm: 100,
        multiprocessors: 148,
        f32_tflops: 75.0,
        f64_tensor_share: Some(1.0 / 2.0),
        tensor_tflops: 2250.0,
        dram_gb_per_s: 7700.0,
        l2_mb: 126.0,
        cublas_shares: [0.88, 0.72],
        ..Self::H100
    };
    /// Its SM has the same limits as the L4's, unlike those of the H100 and B200.
    pub const RTX5090: Self = Self {
        name: "RTX5090",
        sm: 120,
        multiprocessors: 170,
        f32_tflops: 104.8,
        tensor_tflops: 209.5,
        dram_gb_per_s: 1792.0,
        l2_mb: 96.0,
        cublas_shares: [0.65, 1.10],
        is_geforce: true,
        ..Self::L4
    };
    pub const RTX2080SUPER: Self = Self {
        name: "RTX2080SUPER",
        multiprocessors: 48,
        f32_tflops: 11.15,
        tensor_tflops: 44.6,
        dram_gb_per_s: 496.0,
        l2_mb: 4.0,
        cublas_shares: [0.95, 0.97],
        is_geforce: true,
        ..Self::T4
    };
    pub const RTX2080TI: Self = Self {
        name: "RTX2080TI",
        multiprocessors: 68,
        f32_tflops: 14.2,
        tensor_tflops: 56.9,
        dram_gb_per_s: 616.0,
        l2_mb: 5.5,
        cublas_shares: [0.92, 0.97],
        is_geforce: true,
        ..Self::T4
    };
    pub const RTX3070: Self = Self {
        name: "RTX3070",
        multiprocessors: 46,
        f32_tflops: 20.3,
        tensor_tflops: 40.6,
        dram_gb_per_s: 448.0,
        l2_mb: 4.0,
        cublas_shares: [0.69, 1.07],
        is_geforce: true,
        ..Self::A6000
    };
    pub const RTX3090: Self = Self {
        name: "RTX3090",
        multiprocessors: 82,
        f32_tflops: 35.6,
        tensor_tflops: 71.0,
        dram_gb_per_s: 936.0,
        l2_mb: 6.0,
        cublas_shares: [0.69, 1.07],
        is_geforce: true,
        ..Self::A6000
    };
    pub const RTX4070TISUPER: Self = Self {
        name: "RTX4070TISUPER",
        multiprocessors: 66,
        f32_tflops: 44.1,
        tensor_tflops: 88.2,
        dram_gb_per_s: 672.0,
        l2_mb: 48.0,
        cublas_shares: [0.70, 1.06],
        is_geforce: true,
        ..Self::L4
    };
    pub const RTX4090: Self = Self {
        name: "RTX4090",
        multiprocessors: 128,
        f32_tflops: 82.6,
        tensor_tflops: 165.2,
        dram_gb_per_s: 1008.0,
        l2_mb: 72.0,
        cublas_shares: [0.66, 1.02],
        is_geforce: true,
        ..Self::L4
    };
    /// In order of compute capability. The last of each is the one that others are taken to be like.
    pub const ALL: &[Self] = &[
        Self::V100,
        Self::RTX2080SUPER,
        Self::RTX2080TI,
        Self::T4,
        Self::A100,
        Self::RTX3070,
        Self::RTX3090,
        Self::A6000,
        Self::RTX4070TISUPER,
        Self::RTX4090,
        Self::L4,
        Self::H100,
        Self::B200,
        Self::RTX5090,
    ];

    pub const REGISTERS_PER_SM: u64 = 65_536;

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|card| card.name.eq_ignore_ascii_case(name))
    }

    /// The known card that one of this compute capability is most like.
    pub fn like(sm: u32) -> Self {
        Self::ALL.iter().copied().rfind(|card| card.sm <= sm).unwrap_or(Self::V100)
    }

    /// `cublas_shares`, without those that are borrowed from a sibling card.
    pub fn published_cublas_shares(&self) -> [Option<f64>; 2] {
        let [of_f32, of_tensor] = self.cublas_shares.map(Some);
        match *self {
            Self::RTX2080TI | Self::RTX3070 | Self::RTX4070TISUPER => [None, None],
            Self::V100 | Self::RTX2080SUPER => [of_f32, None],
            _ => [of_f32, of_tensor],
        }
    }

    /// The clock that the peak rates assume.
    pub fn boost_mhz(&self) -> f64 {
        self.f32_tflops * 1e6 / f64::from(2 * self.f32_lanes * self.multiprocessors)
    }

    /// The peak of `mma` in f64. With no published rate, it is taken to be that of the FP64 cores.
    pub fn f64_mma_tflops(&self) -> f64 {
        self.f32_tflops * self.f64_tensor_share.unwrap_or(self.f64_share)
    }

    /// How many warps fit in an SM's register file. Each of its four partitions has its own
    /// registers, and allocates them in units of 8 per thread.
    pub fn warps_with_registers(per_thread: u32) -> u64 {
        let per_warp = u64::from(per_thread.max(1)).next_multiple_of(8) * WARP_SIZE as u64;
        Self::REGISTERS_PER_SM / 4 / per_warp * 4
    }
}
