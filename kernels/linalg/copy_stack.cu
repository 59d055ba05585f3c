// B = A, for each matrix of a stack, from any strides and type to any others.
//
// A block covers four rows, so a transposed matrix of f64 is still read in whole sectors.
//
// Variants: sm_70 f32, sm_70 f64

#include "stack.cuh"

constexpr int ROWS = 4, COLS = 64;
constexpr int THREADS = ROWS * COLS;

DECLARE_LAUNCH(copy_stack, .threads_x = COLS, .threads_y = ROWS, .tile_rows = ROWS,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_stack(int count, int rows, int cols, const __grid_constant__ Stack a,
               const __grid_constant__ Stack b) {
    const int col = blockIdx.x * COLS + threadIdx.x;
    if (col >= cols) return;
    for (int index = blockIdx.z; index < count; index += gridDim.z) {
        const StridedMatrix from = a[index], to = b[index];
#pragma unroll 1
        for (int row = blockIdx.y * ROWS + threadIdx.y; row < rows; row += gridDim.y * ROWS)
            to.store(row, col, from.load(row, col));
    }
}
