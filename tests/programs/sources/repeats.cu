// Launches that repeat, and launches that only seem to.
#include <cstdio>

#define EXPECT(condition) \
    if (!(condition)) return printf("line %d\n", __LINE__)

__constant__ int factor;

__global__ void twice(const int* in, int* out) {
    out[threadIdx.x] = 2 * in[threadIdx.x];
}
__global__ void add_one(int* data) {
    data[threadIdx.x] += 1;
}
__global__ void follow(int** pointers, int* out) {
    *out = *pointers[0];
}
__global__ void scale(int* out) {
    *out = factor;
}
struct __attribute__((packed)) Packed {
    int count;
    int* plain;
    size_t negated;
};
__global__ void unpack(Packed packed, int* out) {
    *out = *packed.plain + *(int*)-packed.negated;
}

int first(const int* device) {
    int value;
    cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

int main() {
    int *in, *out, **pointers;
    cudaMallocManaged(&in, 256);
    cudaMalloc(&out, 256);
    cudaMalloc(&pointers, sizeof in);
    cudaMemcpy(pointers, &in, sizeof in, cudaMemcpyDefault);
    for (int i = 0; i < 64; ++i) in[i] = 1;
    for (int i = 0; i < 300; ++i) {
        twice<<<1, 64>>>(in, out);
        EXPECT(first(out) == 2);
        cudaMemset(out, i % 256, 256);
    }
    for (*in = 5; *in < 8; ++*in) {
        twice<<<1, 64>>>(in, out);
        EXPECT(first(out) == 2 * *in);
    }
    for (int i = 0; i < 5; ++i) add_one<<<1, 64>>>(out);
    EXPECT(first(out) == 19);
    for (int value : {3, 3, 4, 3}) {
        *in = value;
        follow<<<1, 1>>>(pointers, out);
        EXPECT(first(out) == value);
    }
    for (int value : {6, 7}) {
        cudaMemcpyToSymbol(factor, &value, sizeof value);
        scale<<<1, 1>>>(out);
        EXPECT(first(out) == value);
    }
    for (int i = 0; i < 4; ++i) {
        cudaMalloc(&out, 256);
        twice<<<1, 64>>>(in, out);
        EXPECT(first(out) == 6);
        cudaFree(out);
    }
    int* hidden;
    cudaMalloc(&hidden, 4);
    cudaMalloc(&out, 4);
    for (int value : {0x11, 0x12, 0x22, 0x12}) {
        int high = value & 0xf0;
        *in = value & 0xf;
        cudaMemcpy(hidden, &high, 4, cudaMemcpyDefault);
        unpack<<<1, 1>>>({1, in, -(size_t)hidden}, out);
        EXPECT(first(out) == value);
    }
    puts("PASS");
}
