// A matrix times a vector, or times a few.
//
// Each element of A is used once, so only DRAM's bandwidth counts. A block takes a few rows and one
// column, and keeps many loads in flight. The host turns a vector times a matrix into this case.
//
// Variants: sm_70 f32, sm_70 f16, sm_80 bf16, sm_70 f64

#include "epilogue.cuh"

#if defined(INPUT_F16) || defined(INPUT_BF16)
using Element = Narrow;
#else
using Element = Real;
#endif

constexpr int BLOCK_M = 32, BLOCK_K = 64;
constexpr int THREADS = 256;
constexpr int GROUP_M = 8;
// This much of the vector is in shared memory at a time.
constexpr int CHUNK = 16384 / sizeof(Real);
constexpr int PER_VECTOR = 16 / sizeof(Element);
// The threads that add to one row, at the most.
constexpr int MEMBERS = PER_VECTOR > 4 ? THREADS* PER_VECTOR / BLOCK_M : 32;

struct SharedStorage {
    alignas(16) Real x[CHUNK];
    Real sums[BLOCK_M][MEMBERS + 1];
};

__device__ inline Real value_of(Element element) {
#if defined(INPUT_F16)
    return widen(element, false);
#elif defined(INPUT_BF16)
    return widen(element, true);
#else
    return element;
#endif
}

// Returns the sum of row `threadIdx.x`, of the `rows` that start at `a`. A thread loads N
// neighbours at a time: along k from each of a few rows, or if A is transposed, from N rows.
template <bool TRANSPOSED, int N>
__device__ inline Real multiply(SharedStorage& shared, int rows, int k, const Element* a, int lda,
                                const Element* x, int x_stride) {
    constexpr int ROWS = TRANSPOSED ? N : BLOCK_M * 32 / THREADS, DEPTH = TRANSPOSED ? 1 : N;
    constexpr int GROUPS = BLOCK_M / ROWS, SHARERS = THREADS / GROUPS;
    const int y = (TRANSPOSED ? threadIdx.x % GROUPS : threadIdx.x / SHARERS) * ROWS;
    const int member = TRANSPOSED ? threadIdx.x / GROUPS : threadIdx.x % SHARERS;
    struct alignas(N * sizeof(Element)) Loaded {
        Element at[N];
    };

    Real acc[ROWS] = {};
    for (int k0 = 0; k0 < k; k0 += CHUNK) {
        const int depth = min(k - k0, CHUNK);
        // All of a thread's loads come before its stores, so that it waits for DRAM only once.
        Element fetched[CHUNK / THREADS];
#pragma unroll
        for (int v = 0; v < CHUNK / THREADS; ++v) {
            const int i = v * THREADS + threadIdx.x;
            fetched[v] = i < depth ? x[offset(k0 + i, 0, x_stride)] : 0;
        }
#pragma unroll
        for (int v = 0; v < CHUNK / THREADS; ++v)
            shared.x[v * THREADS + threadIdx.x] = value_of(fetched[v]);
        __syncthreads();  // This chunk of the vector is complete.

        // Past the last row, a thread repeats it. Those sums are never stored.
#pragma unroll(TRANSPOSED || N == 1 ? 8 : 4)
        for (int i = member * DEPTH; i < depth; i += SHARERS * DEPTH) {
#pragma unroll
            for (int r = 0; r < ROWS; r += TRANSPOSED ? N : 1) {
                const size_t at = TRANSPOSED ? offset(k0 + i, min(y, rows - N), lda)
                                             : offset(min(y + r, rows - 1), k0 + i, lda);
                const Loaded loaded = *reinterpret_cast<const Loaded*>(&a[at]);
#pragma unroll
                for (int e = 0; e < N; ++e) {
                    acc[TRANSPOSED ? e : r] +=
                        value_of(loaded.at[e]) * shared.x[TRANSPOSED ? i : i + e];
                }
            }
        }
        if (k0 + CHUNK < k) __syncthreads();  // Nobody still reads what the next chunk overwrites.
    }

#pragma unroll
    for (int r = 0; r < ROWS; ++r) shared.sums[y + r][member] = acc[r];
    __syncthreads();  // Every thread's sums are there.
    Real sum = 0;
    if (threadIdx.x < BLOCK_M) {
#pragma unroll 8
        for (int i = 0; i < SHARERS; ++i) sum += shared.sums[threadIdx.x][i];
    }
    return sum;
}

DECLARE_LAUNCH(tuned_gemv, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = 1, .split_k_unit = BLOCK_K)
DECLARE_ABILITIES(tuned_gemv, .layouts = EVERY_LAYOUT, .unaligned_a = true, .unaligned_b = true)

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    tuned_gemv(int m, int n, int k, Real alpha, const Element* a, int lda, const Element* b,
               int ldb, Real beta, Real* c, int ldc, const Extras extras = {}) {
    __shared__ SharedStorage shared;

    if (extras.is_skipped()) return;
    const bool transposed = extras.a_transposed;
    const bool has_vectors = reinterpret_cast<size_t>(a) % 16 == 0 &&
                             (lda | extras.a_stride | (transposed ? m : k)) % PER_VECTOR == 0;
    const auto at = [](bool transposed, int row, int col, int ld) {
        return transposed ? offset(col, row, ld) : offset(row, col, ld);
    };
    Work work;
    Schedule<BLOCK_M, 1, BLOCK_K, GROUP_M, false>(m, n, k, extras).next(work);
    const int k0 = work.first_step * BLOCK_K, depth = min(work.steps * BLOCK_K, k - k0);
    const Element* rows = a + work.product * extras.a_stride + at(transposed, work.row0, k0, lda);
    const Element* x =
        b + work.product * extras.b_stride + at(extras.b_transposed, k0, work.col0, ldb);
    const auto by = [&](auto multiply) {
        return multiply(shared, m - work.row0, depth, rows, lda, x, extras.b_transposed ? 1 : ldb);
    };
    const Real sum = transposed && has_vectors ? by(multiply<true, PER_VECTOR>)
                     : transposed              ? by(multiply<true, 1>)
                     : has_vectors             ? by(multiply<false, PER_VECTOR>)
                                               : by(multiply<false, 1>);
    work.row0 += threadIdx.x;
    if (threadIdx.x < BLOCK_M && work.row0 < m)
        Output::of<1>(work, m, n, alpha, beta, c, ldc, extras).store(Run<1>{sum});
}
