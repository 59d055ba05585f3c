// Specialised warps in a persistent block.
//
// Problem: in the previous rung the warpgroups wait for each other at every step, and nothing is
//          being copied while a block stores its sums and the next one starts.
// Idea:    one warp only copies, and the others only multiply; they meet through the ring alone.
//          A block stays on its multiprocessor and takes tile after tile, so the copier is already
//          filling the ring for the next while the sums of this one are stored.
// Next:    neighbouring blocks fetch the same tiles from L2. A cluster could fetch them once.
//
// Variants: sm_90a f16, sm_90a bf16
// Tile medium: BLOCK_N=128 STAGES=6
// Tile small: BLOCK_M=64 BLOCK_N=128 STAGES=8
// Sweep: STAGES=3
// Sweep: GROUP_M=8
// Sweep: GROUP_M=32
// Sweep: BLOCK_M=256 BLOCK_N=128

#include "fragments.cuh"
#include "launch.cuh"
#include "slices.cuh"
#include "tile_order.cuh"
#include "wgmma.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = BOX_COLS;
constexpr int FRAGMENTS_N = BLOCK_N / 8;
constexpr int MULTIPLIERS = BLOCK_M / WGMMA_M * WARPGROUP / 32;
constexpr int THREADS = (MULTIPLIERS + 1) * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int GROUP_M = 16;
constexpr int STAGES = 4;

// The swizzle goes by address, and repeats every 1024 bytes. B's tile is several boxes wide.
struct alignas(1024) Stage {
    In a_tile[BLOCK_M][BOX_COLS];
    In b_tile[BLOCK_N / BOX_COLS][BLOCK_K][BOX_COLS];
};

// Each stage is handed back and forth: TMA says when it is full, the multipliers when it is empty.
struct Ring {
    Stage stages[STAGES];
    Mbarrier full[STAGES], empty[STAGES];
};

// A warp's place in the ring. It carries over from one tile to the next.
struct Cursor {
    int stage = 0, phase = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }
};

DECLARE_LAUNCH(persistent, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = sizeof(Ring), .slice_unit = BLOCK_K,
               .a_box_rows = BLOCK_M, .b_box_rows = BLOCK_K, .persistent = true)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    persistent(int m, int n, int k, float alpha, const __grid_constant__ TensorMap a, int,
               const __grid_constant__ TensorMap b, int, float beta, float* c, int ldc) {
    extern __shared__ Ring shared[];
    Ring& ring = shared[0];

    const int tiles_y = (m + BLOCK_M - 1) / BLOCK_M, tiles_x = (n + BLOCK_N - 1) / BLOCK_N;
    const int warp = warp_number();
    const Slice slice = my_slice<BLOCK_K>(k);
    const int steps = slice.steps;
    // If the loop might not run, ptxas makes each wgmma wait for the one before.
    __builtin_assume(steps > 0);

    if (warp == MULTIPLIERS && elect_one()) {
        for (Mbarrier& full : ring.full) full.initialize(1);
        for (Mbarrier& empty : ring.empty) empty.initialize(MULTIPLIERS);
        fence_async_proxy();  // TMA finds the barriers set up.
    }
    __syncthreads();  // So do the other threads.

    Cursor at;
    if (warp == MULTIPLIERS) {
        if (!elect_one()) return;
        for (int number = blockIdx.x; number < tiles_y * tiles_x; number += gridDim.x) {
            const Tile tile = nth_tile<GROUP_M>(number, tiles_y, tiles_x);
            const int row0 = tile.y * BLOCK_M;
            const int col0 = tile.x * BLOCK_N;
#pragma unroll 1
            for (int step = 0; step < steps; ++step, at.advance()) {
                // The multipliers are done with what the last lap put here. The first lap is free.
                ring.empty[at.stage].wait(at.phase ^ 1);

                const int k0 = (slice.first_step + step) * BLOCK_K;
                Stage& to = ring.stages[at.stage];
                ring.full[at.stage].arrive_and_expect(sizeof(Stage));
                copy_box(to.a_tile, a, row0, k0, ring.full[at.stage]);
#pragma unroll
                for (int box = 0; box < BLOCK_N / BOX_COLS; ++box)
                    copy_box(to.b_tile[box], b, k0, col0 + box * BOX_COLS, ring.full[at.stage]);
            }
        }
        return;
    }

    // This warpgroup owns the WGMMA_M rows that start at y.
    const int y = warp / 4 * WGMMA_M;
    for (int number = blockIdx.x; number < tiles_y * tiles_x; number += gridDim.x) {
        float sum[FRAGMENTS_N][4] = {};
        int previous_stage = 0;
#pragma unroll 1
        for (int step = 0; step < steps; ++step, at.advance()) {
            const Stage& from = ring.stages[at.stage];
            ring.full[at.stage].wait(at.phase);

            hand_over(sum);
#pragma unroll
            for (int i = 0; i < BLOCK_K; i += WGMMA_K) {
                wgmma(sum, describe(&from.a_tile[y][i], sizeof(from.a_tile)),
                      describe(&from.b_tile[0][i][0], sizeof(from.b_tile[0])));
            }
            commit_products();

            // These products keep the tensor cores busy while the previous stage is handed back.
            wait_for_products<1>(sum);
            if (step > 0 && elect_one()) ring.empty[previous_stage].arrive();
            previous_stage = at.stage;
        }
        wait_for_products<0>(sum);
        if (elect_one()) ring.empty[previous_stage].arrive();

        const Tile tile = nth_tile<GROUP_M>(number, tiles_y, tiles_x);
        store_fragments(my_result(c, m, ldc), ldc, m, n, tile.y * BLOCK_M + warp * 16,
                        tile.x * BLOCK_N, alpha, sum, beta);
    }
}
