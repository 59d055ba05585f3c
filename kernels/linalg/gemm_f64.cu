// The product in f64, for a card whose tensor cores lack that type.
//
// It is 06_vector_loads.cu, with the two buffers of 08_double_buffer.cu, and the schedule and
// epilogue of the tuned kernels.
//
// Variants: sm_70 f64

#include "epilogue.cuh"
#include "vector.cuh"

constexpr int THREAD_M = 8, THREAD_N = 2 * WIDTH;
constexpr int THREADS_Y = 16, THREADS_X = 16;
constexpr int THREADS = THREADS_Y * THREADS_X;
constexpr int BLOCK_M = THREADS_Y * THREAD_M, BLOCK_N = THREADS_X * THREAD_N, BLOCK_K = 8;
constexpr int GROUP_M = 8;

using AMap = ThreadMap<Real, THREADS, BLOCK_M, BLOCK_K>;
using BMap = ThreadMap<Real, THREADS, BLOCK_K, BLOCK_N>;

DECLARE_LAUNCH(gemm_f64, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)
DECLARE_ABILITIES(gemm_f64, .layouts = layout_bit(false, false))

__device__ inline void multiply_tile(int m, int n, int k, const Real* a, int lda, const Real* b,
                                     int ldb, int row0, int col0, const Output& out) {
    __shared__ __align__(16) Real a_tile[2][BLOCK_K][BLOCK_M + WIDTH];
    __shared__ __align__(16) Real b_tile[2][BLOCK_K][BLOCK_N];

    // This thread owns THREAD_M rows from y, and a vector of columns from x in each half of the
    // tile.
    const int y = threadIdx.x / THREADS_X * THREAD_M;
    const int x = threadIdx.x % THREADS_X * WIDTH;

    Vector a_staged[AMap::COUNT], b_staged[BMap::COUNT];
    const auto fetch = [&](int k0) {
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v)
            a_staged[v] = load_or_zeros(a, lda, m, k, row0 + AMap::y(v), k0 + AMap::x());
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v)
            b_staged[v] = load_or_zeros(b, ldb, k, n, k0 + BMap::y(v), col0 + BMap::x());
    };

    Real acc[THREAD_M][THREAD_N] = {};
    fetch(0);
    for (int k0 = 0, stage = 0; k0 < k; k0 += BLOCK_K, stage ^= 1) {
#pragma unroll
        for (int v = 0; v < AMap::COUNT; ++v) {
#pragma unroll
            for (int e = 0; e < WIDTH; ++e)
                a_tile[stage][AMap::x() + e][AMap::y(v)] = a_staged[v].at[e];
        }
#pragma unroll
        for (int v = 0; v < BMap::COUNT; ++v)
            *reinterpret_cast<Vector*>(&b_tile[stage][BMap::y(v)][BMap::x()]) = b_staged[v];
        __syncthreads();  // These tiles are complete, and all reads of the other stage are over.
        fetch(k0 + BLOCK_K);

#pragma unroll
        for (int i = 0; i < BLOCK_K; ++i) {
#pragma unroll
            for (int s = 0; s < THREAD_N; s += WIDTH) {
                const Vector b_frag =
                    *reinterpret_cast<Vector*>(&b_tile[stage][i][x + s * THREADS_X]);
#pragma unroll
                for (int r = 0; r < THREAD_M; r += WIDTH) {
                    const Vector a_frag = *reinterpret_cast<Vector*>(&a_tile[stage][i][y + r]);
#pragma unroll
                    for (int e = 0; e < WIDTH * WIDTH; ++e)
                        acc[r + e / WIDTH][s + e % WIDTH] +=
                            a_frag.at[e / WIDTH] * b_frag.at[e % WIDTH];
                }
            }
        }
    }

    out.store<BLOCK_N, 2 * THREAD_M>(
        [&](int i) { return Run<2>{acc[i / 2][i % 2 * 2], acc[i / 2][i % 2 * 2 + 1]}; },
        [&](int i) { return Place{y + i / 2, x + i % 2 * WIDTH * THREADS_X}; });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_f64(int m, int n, int k, Real alpha, const Real* a, int lda, const Real* b, int ldb,
             Real beta, Real* c, int ldc, const Extras extras) {
    Work work;
    Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, false>(m, n, k, extras).next(work);
    multiply_tile(m, n, k, a + work.product * extras.a_stride, lda,
                  b + work.product * extras.b_stride, ldb, work.row0, work.col0,
                  Output(m, n, alpha, beta, c, ldc, extras, work));
}
