// C = activation(alpha * A * B + beta * C + bias), for layers, and for f64 on a card whose
// tensor cores lack it.
//
// It is 06_vector_loads.cu in either type, with the two buffers of 08_double_buffer.cu. The bias
// and the activation are applied in the epilogue, so C is written only once.
//
// Variants: sm_70 f32, sm_70 f64

#include "../real.cuh"
#include "../vector.cuh"

constexpr int THREAD_M = 8, THREAD_N = 2 * WIDTH;
constexpr int THREADS_Y = 16, THREADS_X = 16;
constexpr int THREADS = THREADS_Y * THREADS_X;
constexpr int BLOCK_M = THREADS_Y * THREAD_M, BLOCK_N = THREADS_X * THREAD_N, BLOCK_K = 8;

using AMap = ThreadMap<Real, THREADS, BLOCK_M, BLOCK_K>;
using BMap = ThreadMap<Real, THREADS, BLOCK_K, BLOCK_N>;

// As in src/activation.rs.
enum Activation { NONE, RELU, GELU, SIGMOID, TANH };

DECLARE_LAUNCH(gemm, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N)

// One copy of this is enough: inlined for every accumulator, it would be most of the kernel.
__device__ __noinline__ Real smooth(Real x, Activation activation) {
    if (activation == GELU) return Real(0.5) * x * erfc(x * Real(-0.70710678118654752440));
    return activation == SIGMOID ? 1 / (1 + exp(-x)) : tanh(x);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(int m, int n, int k, Real alpha, const Real* a, int lda, const Real* b, int ldb, Real beta,
         Real* c, int ldc, const Real* bias, int bias_stride, Activation activation) {
    __shared__ __align__(16) Real a_tile[2][BLOCK_K][BLOCK_M + WIDTH];
    __shared__ __align__(16) Real b_tile[2][BLOCK_K][BLOCK_N];

    const int row0 = blockIdx.y * BLOCK_M;
    const int col0 = blockIdx.x * BLOCK_N;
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

#pragma unroll
    for (int r = 0; r < THREAD_M; ++r) {
        const int row = row0 + y + r;
        if (row >= m) return;
        const Real added = activation == NONE ? 0 : bias[offset(row, 0, bias_stride)];
#pragma unroll
        for (int s = 0; s < THREAD_N; ++s) {
            const int col = col0 + x + s / WIDTH * WIDTH * THREADS_X + s % WIDTH;
            if (col >= n) break;
            Real& element = c[offset(row, col, ldc)];
            const Real value = fma(alpha, acc[r][s], beta == 0 ? added : fma(beta, element, added));
            element = activation > RELU                 ? smooth(value, activation)
                      : activation == RELU && value < 0 ? 0
                                                        : value;
        }
    }
}
