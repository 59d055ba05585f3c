// A thread for each element: a solution.

__global__ void multiply(const float* a, const float* b, const float* bias, float* c, int m, int n,
                         int k) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum + bias[col];
}
