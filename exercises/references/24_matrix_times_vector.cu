// The reference, which is also a lazy answer: one thread does all the work.

__global__ void matrix_times_vector(const float* a, const float* x, float* y, int m, int k) {
    if (blockIdx.x > 0 || threadIdx.x > 0) return;

    for (int row = 0; row < m; ++row) {
        float sum = 0.0f;
        for (int i = 0; i < k; ++i) sum += a[row * k + i] * x[i];
        y[row] = sum;
    }
}
