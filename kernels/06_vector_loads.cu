// Vector loads.
//
// Problem: the previous rung spends one instruction on every 4 bytes that a thread moves.
// Idea:    move 16 bytes at a time. For that a thread's fragments must be contiguous: it now owns
//          runs of four rows and four columns, and A's tile is stored transposed.
// Next:    a thread still makes 4 loads from shared memory for every 64 multiply-adds.
//
// Variants: sm_70 f32

#include "launch.cuh"
#include "matrix.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 8;
constexpr int THREAD_M = 8, THREAD_N = 8;
constexpr int THREADS_Y = BLOCK_M / THREAD_M, THREADS_X = BLOCK_N / THREAD_N;
constexpr int THREADS = THREADS_Y * THREADS_X;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;

DECLARE_LAUNCH(vector_loads, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

// One 128-bit load. The address must be a multiple of 16.
__device__ inline void load4(float* values, const float* from) {
    const float4 v = *reinterpret_cast<const float4*>(from);
    values[0] = v.x, values[1] = v.y, values[2] = v.z, values[3] = v.w;
}

// Rows are padded to 16 bytes, so a vector that starts inside a row can be loaded in full. The
// padding may hold anything, so it is replaced by zeros.
__device__ inline float4 load4_or_zero(const float* matrix, int ld, int rows, int cols, int row,
                                       int col) {
    float4 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const float4*>(&matrix[offset(row, col, ld)]);
    return {v.x, col + 1 < cols ? v.y : 0.0f, col + 2 < cols ? v.z : 0.0f,
            col + 3 < cols ? v.w : 0.0f};
}

// tile.cuh's copy_tile, with one vector for each thread.
template <int THREADS, int ROWS, int COLS>
__device__ inline void copy_vectors(float (&tile)[ROWS][COLS], const float* matrix, int ld,
                                    int rows, int cols, int row0, int col0) {
    static_assert(ROWS * COLS == 4 * THREADS, "every thread copies one vector");
    const int y = 4 * threadIdx.x / COLS, x = 4 * threadIdx.x % COLS;
    *reinterpret_cast<float4*>(&tile[y][x]) =
        load4_or_zero(matrix, ld, rows, cols, row0 + y, col0 + x);
}

// The same, into a tile that is transposed.
template <int THREADS, int COLS, int STRIDE>
__device__ inline void copy_transposed(float (&tile)[COLS][STRIDE], const float* matrix, int ld,
                                       int rows, int cols, int row0, int col0) {
    static_assert((STRIDE - 4) * COLS == 4 * THREADS, "every thread copies one vector");
    const int y = 4 * threadIdx.x / COLS, x = 4 * threadIdx.x % COLS;
    const float4 v = load4_or_zero(matrix, ld, rows, cols, row0 + y, col0 + x);
    tile[x + 0][y] = v.x, tile[x + 1][y] = v.y, tile[x + 2][y] = v.z, tile[x + 3][y] = v.w;
}

// The padding must not be written, so the last vector of a row is stored element by element.
__device__ inline void store_result4(float* c, int cols_left, float alpha, const float* acc,
                                     float beta) {
    if (cols_left >= 4) {
        float v[4] = {};
        if (beta != 0.0f) load4(v, c);
#pragma unroll
        for (int e = 0; e < 4; ++e) v[e] = fmaf(alpha, acc[e], beta * v[e]);
        *reinterpret_cast<float4*>(c) = {v[0], v[1], v[2], v[3]};
    } else {
#pragma unroll
        for (int e = 0; e < 3; ++e) {
            if (e < cols_left) store_result(&c[e], alpha, acc[e], beta);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    vector_loads(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
                 float beta, float* c, int ldc) {
    // Four columns of padding avoid bank conflicts between threads that store to different rows.
    __shared__ __align__(16) float a_tile[BLOCK_K][BLOCK_M + 4];
    __shared__ __align__(16) float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns runs of four rows from y, y + 4 * THREADS_Y, ... and the same for columns.
    const int y = threadIdx.x / THREADS_X * 4;
    const int x = threadIdx.x % THREADS_X * 4;

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[THREAD_M][THREAD_N] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        copy_transposed<THREADS>(a_tile, a, lda, m, k, row0, k0);
        copy_vectors<THREADS>(b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The tiles are complete before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            float a_frag[THREAD_M], b_frag[THREAD_N];
#pragma unroll
            for (int r = 0; r < THREAD_M; r += 4) load4(&a_frag[r], &a_tile[i][y + r * THREADS_Y]);
#pragma unroll
            for (int s = 0; s < THREAD_N; s += 4) load4(&b_frag[s], &b_tile[i][x + s * THREADS_X]);
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) {
#pragma unroll
                for (int s = 0; s < THREAD_N; ++s) acc[r][s] += a_frag[r] * b_frag[s];
            }
        }
        __syncthreads();  // All reads are over before the next step overwrites the tiles.
    }

#pragma unroll
    for (int r = 0; r < THREAD_M; ++r) {
        const int row = row0 + y + r / 4 * 4 * THREADS_Y + r % 4;
        if (row >= m) return;
        float* c_row = &c[offset(row, 0, ldc)];
#pragma unroll
        for (int s = 0; s < THREAD_N; s += 4) {
            const int col = col0 + x + s * THREADS_X;
            if (col < n) store_result4(&c_row[col], n - col, alpha, &acc[r][s], beta);
        }
    }
}
