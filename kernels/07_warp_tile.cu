// Warp tiling.
//
// Problem: a thread of the previous rung makes 4 loads from shared memory for 64 multiply-adds, and
//          the part of C that a warp covers is an accident of how the threads are numbered.
// Idea:    put a third level between the block and the thread. A warp's tile of 64 x 64 gives each
//          thread 16 x 8, so 6 loads feed 128 multiply-adds. The gain is from size, not shape.
// Next:    while a block waits for its next tiles, it computes nothing.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "vector.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 8;
// A warp computes WARP_M x WARP_N, with its 32 threads arranged as THREADS_Y x THREADS_X.
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int THREADS_Y = 4, THREADS_X = 8;
constexpr int THREAD_M = WARP_M / THREADS_Y, THREAD_N = WARP_N / THREADS_X;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
// Leaves room in the register file for two more blocks, which compute while this one waits.
constexpr int BLOCKS_PER_SM = 3;

DECLARE_LAUNCH(warp_tile, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    warp_tile(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
              float beta, float* c, int ldc) {
    // Four columns of padding avoid bank conflicts between threads that store to different rows.
    __shared__ __align__(16) float a_tile[BLOCK_K][BLOCK_M + 4];
    __shared__ __align__(16) float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns runs of four rows from y, y + 4 * THREADS_Y, ... and the same for columns.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M + lane / THREADS_X * 4;
    const int x = warp % WARPS_X * WARP_N + lane % THREADS_X * 4;

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[THREAD_M][THREAD_N] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_transposed<THREADS>(a_tile, a, lda, m, k, row0, k0);
        copy_vectors<THREADS>(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are complete before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            float a_frag[THREAD_M], b_frag[THREAD_N];
#pragma unroll
            for (int r = 0; r < THREAD_M; r += 4) load4(&a_frag[r], &a_tile[i][y + r * THREADS_Y]);
#pragma unroll
            for (int s = 0; s < THREAD_N; s += 4) load4(&b_frag[s], &b_tile[i][x + s * THREADS_X]);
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
        const int row = row0 + y + r / 4 * 4 * THREADS_Y + r % 4;
        if (row >= m) return;
        float* c_row = &c[offset(row, 0, ldc)];
#pragma unroll
        for (int s = 0; s < THREAD_N; s += 4) {
            const int col = col0 + x + s * THREADS_X;
            if (col < n) store_result4(&c_row[col], n - col, alpha, &acc[r][s], beta);
        }
    }
}
