// Correct uses of each part of the runtime API.
#include <cooperative_groups.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

namespace cg = cooperative_groups;

#define EXPECT(condition) \
    if (!(condition)) printf("line %d\n", __LINE__), exit(1)
#define OK(call) EXPECT((call) == cudaSuccess)

__constant__ int factors[2] = {2, 3};
__device__ int total = 100;
__device__ unsigned tickets;
__device__ int* points_at_total = &total;
__managed__ int visits = 1;

struct Node {
    int value;
    Node* next;
};

__global__ void use_variables() {
    atomicAdd(points_at_total, factors[threadIdx.x]);
    atomicAdd(&visits, 1);
}
__global__ void sum_list(Node* head) {
    for (Node* node = head->next; node; node = node->next) head->value += node->value;
}
__global__ void add_one(int* data) {
    data[threadIdx.x] += 1;
}
__global__ void reverse(int* data, int offset) {
    extern __shared__ int staged[];
    staged[offset + threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[offset + blockDim.x - 1 - threadIdx.x];
}
__global__ void rotate(int* data, int steps) {
    cg::grid_group grid = cg::this_grid();
    __shared__ int kept[32];
    for (int step = 0; step < steps; ++step) {
        kept[threadIdx.x] = data[(grid.thread_rank() + 32) % grid.size()];
        grid.sync();
        data[grid.thread_rank()] = kept[threadIdx.x];
        grid.sync();
    }
}
// The last block to take a ticket sees every block's value, and resets the count.
__global__ void last_block_sums(int* data) {
    data[blockIdx.x] = blockIdx.x;
    __threadfence();
    if (atomicInc(&tickets, gridDim.x) < gridDim.x - 1) return;
    for (int block = 1; block < gridDim.x; ++block) data[0] += data[block];
    tickets = 0;
}
__global__ void say(const char* text) {
    printf("%s\n", text);
}

void variables() {
    int value, tens[] = {10, 20}, *address;
    use_variables<<<1, 2>>>();
    OK(cudaMemcpyToSymbol(factors, tens + 1, sizeof(int), sizeof(int)));
    use_variables<<<1, 2>>>();
    OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
    EXPECT(value == 127 && visits == 5);
    OK(cudaGetSymbolAddress((void**)&address, total));
    OK(cudaMemset(address, 0, sizeof value));
    OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
    EXPECT(value == 0);
}

void managed_and_pinned() {
    Node* head;
    OK(cudaMallocManaged(&head, sizeof(Node)));
    OK(cudaMallocManaged(&head->next, sizeof(Node)));
    head->value = 1, *head->next = {41, nullptr};
    sum_list<<<1, 1>>>(head);
    OK(cudaDeviceSynchronize());
    // A system call cannot fault, so the result must be in place already.
    int ends[2], value;
    EXPECT(pipe(ends) == 0 && write(ends[1], head, 4) == 4 && read(ends[0], &value, 4) == 4);
    EXPECT(value == 42);

    std::vector<int> own(32, 5);
    int *pinned, *mapped;
    OK(cudaHostAlloc(&pinned, 128, cudaHostAllocMapped));
    OK(cudaHostRegister(own.data(), 128, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, own.data(), 0));
    pinned[31] = 8;
    add_one<<<1, 32>>>(pinned);
    add_one<<<1, 32>>>(mapped);
    OK(cudaHostUnregister(own.data()));
    EXPECT(pinned[31] == 9 && own[31] == 6);
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, head));
    EXPECT(attributes.type == cudaMemoryTypeManaged);
    OK(cudaFreeHost(pinned));
}

void pitched() {
    char in[2][3][4] = {{"abc", "def", "ghi"}, {"jkl", "mno", "pqr"}}, out[2][2] = {};
    cudaPitchedPtr volume;
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(4, 3, 2);
    OK(cudaMalloc3D(&volume, copy.extent));
    copy.srcPtr = make_cudaPitchedPtr(in, 4, 4, 3), copy.dstPtr = volume;
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    char* corner = (char*)volume.ptr + 4 * volume.pitch + 1;
    OK(cudaMemset2D(corner, volume.pitch, '-', 1, 2));
    OK(cudaMemcpy2D(out, 2, corner, volume.pitch, 2, 2, cudaMemcpyDeviceToHost));
    EXPECT(memcmp(out, "-o-r", 4) == 0);
}

void streams_and_events() {
    int *device, *pinned;
    cudaStream_t producer, consumer;
    cudaEvent_t start, done;
    OK(cudaStreamCreateWithFlags(&producer, cudaStreamNonBlocking));
    OK(cudaStreamCreate(&consumer));
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&done));
    OK(cudaMallocHost(&pinned, 128));
    OK(cudaMallocAsync(&device, 128, producer));
    OK(cudaEventRecord(start, producer));
    OK(cudaMemsetAsync(device, 0, 128, producer));
    add_one<<<1, 32, 0, producer>>>(device);
    OK(cudaMemcpyAsync(pinned, device, 128, cudaMemcpyDeviceToHost, producer));
    OK(cudaEventRecord(done, producer));
    OK(cudaStreamWaitEvent(consumer, done));
    OK(cudaLaunchHostFunc(consumer, [](void* data) { ++*(int*)data; }, pinned));
    OK(cudaStreamSynchronize(consumer));
    float ms = 0;
    OK(cudaEventElapsedTime(&ms, start, done));
    EXPECT(pinned[0] == 2 && ms > 0);
}

void launches() {
    cudaDeviceProp card;
    int threads, blocks, *data, steps = 2;
    OK(cudaGetDeviceProperties(&card, 0));
    EXPECT(card.major == 9 && card.multiProcessorCount == 132 && card.warpSize == 32);
    OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, add_one));
    EXPECT(threads == 1024 && blocks == 2 * 132);

    OK(cudaMallocManaged(&data, 96 * sizeof(int)));
    for (int i = 0; i < 96; ++i) data[i] = i;
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 96, 100000));
    reverse<<<1, 96, 100000>>>(data, 20000);
    void* arguments[] = {&data, &steps};
    OK(cudaLaunchCooperativeKernel((void*)rotate, 3, 32, arguments));
    OK(cudaDeviceSynchronize());
    EXPECT(blocks == 2 && data[0] == 31 && data[32] == 95);
    last_block_sums<<<4, 1>>>(data);
    OK(cudaDeviceSynchronize());
    EXPECT(data[0] == 6);
}

int main() {
    variables();
    managed_and_pinned();
    pitched();
    launches();
    std::thread other(streams_and_events);
    streams_and_events();
    other.join();

    char* text;
    OK(cudaMalloc(&text, 5));
    OK(cudaMemcpy(text, "PASS", 5, cudaMemcpyHostToDevice));
    say<<<1, 1>>>(text);
    puts("As on a GPU, this comes first.");
    OK(cudaDeviceSynchronize());
}
