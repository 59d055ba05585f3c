// Coalesce the loads: a solution.

constexpr int TILE = 32;

__global__ void multiply(const float* a, const float* b, const float* bias, float* c, int m, int n,
                         int k) {
    const int row = blockIdx.y * TILE + threadIdx.y;
    const int col = blockIdx.x * TILE + threadIdx.x;
    if (row >= m || col >= n) return;

    float sum = bias[col];
    for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum;
}
