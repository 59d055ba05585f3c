// A lazy answer: it uses vector loads but deletes the tiles, so every thread loads all its operands
// from global memory.

__global__ void multiply(const float* at, const float* b, float* c, int m, int n, int k) {
    const int row = blockIdx.y * 32 + threadIdx.x / 32 * 4,
              col = blockIdx.x * 32 + threadIdx.x % 32;

    float acc[4] = {};
    for (int i = 0; i < k; ++i) {
        const float4 left = *reinterpret_cast<const float4*>(&at[i * m + row]);
        const float right = b[i * n + col];
        acc[0] += left.x * right;
        acc[1] += left.y * right;
        acc[2] += left.z * right;
        acc[3] += left.w * right;
    }
    for (int r = 0; r < 4; ++r) c[(row + r) * n + col] = acc[r];
}
