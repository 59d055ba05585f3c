// Kernels with one fault each. A comment marks the line of the finding with the kernel's name and
// the kind, and any related line with the name alone. Each takes 64 floats in and 64 out, and runs
// in two blocks of 64 threads.
#include <cuda_pipeline.h>
#include <mma.h>

#include <cassert>

using namespace nvcuda;

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out)
#define FIRST_BLOCK_ONLY \
    if (blockIdx.x > 0) return

KERNEL(past_global) {
    FIRST_BLOCK_ONLY;
    out[threadIdx.x] = in[threadIdx.x + 1];  // past_global: out-of-bounds
}

KERNEL(before_global) {
    FIRST_BLOCK_ONLY;
    out[static_cast<int>(threadIdx.x) - 1] = 1;  // before_global: out-of-bounds
}

KERNEL(into_the_next_array) {
    __shared__ float first[63], second[64];
    FIRST_BLOCK_ONLY;
    first[threadIdx.x] = 1;  // into_the_next_array: out-of-bounds
    second[threadIdx.x] = 2;
    __syncthreads();
    out[threadIdx.x] = first[threadIdx.x / 2] + second[threadIdx.x / 2];
}

KERNEL(forgot_dynamic_shared) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = 1;  // forgot_dynamic_shared: out-of-bounds
}

KERNEL(past_local) {
    float own[8];
    FIRST_BLOCK_ONLY;
    for (int i = 0; i < 8; ++i) own[i] = in[i];
    out[threadIdx.x] = own[threadIdx.x % 9];  // past_local: out-of-bounds
}

KERNEL(unaligned_vector) {
    FIRST_BLOCK_ONLY;
    const float4 v = *reinterpret_cast<const float4*>(in + 1);  // unaligned_vector: misaligned
    out[threadIdx.x] = v.x + v.y + v.z + v.w;
}

KERNEL(unaligned_wmma) {
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0);
    wmma::store_matrix_sync(out + 4, sum, 16, wmma::mem_row_major);  // unaligned_wmma: misaligned
}

KERNEL(half_a_tile) {
    __shared__ float staged[64];
    FIRST_BLOCK_ONLY;
    if (threadIdx.x < 32) staged[threadIdx.x] = 1;
    __syncthreads();
    const float value = staged[63 - threadIdx.x];  // half_a_tile
    out[threadIdx.x] = 2 * value;                  // half_a_tile: uninitialized
}

KERNEL(adds_to_output) {
    FIRST_BLOCK_ONLY;
    out[threadIdx.x] += in[threadIdx.x];  // adds_to_output: uninitialized
}

KERNEL(unset_sum) {
    float sum;
    FIRST_BLOCK_ONLY;
    for (int i = 0; i < threadIdx.x; ++i) sum += in[i];
    out[threadIdx.x] = sum;  // unset_sum: uninitialized
}

KERNEL(inactive_shuffle) {
    if (blockIdx.x > 0 || threadIdx.x >= 20) return;
    const float sum = __shfl_down_sync(0xffffffff, in[threadIdx.x], 16);  // inactive_shuffle
    out[threadIdx.x] = sum;  // inactive_shuffle: uninitialized
}

KERNEL(no_barrier) {
    __shared__ float staged[64];
    FIRST_BLOCK_ONLY;
    staged[threadIdx.x] = in[threadIdx.x];        // no_barrier
    out[threadIdx.x] = staged[threadIdx.x % 32];  // no_barrier: race
}

KERNEL(lockstep) {
    __shared__ volatile float staged[64];
    FIRST_BLOCK_ONLY;
    staged[threadIdx.x] = in[threadIdx.x];       // lockstep
    out[threadIdx.x] = staged[threadIdx.x ^ 1];  // lockstep: race
}

KERNEL(blocks_collide) {
    out[threadIdx.x] = blockIdx.x;  // blocks_collide: race
}

KERNEL(early_read) {
    __shared__ float staged[64];
    FIRST_BLOCK_ONLY;
    __pipeline_memcpy_async(&staged[threadIdx.x], &in[threadIdx.x], 4);  // early_read
    __pipeline_commit();
    __syncthreads();
    out[threadIdx.x] = staged[threadIdx.x];  // early_read: race
}

KERNEL(split_barrier) {
    __shared__ volatile float staged[64];
    if (threadIdx.x < 32) {
        __syncthreads();  // split_barrier
        staged[threadIdx.x] = in[0];
    } else {
        staged[threadIdx.x] = 1;
        __syncthreads();  // split_barrier: barrier
    }
}

KERNEL(deadlock) {
    asm volatile("bar.sync %0, 64;" ::"r"(threadIdx.x / 32));  // deadlock: barrier
}

KERNEL(infinite_loop) {
    volatile const float* flag = in;
    for (float sum = 0; sum >= 0;) sum = fabsf(*flag);  // infinite_loop: timeout
}

KERNEL(failed_assert) {
    assert(threadIdx.x < 40);  // failed_assert: assert
}
