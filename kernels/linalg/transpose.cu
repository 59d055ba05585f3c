// B = the transpose of A. Each tile passes through shared memory, so all accesses are coalesced.
//
// Variants: sm_70 f32, sm_70 f64

#include "../real.cuh"

constexpr int TILE = 32, THREADS_Y = 8;
constexpr int THREADS = TILE * THREADS_Y;

DECLARE_LAUNCH(transpose, .threads_x = TILE, .threads_y = THREADS_Y, .tile_rows = TILE,
               .tile_cols = TILE)

extern "C" __global__ void __launch_bounds__(THREADS)
    transpose(int rows, int cols, const Real* a, int lda, Real* b, int ldb) {
    // One column of padding avoids bank conflicts.
    __shared__ Real tile[TILE][TILE + 1];

    const int x = threadIdx.x, col0 = blockIdx.x * TILE;
    for (int row0 = blockIdx.y * TILE; row0 < rows; row0 += gridDim.y * TILE) {
        for (int y = threadIdx.y; y < TILE; y += THREADS_Y) {
            if (row0 + y < rows && col0 + x < cols) tile[y][x] = a[offset(row0 + y, col0 + x, lda)];
        }
        __syncthreads();  // The tile is complete.

        for (int y = threadIdx.y; y < TILE; y += THREADS_Y) {
            if (col0 + y < cols && row0 + x < rows) b[offset(col0 + y, row0 + x, ldb)] = tile[x][y];
        }
        __syncthreads();  // All reads are over before the next tile overwrites it.
    }
}
