// Reading and writing single elements of a row-major matrix.
#pragma once

// 64 bits, because a matrix that fits on a card can have more than 2^31 elements.
__device__ inline size_t offset(int row, int col, int ld) {
    return static_cast<size_t>(row) * ld + col;
}

// Past the edge of the matrix, zero: it adds nothing to a sum.
__device__ inline float load_or_zero(const float* matrix, int ld, int rows, int cols, int row,
                                     int col) {
    return row < rows && col < cols ? matrix[offset(row, col, ld)] : 0.0f;
}

// The epilogue for one element: C = alpha * acc + beta * C. With beta == 0, C may hold anything,
// and 0 * NaN is NaN, so it must not be read.
__device__ inline void store_result(float* c, float alpha, float acc, float beta) {
    const float old = beta == 0.0f ? 0.0f : *c;
    *c = fmaf(alpha, acc, beta * old);
}
