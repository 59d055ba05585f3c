// Double buffering.
//
// Problem: the previous rung loads a pair of tiles only when it needs them, and then waits for
//          hundreds of cycles.
// Idea:    keep two buffers, and prefetch: the next tiles are copied into one while the block
//          computes on the other. One barrier a step is now enough.
// Next:    six in seven instructions are multiply-adds, so only a larger instruction can help.
//
// Variants: sm_70 f32, sm_80 f32
// Sweep: BLOCK_K=16

#include "launch.cuh"
#include "vector.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 8;
// A warp computes WARP_M x WARP_N, with its 32 threads arranged as THREADS_Y x THREADS_X.
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int THREADS_Y = 4, THREADS_X = 8;
constexpr int THREAD_M = WARP_M / THREADS_Y, THREAD_N = WARP_N / THREADS_X;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
// Leaves room in the register file for a second block, which computes while the first one waits.
constexpr int BLOCKS_PER_SM = 2;

DECLARE_LAUNCH(double_buffer, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

// How many of the 16 bytes that start at (row, col) lie inside the matrix.
template <typename T>
__device__ inline int bytes_inside(int rows, int cols, int row, int col) {
    constexpr int SIZE = sizeof(T);
    return row < rows ? max(0, min(cols - col, 16 / SIZE)) * SIZE : 0;
}

// load4_or_zero in two parts. A load stalls only the first instruction that needs its result, so
// the thread can compute between `start` and `finish`.
struct Prefetch {
    float4 held = {};
    int valid_bytes;

    __device__ void start(const float* from, int bytes) {
        valid_bytes = bytes;
        if (bytes > 0) held = *reinterpret_cast<const float4*>(from);
    }
    __device__ float4 finish() const {
        return {valid_bytes > 0 ? held.x : 0.0f, valid_bytes > 4 ? held.y : 0.0f,
                valid_bytes > 8 ? held.z : 0.0f, valid_bytes > 12 ? held.w : 0.0f};
    }
};

#if __CUDA_ARCH__ >= 800

// Instructions that access only shared memory take a 32-bit address within it.
__device__ inline unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

// `cp.async` copies 16 bytes straight to shared memory. It reads `bytes`, and zero-fills the rest.
struct Copy {
    __device__ void start(void* to, const void* from, int bytes) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(bytes)
                     : "memory");
    }
    __device__ void finish(void*) {}
};

// Commits, as one group, the copies that this thread has started since the last call.
__device__ inline void cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Returns when all but the latest PENDING of this thread's groups have arrived.
template <int PENDING>
__device__ inline void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#else

// Cards before the A100 have no `cp.async`, and copy through registers.
struct Copy {
    Prefetch prefetch;

    __device__ void start(float*, const float* from, int bytes) {
        prefetch.start(from, bytes);
    }
    __device__ void finish(float* to) {
        *reinterpret_cast<float4*>(to) = prefetch.finish();
    }
};

__device__ inline void cp_async_commit() {}

template <int PENDING>
__device__ inline void cp_async_wait() {}

#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    double_buffer(int m, int n, int k, float alpha, const float* a, int lda, const float* b,
                  int ldb, float beta, float* c, int ldc) {
    // Four columns of padding avoid bank conflicts between threads that store to different rows.
    __shared__ __align__(16) float a_tiles[2][BLOCK_K][BLOCK_M + 4];
    __shared__ __align__(16) float b_tiles[2][BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
    // This thread owns runs of four rows from y, y + 4 * THREADS_Y, ... and the same for columns.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M + lane / THREADS_X * 4;
    const int x = warp % WARPS_X * WARP_N + lane % THREADS_X * 4;

    // A is transposed on its way, so it always goes through registers.
    using AMap = ThreadMap<float, THREADS, BLOCK_M, BLOCK_K>;
    using BMap = ThreadMap<float, THREADS, BLOCK_K, BLOCK_N>;
    Prefetch a_copies[AMap::COUNT];
    Copy b_copies[BMap::COUNT];
    const auto start_copies = [&](int stage, int k0) {
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v) {
            const int row = row0 + AMap::y(v), col = k0 + AMap::x();
            a_copies[v].start(&a[offset(row, col, lda)], bytes_inside<float>(m, k, row, col));
        }
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v) {
            const int row = k0 + BMap::y(v), col = col0 + BMap::x();
            b_copies[v].start(&b_tiles[stage][BMap::y(v)][BMap::x()], &b[offset(row, col, ldb)],
                              bytes_inside<float>(k, n, row, col));
        }
        cp_async_commit();
    };
    const auto finish_copies = [&](int stage) {
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v)
            store4_transposed(a_tiles[stage], AMap::y(v), AMap::x(), a_copies[v].finish());
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v)
            b_copies[v].finish(&b_tiles[stage][BMap::y(v)][BMap::x()]);
        cp_async_wait<0>();
    };
    start_copies(0, 0);

    // The accumulators stay in registers only if every index is a constant, so loops are unrolled.
    float acc[THREAD_M][THREAD_N] = {};
    for (int k0 = 0, stage = 0; k0 < k; k0 += BLOCK_K, stage ^= 1) {
        finish_copies(stage);
        __syncthreads();  // These tiles are complete, and all reads of the other stage are over.
        if (k0 + BLOCK_K < k) start_copies(stage ^ 1, k0 + BLOCK_K);
        const auto& a_tile = a_tiles[stage];
        const auto& b_tile = b_tiles[stage];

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
