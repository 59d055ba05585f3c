// The swizzled tiles that 10_mma_swizzle.cu introduces, for elements of 16 or 32 bits.
#pragma once

#include "half.cuh"
#include "vector.cuh"

// The address of the vector that starts at (y, x). Any 8 consecutive rows cover all the banks.
template <typename T, int ROWS, int COLS>
__device__ inline T* swizzled(T (&tile)[ROWS][COLS], int y, int x) {
    constexpr int WIDTH = 16 / sizeof(T), ALL_BANKS = 8 * WIDTH;
    constexpr int ROWS_PER_PATTERN = COLS < ALL_BANKS ? ALL_BANKS / COLS : 1;
    return &tile[y][x ^ (y & 7) / ROWS_PER_PATTERN * WIDTH];
}

// Fills `tile` from the part of `matrix` that starts at (row0, col0), with zeros past its edges.
template <int THREADS, int ROWS, int COLS>
__device__ inline void copy_tile(In (&tile)[ROWS][COLS], const In* matrix, int ld, int rows,
                                 int cols, int row0, int col0) {
    using Map = ThreadMap<In, THREADS, ROWS, COLS>;
#pragma unroll
    for (int v = 0; v < Map::COUNT; ++v) {
        *reinterpret_cast<uint4*>(swizzled(tile, Map::y(v), Map::x())) =
            load8_or_zero(matrix, ld, rows, cols, row0 + Map::y(v), col0 + Map::x());
    }
}
