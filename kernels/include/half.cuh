// A and B in 16 bits. f16 and bf16 are copied alike, and only the MMA instruction tells them apart.
#pragma once

#include "matrix.cuh"

#ifdef INPUT_BF16
#define IN_TYPE "bf16"
#else
#define IN_TYPE "f16"
#endif

// One element, as bits. No kernel here does arithmetic on it outside a tensor core.
using In = unsigned short;

// Keeps the first `count` of the two values in `pair`, and sets the rest to zero.
__device__ inline unsigned keep(unsigned pair, int count) {
    return count >= 2 ? pair : count == 1 ? pair & 0xffff : 0;
}

// vector.cuh's load4_or_zero, for the eight 16-bit elements that fit in a vector.
template <typename T>
__device__ inline uint4 load8_or_zero(const T* matrix, int ld, int rows, int cols, int row,
                                      int col) {
    uint4 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const uint4*>(&matrix[offset(row, col, ld)]);
    const int left = cols - col;
    return {keep(v.x, left), keep(v.y, left - 2), keep(v.z, left - 4), keep(v.w, left - 6)};
}
