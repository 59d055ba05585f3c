// The reference, which is also a lazy answer: one thread does all the work.

__global__ void twice(const float* x, float* y, int n) {
    if (blockIdx.x > 0 || threadIdx.x > 0) return;

    for (int i = 0; i < n; ++i) y[i] = 2.0f * x[i];
}
