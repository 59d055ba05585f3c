// A lazy answer: it computes its 4 x 4 elements one after another, straight from global memory. It
// uses neither the tiles nor an outer product.

__global__ void multiply(const float* a, const float* bt, float* c, int m, int n, int k) {
    const int row0 = blockIdx.y * 64, col0 = blockIdx.x * 64;
    const int y = threadIdx.x / 16, x = threadIdx.x % 16;

    for (int row = row0 + y; row < min(row0 + 64, m); row += 16) {
        for (int col = col0 + x; col < min(col0 + 64, n); col += 16) {
            float sum = 0.0f;
            for (int i = 0; i < k; ++i) sum += a[row * k + i] * bt[col * k + i];
            c[row * n + col] = sum;
        }
    }
}
