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
__global__ void greet() {
    printf("every code was as in CUDA\n");
}

int main() {
    int *managed, *pinned, *device, *unfilled, host[64];
    cudaMallocManaged(&managed, 256);
    cudaMallocHost(&pinned, 256);
    cudaMalloc(&device, 256);
    cudaMalloc(&unfilled, 256);

    // A warm-up, whose output is overwritten.
    copy<<<1, 32>>>(unfilled, device);
    count<<<1, 64>>>(managed);
    if (managed[5] != 5) return 1;  // note: accesses `managed` with no synchronisation

    // The kernel also works on padding, which is not copied back.
    int* padded;
    cudaMalloc(&padded, 256);
    cudaMemset(padded, 0, 240);
    twice<<<1, 64>>>(padded);
    cudaMemcpy(host, padded, 240, cudaMemcpyDefault);

    cudaStream_t first, second;
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    count<<<1, 64, 0, first>>>(device);
    cudaMemcpyAsync(pinned, device, 256, cudaMemcpyDefault, first);
    cudaStreamSynchronize(second);
    if (pinned[7] != 7) return 1;  // note: accesses `pinned` with no synchronisation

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
    cudaEvent_t event;
    cudaEventCreate(&event);
    cudaEventRecord(event);
    cudaEventElapsedTime(&ms, event, event);  // note: cudaEventSynchronize

    cudaMemcpy(host, unfilled, 256, cudaMemcpyDefault);  // note: never filled
    count<<<1, 16>>>(unfilled);
    cudaMemcpy(host, unfilled, 256, cudaMemcpyDefault);  // note: 192 were never written
    cudaMemcpy(host, device, 64, cudaMemcpyDefault);     // note: only the first 64 of the 256

    count<<<1, 1025>>>(device);  // note: cudaErrorInvalidConfiguration
    if (cudaGetLastError() != cudaErrorInvalidConfiguration) return 1;
    if (cudaSetDevice(1) != cudaErrorInvalidDevice) return 1;  // note: only device 0
    greet<<<1, 1>>>();                                         // note: its output would be lost
}
