// Hopper's asynchronous tensor-core instruction, which 12_tma_wgmma.cu introduces.
#pragma once

#include "tma.cuh"

constexpr int WARPGROUP = 128;
constexpr int WGMMA_M = 64, WGMMA_K = 16;

// A matrix descriptor tells wgmma where an operand starts and how TMA laid it out: rows of 128
// bytes, swizzled in groups of 8. An operand wider than a box continues `box_bytes` further on.
__device__ inline unsigned long long make_smem_descriptor(const In* start,
                                                          unsigned long long box_bytes) {
    constexpr unsigned long long EIGHT_ROWS = 8 * 128, SWIZZLE_128 = 1;
    return (shared_address(start) & 0x3ffff) / 16 | box_bytes / 16 << 16 | EIGHT_ROWS / 16 << 32 |
           SWIZZLE_128 << 62;
}

// The instruction names every one of its accumulator registers.
#define FIRST_32                                                                            \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
    "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FIRST_64                                                                              \
    FIRST_32                                                                                  \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, " \
    "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define THIRD_32                                                                            \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, " \
    "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define FOURTH_32                                                                          \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, "     \
    "%110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, " \
    "%124, %125, %126, %127"
#define ACC_4(s) "+f"(acc[s][0]), "+f"(acc[s][1]), "+f"(acc[s][2]), "+f"(acc[s][3])
#define ACC_16(s) ACC_4(s), ACC_4(s + 1), ACC_4(s + 2), ACC_4(s + 3)
#define ACC_64(s) ACC_16(s), ACC_16(s + 4), ACC_16(s + 8), ACC_16(s + 12)
// Accumulate if p holds, and do not negate A or B. The last two say which are MN-major.
#ifdef INPUT_TF32
#define WGMMA_TYPES "k8.f32.tf32.tf32"
#define OPTIONS(a_major, b_major) "p, 1, 1;"
#else
#define WGMMA_TYPES "k16.f32." IN_TYPE "." IN_TYPE
#define OPTIONS(a_major, b_major) "p, 1, 1, %" #a_major ", %" #b_major ";"
#endif
#define WGMMA(N, registers, a, b, accumulate, a_major, b_major)                               \
    "{ .reg .pred p; setp.ne.b32 p, %" #accumulate                                            \
    ", 0; wgmma.mma_async.sync.aligned.m64n" #N WGMMA_TYPES " {" registers "}, %" #a ", %" #b \
    ", " OPTIONS(a_major, b_major) " }"
#define WGMMA_INPUTS \
    "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{!A_K_MAJOR}), "n"(int{!B_K_MAJOR})

// Starts acc (64 x N) += a (64 x 16) * b (16 x N). Each warp gets 16 rows, as fragments of 16 x 8.
// Without `accumulate`, the product replaces what `acc` held. In TF32 it is half as deep, and both
// operands must be K-major.
template <bool A_K_MAJOR = true, bool B_K_MAJOR = false, int FRAGMENTS>
__device__ inline void wgmma(float (&acc)[FRAGMENTS][4], unsigned long long a, unsigned long long b,
                             bool accumulate = true) {
    static_assert(FRAGMENTS % 8 == 0 && FRAGMENTS <= 32, "N is 64, 128, 192 or 256");
    if constexpr (FRAGMENTS == 8) {
        asm volatile(WGMMA(64, FIRST_32, 32, 33, 34, 35, 36) : ACC_16(0), ACC_16(4) : WGMMA_INPUTS);
    } else if constexpr (FRAGMENTS == 16) {
        asm volatile(WGMMA(128, FIRST_64, 64, 65, 66, 67, 68) : ACC_64(0) : WGMMA_INPUTS);
    } else if constexpr (FRAGMENTS == 24) {
        asm volatile(WGMMA(192, FIRST_64 ", " THIRD_32, 96, 97, 98, 99, 100)
                     : ACC_64(0), ACC_16(16), ACC_16(20)
                     : WGMMA_INPUTS);
    } else {
        asm volatile(WGMMA(256, FIRST_64 ", " THIRD_32 ", " FOURTH_32, 128, 129, 130, 131, 132)
                     : ACC_64(0), ACC_64(16)
                     : WGMMA_INPUTS);
    }
}

// Emits nothing. The compiler does not know that wgmma uses the accumulators asynchronously, so
// this stops it from moving a use of them across a fence or a wait.
template <int FRAGMENTS>
__device__ inline void fence_accumulators(float (&acc)[FRAGMENTS][4]) {
#pragma unroll
    for (int s = 0; s < FRAGMENTS; ++s) asm volatile("" : ACC_4(s)::"memory");
}

// Must come between the threads' own use of the accumulators and a wgmma's.
template <int FRAGMENTS>
__device__ inline void wgmma_fence(float (&acc)[FRAGMENTS][4]) {
    fence_accumulators(acc);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Commits, as one group, each wgmma that the warpgroup has started since the last call.
__device__ inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns when all but the latest PENDING groups are done, and so have read their tiles.
template <int PENDING, int FRAGMENTS>
__device__ inline void wgmma_wait(float (&acc)[FRAGMENTS][4]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    fence_accumulators(acc);
}

// A warpgroup releases registers to its block, until each thread has COUNT.
template <int COUNT>
__device__ inline void setmaxnreg_dec() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Waits until other warpgroups have released enough for each thread of this one to have COUNT.
template <int COUNT>
__device__ inline void setmaxnreg_inc() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}
