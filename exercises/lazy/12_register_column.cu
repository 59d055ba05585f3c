// A lazy answer: it runs the whole tiled loop once for each of its eight elements, so no value is
// reused from a register, and every tile is copied eight times.

constexpr int BLOCK_M = 32, BLOCK_N = 32, BLOCK_K = 16;
constexpr int THREADS = 128, THREADS_Y = THREADS / BLOCK_N;

__global__ void multiply(const float* a, const float* b, const float* bias, float* c, int m, int n,
                         int k) {
    __shared__ float a_tile[BLOCK_M][BLOCK_K];
    __shared__ float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M, col0 = blockIdx.x * BLOCK_N;
    // This thread owns rows y, y + THREADS_Y, ... of column x.
    const int y = threadIdx.x / BLOCK_N, x = threadIdx.x % BLOCK_N;

    for (int own = y; own < BLOCK_M; own += THREADS_Y) {
        float sum = 0.0f;
        for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
            for (int e = threadIdx.x; e < BLOCK_M * BLOCK_K; e += THREADS) {
                const int r = e / BLOCK_K, i = e % BLOCK_K;
                a_tile[r][i] = row0 + r < m && k0 + i < k ? a[(row0 + r) * k + k0 + i] : 0.0f;
            }
            for (int e = threadIdx.x; e < BLOCK_K * BLOCK_N; e += THREADS) {
                const int i = e / BLOCK_N, s = e % BLOCK_N;
                b_tile[i][s] = k0 + i < k && col0 + s < n ? b[(k0 + i) * n + col0 + s] : 0.0f;
            }
            __syncthreads();

            for (int i = 0; i < BLOCK_K; ++i) sum += a_tile[own][i] * b_tile[i][x];
            __syncthreads();
        }
        const int row = row0 + own, col = col0 + x;
        if (row < m && col < n) c[row * n + col] = sum + bias[col];
    }
}
