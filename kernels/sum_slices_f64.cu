// sum_slices.cu in f64: the reduction of split-K, which also handles k == 0.
//
// Variants: sm_70 f64

#include "f64.cuh"
#include "launch.cuh"

constexpr int ROWS = 4, COLS = 64;
constexpr int THREADS = ROWS * COLS / 2;

DECLARE_LAUNCH(sum_slices_f64, .threads_x = COLS / 2, .threads_y = ROWS, .tile_rows = ROWS,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_slices_f64(int m, int n, int splits, double alpha, const double* partials, int ld,
                   const void*, int, double beta, double* c, int ldc) {
    const int row = blockIdx.y * ROWS + threadIdx.y;
    const int col = blockIdx.x * COLS + threadIdx.x * 2;

    double2 acc = {};
    for (int z = 0; z < splits; ++z) {
        const double2 v = load2_or_zero(&partials[z * offset(m, 0, ld)], ld, m, n, row, col);
        acc.x += v.x, acc.y += v.y;
    }
    const double2 old = beta == 0.0 ? double2{} : load2_or_zero(c, ldc, m, n, row, col);
    store2(c, ldc, m, n, row, col,
           {fma(alpha, acc.x, beta * old.x), fma(alpha, acc.y, beta * old.y)});
}
