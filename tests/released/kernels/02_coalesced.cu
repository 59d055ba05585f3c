// Coalesced loads.
//
// Problem: in the previous rung the threads of a warp read addresses that lie a whole row apart.
// Idea:    swap x and y. A warp now shares one element of A and reads 32 neighbours in B, so a step
//          touches 5 sectors where it touched 33.
// Next:    each multiply-add still waits for two loads from global memory.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "matrix.cuh"

constexpr int TILE = 32;
constexpr int THREADS = TILE * TILE;

DECLARE_LAUNCH(coalesced, .threads_x = TILE, .threads_y = TILE, .tile_rows = TILE,
               .tile_cols = TILE)

extern "C" __global__ void __launch_bounds__(THREADS)
    coalesced(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
              float beta, float* c, int ldc) {
    // A warp is 32 threads with consecutive threadIdx.x: here, a row of C.
    const int y = threadIdx.y;
    const int x = threadIdx.x;
    const int row = blockIdx.y * TILE + y;
    const int col = blockIdx.x * TILE + x;
    if (row >= m || col >= n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[offset(row, i, lda)] * b[offset(i, col, ldb)];

    store_result(&c[offset(row, col, ldc)], alpha, sum, beta);
}
