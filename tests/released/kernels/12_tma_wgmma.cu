// TMA and wgmma, on Hopper.
//
// Problem: an H100's tensor cores are faster than its threads can feed them, 16 bytes and one
//          fragment at a time.
// Idea:    leave both jobs to the hardware. One thread asks TMA for whole tiles, which arrive
//          swizzled and with zeros past the edges, and wgmma multiplies them where they lie.
// Next:    the whole block meets at every step, and each new block starts with an empty ring.
//
// Variants: sm_90a f16, sm_90a bf16

#include "fragments.cuh"
#include "launch.cuh"
#include "tile_order.cuh"
#include "wgmma.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = BOX_COLS;
constexpr int FRAGMENTS_N = BLOCK_N / 8;
constexpr int THREADS = BLOCK_M / WGMMA_M * WARPGROUP;
constexpr int BLOCKS_PER_SM = 1;
constexpr int GROUP_M = 16;
constexpr int STAGES = 4;

// The swizzle goes by address, and repeats every 1024 bytes. B's tile is several boxes wide.
struct alignas(1024) Stage {
    In a_tile[BLOCK_M][BOX_COLS];
    In b_tile[BLOCK_N / BOX_COLS][BLOCK_K][BOX_COLS];
};

struct Ring {
    Stage stages[STAGES];
    Mbarrier full[STAGES];
};

DECLARE_LAUNCH(tma_wgmma, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = sizeof(Ring), .a_box_rows = BLOCK_M,
               .b_box_rows = BLOCK_K)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tma_wgmma(int m, int n, int k, float alpha, const __grid_constant__ TensorMap a, int,
              const __grid_constant__ TensorMap b, int, float beta, float* c, int ldc) {
    extern __shared__ Ring shared[];
    Ring& ring = shared[0];

    const Tile tile = nth_tile<GROUP_M>(blockIdx.y * gridDim.x + blockIdx.x, gridDim.y, gridDim.x);
    const int row0 = tile.y * BLOCK_M;
    const int col0 = tile.x * BLOCK_N;
    const int warp = warp_number();
    const int steps = (k + BLOCK_K - 1) / BLOCK_K;
    // If the loop might not run, ptxas makes each wgmma wait for the one before.
    __builtin_assume(steps > 0);

    const auto start_copies = [&](int stage, int k0) {
        Stage& to = ring.stages[stage];
        ring.full[stage].arrive_and_expect(sizeof(Stage));
        copy_box(to.a_tile, a, row0, k0, ring.full[stage]);
#pragma unroll
        for (int box = 0; box < BLOCK_N / BOX_COLS; ++box)
            copy_box(to.b_tile[box], b, k0, col0 + box * BOX_COLS, ring.full[stage]);
    };

    if (warp == 0 && elect_one()) {
        for (Mbarrier& full : ring.full) full.initialize(1);
        fence_async_proxy();  // TMA finds the barriers set up.
        for (int step = 0; step < min(STAGES - 1, steps); ++step)
            start_copies(step, step * BLOCK_K);
    }
    __syncthreads();  // So do the other threads.

    // This warpgroup owns the WGMMA_M rows that start at y.
    const int y = warp / 4 * WGMMA_M;
    float sum[FRAGMENTS_N][4] = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        const int stage = step % STAGES;
        const Stage& from = ring.stages[stage];
        ring.full[stage].wait(step / STAGES % 2);

        hand_over(sum);
#pragma unroll
        for (int i = 0; i < BLOCK_K; i += WGMMA_K) {
            wgmma(sum, describe(&from.a_tile[y][i], sizeof(from.a_tile)),
                  describe(&from.b_tile[0][i][0], sizeof(from.b_tile[0])));
        }
        commit_products();

        // These products keep the tensor cores busy while the previous step's stage is refilled.
        wait_for_products<1>(sum);
        __syncthreads();  // No warpgroup still reads that stage.
        const int next = step + STAGES - 1;
        if (next < steps && warp == 0 && elect_one()) start_copies(next % STAGES, next * BLOCK_K);
    }
    wait_for_products<0>(sum);

    store_fragments(c, ldc, m, n, row0 + warp * 16, col0, alpha, sum, beta);
}
