// A multi-stage pipeline, with blocks ordered for L2.
//
// Problem: tensor cores use up a pair of tiles in less time than it takes to fetch the next, so
//          even two buffers would leave them waiting.
// Idea:    keep a ring of STAGES buffers, with copies to all but one in flight. And let blocks that
//          run together work on neighbouring tiles, so that most of those copies hit in L2.
// Next:    threads still work out every address, and carry every fragment through registers.
//
// Variants: sm_75 f16, sm_80 f16, sm_80 bf16
// Tile small: BLOCK_N=64 WARP_M=32 BLOCKS_PER_SM=2
// Sweep: MAX_STAGES=3
// Sweep: BLOCK_K=64 MAX_STAGES=3
// Sweep: BLOCK_N=128 MAX_STAGES=3 BLOCKS_PER_SM=2
// Sweep: BLOCK_M=256 BLOCK_N=128
// Sweep: GROUP_M=8

#include "fragments.cuh"
#include "launch.cuh"
#include "mma.cuh"
#include "slices.cuh"
#include "swizzle.cuh"
#include "tile_order.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = 32;
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int GROUP_M = 16;
// The T4 copies through registers, and has enough of them for only one stage in flight.
constexpr int MAX_STAGES = 4;
constexpr int STAGES = COPIES_BYPASS_REGISTERS ? MAX_STAGES : 2;
constexpr int DEPTH = BLOCK_K / MMA_K;
static_assert(DEPTH % 2 == 0, "each step begins with the same one of the two sets of values");

using AShare = Share<In, THREADS, BLOCK_M, BLOCK_K>;
using BShare = Share<In, THREADS, BLOCK_K, BLOCK_N>;

struct Stage {
    In a_tile[BLOCK_M][BLOCK_K];
    In b_tile[BLOCK_K][BLOCK_N];
};

DECLARE_LAUNCH(multistage, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = STAGES * sizeof(Stage),
               .slice_unit = BLOCK_K)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    multistage(int m, int n, int k, float alpha, const In* a, int lda, const In* b, int ldb,
               float beta, float* c, int ldc) {
    // Past 48 KB, shared memory must be dynamic.
    extern __shared__ __align__(128) Stage ring[];

    narrow_to_slice<BLOCK_K>(m, k, a, b, ldb, c, ldc);
    const Tile tile = nth_tile<GROUP_M>(blockIdx.y * gridDim.x + blockIdx.x, gridDim.y, gridDim.x);
    const int row0 = tile.y * BLOCK_M;
    const int col0 = tile.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // The vector that this lane points `ldmatrix` to, within a 16 x 16 square.
    const int lane_y = lane % 16, lane_x = lane / 16 * 8;

    // As in 08_double_buffer.cu, walk backwards along k, and repeat the last row or vector past the
    // edges of C. The loop then has nothing ragged to test for.
    int k0 = (k - 1) / BLOCK_K * BLOCK_K;
    const In *a_from[AShare::COUNT], *b_from[BShare::COUNT];
#pragma unroll
    for (int v = 0; v < AShare::COUNT; ++v)
        a_from[v] = &a[offset(min(row0 + AShare::y(v), m - 1), k0 + AShare::x(), lda)];
#pragma unroll
    for (int v = 0; v < BShare::COUNT; ++v)
        b_from[v] = &b[offset(k0 + BShare::y(v), min(col0 + BShare::x(), (n - 1) / 8 * 8), ldb)];

    Copy a_copies[AShare::COUNT], b_copies[BShare::COUNT];
    const auto start_copies = [&](Stage& to) {
#pragma unroll
        for (int v = 0; v < AShare::COUNT; ++v) {
            a_from[v] -= BLOCK_K;
            a_copies[v].start(swizzled(to.a_tile, AShare::y(v), AShare::x()), a_from[v]);
        }
#pragma unroll
        for (int v = 0; v < BShare::COUNT; ++v) {
            b_from[v] -= offset(BLOCK_K, 0, ldb);
            b_copies[v].start(swizzled(to.b_tile, BShare::y(v), BShare::x()), b_from[v]);
        }
    };
    const auto finish_copies = [&](Stage& to) {
#pragma unroll
        for (int v = 0; v < AShare::COUNT; ++v)
            a_copies[v].finish(swizzled(to.a_tile, AShare::y(v), AShare::x()));
#pragma unroll
        for (int v = 0; v < BShare::COUNT; ++v)
            b_copies[v].finish(swizzled(to.b_tile, BShare::y(v), BShare::x()));
    };

    unsigned a_values[2][FRAGMENTS_M][4], b_values[2][FRAGMENTS_N][2];
    const auto load_values = [&](Stage& from, int i) {
#pragma unroll
        for (int r = 0; r < FRAGMENTS_M; ++r) {
            load_a(a_values[i % 2][r],
                   swizzled(from.a_tile, y + r * MMA_M + lane_y, i * MMA_K + lane_x));
        }
#pragma unroll
        for (int s = 0; s < FRAGMENTS_N; s += 2) {
            load_b(b_values[i % 2][s], b_values[i % 2][s + 1],
                   swizzled(from.b_tile, i * MMA_K + lane_y, x + s * MMA_N + lane_x));
        }
    };

    int stage = 0, free_stage = STAGES - 1;
#pragma unroll
    for (int ahead = 1; ahead < STAGES - 1; ++ahead) {
        if (k0 >= ahead * BLOCK_K) start_copies(ring[ahead]);
        commit_copies();
    }
    copy_tile<THREADS>(ring[stage].a_tile, a, lda, m, k, row0, k0);
    copy_tile<THREADS>(ring[stage].b_tile, b, ldb, k, n, k0, col0);
    __syncthreads();  // The first tiles are whole before anyone reads them.
    load_values(ring[stage], 0);

    float sum[FRAGMENTS_M][FRAGMENTS_N][4] = {};
    for (; k0 >= 0; k0 -= BLOCK_K) {
        // Here the tiles in `stage` are whole, their first values are loaded, and a group of copies
        // is on its way to each other stage but the free one. Near the end the groups are empty.
        const bool more = k0 >= (STAGES - 1) * BLOCK_K;
#pragma unroll
        for (int i = 0; i < DEPTH; ++i) {
            if (i == DEPTH - 1) {
                if (more) finish_copies(ring[free_stage]);
                wait_for_copies<STAGES - 2>();
                __syncthreads();  // The next tiles are whole, and all reads of these are over.
                free_stage = stage;
                stage = stage + 1 < STAGES ? stage + 1 : 0;
            }
            load_values(ring[stage], (i + 1) % DEPTH);
            if (i == 0) {
                if (more) start_copies(ring[free_stage]);
                commit_copies();
            }
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s)
                    mma(sum[r][s], a_values[i % 2][r], b_values[i % 2][s]);
            }
        }
    }

#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r)
        store_fragments(c, ldc, m, n, row0 + y + r * MMA_M, col0 + x, alpha, sum[r], beta);
}
