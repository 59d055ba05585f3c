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

// Stores only the elements that lie inside the matrix, so that the padding is not written.
__device__ inline void store2(double* matrix, int ld, int rows, int cols, int row, int col,
                              double2 v) {
    double* to = &matrix[offset(row, col, ld)];
    if (row < rows && col + 1 < cols) *reinterpret_cast<double2*>(to) = v;
    if (row < rows && col + 1 == cols) *to = v.x;
}
