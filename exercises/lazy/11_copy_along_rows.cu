// A lazy answer: it coalesces the loads of A and transposes the tile as it stores it, but does not
// pad the rows. That trades the extra sectors for a 32-way bank conflict.

constexpr int TILE = 32;

__global__ void multiply(const float* at, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];

    const int y = threadIdx.y, x = threadIdx.x;
    const int row0 = blockIdx.y * TILE, col0 = blockIdx.x * TILE;
    const int row = row0 + y, col = col0 + x;

    float sum = 0.0f;
    for (int k0 = 0; k0 < k; k0 += TILE) {
        a_tile[x][y] = k0 + y < k && row0 + x < m ? at[(k0 + y) * m + row0 + x] : 0.0f;
        b_tile[y][x] = k0 + y < k && col < n ? b[(k0 + y) * n + col] : 0.0f;
        __syncthreads();

        for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}
