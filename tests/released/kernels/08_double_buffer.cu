// Double buffering.
//
// Problem: the previous rung asks for data only when it needs it, and then waits: hundreds of
//          clocks for a tile, and tens for each row of values.
// Idea:    keep two of everything. The next tiles arrive while these are used, and the next values
//          while these are multiplied. One barrier a step is now enough.
// Next:    nine in ten instructions are multiply-adds, so only a larger instruction can help.
//
// Variants: sm_70 f32, sm_80 f32
// Tile small: BLOCK_M=64 WARP_M=32 BLOCKS_PER_SM=3
// Sweep: BLOCK_K=16
// Sweep: BLOCK_N=256 BLOCKS_PER_SM=1
// Sweep: BLOCK_M=256 BLOCKS_PER_SM=1
// Sweep: WARP_M=32

#include "copy.cuh"
#include "launch.cuh"
#include "slices.cuh"
#include "vector.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 8;
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int LANES_Y = 4, LANES_X = 8;
constexpr int THREAD_M = WARP_M / LANES_Y, THREAD_N = WARP_N / LANES_X;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;

using AShare = Share<float, THREADS, BLOCK_M, BLOCK_K>;
using BShare = Share<float, THREADS, BLOCK_K, BLOCK_N>;

DECLARE_LAUNCH(double_buffer, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .slice_unit = BLOCK_K)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    double_buffer(int m, int n, int k, float alpha, const float* a, int lda, const float* b,
                  int ldb, float beta, float* c, int ldc) {
    // Without the 4 spare columns, threads that store to different rows would meet in one bank.
    __shared__ __align__(16) float a_tile[2][BLOCK_K][BLOCK_M + 4];
    __shared__ __align__(16) float b_tile[2][BLOCK_K][BLOCK_N];

    narrow_to_slice<BLOCK_K>(m, k, a, b, ldb, c, ldc);
    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns runs of four rows from y, y + 4 * LANES_Y, ... and the same for columns.
    // Lanes zigzag over two rows at a time: when near neighbours load the same 16 bytes, shared
    // memory serves a warp in two passes and not four.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M + (lane / 16 * 2 + lane % 2) * 4;
    const int x = warp % WARPS_X * WARP_N + lane / 2 % LANES_X * 4;

    // Only the last step along k can be ragged. Walking backwards gets it done before the loop.
    // Nor does the loop test for the edges of C: past them it takes the last row or vector again,
    // which feeds only sums that are never stored.
    int k0 = (k - 1) / BLOCK_K * BLOCK_K;
    const float *a_from[AShare::COUNT], *b_from[BShare::COUNT];
#pragma unroll
    for (int v = 0; v < AShare::COUNT; ++v)
        a_from[v] = &a[offset(min(row0 + AShare::y(v), m - 1), k0 + AShare::x(), lda)];
#pragma unroll
    for (int v = 0; v < BShare::COUNT; ++v)
        b_from[v] = &b[offset(k0 + BShare::y(v), min(col0 + BShare::x(), (n - 1) / 4 * 4), ldb)];

    // A is transposed on its way, so it always goes through registers.
    float4 a_held[AShare::COUNT];
    Copy b_copies[BShare::COUNT];
    const auto start_copies = [&](int stage) {
#pragma unroll
        for (int v = 0; v < AShare::COUNT; ++v) {
            a_from[v] -= BLOCK_K;
            a_held[v] = *reinterpret_cast<const float4*>(a_from[v]);
        }
#pragma unroll
        for (int v = 0; v < BShare::COUNT; ++v) {
            b_from[v] -= offset(BLOCK_K, 0, ldb);
            b_copies[v].start(&b_tile[stage][BShare::y(v)][BShare::x()], b_from[v]);
        }
        commit_copies();
    };
    const auto finish_copies = [&](int stage) {
#pragma unroll
        for (int v = 0; v < AShare::COUNT; ++v)
            store4_transposed(a_tile[stage], AShare::y(v), AShare::x(), a_held[v]);
#pragma unroll
        for (int v = 0; v < BShare::COUNT; ++v)
            b_copies[v].finish(&b_tile[stage][BShare::y(v)][BShare::x()]);
        wait_for_copies<0>();
    };

    float a_values[2][THREAD_M], b_values[2][THREAD_N];
    const auto load_values = [&](int stage, int i) {
#pragma unroll
        for (int r = 0; r < THREAD_M; r += 4)
            load4(&a_values[i % 2][r], &a_tile[stage][i][y + r * LANES_Y]);
#pragma unroll
        for (int s = 0; s < THREAD_N; s += 4)
            load4(&b_values[i % 2][s], &b_tile[stage][i][x + s * LANES_X]);
    };

    int stage = 0;
    copy_transposed<THREADS>(a_tile[stage], a, lda, m, k, row0, k0);
    copy_tile<THREADS>(b_tile[stage], b, ldb, k, n, k0, col0);
    __syncthreads();  // The first tiles are whole before anyone reads them.
    load_values(stage, 0);

    // An array stays in registers only if every index is a constant, hence the unrolled loops.
    float sum[THREAD_M][THREAD_N] = {};
    for (; k0 >= 0; k0 -= BLOCK_K) {
        // Here the tiles in `stage` are whole, their first values are loaded, and the other stage
        // is free.
        if (k0 > 0) start_copies(stage ^ 1);

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            if (i == BLOCK_K - 1) {
                stage ^= 1;
                if (k0 > 0) finish_copies(stage);
                __syncthreads();  // The new tiles are whole, and all reads of the old are over.
            }
            load_values(stage, (i + 1) % BLOCK_K);
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) {
#pragma unroll
                for (int s = 0; s < THREAD_N; ++s)
                    sum[r][s] += a_values[i % 2][r] * b_values[i % 2][s];
            }
        }
    }

#pragma unroll
    for (int r = 0; r < THREAD_M; ++r) {
        const int row = row0 + y + r / 4 * 4 * LANES_Y + r % 4;
        if (row >= m) return;
        float* c_row = &c[offset(row, 0, ldc)];
#pragma unroll
        for (int s = 0; s < THREAD_N; s += 4) {
            const int col = col0 + x + s * LANES_X;
            if (col < n) store_result4(&c_row[col], n - col, alpha, &sum[r][s], beta);
        }
    }
}
