// Vectors of two doubles, for the kernels in f64.
#pragma once

#include "matrix.cuh"

// A vector that starts inside a row is loaded in full. An element past the last column is zero.
__device__ inline double2 load2_or_zero(const double* matrix, int ld, int rows, int cols, int row,
                                        int col) {
    double2 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const double2*>(&matrix[offset(row, col, ld)]);
    return {v.x, col + 1 < cols ? v.y : 0.0};
}
