// The naive kernel with one mistake each, to prove that every check of the verifier can fail.
#include <cuda_fp16.h>

#include "../../kernels/include/launch.cuh"
#include "../../kernels/include/matrix.cuh"

enum Mistake {
    NONE,
    LAST_TERM_DROPPED,
    LDB_IGNORED,
    BETA_IGNORED,
    C_READ_AT_BETA_ZERO,
    PADDING_USED,
    PADDING_WRITTEN,
    CORNER_UNWRITTEN,
    ONE_ELEMENT_OFF,
    INPUTS_TRUNCATED,
    TF32_INPUTS,
    F16_ACCUMULATOR,
    ROWS_UNGUARDED,
};

__device__ float tf32(float value) {
    return __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fff);
}

template <Mistake IS>
__device__ void multiply(int m, int n, int k, float alpha, const float* a, int lda, const float* b,
                         int ldb, float beta, float* c, int ldc) {
    const int row = blockIdx.y * 8 + threadIdx.y, col = blockIdx.x * 32 + threadIdx.x;
    if (IS != ROWS_UNGUARDED && row >= m) return;
    if (col >= (IS == PADDING_WRITTEN ? ldc : n)) return;
    if (IS == CORNER_UNWRITTEN && row == m - 1 && col == n - 1) return;

    float sum = 0.0f;
    for (int i = 0; col < n && i < k - (IS == LAST_TERM_DROPPED); ++i) {
        float left = a[offset(row, i, lda)], right = b[offset(i, col, IS == LDB_IGNORED ? n : ldb)];
        if (IS == INPUTS_TRUNCATED) left = truncf(left);
        if (IS == TF32_INPUTS) left = tf32(left), right = tf32(right);
        sum += left * right;
        if (IS == F16_ACCUMULATOR) sum = __half2float(__float2half(sum));
    }
    if (IS == PADDING_USED) sum += 0.0f * a[offset(row, lda - 1, lda)];
    if (IS == ONE_ELEMENT_OFF && row == m / 3 && col == n / 3) sum += 1.0f;

    float* result = &c[offset(row, col, ldc)];
    if (IS == C_READ_AT_BETA_ZERO) {
        *result = alpha * sum + beta * *result;
    } else {
        store_result(result, alpha, sum, IS == BETA_IGNORED ? 0.0f : beta);
    }
}

#define KERNEL(name, mistake)                                                                  \
    DECLARE_LAUNCH(name, 32, 8, 8, 32)                                                         \
    extern "C" __global__ void name(int m, int n, int k, float alpha, const float* a, int lda, \
                                    const float* b, int ldb, float beta, float* c, int ldc) {  \
        multiply<mistake>(m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                       \
    }

KERNEL(correct, NONE)
KERNEL(last_term_dropped, LAST_TERM_DROPPED)
KERNEL(ldb_ignored, LDB_IGNORED)
KERNEL(beta_ignored, BETA_IGNORED)
KERNEL(c_read_at_beta_zero, C_READ_AT_BETA_ZERO)
KERNEL(padding_used, PADDING_USED)
KERNEL(padding_written, PADDING_WRITTEN)
KERNEL(corner_unwritten, CORNER_UNWRITTEN)
KERNEL(one_element_off, ONE_ELEMENT_OFF)
KERNEL(inputs_truncated, INPUTS_TRUNCATED)
KERNEL(tf32_inputs, TF32_INPUTS)
KERNEL(f16_accumulator, F16_ACCUMULATOR)
KERNEL(rows_unguarded, ROWS_UNGUARDED)
