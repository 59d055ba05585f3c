// C = A * B, for each matrix of a stack, in one launch.
//
// It is 05_register_2d.cu with a small tile, since the matrices are small and it is their number
// that fills the card. It reads them where they lie, whatever their strides and types.
//
// Variants: sm_70 f32, sm_70 f64

#include "stack.cuh"

constexpr int TILE = 32, BLOCK_K = 8, THREAD_TILE = 4;
constexpr int SIDE = TILE / THREAD_TILE, THREADS = SIDE * SIDE;
static_assert(SIDE == BLOCK_K, "the threads copy a square of SIDE x BLOCK_K at a time");

DECLARE_LAUNCH(gemm_stack, .threads_x = SIDE, .threads_y = SIDE, .tile_rows = TILE,
               .tile_cols = TILE)

__device__ inline void multiply_tile(int m, int n, int k, StridedMatrix a, StridedMatrix b,
                                     StridedMatrix c, int row0, int col0) {
    __shared__ Real a_tile[TILE][BLOCK_K + 1], b_tile[BLOCK_K][TILE];

    // This thread owns every SIDE-th row from y, and every SIDE-th column from x.
    const int y = threadIdx.y, x = threadIdx.x;
    Real acc[THREAD_TILE][THREAD_TILE] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
#pragma unroll
        for (int step = 0; step < TILE; step += SIDE) {
            const int row = row0 + y + step, col = col0 + x + step;
            a_tile[y + step][x] = row < m && k0 + x < k ? a.load(row, k0 + x) : 0;
            b_tile[y][x + step] = k0 + y < k && col < n ? b.load(k0 + y, col) : 0;
        }
        __syncthreads();  // Both tiles are complete.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
#pragma unroll
            for (int e = 0; e < THREAD_TILE * THREAD_TILE; ++e) {
                const int r = e / THREAD_TILE, s = e % THREAD_TILE;
                acc[r][s] += a_tile[y + r * SIDE][i] * b_tile[i][x + s * SIDE];
            }
        }
        __syncthreads();  // Nobody still reads what the next step overwrites.
    }

#pragma unroll
    for (int e = 0; e < THREAD_TILE * THREAD_TILE; ++e) {
        const int r = e / THREAD_TILE, s = e % THREAD_TILE;
        const int row = row0 + y + r * SIDE, col = col0 + x + s * SIDE;
        if (row < m && col < n) c.store(row, col, acc[r][s]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_stack(int count, int m, int n, int k, const __grid_constant__ Stack a,
               const __grid_constant__ Stack b, const __grid_constant__ Stack c) {
    for (int index = blockIdx.z; index < count; index += gridDim.z) {
        for (int row0 = blockIdx.y * TILE; row0 < m; row0 += gridDim.y * TILE)
            multiply_tile(m, n, k, a[index], b[index], c[index], row0, blockIdx.x * TILE);
    }
}
