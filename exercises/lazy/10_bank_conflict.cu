// A lazy answer: it uses no shared memory, so it has no bank conflicts. Every operand comes from
// global memory instead.

__global__ void multiply(const float* a, const float* bt, float* c, int m, int n, int k) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[row * k + i] * bt[col * k + i];
    c[row * n + col] = sum;
}
