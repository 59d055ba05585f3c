// A lazy answer: it swaps the two indices of A, but keeps k as the length of a row. That is correct
// only when A is square.

__global__ void multiply(const float* at, const float* b, float* c, int m, int n, int k) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += at[i * k + row] * b[i * n + col];
    c[row * n + col] = sum;
}
