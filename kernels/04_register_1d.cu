// Register tiling in one dimension.
//
// Problem: in the previous rung a thread uses each value that it loads from shared memory once.
// Idea:    a thread computes THREAD_M elements of one column of C. They all need the same value of
//          B, which is loaded once and kept in a register: 9 loads for 8 multiply-adds, not 16.
// Next:    the values of A are still used once each.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "tile.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 64, BLOCK_N = 64, BLOCK_K = 8;
constexpr int THREAD_M = 8;
constexpr int THREADS_Y = BLOCK_M / THREAD_M, THREADS_X = BLOCK_N;
constexpr int THREADS = THREADS_Y * THREADS_X;

DECLARE_LAUNCH(register_1d, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

extern "C" __global__ void __launch_bounds__(THREADS)
    register_1d(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
                float beta, float* c, int ldc) {
    __shared__ float a_tile[BLOCK_M][BLOCK_K];
    __shared__ float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns rows y, y + THREADS_Y, ... of column x.
    const int y = threadIdx.x / THREADS_X;
    const int x = threadIdx.x % THREADS_X;

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[THREAD_M] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_tile<THREADS>(a_tile, a, lda, m, k, row0, k0);
        copy_tile<THREADS>(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are complete before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            const float b_frag = b_tile[i][x];
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) acc[r] += a_tile[y + r * THREADS_Y][i] * b_frag;
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

#pragma unroll
    for (int r = 0; r < THREAD_M; ++r) {
        const int row = row0 + y + r * THREADS_Y;
        const int col = col0 + x;
        if (row < m && col < n) store_result(&c[offset(row, col, ldc)], alpha, acc[r], beta);
    }
}
