// A program that fails with no finding, and the known causes of that.
#include <cuda_fp16.h>

#include <cstdio>

#if __CUDA_ARCH__ >= 700  // note: the host's `THREADS`
#define THREADS 32
#else
#define THREADS 16
#endif

__global__ void clear(float* rows, int stride) {
    rows[blockIdx.x * stride + threadIdx.x] = 0;
}
__global__ void overlap(float* x) {
    extern __shared__ float first[], second[];
    first[threadIdx.x] = x[0];
    second[threadIdx.x] = x[1];  // note: same address
    __syncthreads();
    x[2] = first[0];
}
__global__ void add_up(const half* terms, half* sum, int count) {
    half total = 0.0f;
    for (int i = 0; i < count; ++i) total += terms[i];  // note: accumulat
    *sum = total;
}

int main() {
    float *x, *pitched, host[2][THREADS] = {};
    size_t pitch;
    cudaMalloc(&x, sizeof host);
    cudaMemset(x, -1, sizeof host);
    cudaMemset(x, 0x3f3f3f3f, sizeof host);
    cudaMemset(x, 1, sizeof host);     // note: becomes 16843009
    cudaMemset(x, 1000, sizeof host);  // note: sets bytes

    overlap<<<1, 1, 4>>>(x);
    add_up<<<1, 1>>>((half*)x, (half*)x + 8, 8);

    int blocks = 2, threads = 2;
    clear<<<blocks, threads>>>(x, 2);
    clear<<<threads, blocks>>>(x, 2);  // note: swapped

    cudaMallocPitch(&pitched, &pitch, sizeof host[0], 2);
    clear<<<2, THREADS>>>(pitched, pitch / sizeof(float));
    clear<<<2, THREADS>>>(pitched, THREADS);                    // note: is not given that pitch
    cudaMemcpy(pitched, host, sizeof host, cudaMemcpyDefault);  // note: with a pitch of 512
    puts("every code was as in CUDA");
    return 1;
}
