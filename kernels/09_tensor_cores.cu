// Tensor cores, through WMMA.
//
// Problem: however well they are fed, CUDA cores do one multiply-add for each thread at a time.
// Idea:    a warp passes 16 x 16 fragments to a tensor core: 4096 multiply-adds in one call. A and
//          B are f16, and the accumulators stay f32. This rung builds on 07_warp_tile.cu, so
//          diff against that file. Prefetching returns in 11_multistage.cu.
// Next:    WMMA hides the layout of its fragments, which costs padding and a slow epilogue.
//
// Variants: sm_70 f16

#include <cuda_fp16.h>
#include <mma.h>

#include "half.cuh"
#include "launch.cuh"
#include "vector.cuh"

namespace wmma = nvcuda::wmma;

constexpr int MMA_M = 16, MMA_N = 16, MMA_K = 16;

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 32;
// A warp computes WARP_M x WARP_N, as FRAGMENTS_M x FRAGMENTS_N fragments.
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;

DECLARE_LAUNCH(tensor_cores, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

using AFragment = wmma::fragment<wmma::matrix_a, MMA_M, MMA_N, MMA_K, half, wmma::row_major>;
using BFragment = wmma::fragment<wmma::matrix_b, MMA_M, MMA_N, MMA_K, half, wmma::row_major>;
using Accumulator = wmma::fragment<wmma::accumulator, MMA_M, MMA_N, MMA_K, float>;

// 16 bytes of padding in each row of a tile spread the rows of a fragment over all the banks.
constexpr int PAD = 8;

// Zeros past the edges of the matrix complete a partial fragment.
template <int THREADS, int ROWS, int COLS>
__device__ inline void copy_tile(half (&tile)[ROWS][COLS], const half* matrix, int ld, int rows,
                                 int cols, int row0, int col0) {
    using Map = ThreadMap<half, THREADS, ROWS, COLS - PAD>;
#pragma unroll
    for (int v = 0; v < Map::COUNT; ++v) {
        *reinterpret_cast<uint4*>(&tile[Map::y(v)][Map::x()]) =
            load8_or_zero(matrix, ld, rows, cols, row0 + Map::y(v), col0 + Map::x());
    }
}

// The epilogue, for a row of fragments that starts at (row0, col0). WMMA does not say which lane
// holds which element, so each fragment goes through shared memory, where bounds can be checked.
__device__ inline void store_fragments(float* c, int ldc, int m, int n, int row0, int col0,
                                       float alpha, const Accumulator (&acc)[FRAGMENTS_N],
                                       float beta) {
    __shared__ __align__(32) float c_tile[THREADS / 32][MMA_M * MMA_N];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int s = 0; s < FRAGMENTS_N; ++s) {
        wmma::store_matrix_sync(c_tile[warp], acc[s], MMA_N, wmma::mem_row_major);
        __syncwarp();  // The fragment is complete before any lane reads it.
#pragma unroll 1
        for (int e = lane; e < MMA_M * MMA_N; e += 32) {
            const int row = row0 + e / MMA_N;
            const int col = col0 + s * MMA_N + e % MMA_N;
            if (row < m && col < n)
                store_result(&c[offset(row, col, ldc)], alpha, c_tile[warp][e], beta);
        }
        __syncwarp();  // All reads are over before the next fragment overwrites this one.
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tensor_cores(int m, int n, int k, float alpha, const half* a, int lda, const half* b, int ldb,
                 float beta, float* c, int ldc) {
    __shared__ __align__(32) half a_tile[BLOCK_M][BLOCK_K + PAD];
    __shared__ __align__(32) half b_tile[BLOCK_K][BLOCK_N + PAD];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    Accumulator acc[FRAGMENTS_M][FRAGMENTS_N];
#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
        for (int s = 0; s < FRAGMENTS_N; ++s) wmma::fill_fragment(acc[r][s], 0.0f);
    }
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_tile<THREADS>(a_tile, a, lda, m, k, row0, k0);
        copy_tile<THREADS>(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are complete before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; i += MMA_K) {
            AFragment a_frag[FRAGMENTS_M];
            BFragment b_frag[FRAGMENTS_N];
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r)
                wmma::load_matrix_sync(a_frag[r], &a_tile[y + r * MMA_M][i], BLOCK_K + PAD);
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; ++s)
                wmma::load_matrix_sync(b_frag[s], &b_tile[i][x + s * MMA_N], BLOCK_N + PAD);
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s)
                    wmma::mma_sync(acc[r][s], a_frag[r], b_frag[s], acc[r][s]);
            }
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r)
        store_fragments(c, ldc, m, n, row0 + y + r * MMA_M, col0 + x, alpha, acc[r], beta);
}
