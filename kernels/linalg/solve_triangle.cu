// Solves T * X = B in place, for a triangle T of at most PANEL rows. A thread has one column of B.
//
// An upper triangle is a lower one read backwards. With `unit` its diagonal counts as ones.
//
// Variants: sm_70 f32, sm_70 f64

#include "../real.cuh"

constexpr int THREADS = 64;

DECLARE_LAUNCH(solve_triangle, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = THREADS)

extern "C" __global__ void __launch_bounds__(THREADS)
    solve_triangle(int size, int cols, int upper, int unit, const Real* t, int ldt, Real* b,
                   int ldb) {
    __shared__ Real triangle[PANEL][PANEL];
    __shared__ Real solved[PANEL][THREADS];

    const auto index = [&](int i) { return upper ? size - 1 - i : i; };
    for (int e = threadIdx.x; e < size * PANEL; e += THREADS) {
        const int i = e / PANEL, j = e % PANEL;
        if (j <= i) triangle[i][j] = t[offset(index(i), index(j), ldt)];
    }
    __syncthreads();  // The triangle is complete.

    const int col = blockIdx.x * THREADS + threadIdx.x;
    if (col >= cols) return;
    for (int i = 0; i < size; ++i) solved[i][threadIdx.x] = b[offset(index(i), col, ldb)];
    for (int i = 0; i < size; ++i) {
        Real value = solved[i][threadIdx.x];
        for (int j = 0; j < i; ++j) value -= triangle[i][j] * solved[j][threadIdx.x];
        if (!unit) value /= triangle[i][i];
        solved[i][threadIdx.x] = b[offset(index(i), col, ldb)] = value;
    }
}
