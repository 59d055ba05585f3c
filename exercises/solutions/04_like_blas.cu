// Scalars and strides, as in BLAS: a solution.

__global__ void multiply(int m, int n, int k, float alpha, const float* a, int lda, const float* bt,
                         int ldb, float beta, float* c, int ldc) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[row * lda + i] * bt[col * ldb + i];
    const float old = beta == 0.0f ? 0.0f : c[row * ldc + col];
    c[row * ldc + col] = alpha * sum + beta * old;
}
