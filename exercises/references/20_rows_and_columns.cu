// The reference, which is also a lazy answer: one thread does all the work.

__global__ void times_table(const float* u, const float* v, float* table, int rows, int cols) {
    if (blockIdx.x > 0 || blockIdx.y > 0 || threadIdx.x > 0 || threadIdx.y > 0) return;

    for (int row = 0; row < rows; ++row) {
        for (int col = 0; col < cols; ++col) table[row * cols + col] = u[row] * v[col];
    }
}
