// B = A, rounded from f32 to f16 or bf16 for the tensor cores. It sets `overflowed` if a finite
// value becomes infinite.
//
// Variants: sm_70 f16, sm_80 bf16

#include "real.cuh"

#ifdef INPUT_F16
#include <cuda_fp16.h>
using Out = half;
#else
#include <cuda_bf16.h>
using Out = __nv_bfloat16;
#endif

constexpr int ROWS = 4, COLS = 64;
constexpr int THREADS = ROWS * COLS;

DECLARE_LAUNCH(convert, .threads_x = COLS, .threads_y = ROWS, .tile_rows = ROWS, .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    convert(int rows, int cols, const float* a, int lda, Out* b, int ldb, int* overflowed) {
    const int col = blockIdx.x * COLS + threadIdx.x;
    if (col >= cols) return;
    for (int row = blockIdx.y * ROWS + threadIdx.y; row < rows; row += gridDim.y * ROWS) {
        const float value = a[offset(row, col, lda)];
        const Out rounded = value;
        b[offset(row, col, ldb)] = rounded;
        if (isfinite(value) && isinf(float(rounded))) atomicOr(overflowed, 1);
    }
}
