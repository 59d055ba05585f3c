// A lazy answer: it copies tiles of A to shared memory, but every thread still reads its own column
// of B from global memory.

constexpr int TILE = 16;

__global__ void multiply(const float* a, const float* bt, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE];

    const int y = threadIdx.y, x = threadIdx.x;
    const int row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

    float sum = 0.0f;
    for (int k0 = 0; k0 < k; k0 += TILE) {
        a_tile[y][x] = row < m && k0 + x < k ? a[row * k + k0 + x] : 0.0f;
        __syncthreads();

        if (col < n) {
            for (int i = 0; i < TILE && k0 + i < k; ++i) sum += a_tile[y][i] * bt[col * k + k0 + i];
        }
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}
