// For the kernels that are compiled in f64 too. `Real` is the type of the accumulators.
#pragma once

#include "launch.cuh"
#include "matrix.cuh"

#ifdef INPUT_F64
using Real = double;
#else
using Real = float;
#endif

// The elements in 16 bytes.
constexpr int WIDTH = 16 / sizeof(Real);

struct alignas(16) Vector {
    Real at[WIDTH];
};

__device__ inline Vector load_or_zeros(const Real* matrix, int ld, int rows, int cols, int row,
                                       int col) {
    Vector v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const Vector*>(&matrix[offset(row, col, ld)]);
#pragma unroll
    for (int e = 1; e < WIDTH; ++e) v.at[e] = col + e < cols ? v.at[e] : 0;
    return v;
}
