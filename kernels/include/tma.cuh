// The Tensor Memory Accelerator (TMA) and `mbarrier`, which 12_tma_wgmma.cu introduces.
#pragma once

#include "copy.cuh"
#include "half.cuh"

// A matrix's address, size and stride, and the size of the box that one copy moves. The host
// creates it. Our boxes are 128 bytes wide and land with the swizzle of 10_mma_swizzle.cu.
struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};
constexpr int BOX_COLS = 128 / sizeof(In);

// A barrier in shared memory that goes through phases 0, 1, 0, 1 ... A phase ends when a set number
// of threads have arrived and all the bytes that they announced have been copied.
struct Mbarrier {
    unsigned long long state;

    __device__ void initialize(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                     :
                     : "r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                     :
                     : "r"(shared_address(this))
                     : "memory");
    }

    __device__ void arrive_and_expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :
                     : "r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }

    // Returns once `phase` has ended. A new barrier is in phase 0, as if a phase 1 had just ended.
    __device__ void wait(int phase) {
        int done;
        do {
            asm volatile(
                "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                "  selp.b32 %0, 1, 0, p; }"
                : "=r"(done)
                : "r"(shared_address(this)), "r"(phase)
                : "memory");
        } while (!done);
    }
};

// TMA and wgmma access shared memory through the async proxy, which is not ordered with ordinary
// loads and stores. This makes the thread's earlier writes visible to it.
__device__ inline void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts to copy the box whose corner is (row0, col0). What lies outside the matrix arrives as
// zeros.
__device__ inline void tma_load(void* to, const TensorMap& map, int row0, int col0,
                                Mbarrier& arrived) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];"
        :
        : "r"(shared_address(to)), "l"(&map), "r"(col0), "r"(row0), "r"(shared_address(&arrived))
        : "memory");
}

// The shuffle tells the compiler that the value is warp-uniform, as TMA and wgmma operands are.
__device__ inline int warp_number() {
    return __shfl_sync(~0u, threadIdx.x / 32, 0);
}

// True in one lane of the warp, and always the same one.
__device__ inline bool elect_one() {
    int elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}
