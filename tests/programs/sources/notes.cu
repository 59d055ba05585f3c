// Things that are often mistakes, in a program that succeeds.
#include <sys/time.h>

#include <cstdio>
#include <ctime>

__global__ void count(int* out) {
    out[threadIdx.x] = threadIdx.x;
}
__global__ void copy(const int* in, int* out) {
    out[threadIdx.x] = in[threadIdx.x];  // note: `unfilled` was never filled
}
__global__ void twice(int* data) {
    data[threadIdx.x] *= 2;  // note: only 240 of the 256 bytes of `padded`
}

int main() {
    int *device, *unfilled, host[64];
    cudaMalloc(&device, 256);
    cudaMalloc(&unfilled, 256);

    // A warm-up, whose output is overwritten.
    copy<<<1, 32>>>(unfilled, device);
    cudaMemset(device, 1, 256);

    // The kernel also works on padding, which is not copied back.
    int* padded;
    cudaMalloc(&padded, 256);
    cudaMemset(padded, 0, 240);
    twice<<<1, 64>>>(padded);
    cudaMemcpy(host, padded, 240, cudaMemcpyDefault);

    timeval time;
    gettimeofday(&time, nullptr);
    count<<<1, 64>>>(device);
    gettimeofday(&time, nullptr);  // note: the clock is read with no synchronisation
    count<<<1, 64>>>(device);
    clock();  // note: the clock is read with no synchronisation
    count<<<1, 64>>>(device);
    cudaDeviceSynchronize();
    clock();

    float ms;
    cudaEvent_t start, end;
    cudaStream_t apart;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaEventRecord(start);
    count<<<1, 64, 0, apart>>>(device);
    cudaEventRecord(end);
    cudaDeviceSynchronize();
    cudaEventElapsedTime(&ms, start, end);  // note: do not enclose the kernel count
    count<<<1, 64>>>(device);
    cudaEventRecord(end);
    auto error = cudaEventElapsedTime(&ms, start, end);  // note: cudaEventSynchronize
    if (error != cudaErrorNotReady) return 1;

    cudaMemcpy(host, unfilled, 256, cudaMemcpyDefault);  // note: never filled
    count<<<1, 16>>>(unfilled);
    cudaMemcpy(host, unfilled, 256, cudaMemcpyDefault);  // note: 192 were never written
    cudaMemcpy(host, device, 64, cudaMemcpyDefault);     // note: only the first 64 of the 256

    count<<<1, 1025>>>(device);  // note: fails with cudaErrorInvalid
    auto code = CUDART_VERSION < 13000 ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
    if (cudaGetLastError() != code) return 1;
    if (cudaSetDevice(1) != cudaErrorInvalidDevice) return 1;  // note: only device 0
    puts("every code was as in CUDA");
}
