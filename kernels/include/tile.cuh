// The copy from global to shared memory that 03_shared_tile.cu introduces, for tiles of any size.
#pragma once

#include "matrix.cuh"

// Fills `tile` from the part of `matrix` that starts at (row0, col0). The whole block calls this.
// Neighbouring threads take neighbouring columns, so the loads are coalesced.
template <int THREADS, int ROWS, int COLS>
__device__ inline void copy_tile(float (&tile)[ROWS][COLS], const float* matrix, int ld, int rows,
                                 int cols, int row0, int col0) {
    static_assert(ROWS * COLS % THREADS == 0, "every thread copies the same number of elements");
#pragma unroll
    for (int first = 0; first < ROWS * COLS; first += THREADS) {
        const int y = (first + threadIdx.x) / COLS;
        const int x = (first + threadIdx.x) % COLS;
        tile[y][x] = load_or_zero(matrix, ld, rows, cols, row0 + y, col0 + x);
    }
}
