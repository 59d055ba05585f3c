// TF32: f32 inputs on the tensor cores.
//
// Problem: the tensor-core rungs need A and B in 16 bits. A program that holds f32 must convert
//          them, or stay on the CUDA cores.
// Idea:    TF32 is an f32 of which a tensor core reads only the top 19 bits: f32's range, with
//          f16's precision. Keep the tiles in f32, and round each value as it is loaded. The result
//          is correct to about three digits, so the user must ask for it. This rung builds on
//          11_multistage.cu, so diff against that file.
// Next:    tuned/tf32.cu recovers the lost digits, with three products in place of one.
//
// Variants: sm_80 tf32

#include "copy.cuh"
#include "launch.cuh"
#include "swizzle.cuh"

// An element has twice the bytes, so a fragment and a tile are half as deep.
constexpr int MMA_M = 16, MMA_N = 8, MMA_K = 8;

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 16;
// A warp computes WARP_M x WARP_N, as FRAGMENTS_M x FRAGMENTS_N fragments.
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;
constexpr int STAGES = 3;

struct Stage {
    float a_tile[BLOCK_M][BLOCK_K];
    float b_tile[BLOCK_K][BLOCK_N];
};

DECLARE_LAUNCH(tf32, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = STAGES * sizeof(Stage))

// A tensor core would truncate the last 13 bits, which biases every product toward zero.
__device__ inline unsigned round_to_tf32(float value) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
}

// acc (16 x 8) += a (16 x 8) * b (8 x 8), by the whole warp.
__device__ inline void mma(float (&acc)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// `ldmatrix` gives each lane a pair of 16-bit elements, and the same 32 bits can be one f32.
__device__ inline void load_a(unsigned (&a)[4], const float* from) {
    float values[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
                 : "r"(shared_address(from))
                 : "memory");
#pragma unroll
    for (int e = 0; e < 4; ++e) a[e] = round_to_tf32(values[e]);
}

// But it cannot transpose f32. Lane l needs rows l % 4 and l % 4 + 4 of column l / 4 of each of B's
// fragments, and loads them itself. A fragment may be any 8 columns, as long as C's is the same 8.
// So four fragments share 32 columns: one vector holds column j of all four, and this says which.
__device__ inline int vector_of_column(int j) {
    return j / 2 + j % 2 * 4;
}

__device__ inline void load_b(unsigned (*b)[2], int half, const float* from) {
    float values[4];
    load4(values, from);
#pragma unroll
    for (int s = 0; s < 4; ++s) b[s][half] = round_to_tf32(values[s]);
}

// The epilogue, for a row of fragments that starts at (row0, col0). Lane l holds columns l % 4 * 2
// and the next of each, in rows l / 4 and l / 4 + 8.
__device__ inline void store_fragments(float* c, int ldc, int m, int n, int row0, int col0,
                                       float alpha, const float (&acc)[FRAGMENTS_N][4],
                                       float beta) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int s = 0; s < FRAGMENTS_N; s += 4) {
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

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tf32(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
         float beta, float* c, int ldc) {
    // Static shared memory is limited to 48 KB, and a deeper pipeline needs more.
    extern __shared__ __align__(128) Stage stages[];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // This lane's vector: within 16 x 8 of A, for `ldmatrix`, and within 4 x 32 of B.
    const int lane_y = lane % 16, lane_x = lane / 16 * 4;
    const int b_y = lane % 4, b_x = vector_of_column(lane / 4) * 4;

    const int steps = (k + BLOCK_K - 1) / BLOCK_K;
    using AMap = ThreadMap<float, THREADS, BLOCK_M, BLOCK_K>;
    using BMap = ThreadMap<float, THREADS, BLOCK_K, BLOCK_N>;
    Copy a_copies[AMap::COUNT], b_copies[BMap::COUNT];
    const auto start_copies = [&](int stage, int k0) {
        auto& [a_tile, b_tile] = stages[stage];
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v) {
            const int row = row0 + AMap::y(v), col = k0 + AMap::x();
            a_copies[v].start(swizzled(a_tile, AMap::y(v), AMap::x()), &a[offset(row, col, lda)],
                              bytes_inside<float>(m, k, row, col));
        }
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v) {
            const int row = k0 + BMap::y(v), col = col0 + BMap::x();
            b_copies[v].start(swizzled(b_tile, BMap::y(v), BMap::x()), &b[offset(row, col, ldb)],
                              bytes_inside<float>(k, n, row, col));
        }
    };

    // The prologue fills all the stages but one. A group past the last step is empty.
#pragma unroll
    for (int step = 0; step < STAGES - 1; ++step) {
        if (step < steps) start_copies(step, step * BLOCK_K);
        cp_async_commit();
    }

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[FRAGMENTS_M][FRAGMENTS_N][4] = {};
    for (int step = 0; step < steps; ++step) {
        auto& [a_tile, b_tile] = stages[step % STAGES];
        // `finish` does nothing where there is `cp.async`.
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v)
            a_copies[v].finish(swizzled(a_tile, AMap::y(v), AMap::x()));
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v)
            b_copies[v].finish(swizzled(b_tile, BMap::y(v), BMap::x()));
        // STAGES - 1 groups are in flight, and the oldest is this step's.
        cp_async_wait<STAGES - 2>();
        __syncthreads();  // These tiles are complete, and all reads of the previous stage are over.
        const int next = step + STAGES - 1;
        if (next < steps) start_copies(next % STAGES, next * BLOCK_K);
        cp_async_commit();

#pragma unroll
        for (int i = 0; i < BLOCK_K; i += MMA_K) {
            unsigned a_frag[FRAGMENTS_M][4], b_frag[FRAGMENTS_N][2];
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r)
                load_a(a_frag[r], swizzled(a_tile, y + r * MMA_M + lane_y, i + lane_x));
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; s += 4) {
                load_b(&b_frag[s], 0, swizzled(b_tile, i + b_y, x + s * MMA_N + b_x));
                load_b(&b_frag[s], 1, swizzled(b_tile, i + b_y + 4, x + s * MMA_N + b_x));
            }
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s) mma(acc[r][s], a_frag[r], b_frag[s]);
            }
        }
    }

#pragma unroll
    for (int r = 0; r < FRAGMENTS_M; ++r)
        store_fragments(c, ldc, m, n, row0 + y + r * MMA_M, col0 + x, alpha, acc[r], beta);
}
