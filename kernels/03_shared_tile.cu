// Shared-memory tiling.
//
// Problem: in the previous rung each thread fetches its own row of A and column of B from global
//          memory, and the 32 warps of a block all fetch the same columns.
// Idea:    walk along k in steps of TILE. At each step the block fetches one square of A and one of
//          B into shared memory, an element a thread, and each element then serves TILE threads.
// Next:    every multiply-add still takes two loads, now from shared memory.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "matrix.cuh"

constexpr int TILE = 32;
constexpr int THREADS = TILE * TILE;

DECLARE_LAUNCH(shared_tile, .threads_x = TILE, .threads_y = TILE, .tile_rows = TILE,
               .tile_cols = TILE)

extern "C" __global__ void __launch_bounds__(THREADS)
    shared_tile(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
                float beta, float* c, int ldc) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];

    // A warp is 32 threads with consecutive threadIdx.x: here, a row of C.
    const int y = threadIdx.y;
    const int x = threadIdx.x;
    const int row = blockIdx.y * TILE + y;
    const int col = blockIdx.x * TILE + x;

    float acc = 0.0f;
    for (int k0 = 0; k0 < k; k0 += TILE) {
        // A thread past the edge of C must stay: the others need the elements that it copies.
        a_tile[y][x] = load_or_zero(a, lda, m, k, row, k0 + x);
        b_tile[y][x] = load_or_zero(b, ldb, k, n, k0 + y, col);
        __syncthreads();  // The tiles are complete before anyone reads them.

        for (int i = 0; i < TILE; ++i) acc += a_tile[y][i] * b_tile[i][x];
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

    if (row < m && col < n) store_result(&c[offset(row, col, ldc)], alpha, acc, beta);
}
