// The epilogue that 10_mma_swizzle.cu introduces: it writes a warp's accumulators to C straight
// from their registers.
#pragma once

#include "matrix.cuh"

// `acc` is a row of 16 x 8 fragments that starts at (row0, col0). Of each, a lane holds two
// neighbours in row lane / 4 and the two that are 8 rows below, so four lanes fill a sector.
template <int FRAGMENTS>
__device__ inline void store_fragments(float* c, int ldc, int m, int n, int row0, int col0,
                                       float alpha, const float (&acc)[FRAGMENTS][4], float beta) {
    const int lane = threadIdx.x % 32;
    const int col = col0 + lane % 4 * 2;
#pragma unroll
    for (int e = 0; e < 4; e += 2) {
        const int row = row0 + lane / 4 + e * 4;
        if (row >= m) return;
        float* to = &c[offset(row, col, ldc)];
        // Most warps are away from the edge, and need no test for each element.
        if (col0 + 8 * FRAGMENTS <= n) {
#pragma unroll
            for (int s = 0; s < FRAGMENTS; ++s) {
                float2& pair = *reinterpret_cast<float2*>(&to[8 * s]);
                const float2 old = beta == 0.0f ? float2{} : pair;
                pair = {fmaf(alpha, acc[s][e], beta * old.x),
                        fmaf(alpha, acc[s][e + 1], beta * old.y)};
            }
        } else {
#pragma unroll
            for (int s = 0; s < FRAGMENTS; ++s) {
                if (col + 8 * s < n) store_result(&to[8 * s], alpha, acc[s][e], beta);
                if (col + 8 * s + 1 < n) store_result(&to[8 * s + 1], alpha, acc[s][e + 1], beta);
            }
        }
    }
}
