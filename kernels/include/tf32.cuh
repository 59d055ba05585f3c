// The TF32 fragments that 15_tf32.cu introduces, and explains.
#pragma once

#include "copy.cuh"
#include "vector.cuh"

constexpr int MMA_M = 16, MMA_N = 8, MMA_K = 8;

// acc (16 x 8) += a (16 x 8) * b (8 x 8), by the whole warp.
__device__ inline void mma(float (&acc)[4], const float (&a)[4], float b_top, float b_bottom) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b_top)), "r"(__float_as_uint(b_bottom)));
}

// Lane l passes the address of row l % 16, column l / 16 * 4.
__device__ inline void load_a(float (&a)[4], const float* from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=f"(a[0]), "=f"(a[1]), "=f"(a[2]), "=f"(a[3])
                 : "r"(shared_address(from))
                 : "memory");
}

// Of 32 columns of B and C, fragment s has element s of each vector. Its column j is in this one.
__device__ inline int vector_of_column(int j) {
    return j / 2 + j % 2 * 4;
}

// Writes a row of such fragments, which starts at (row0, col0), to C.
template <int FRAGMENTS>
__device__ inline void store_fragments(float* c, int ldc, int m, int n, int row0, int col0,
                                       float alpha, const float (&acc)[FRAGMENTS][4], float beta) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int s = 0; s < FRAGMENTS; s += 4) {
#pragma unroll
        for (int e = 0; e < 4; ++e) {
            const int row = row0 + lane / 4 + e / 2 * 8;
            const int col = col0 + s * MMA_N + 4 * vector_of_column(lane % 4 * 2 + e % 2);
            const float vector[4] = {acc[s][e], acc[s + 1][e], acc[s + 2][e], acc[s + 3][e]};
            if (row < m && col < n)
                store_result4(&c[offset(row, col, ldc)], n - col, alpha, vector, beta);
        }
    }
}
