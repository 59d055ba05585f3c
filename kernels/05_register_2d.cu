// Register tiling in two dimensions.
//
// Problem: the previous rung reuses B from registers, but loads a value of A for every product.
// Idea:    a thread computes THREAD_M x THREAD_N elements of C. It loads fragments of a column of A
//          and a row of B, and accumulates their outer product: 16 loads for 64 multiply-adds.
// Next:    each load instruction moves only 4 bytes for a thread.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "tile.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 8;
constexpr int THREAD_M = 8, THREAD_N = 8;
constexpr int THREADS_Y = BLOCK_M / THREAD_M, THREADS_X = BLOCK_N / THREAD_N;
constexpr int THREADS = THREADS_Y * THREADS_X;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;

DECLARE_LAUNCH(register_2d, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    register_2d(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
                float beta, float* c, int ldc) {
    __shared__ float a_tile[BLOCK_M][BLOCK_K];
    __shared__ float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns rows y, y + THREADS_Y, ... and columns x, x + THREADS_X, ... Interleaving
    // keeps neighbouring threads on neighbouring addresses, in b_tile and in C.
    const int y = threadIdx.x / THREADS_X;
    const int x = threadIdx.x % THREADS_X;

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[THREAD_M][THREAD_N] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_tile<THREADS>(a_tile, a, lda, m, k, row0, k0);
        copy_tile<THREADS>(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are complete before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            float a_frag[THREAD_M], b_frag[THREAD_N];
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) a_frag[r] = a_tile[y + r * THREADS_Y][i];
#pragma unroll
            for (int s = 0; s < THREAD_N; ++s) b_frag[s] = b_tile[i][x + s * THREADS_X];
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) {
#pragma unroll
                for (int s = 0; s < THREAD_N; ++s) acc[r][s] += a_frag[r] * b_frag[s];
            }
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

#pragma unroll
    for (int r = 0; r < THREAD_M; ++r) {
        const int row = row0 + y + r * THREADS_Y;
        if (row >= m) return;
        float* c_row = &c[offset(row, 0, ldc)];
#pragma unroll
        for (int s = 0; s < THREAD_N; ++s) {
            const int col = col0 + x + s * THREADS_X;
            if (col < n) store_result(&c_row[col], alpha, acc[r][s], beta);
        }
    }
}
