// C = alpha * (the sum of some m x n matrices) + beta * C.
//
// The reduction of split-K (split_k.cuh), and not a rung. It always adds the partial products in
// the same order, so results are reproducible. With no splits it handles k == 0 for every kernel.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "vector.cuh"

constexpr int ROWS = 4, COLS = 128;
constexpr int THREADS = ROWS * COLS / 4;

DECLARE_LAUNCH(sum_slices, .threads_x = COLS / 4, .threads_y = ROWS, .tile_rows = ROWS,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_slices(int m, int n, int splits, float alpha, const float* partials, int ld, const void*,
               int, float beta, float* c, int ldc) {
    const int row = blockIdx.y * ROWS + threadIdx.y;
    const int col = blockIdx.x * COLS + threadIdx.x * 4;
    if (row >= m || col >= n) return;

    float acc[4] = {};
    for (int z = 0; z < splits; ++z) {
        float values[4];
        load4(values, &partials[z * offset(m, 0, ld) + offset(row, col, ld)]);
#pragma unroll
        for (int e = 0; e < 4; ++e) acc[e] += values[e];
    }
    store_result4(&c[offset(row, col, ldc)], n - col, alpha, acc, beta);
}
