// What the runtime and cuBLAS return for each mistaken call. With an argument, a kernel faults.
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <cassert>
#include <cstdio>
#include <string>

void show(const char* call, cudaError_t code) {
    const cudaError_t last = cudaGetLastError();
    printf("%s: %s", call, cudaGetErrorName(code));
    if (last != code) printf(", then %s", cudaGetErrorName(last));
    puts("");
}
void show(const char* call, cublasStatus_t status) {
    printf("%s: %s\n", call, cublasGetStatusName(status));
    cudaGetLastError();
}
#define SHOW(...) show(#__VA_ARGS__, (__VA_ARGS__))
#define LAUNCH(...) show(#__VA_ARGS__, (__VA_ARGS__, cudaPeekAtLastError()))

constexpr auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;
constexpr auto ACROSS = cudaMemcpyDeviceToDevice;
constexpr auto MAX_SHARED = cudaFuncAttributeMaxDynamicSharedMemorySize;
__constant__ float table[4];
float host[1024], *device;

__global__ void idle() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void __cluster_dims__(2) paired() {}
__global__ void store(float* to) {
    *to = 1;
}
__global__ void store_shared(int index) {
    __shared__ volatile float tile[32];
    tile[index] = 1;
}
__global__ void refuse(int n) {
    assert(n > 0);
}
__global__ void trap() {
    __trap();
}
__global__ void wait_for_grid() {
    cooperative_groups::this_grid().sync();
}

void memory() {
    float *freed, *pinned, *more;
    size_t pitch;
    cudaMalloc(&freed, 64);
    cudaMallocHost(&pinned, 64);
    cudaFree(freed);
    SHOW(cudaMemcpy(host, freed, 64, DOWN));
    SHOW(cudaMemset(freed, 0, 64));
    SHOW(cudaFree(freed));
    SHOW(cudaMemcpy(device, host, 257, UP));
    SHOW(cudaMemcpy(host, device + 1, 256, DOWN));
    SHOW(cudaMemcpy(pinned, device, 128, DOWN));
    SHOW(cudaMemcpy(host, device, 64, UP));
    SHOW(cudaMemcpy(device, host, 64, DOWN));
    SHOW(cudaMemcpy(device, host, 64, ACROSS));
    SHOW(cudaMemcpy(device, device + 16, 64, UP));
    SHOW(cudaMemcpy(device, device + 16, 64, DOWN));
    SHOW(cudaMemcpy(device, pinned, 64, ACROSS));
    SHOW(cudaMemcpy(device, host, 64, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(device, host, 64, cudaMemcpyKind(7)));
    SHOW(cudaMemcpy(table, host, 16, UP));
    SHOW(cudaMemcpy(nullptr, host, 64, UP));
    SHOW(cudaMemcpy(device, nullptr, 64, UP));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, UP));
    SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 2, UP));
    SHOW(cudaMemcpy2D(device, 128, host, 16, 16, 3, UP));
    SHOW(cudaMemset(host, 0, 64));
    SHOW(cudaMemset(device, 0, 257));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemset2D(device, 8, 0, 16, 2));
    SHOW(cudaMemcpyToSymbol(table, host, 64));
    SHOW(cudaMemcpyToSymbol(table, host, 8, 12));
    SHOW(cudaMemcpyToSymbol(table, host, 16, 0, DOWN));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyToSymbol("table", host, 4));
    SHOW(cudaGetSymbolAddress((void**)&more, host));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(nullptr));
    SHOW(cudaMalloc(&more, 0));
    SHOW(cudaMalloc(&more, size_t(1) << 40));
    SHOW(cudaMalloc(&more, size_t(-4)));
    SHOW(cudaMalloc((void**)nullptr, 4));
    SHOW(cudaMallocManaged(&more, 0));
    SHOW(cudaMallocHost(&more, 0));
    SHOW(cudaMallocPitch(&more, &pitch, 20, 3));
    printf("pitch: %zu\n", pitch);
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostGetDevicePointer(&more, host, 0));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(device, 64, 0));
    cudaPointerAttributes attributes;
    SHOW(cudaPointerGetAttributes(&attributes, host));
}

void events_and_devices() {
    cudaEvent_t recorded, unrecorded, untimed;
    float ms;
    cudaEventCreate(&recorded);
    cudaEventCreate(&unrecorded);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    cudaEventRecord(recorded);
    cudaEventRecord(untimed);
    cudaDeviceSynchronize();
    SHOW(cudaEventRecord(0));
    SHOW(cudaEventSynchronize(0));
    SHOW(cudaEventDestroy(0));
    SHOW(cudaEventQuery(unrecorded));
    SHOW(cudaEventSynchronize(unrecorded));
    SHOW(cudaEventElapsedTime(&ms, recorded, unrecorded));
    SHOW(cudaEventElapsedTime(&ms, recorded, untimed));
    SHOW(cudaStreamWaitEvent(0, unrecorded));
    SHOW(cudaStreamDestroy(0));
    cudaDeviceProp card;
    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaGetDeviceProperties(&card, 99));
}

void launches() {
    LAUNCH(idle<<<0, 32>>>());
    LAUNCH(idle<<<1, 0>>>());
    LAUNCH(idle<<<1, 1025>>>());
    LAUNCH(idle<<<1, dim3(32, 33)>>>());
    LAUNCH(idle<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(idle<<<dim3(1, 65536), 1>>>());
    LAUNCH(bounded<<<1, 128>>>());
    LAUNCH(paired<<<3, 32>>>());
    LAUNCH(idle<<<1, 1, 48 * 1024>>>());
    LAUNCH(idle<<<1, 1, 48 * 1024 + 1>>>());
    LAUNCH(store_shared<<<1, 1, 48 * 1024>>>(0));
    SHOW(cudaFuncSetAttribute(idle, MAX_SHARED, 227 * 1024 + 1));
    SHOW(cudaFuncSetAttribute(store_shared, MAX_SHARED, 227 * 1024));
    SHOW(cudaFuncSetAttribute(idle, MAX_SHARED, 227 * 1024));
    LAUNCH(idle<<<1, 1, 227 * 1024>>>());
    LAUNCH(idle<<<1, 1, 227 * 1024 + 1>>>());
    SHOW(cudaLaunchCooperativeKernel((void*)wait_for_grid, 100000, 32, nullptr));
    SHOW(cudaLaunchKernel((void*)memory, 1, 1, nullptr, 0, 0));
    SHOW(cudaDeviceSynchronize());
}

void cublas() {
    constexpr auto N = CUBLAS_OP_N;
    constexpr auto F16 = CUDA_R_16F, F32 = CUDA_R_32F;
    cublasHandle_t handle = nullptr;
    const float one = 1;
    float *x = device, *y = device + 32;
    const auto sgemm = [&](cublasOperation_t op, int m, int lda, int ldc) {
        return cublasSgemm(handle, op, N, m, 4, 4, &one, x, lda, x, 4, &one, y, ldc);
    };
    const auto gemm_ex = [&](cudaDataType a, cudaDataType b, cudaDataType c, auto compute) {
        return cublasGemmEx(handle, N, N, 4, 4, 4, &one, x, a, 4, x, b, 4, &one, y, c, 4, compute,
                            CUBLAS_GEMM_DEFAULT);
    };
    SHOW(sgemm(N, 4, 4, 4));
    SHOW(cublasCreate(&handle));
    SHOW(sgemm(N, 4, 3, 4));
    SHOW(sgemm(N, 4, 4, 3));
    SHOW(sgemm(N, -1, 4, 4));
    SHOW(sgemm(N, 0, 4, 4));
    SHOW(sgemm(N, 0, 0, 4));
    SHOW(sgemm(cublasOperation_t(9), 4, 4, 4));
    SHOW(gemm_ex(F16, F32, F32, CUBLAS_COMPUTE_32F));
    SHOW(gemm_ex(F32, F32, F16, CUBLAS_COMPUTE_32F));
    SHOW(gemm_ex(F16, F16, F32, CUBLAS_COMPUTE_16F));
    SHOW(cublasSetVector(4, 4, host, 0, x, 1));
    SHOW(cublasSetVector(128, 4, host, 1, x, 1));
    SHOW(cublasSetMatrix(4, 4, 4, host, 3, x, 4));
    SHOW(cublasGetMatrix(-1, 4, 4, x, 4, host, 4));
}

void fault(std::string kind) {
    if (kind == "null") store<<<1, 1>>>(nullptr);
    if (kind == "host") store<<<1, 1>>>(host);
    if (kind == "misaligned") store<<<1, 1>>>((float*)((char*)device + 2));
    if (kind == "shared") store_shared<<<1, 1>>>(100000);
    if (kind == "assert") refuse<<<1, 1>>>(0);
    if (kind == "trap") trap<<<1, 1>>>();
    if (kind == "grid") wait_for_grid<<<2, 1>>>();
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&device, 4));
    LAUNCH(idle<<<1, 1>>>());
    SHOW(cudaDeviceReset());
    SHOW(cudaMalloc(&device, 4));
}

int main(int count, char** arguments) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaMalloc(&device, 256);
    cudaMemset(device, 0, 256);
    if (count > 1) return fault(arguments[1]), 0;
    memory();
    events_and_devices();
    launches();
    cublas();
}
