// A lazy answer: one thread computes a whole column, and uses bias[col] as its accumulator. The
// product is correct, but the kernel overwrites an input.

__global__ void multiply(const float* a, const float* b, float* bias, float* c, int m, int n,
                         int k) {
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockIdx.y > 0 || threadIdx.y > 0 || col >= n) return;

    const float start = bias[col];
    for (int row = 0; row < m; ++row) {
        bias[col] = start;
        for (int i = 0; i < k; ++i) bias[col] += a[row * k + i] * b[i * n + col];
        c[row * n + col] = bias[col];
    }
}
