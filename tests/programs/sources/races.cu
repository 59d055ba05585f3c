// Missing waits, each beside the correct program that is most like it.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

constexpr auto ANY = cudaMemcpyDefault;
constexpr int N = 32, BYTES = N * sizeof(int);
cudaStream_t first, second, apart;
volatile int seen;

__global__ void add_one(int* data, int step = 1) {
    data[threadIdx.x * step] += 1;
}
__global__ void set(int* data, int value) {
    data[threadIdx.x] = value;
}
__global__ void tally(int* count) {
    atomicAdd(count, 1);
}
__global__ void raise_flag(volatile int* flag) {
    __threadfence_system();
    *flag = 1;
}
__global__ void twice(const int* in, int* out) {
    out[threadIdx.x] = 2 * in[threadIdx.x];  // finding: uninitialized
}
__global__ void warm_up(int* data) {
    data[threadIdx.x] *= 2;  // note: `padded`
}
__global__ void greet() {
    printf("every code was as in CUDA\n");
}

enum Kind { DEVICE, MANAGED, PINNED, REGISTERED };

int* zeros(Kind kind) {
    int* data = kind == REGISTERED ? new int[2 * N] : nullptr;
    if (kind == DEVICE) cudaMalloc(&data, 2 * BYTES);
    if (kind == MANAGED) cudaMallocManaged(&data, 2 * BYTES);
    if (kind == PINNED) cudaMallocHost(&data, 2 * BYTES);
    if (kind == REGISTERED) cudaHostRegister(data, 2 * BYTES, 0);
    cudaMemset(data, 0, 2 * BYTES);
    cudaDeviceSynchronize();
    return data;
}

void streams() {
    int *x = zeros(DEVICE), host[N] = {1};
    add_one<<<1, N, 0, first>>>(x, 2);
    add_one<<<1, N, 0, second>>>(x + 1, 2);
    add_one<<<1, N>>>(x);
    add_one<<<1, N, 0, first>>>(x);
    add_one<<<1, N, 0, second>>>(x);  // finding: race

    x = zeros(DEVICE);
    tally<<<1, 1, 0, first>>>(x);
    tally<<<1, 1, 0, apart>>>(x);
    cudaMemcpy(host, x, BYTES, ANY);  // finding: race

    x = zeros(DEVICE);
    cudaMemcpy(x, host, BYTES, ANY);
    add_one<<<1, N, 0, apart>>>(x);  // finding: race

    x = zeros(DEVICE);
    set<<<1, N, 0, first>>>(x, 5);
    set<<<1, N, 0, second>>>(x, 5);  // note: already there

    x = zeros(DEVICE);
    add_one<<<1, N, 0, cudaStreamPerThread>>>(x);
    add_one<<<1, N, 0, cudaStreamPerThread>>>(x);
    std::thread([=] { add_one<<<1, N, 0, cudaStreamPerThread>>>(x); }).join();  // finding: race

    cudaMallocAsync(&x, BYTES, first);
    set<<<1, N, 0, second>>>(x, 1);  // finding: race
    cudaFreeAsync(x, first);         // finding: race
}

void host_accesses() {
    // The host works on one half of a page, while the device has the other.
    for (Kind kind : {MANAGED, PINNED, REGISTERED}) {
        int *x = zeros(kind), ends[2];
        cudaMemcpyAsync(zeros(DEVICE), x, BYTES, ANY, first);
        seen = x[0];
        add_one<<<1, N, 0, first>>>(x);
        for (int i = N; i < 2 * N; ++i) x[i] += i;
        if (pipe(ends) || write(ends[1], x + N, 4) != 4 || read(ends[0], x + N + 1, 4) != 4)
            exit(3);
        add_one<<<1, N, 0, first>>>(x + N);
        while (cudaStreamQuery(first) == cudaErrorNotReady) continue;
        if (x[0] != 1 || x[N + 1] != N + 1 || x[N + 2] != N + 3) exit(4);
    }

    int* x = zeros(REGISTERED);
    add_one<<<1, N>>>(x + N);
    seen = x[0];
#ifndef __x86_64__
    cudaGetLastError();
#endif
    seen = x[N];  // finding: race

    x = zeros(PINNED);
    cudaMemcpyAsync(zeros(DEVICE), x, BYTES, ANY, first);
    cudaStreamSynchronize(second);
    x[1] = 1;  // finding: race

    x = zeros(MANAGED);
    add_one<<<1, N, 0, first>>>(x);
    cudaStreamQuery(first);
    fwrite(x, 4, N, tmpfile());  // finding: race

    x = zeros(PINNED);
    raise_flag<<<1, 1>>>(x);
    while (!*(volatile int*)x) continue;  // note: signal to the host
}

void host_functions() {
    static std::atomic<bool> is_done;
    int* x = zeros(PINNED);
    add_one<<<1, N, 0, first>>>(x);
    cudaLaunchHostFunc(first, [](void* data) { ++*(int*)data; }, x);
    add_one<<<1, N, 0, first>>>(x);
    cudaLaunchHostFunc(first, [](void*) { is_done = true; }, nullptr);
    seen = x[0];  // finding: race

    x = zeros(PINNED), is_done = false;
    add_one<<<1, N, 0, first>>>(x);
    cudaStreamAddCallback(
        first, [](cudaStream_t, cudaError_t, void*) { is_done = true; }, nullptr, 0);
    while (!is_done) usleep(100);
    if (x[0] != 1) exit(5);

    x = zeros(PINNED);
    cudaLaunchHostFunc(first, [](void* data) { ++*(int*)data; }, x);  // finding: race
    add_one<<<1, N, 0, second>>>(x);
    cudaDeviceSynchronize();
}

void managed_memory() {
    int *padded, *half_filled, *out = zeros(MANAGED);
    cudaMallocManaged(&padded, BYTES);
    cudaMallocManaged(&half_filled, BYTES);
    for (int i = 0; i < N / 2; ++i) padded[i] = half_filled[i] = i;
    warm_up<<<1, N>>>(padded);
    twice<<<1, N>>>(half_filled, out);
    cudaDeviceSynchronize();
    for (int i = 0; i < N / 2; ++i) seen = padded[i];
    seen = out[N - 1];
}

int main() {
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    streams();
    host_accesses();
    host_functions();
    managed_memory();
    cudaLaunchHostFunc(apart, [](void*) {}, nullptr);  // finding: race
    greet<<<1, 1, 0, first>>>();                       // finding: race
}
