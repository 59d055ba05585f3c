// mma.sync, ldmatrix and a swizzle.
//
// Problem: WMMA hides which lane holds what. So its tiles must be padded to avoid bank conflicts,
//          and its sums must go through shared memory on their way to C.
// Idea:    use the instructions beneath it. `ldmatrix` takes an address for every row, so a tile
//          can be stored in any order: XOR the column with the row, and no two rows share a bank.
// Next:    the tensor cores still stand idle while the block waits for its next tiles.
//
// Variants: sm_75 f16, sm_80 f16, sm_80 bf16

#include "fragments.cuh"
#include "launch.cuh"
#include "mma.cuh"
#include "vector.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 32;
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 2;

DECLARE_LAUNCH(mma_swizzle, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

// Where the vector that starts at (y, x) is kept. `ldmatrix` reads one vector from each of 8 rows,
// and the 32 banks are 8 vectors wide. The XOR sends those rows to 8 different places:
//
//     row 0:  0 1 2 3 4 5 6 7
//     row 1:  1 0 3 2 5 4 7 6
//     row 2:  2 3 0 1 6 7 4 5   and so on
template <int ROWS, int COLS>
__device__ inline In* swizzled(In (&tile)[ROWS][COLS], int y, int x) {
    // Short rows lie side by side in the banks, and need no moving apart from each other.
    constexpr int SIDE_BY_SIDE = COLS < 64 ? 64 / COLS : 1;
    return &tile[y][x ^ (y & 7) / SIDE_BY_SIDE * 8];
}

template <int ROWS, int COLS>
__device__ inline void copy_tile(In (&tile)[ROWS][COLS], const In* matrix, int ld, int rows,
                                 int cols, int row0, int col0) {
    using Mine = Share<In, THREADS, ROWS, COLS>;
#pragma unroll
    for (int v = 0; v < Mine::COUNT; ++v) {
        *reinterpret_cast<uint4*>(swizzled(tile, Mine::y(v), Mine::x())) =
            load8_or_zero(matrix, ld, rows, cols, row0 + Mine::y(v), col0 + Mine::x());
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    mma_swizzle(int m, int n, int k, float alpha, const In* a, int lda, const In* b, int ldb,
                float beta, float* c, int ldc) {
    __shared__ __align__(128) In a_tile[BLOCK_M][BLOCK_K];
    __shared__ __align__(128) In b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // The vector that this lane points `ldmatrix` to, within a 16 x 16 square.
    const int lane_y = lane % 16, lane_x = lane / 16 * 8;

    float sum[FRAGMENTS_M][FRAGMENTS_N][4] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_tile(a_tile, a, lda, m, k, row0, k0);
        copy_tile(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are whole before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; i += MMA_K) {
            unsigned a_values[FRAGMENTS_M][4], b_values[FRAGMENTS_N][2];
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r)
                load_a(a_values[r], swizzled(a_tile, y + r * MMA_M + lane_y, i + lane_x));
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; s += 2) {
                load_b(b_values[s], b_values[s + 1],
                       swizzled(b_tile, i + lane_y, x + s * MMA_N + lane_x));
            }
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s) mma(sum[r][s], a_values[r], b_values[s]);
            }
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r)
        store_fragments(c, ldc, m, n, row0 + y + r * MMA_M, col0 + x, alpha, sum[r], beta);
}
