// The 16-byte loads and stores that 06_vector_loads.cu introduces, for tiles of any size.
#pragma once

#include "matrix.cuh"

// Maps each thread to COUNT vectors of a ROWS x COLS tile, one below the other. Neighbouring
// threads take neighbouring vectors, so that their loads are coalesced.
template <typename T, int THREADS, int ROWS, int COLS>
struct ThreadMap {
    static constexpr int WIDTH = 16 / sizeof(T);
    static constexpr int ACROSS = COLS / WIDTH, DOWN = THREADS / ACROSS, COUNT = ROWS / DOWN;
    static_assert(COUNT * THREADS * WIDTH == ROWS * COLS,
                  "every thread copies equally many vectors");

    __device__ static int y(int v) {
        return threadIdx.x / ACROSS + v * DOWN;
    }
    __device__ static int x() {
        return threadIdx.x % ACROSS * WIDTH;
    }
};

// One 128-bit load. The address must be a multiple of 16.
__device__ inline void load4(float* values, const float* from) {
    const float4 v = *reinterpret_cast<const float4*>(from);
    values[0] = v.x, values[1] = v.y, values[2] = v.z, values[3] = v.w;
}

// A vector that starts inside a row is loaded in full. Elements past the last column become zero.
__device__ inline float4 load4_or_zero(const float* matrix, int ld, int rows, int cols, int row,
                                       int col) {
    float4 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const float4*>(&matrix[offset(row, col, ld)]);
    return {v.x, col + 1 < cols ? v.y : 0.0f, col + 2 < cols ? v.z : 0.0f,
            col + 3 < cols ? v.w : 0.0f};
}

template <int ROWS, int STRIDE>
__device__ inline void store4_transposed(float (&tile)[ROWS][STRIDE], int y, int x, float4 v) {
    tile[x + 0][y] = v.x, tile[x + 1][y] = v.y, tile[x + 2][y] = v.z, tile[x + 3][y] = v.w;
}

// Fills `tile` from the part of `matrix` that starts at (row0, col0), with zeros past its edges.
template <int THREADS, int ROWS, int COLS>
__device__ inline void copy_vectors(float (&tile)[ROWS][COLS], const float* matrix, int ld,
                                    int rows, int cols, int row0, int col0) {
    using Map = ThreadMap<float, THREADS, ROWS, COLS>;
#pragma unroll
    for (int v = 0; v < Map::COUNT; ++v) {
        *reinterpret_cast<float4*>(&tile[Map::y(v)][Map::x()]) =
            load4_or_zero(matrix, ld, rows, cols, row0 + Map::y(v), col0 + Map::x());
    }
}

// The same, into a tile that is transposed and has 4 columns of padding.
template <int THREADS, int COLS, int STRIDE>
__device__ inline void copy_transposed(float (&tile)[COLS][STRIDE], const float* matrix, int ld,
                                       int rows, int cols, int row0, int col0) {
    using Map = ThreadMap<float, THREADS, STRIDE - 4, COLS>;
#pragma unroll
    for (int v = 0; v < Map::COUNT; ++v) {
        const int y = Map::y(v), x = Map::x();
        store4_transposed(tile, y, x, load4_or_zero(matrix, ld, rows, cols, row0 + y, col0 + x));
    }
}

// The last vector of a row is stored element by element, so that the padding is not written.
__device__ inline void store_result4(float* c, int cols_left, float alpha, const float* acc,
                                     float beta) {
    if (cols_left >= 4) {
        float v[4] = {};
        if (beta != 0.0f) load4(v, c);
#pragma unroll
        for (int e = 0; e < 4; ++e) v[e] = fmaf(alpha, acc[e], beta * v[e]);
        *reinterpret_cast<float4*>(c) = {v[0], v[1], v[2], v[3]};
    } else {
#pragma unroll
        for (int e = 0; e < 3; ++e) {
            if (e < cols_left) store_result(&c[e], alpha, acc[e], beta);
        }
    }
}
