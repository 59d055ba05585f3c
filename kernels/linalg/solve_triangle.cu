// Solves T * X = B in place, for a triangle T of at most THREADS rows.
//
// A block has COLS columns of B, and a thread one row of them. Each warp in turn solves its own
// rows with shuffles, and the later warps then subtract what those rows contribute to theirs.
// An upper triangle is a lower one read backwards. With `unit` its diagonal counts as ones.
//
// Variants: sm_70 f32, sm_70 f64

#include "../pivot.cuh"

constexpr int THREADS = 256, COLS = 8;

DECLARE_LAUNCH(solve_triangle, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    solve_triangle(int size, int cols, int upper, int unit, const Real* t, int ldt, Real* b,
                   int ldb) {
    __shared__ __align__(16) Real solved[THREADS][COLS];

    const auto index = [&](int i) { return upper ? size - 1 - i : i; };
    const int i = threadIdx.x, lane = i % PANEL, own_start = i - lane, col0 = blockIdx.x * COLS;
    const bool inside = i < size;
    const Real diagonal = inside && !unit ? t[offset(index(i), index(i), ldt)] : 1;
    const Divisor divisor(diagonal);

    Real x[COLS];
#pragma unroll
    for (int s = 0; s < COLS; ++s)
        x[s] = inside && col0 + s < cols ? b[offset(index(i), col0 + s, ldb)] : 0;

    for (int start = 0; start < size; start += PANEL) {
        Real factors[PANEL];
#pragma unroll
        for (int j = 0; j < PANEL; ++j)
            factors[j] = inside && start + j < i ? t[offset(index(i), index(start + j), ldt)] : 0;

        if (start == own_start) {
#pragma unroll
            for (int j = 0; j < PANEL; ++j) {
#pragma unroll
                for (int s = 0; s < COLS; ++s) {
                    const Real known = __shfl_sync(ALL_LANES, divisor.divide(x[s]), j);
                    if (lane > j) x[s] -= factors[j] * known;
                }
            }
#pragma unroll
            for (int s = 0; s < COLS; ++s) solved[i][s] = x[s] = unit ? x[s] : x[s] / diagonal;
        }
        __syncthreads();  // These rows are solved.

        if (start >= own_start || !inside) continue;
#pragma unroll
        for (int j = 0; j < PANEL; ++j) {
#pragma unroll
            for (int s = 0; s < COLS; ++s) x[s] -= factors[j] * solved[start + j][s];
        }
    }

#pragma unroll
    for (int s = 0; s < COLS; ++s) {
        if (inside && col0 + s < cols) b[offset(index(i), col0 + s, ldb)] = x[s];
    }
}
