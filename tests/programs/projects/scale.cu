#include <cstdio>

extern __device__ float factor;
__device__ float scaled(float x);

__global__ void scale_each(float* x) {
    if (threadIdx.x == 0) printf("scale.cu ");
    x[threadIdx.x] = scaled(x[threadIdx.x]);
}

void scale(float* x, int threads) {
    float three = 3;
    cudaMemcpyToSymbol(factor, &three, sizeof three);
    scale_each<<<1, threads>>>(x);
}
