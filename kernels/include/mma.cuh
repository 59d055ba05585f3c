// `ldmatrix` and `mma.sync`, which 10_mma_swizzle.cu introduces. In an 8 x 8 matrix, lane l holds
// columns 2 * (l % 4) and the next, of row l / 4.
#pragma once

#include "copy.cuh"
#include "half.cuh"

constexpr int MMA_M = 16, MMA_N = 8, MMA_K = 16;

// Loads a 16 x 16 square of A as four 8 x 8 matrices: top left, bottom left, top right, bottom
// right. Lane l passes the address of row l % 16, column l / 16 * 8.
__device__ inline void load_a(unsigned (&a)[4], const In* from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(shared_address(from))
                 : "memory");
}

// The same for B, whose square is two fragments. `mma` needs them column-major, hence `.trans`.
__device__ inline void load_b(unsigned (&left)[2], unsigned (&right)[2], const In* from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(left[0]), "=r"(left[1]), "=r"(right[0]), "=r"(right[1])
                 : "r"(shared_address(from))
                 : "memory");
}

// acc (16 x 8) += a (16 x 16) * b (16 x 8), by the whole warp.
__device__ inline void mma(float (&acc)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32." IN_TYPE "." IN_TYPE
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    // The T4's instruction is half as deep.
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
    }
#endif
}
