// One mistake after another, with the error code that CUDA gives for each.
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <cassert>
#include <cstdio>
#include <vector>

#define RETURNS(code, call) \
    if ((call) != code) return printf("line %d\n", __LINE__)

constexpr auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;
__constant__ float table[4];

__global__ void copy(const float* in, float* out) {
    out[threadIdx.x] = in[threadIdx.x];  // finding: uninitialized
}
__global__ void follow(float** rows) {
    rows[0][0] = 1;
}
__global__ void overrun(float* out) {
    out[threadIdx.x] = 0;  // finding: out-of-bounds
}
__global__ void refuse(int n) {
    assert(n > 0);  // finding: assert
}
__global__ void endless(volatile float* x, int step) {
    for (int i = 0; i < 4; i += step) x[i] = i;  // finding: timeout
}
__global__ void neighbours(float* x, bool synchronize) {
    x[blockIdx.x] = 1;
    if (synchronize) cooperative_groups::this_grid().sync();
    x[blockIdx.x + 8] = x[1 - blockIdx.x];  // finding: race
}

float* filled() {
    float* buffer;
    cudaMalloc(&buffer, 64);
    cudaMemset(buffer, 0, 64);
    return buffer;
}

// A kernel's fault is returned by the next call that waits, and by every call after that.
bool is_sticky(cudaError_t code) {
    void* more;
    bool sticks = cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == code &&
                  cudaGetLastError() == code && cudaGetLastError() == code &&
                  cudaMalloc(&more, 4) == code;
    cudaDeviceReset();
    return sticks;
}

#define GEMM(a, lda) cublasSgemm(handle, N, N, 4, 4, 4, h, a, lda, filled(), 4, h, filled(), 4)

int main() {
    std::vector<float> host(16, 1), small(2);
    float *h = host.data(), *freed = filled(), *part;
    cudaFree(freed);
    const auto INVALID = cudaErrorInvalidValue;

    RETURNS(INVALID, cudaMemcpy(filled(), h, 128, UP));              // finding: out-of-bounds
    RETURNS(INVALID, cudaMemcpy(small.data(), filled(), 64, DOWN));  // finding: out-of-bounds
    RETURNS(INVALID, cudaMemcpy(h, filled(), 64, UP));               // finding: invalid-call
    RETURNS(INVALID, cudaMemcpy(table, h, 16, UP));                  // finding: invalid-call
    RETURNS(INVALID, cudaMemcpy(nullptr, h, 64, UP));                // finding: invalid-pointer
    RETURNS(INVALID, cudaMemcpy(h, freed, 64, DOWN));                // finding: use-after-free
    RETURNS(INVALID, cudaMemset(h, 0, 64));                          // finding: invalid-pointer
    RETURNS(INVALID, cudaFree(freed));                               // finding: use-after-free
    RETURNS(INVALID, cudaFree(h));                                   // finding: invalid-pointer
    RETURNS(INVALID, cudaMemcpyToSymbol(table, h, 64));              // finding: out-of-bounds
    RETURNS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(h, h, 4));    // finding: invalid-call
    RETURNS(cudaErrorInvalidResourceHandle, cudaEventRecord(0));     // finding: invalid-call
    RETURNS(cudaErrorInvalidResourceHandle, cudaGetLastError());
    RETURNS(cudaSuccess, cudaGetLastError());

    const auto N = CUBLAS_OP_N;
    cublasHandle_t handle = nullptr;
    RETURNS(CUBLAS_STATUS_NOT_INITIALIZED, GEMM(filled(), 4));  // finding: invalid-call
    cublasCreate(&handle);
    RETURNS(CUBLAS_STATUS_INVALID_VALUE, GEMM(filled(), 3));  // finding: invalid-call
    RETURNS(CUBLAS_STATUS_INVALID_VALUE, GEMM(filled(), 5));  // finding: out-of-bounds
    RETURNS(CUBLAS_STATUS_EXECUTION_FAILED, GEMM(h, 4));      // finding: invalid-pointer

    // The size counts elements, so most of the buffer is never filled.
    cudaMalloc(&part, 64);
    cudaMemcpy(part, h, 16, UP);
    float* out = filled();
    copy<<<1, 16>>>(part, out);
    RETURNS(cudaSuccess, cudaMemcpy(h, out, 64, DOWN));

    copy<<<1, 16>>>(freed, filled());  // finding: use-after-free
    RETURNS(true, is_sticky(cudaErrorIllegalAddress));
    copy<<<1, 16>>>(h, filled());  // finding: invalid-pointer
    RETURNS(true, is_sticky(cudaErrorIllegalAddress));
    copy<<<1, 16>>>(filled(), nullptr);  // finding: invalid-pointer
    RETURNS(true, is_sticky(cudaErrorIllegalAddress));
    float* rows = filled();
    cudaMemcpy(rows, &h, sizeof h, UP);
    follow<<<1, 1>>>((float**)rows);  // finding: invalid-pointer
    RETURNS(true, is_sticky(cudaErrorIllegalAddress));
    overrun<<<1, 17>>>(filled());
    RETURNS(true, is_sticky(cudaErrorIllegalAddress));
    refuse<<<1, 1>>>(0);
    RETURNS(true, is_sticky(cudaErrorAssert));
    endless<<<1, 1>>>(filled(), 0);
    RETURNS(true, is_sticky(cudaErrorLaunchTimeout));
    neighbours<<<2, 1>>>(filled(), true);  // finding: launch
    RETURNS(true, is_sticky(cudaErrorLaunchFailure));

    neighbours<<<2, 1>>>(filled(), false);
    copy<<<0, 16>>>(filled(), filled());  // finding: launch
    RETURNS(cudaSuccess, cudaDeviceSynchronize());
    puts("every code was as in CUDA");
}
