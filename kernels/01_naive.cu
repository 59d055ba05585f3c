// One thread for each element of C.
//
// Problem: a CPU works through the m x n elements of C a few at a time.
// Idea:    no element depends on another, so each gets a thread of its own.
// Next:    the 32 threads of a warp walk along 32 different rows of A, so one load fetches 32
//          sectors of 32 bytes and uses 4 bytes of each.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "matrix.cuh"

constexpr int TILE = 32;
constexpr int THREADS = TILE * TILE;

DECLARE_LAUNCH(naive, .threads_x = TILE, .threads_y = TILE, .tile_rows = TILE, .tile_cols = TILE)

extern "C" __global__ void __launch_bounds__(THREADS)
    naive(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
          float beta, float* c, int ldc) {
    // A warp is 32 threads with consecutive threadIdx.x: here, a column of C.
    const int y = threadIdx.x;
    const int x = threadIdx.y;
    const int row = blockIdx.y * TILE + y;
    const int col = blockIdx.x * TILE + x;
    if (row >= m || col >= n) return;

    float acc = 0.0f;
    for (int i = 0; i < k; ++i) acc += a[offset(row, i, lda)] * b[offset(i, col, ldb)];

    store_result(&c[offset(row, col, ldc)], alpha, acc, beta);
}
