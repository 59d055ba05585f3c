// Vector loads.
//
// Problem: the previous rung spends one instruction on every 4 bytes that a thread moves.
// Idea:    move 16 bytes at a time. For that a thread's values must be neighbours: it now owns runs
//          of four rows and four columns, and A's tile is stored transposed.
// Next:    a warp still loads many values from shared memory for the part of C that it covers.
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

// Rows are padded to 16 bytes, so a vector that starts inside a row can be loaded whole. What it
// holds past the last column is not ours to use.
__device__ inline float4 load4_or_zero(const float* matrix, int ld, int rows, int cols, int row,
                                       int col) {
    float4 v = {};
    if (row < rows && col < cols)
        v = *reinterpret_cast<const float4*>(&matrix[offset(row, col, ld)]);
    return {v.x, col + 1 < cols ? v.y : 0.0f, col + 2 < cols ? v.z : 0.0f,
            col + 3 < cols ? v.w : 0.0f};
}

// Nor is the padding ours to write: the last vector of a row goes out element by element.
__device__ inline void store_result4(float* c, int cols_left, float alpha, const float* sum,
                                     float beta) {
    if (cols_left >= 4) {
        float v[4] = {};
        if (beta != 0.0f) load4(v, c);
#pragma unroll
        for (int e = 0; e < 4; ++e) v[e] = fmaf(alpha, sum[e], beta * v[e]);
        *reinterpret_cast<float4*>(c) = {v[0], v[1], v[2], v[3]};
    } else {
#pragma unroll
        for (int e = 0; e < 3; ++e) {
            if (e < cols_left) store_result(&c[e], alpha, sum[e], beta);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    vector_loads(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
                 float beta, float* c, int ldc) {
    // Without the 4 spare columns, threads that store to different rows would meet in one bank.
    __shared__ __align__(16) float a_tile[BLOCK_K][BLOCK_M + 4];
    __shared__ __align__(16) float b_tile[BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns runs of four rows from y, y + 4 * THREADS_Y, ... and the same for columns.
    const int y = threadIdx.x / THREADS_X * 4;
    const int x = threadIdx.x % THREADS_X * 4;

    static_assert(BLOCK_M * BLOCK_K == 4 * THREADS && BLOCK_K * BLOCK_N == 4 * THREADS,
                  "every thread copies one vector of each tile");
    const int a_y = 4 * threadIdx.x / BLOCK_K, a_x = 4 * threadIdx.x % BLOCK_K;
    const int b_y = 4 * threadIdx.x / BLOCK_N, b_x = 4 * threadIdx.x % BLOCK_N;

    // An array stays in registers only if every index is a constant, hence the unrolled loops.
    float sum[THREAD_M][THREAD_N] = {};
    for (int k0 = 0; k0 < k; k0 += BLOCK_K) {
        const float4 a4 = load4_or_zero(a, lda, m, k, row0 + a_y, k0 + a_x);
        const float4 b4 = load4_or_zero(b, ldb, k, n, k0 + b_y, col0 + b_x);
        a_tile[a_x + 0][a_y] = a4.x;
        a_tile[a_x + 1][a_y] = a4.y;
        a_tile[a_x + 2][a_y] = a4.z;
        a_tile[a_x + 3][a_y] = a4.w;
        *reinterpret_cast<float4*>(&b_tile[b_y][b_x]) = b4;
        __syncthreads();  // The tiles are whole before anyone reads them.

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
            float a_values[THREAD_M], b_values[THREAD_N];
#pragma unroll
            for (int r = 0; r < THREAD_M; r += 4)
                load4(&a_values[r], &a_tile[i][y + r * THREADS_Y]);
#pragma unroll
            for (int s = 0; s < THREAD_N; s += 4)
                load4(&b_values[s], &b_tile[i][x + s * THREADS_X]);
#pragma unroll
            for (int r = 0; r < THREAD_M; ++r) {
#pragma unroll
                for (int s = 0; s < THREAD_N; ++s) sum[r][s] += a_values[r] * b_values[s];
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
            if (col < n) store_result4(&c_row[col], n - col, alpha, &sum[r][s], beta);
        }
    }
}
