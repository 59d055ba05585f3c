// Rows and columns: a solution.

__global__ void times_table(const float* u, const float* v, float* table, int rows, int cols) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows && col < cols) table[row * cols + col] = u[row] * v[col];
}
