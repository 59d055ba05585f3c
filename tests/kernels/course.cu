// Correct kernels of the kinds that a CUDA course assigns. None may get a finding. Unless it says
// otherwise, each takes (in, out, n) and runs in blocks of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cassert>
#include <cstdio>

namespace cg = cooperative_groups;
constexpr int BLOCK = 128;
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ int thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// Blocks of 32 x 32. The tile is stored by column, with no padding, and loaded by row.
__global__ void transpose(const double* in, double* out, int n) {
    __shared__ double tile[32][32];
    const int x = threadIdx.x, y = threadIdx.y;
    tile[x][y] = in[(blockIdx.y * 32 + y) * n + blockIdx.x * 32 + x];
    __syncthreads();
    out[(blockIdx.x * 32 + y) * n + blockIdx.y * 32 + x] = tile[y][x];
}

__global__ void sum_tree(const float* in, float* out, int n) {
    extern __shared__ float partial[];
    partial[threadIdx.x] = thread_index() < n ? in[thread_index()] : 0;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(out, partial[0]);
}

__global__ void sum_last_warp(const float* in, float* out, int n) {
    __shared__ float partial[BLOCK];
    partial[threadIdx.x] = thread_index() < n ? in[thread_index()] : 0;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    float sum = 0;
    for (int i = threadIdx.x; i < BLOCK; i += 32) sum += partial[i];
    for (int half = 16; half > 0; half /= 2) {
        partial[threadIdx.x] = sum;
        __syncwarp();
        sum += partial[threadIdx.x ^ half];
        __syncwarp();
    }
    if (threadIdx.x == 0) atomicAdd(out, sum);
}

__global__ void sum_shuffle(const float* in, float* out, int n) {
    float sum = 0;
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) sum += in[i];
    for (int half = 16; half > 0; half /= 2) sum += __shfl_down_sync(ALL_LANES, sum, half);
    if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

__global__ void sum_groups(const float* in, float* out, int n) {
    const auto group = cg::tiled_partition<16>(cg::this_thread_block());
    const int value = thread_index() < n ? static_cast<int>(in[thread_index()]) : 0;
    const int sum = cg::reduce(group, value, cg::plus<int>());
    if (group.thread_rank() == 0) atomicAdd(out, static_cast<float>(sum));
}

__global__ void sum_compare_and_swap(const float* in, float* out, int n) {
    if (thread_index() >= n) return;
    int* const word = reinterpret_cast<int*>(out);
    int seen = *word, expected;
    do {
        expected = seen;
        seen = atomicCAS(word, seen, __float_as_int(__int_as_float(seen) + in[thread_index()]));
    } while (seen != expected);
}

__device__ float block_sums[64];
__device__ unsigned blocks_done;

template <bool FENCED>
__global__ void sum_last_block(const float* in, float* out, int n) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    if (thread_index() < n) atomicAdd(&total, in[thread_index()]);
    __syncthreads();
    if (threadIdx.x != 0) return;
    block_sums[blockIdx.x] = total;
    if (FENCED) __threadfence();
    if (atomicInc(&blocks_done, gridDim.x) != gridDim.x - 1) return;
    for (int block = 0; block < gridDim.x; ++block) *out += block_sums[block];
}
template __global__ void sum_last_block<true>(const float*, float*, int);
template __global__ void sum_last_block<false>(const float*, float*, int);

__device__ int lock;

__global__ void sum_under_lock(const float* in, float* out, int n) {
    if (thread_index() >= n) return;
    while (atomicCAS(&lock, 0, 1) != 0) {
    }
    __threadfence();
    *static_cast<volatile float*>(out) += in[thread_index()];
    __threadfence();
    atomicExch(&lock, 0);
}

// An inclusive scan within each block.
__global__ void scan(const float* in, float* out, int n) {
    __shared__ float warp_sums[BLOCK / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = thread_index() < n ? in[thread_index()] : 0;
    for (int distance = 1; distance < 32; distance *= 2) {
        const float below = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance) sum += below;
    }
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    for (int earlier = 0; earlier < warp; ++earlier) sum += warp_sums[earlier];
    if (thread_index() < n) out[thread_index()] = sum;
}

__constant__ float weights[5] = {1, -2, 4, -2, 1};

__global__ void stencil(const float* in, float* out, int n) {
    __shared__ float window[BLOCK + 4];
    for (int i = threadIdx.x; i < BLOCK + 4; i += BLOCK) {
        const int from = blockIdx.x * BLOCK + i - 2;
        window[i] = from >= 0 && from < n ? in[from] : 0;
    }
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < 5; ++i) sum += weights[i] * window[threadIdx.x + i];
    if (thread_index() < n) out[thread_index()] = sum;
}

// Counts the inputs by their magnitude modulo 16. Lanes with one bin elect a leader.
__global__ void histogram(const float* in, float* out, int n) {
    __shared__ unsigned bins[16];
    if (threadIdx.x < 16) bins[threadIdx.x] = 0;
    __syncthreads();
    const unsigned active = __ballot_sync(ALL_LANES, thread_index() < n);
    if (thread_index() < n) {
        const int bin = abs(__float2int_rn(in[thread_index()])) % 16;
        const unsigned alike = __match_any_sync(active, bin);
        if (threadIdx.x % 32 == __ffs(alike) - 1) atomicAdd(&bins[bin], __popc(alike));
    }
    __syncthreads();
    if (threadIdx.x < 16) atomicAdd(&out[threadIdx.x], static_cast<float>(bins[threadIdx.x]));
}

// One warp.
__global__ void softmax(const float* in, float* out, int n) {
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += 32) largest = fmaxf(largest, in[i]);
    for (int d = 16; d > 0; d /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, d));
    for (int i = threadIdx.x; i < n; i += 32) sum += expf(in[i] - largest);
    for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, d);
    for (int i = threadIdx.x; i < n; i += 32) out[i] = __expf(in[i] - largest) / sum;
}

struct Range {
    float low, high;
};

// Takes a generic pointer, and returns a structure.
__device__ __noinline__ Range sort(float* values, int count) {
    for (int i = 1; i < count; ++i) {
        for (int j = i; j > 0 && values[j] < values[j - 1]; --j) {
            const float larger = values[j - 1];
            values[j - 1] = values[j], values[j] = larger;
        }
    }
    return {values[0], values[count - 1]};
}

// Odd threads sort in a local array, and even ones in shared memory.
__global__ void spread_of_three(const float* in, float* out, int n) {
    __shared__ float common[BLOCK][3];
    float own[3];
    if (thread_index() >= n) return;
    float* values = threadIdx.x % 2 ? own : common[threadIdx.x];
    for (int i = 0; i < 3; ++i) values[i] = in[(thread_index() + i) % n];
    const Range range = sort(values, 3);
    out[thread_index()] = range.high - range.low;
}

__global__ void collatz_steps(const float* in, float* out, int n) {
    if (thread_index() >= n) return;
    int steps = 0;
    for (long long x = llabs(llrintf(in[thread_index()])) + 1; x != 1; ++steps) {
        x = x % 2 ? 3 * x + 1 : x / 2;
    }
    out[thread_index()] = steps;
}

__global__ void count_positive(const float* in, float* out, int n) {
    const int count = __syncthreads_count(thread_index() < n && in[thread_index()] > 0);
    if (threadIdx.x == 0) atomicAdd(out, static_cast<float>(count));
}

// Two warps: the first passes the input to the second through named barriers.
__global__ void producer_consumer(const float* in, float* out, int n) {
    __shared__ float slot[32];
    const int lane = threadIdx.x % 32;
    for (int first = 0; first < n; first += 32) {
        if (threadIdx.x < 32) {
            if (first + lane < n) slot[31 - lane] = in[first + lane];
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            if (first + lane < n) out[first + lane] = slot[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

__global__ void copy_async(const float* in, float* out, int n) {
    __shared__ float staged[BLOCK];
    const int mirrored = blockIdx.x * BLOCK + BLOCK - 1 - threadIdx.x;
    if (thread_index() < n) __pipeline_memcpy_async(&staged[threadIdx.x], &in[thread_index()], 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    if (mirrored < n) out[mirrored] = staged[BLOCK - 1 - threadIdx.x];
}

// Neighbours write the two halves of one word, which is not a race.
__global__ void copy_through_halves(const float* in, float* out, int n) {
    __shared__ half staged[BLOCK];
    if (thread_index() < n) staged[threadIdx.x] = in[thread_index()];
    __syncthreads();
    const int neighbour = thread_index() ^ 1;
    if (neighbour < n) out[neighbour] = staged[threadIdx.x ^ 1];
}

// Every thread that finds a negative number writes the same flag.
__global__ void any_negative(const float* in, float* out, int n) {
    if (thread_index() < n && in[thread_index()] < 0) *out = 1;
}

__global__ void greet(const float* in, float*, int n) {
    assert(n > 0);
    if (threadIdx.x < 2) {
        printf("%s %u.%u: %6.2f %#x %lld%%\n", "thread", blockIdx.x, threadIdx.x, in[threadIdx.x],
               n, -1LL << 40);
    }
}
