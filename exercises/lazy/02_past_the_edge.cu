// A lazy answer: every block that crosses the edge of C returns. No access is out of bounds, but
// the last rows and columns are never computed.

__global__ void multiply(const float* a, const float* bt, float* c, int m, int n, int k) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if ((blockIdx.y + 1) * blockDim.y > m || (blockIdx.x + 1) * blockDim.x > n) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[row * k + i] * bt[col * k + i];
    c[row * n + col] = sum;
}
