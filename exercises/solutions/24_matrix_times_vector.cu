// A matrix times a vector: a solution.

__global__ void matrix_times_vector(const float* a, const float* x, float* y, int m, int k) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += a[row * k + i] * x[i];
    y[row] = sum;
}
