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
