// Tensor cores, through WMMA.
//
// Problem: however well they are fed, ordinary cores do one multiply-add for each thread at a time.
// Idea:    a warp hands whole 16 x 16 fragments to a tensor core: 4096 multiply-adds in one call.
//          The tiling is that of the register rungs, with a warp in place of a thread and a
//          fragment in place of a number. A and B are f16; the sums stay f32.
// Next:    WMMA decides how fragments move, and its way costs padding and a detour for the sums.
//
// Variants: sm_70 f16

#include <cuda_fp16.h>
#include <mma.h>

#include "launch.cuh"
#include "matrix.cuh"

namespace wmma = nvcuda::wmma;

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 32;
constexpr int WARP_M = 64, WARP_N = 32;
constexpr int MMA = 16;
constexpr int FRAGMENTS_M = WARP_M / MMA, FRAGMENTS_N = WARP_N / MMA;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int WARPS = WARPS_Y * WARPS_X;
constexpr int THREADS = WARPS * 32;
// 16 spare bytes in each row of a tile spread the rows of a fragment over all the banks.
constexpr int PAD = 8;

using AFragment = wmma::fragment<wmma::matrix_a, MMA, MMA, MMA, half, wmma::row_major>;
using BFragment = wmma::fragment<wmma::matrix_b, MMA, MMA, MMA, half, wmma::row_major>;
using SumFragment = wmma::fragment<wmma::accumulator, MMA, MMA, MMA, float>;

DECLARE_LAUNCH(tensor_cores, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

// Keeps the first `count` of the two f16 values in `pair`, and makes the rest zero.
__device__ inline unsigned keep(unsigned pair, int count) {
    return count >= 2 ? pair : count == 1 ? pair & 0xffff : 0;
}

// The previous rung's load4_or_zero, for the eight f16 values that fit in 16 bytes.
__device__ inline uint4 load8_or_zero(const half* matrix, int ld, int rows, int cols, int row,
                                      int col) {
    uint4 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const uint4*>(&matrix[offset(row, col, ld)]);
    const int left = cols - col;
    return {keep(v.x, left), keep(v.y, left - 2), keep(v.z, left - 4), keep(v.w, left - 6)};
}

// WMMA loads whole fragments only. Zeros in shared memory make a ragged edge whole.
template <int ROWS, int STRIDE>
__device__ inline void copy_tile(half (&tile)[ROWS][STRIDE], const half* matrix, int ld, int rows,
                                 int cols, int row0, int col0) {
    constexpr int COLS = STRIDE - PAD;
    static_assert(ROWS * COLS % (8 * THREADS) == 0, "every thread copies as many vectors");
#pragma unroll
    for (int first = 0; first < ROWS * COLS; first += 8 * THREADS) {
        const int y = (first + 8 * threadIdx.x) / COLS;
        const int x = (first + 8 * threadIdx.x) % COLS;
        *reinterpret_cast<uint4*>(&tile[y][x]) =
            load8_or_zero(matrix, ld, rows, cols, row0 + y, col0 + x);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    tensor_cores(int m, int n, int k, float alpha, const half* a, int lda, const half* b, int ldb,
                 float beta, float* c, int ldc) {
    __shared__ __align__(32) half a_tile[BLOCK_M][BLOCK_K + PAD];
    __shared__ __align__(32) half b_tile[BLOCK_K][BLOCK_N + PAD];
    __shared__ __align__(32) float c_tile[WARPS][MMA * MMA];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;

    SumFragment sum[FRAGMENTS_M][FRAGMENTS_N];
#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
        for (int s = 0; s < FRAGMENTS_N; ++s) wmma::fill_fragment(sum[r][s], 0.0f);
    }

    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_tile(a_tile, a, lda, m, k, row0, k0);
        copy_tile(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are whole before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; i += MMA) {
            AFragment a_values[FRAGMENTS_M];
            BFragment b_values[FRAGMENTS_N];
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
                wmma::load_matrix_sync(a_values[r], &a_tile[y + r * MMA][i], BLOCK_K + PAD);
            }
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; ++s) {
                wmma::load_matrix_sync(b_values[s], &b_tile[i][x + s * MMA], BLOCK_N + PAD);
            }
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s) {
                    wmma::mma_sync(sum[r][s], a_values[r], b_values[s], sum[r][s]);
                }
            }
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

    // Which lane holds which element of a fragment is not specified, so each fragment passes
    // through shared memory, where the edges of C can be told apart.
#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
        for (int s = 0; s < FRAGMENTS_N; ++s) {
            wmma::store_matrix_sync(c_tile[warp], sum[r][s], MMA, wmma::mem_row_major);
            __syncwarp();  // The fragment is whole before any lane reads it.

#pragma unroll 1
            for (int e = lane; e < MMA * MMA; e += 32) {
                const int row = row0 + y + r * MMA + e / MMA;
                const int col = col0 + x + s * MMA + e % MMA;
                if (row < m && col < n) {
                    store_result(&c[offset(row, col, ldc)], alpha, c_tile[warp][e], beta);
                }
            }
            __syncwarp();  // All reads are over before the next fragment overwrites this one.
        }
    }
}
