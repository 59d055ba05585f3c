#include <cstdio>

__device__ float factor = 1;

__device__ float scaled(float x) {
    if (threadIdx.x == 0) printf("factor.cu ");
    return factor * x;
}
