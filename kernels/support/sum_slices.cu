// The reduction of split-K (split_k.cuh), and not a rung: the epilogue, on the sum of some m x n
// matrices. It always adds them in the same order, so results are reproducible.
//
// With no splits it handles k == 0 for every kernel. With one, it is the epilogue of a kernel that
// lacks the one that is asked for.
//
// Variants: sm_70 f32, sm_90 f32, sm_70 f64, sm_90 f64

#include "dependent_launch.cuh"
#include "epilogue.cuh"

constexpr int ROWS = 4, COLS = 32 * WIDTH;
constexpr int THREADS = ROWS * COLS / WIDTH;

DECLARE_LAUNCH(sum_slices, .threads_x = COLS / WIDTH, .threads_y = ROWS, .tile_rows = ROWS,
               .tile_cols = COLS)

// Unless it is told that few blocks will do, ptxas saves registers by waiting for each load.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    sum_slices(int m, int n, int splits, Real alpha, const Real* partials, int ld, const void*, int,
               Real beta, Real* c, int ldc, const Extras extras = {}) {
    const int col = blockIdx.x * COLS + threadIdx.x * WIDTH;
    wait_for_previous_kernel();
    if (col >= n || extras.is_skipped()) return;

    // The matrices of a batch lie one below the other in each split.
    const unsigned rows = extras.products() * m;
    for (unsigned row = blockIdx.y * ROWS + threadIdx.y; row < rows; row += gridDim.y * ROWS) {
        const auto acc =
            Run<WIDTH>::sum(&partials[offset(row, col, ld)], offset(rows, 0, ld), splits);
        Output(m, n, alpha, beta, c, ldc, extras, {int(row / m), int(row % m), col}).store(acc);
    }
}
