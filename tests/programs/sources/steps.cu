// Carries out the steps on its standard input, for the test of the order of streams.
#include <cstdio>
#include <string>

constexpr int N = 16, BYTES = N * sizeof(int), BUFFERS = 6;

__global__ void add_one(int* to, const int* from) {
    to[threadIdx.x] = from[threadIdx.x] + 1;
}

int main() {
    cudaStream_t streams[] = {0, cudaStreamPerThread, 0, 0, 0, 0};
    for (int i = 2; i < 6; ++i)
        cudaStreamCreateWithFlags(&streams[i], i < 4 ? 0 : cudaStreamNonBlocking);
    cudaEvent_t events[2];
    for (auto& event : events) cudaEventCreate(&event);

    // Two on the device, then managed, pinned, registered and pageable. Each has two halves.
    int* buffers[BUFFERS] = {0, 0, 0, 0, new int[2 * N], new int[2 * N]()};
    cudaMalloc(&buffers[0], 2 * BYTES);
    cudaMalloc(&buffers[1], 2 * BYTES);
    cudaMallocManaged(&buffers[2], 2 * BYTES);
    cudaMallocHost(&buffers[3], 2 * BYTES);
    cudaHostRegister(buffers[4], 2 * BYTES, 0);
    for (int i = 0; i < BUFFERS - 1; ++i) cudaMemset(buffers[i], 0, 2 * BYTES);
    cudaDeviceSynchronize();

    char name[32];
    for (int s, e, t, f; scanf("%31s %d %d %d %d", name, &s, &e, &t, &f) == 5;) {
        std::string step = name;
        int *to = buffers[t / 2] + t % 2 * N, *from = buffers[f / 2] + f % 2 * N;
        if (step == "Launch") add_one<<<1, N, 0, streams[s]>>>(to, from);
        if (step == "Copy") cudaMemcpy(to, from, BYTES, cudaMemcpyDefault);
        if (step == "CopyAsync") cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault, streams[s]);
        if (step == "Fill") cudaMemset(to, 0, BYTES);
        if (step == "FillAsync") cudaMemsetAsync(to, 0, BYTES, streams[s]);
        if (step == "HostCopy") to[N - 1] = from[1];
        if (step == "Record") cudaEventRecord(events[e], streams[s]);
        if (step == "StreamWait") cudaStreamWaitEvent(streams[s], events[e]);
        if (step == "SyncEvent") cudaEventSynchronize(events[e]);
        if (step == "SyncStream") cudaStreamSynchronize(streams[s]);
        if (step == "SyncDevice") cudaDeviceSynchronize();
        while (step == "PollEvent" && cudaEventQuery(events[e]) == cudaErrorNotReady) continue;
        // Where a process cannot step itself, this protects its pages again.
        if (cudaGetLastError() != cudaSuccess) return 1;
    }
}
