// f64 on the tensor cores, with mma.sync.
//
// `ldmatrix` cannot move doubles, so fragments come from ordinary 16-byte loads. Those give a lane
// two neighbours along k from A and two along n from B, but `mma` wants neighbouring registers to
// run along m in its first operand and along k in its second. So the kernel computes the transpose,
// B^T * A^T, in which each vector lands in the registers where `mma` needs it.
//
// Variants: sm_80 f64, sm_90 f64
// Tile small: BLOCK_M=64 BLOCK_N=64 WARP_M=32 BLOCKS_PER_SM=2
// Sweep: GROUP_M=16
// Sweep: MAX_STAGES=4
// Sweep: AHEAD=4

#include "../f64.cuh"
#include "../launch.cuh"
#include "../pipeline.cuh"
#include "../split_k.cuh"
#include "../tile_order.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 16;
constexpr int WARP_M = 64, WARP_N = 32;
// The transpose of m16n8k8.
constexpr int MMA_M = 8, MMA_N = 16, MMA_K = 8;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int GROUP_M = 8;
constexpr int MAX_STAGES = 3;
constexpr int FRAGMENTS_K = BLOCK_K / MMA_K;
static_assert(FRAGMENTS_K % 2 == 0,
              "each step begins with the same one of the two sets of B's fragments");
// Each part of a step multiplies one fragment of A, which is loaded AHEAD parts earlier. A second
// set of all of A's fragments would spill.
constexpr int PARTS = FRAGMENTS_K * FRAGMENTS_M;
constexpr int AHEAD = 2;
static_assert(FRAGMENTS_M % AHEAD == 0, "each set of fragments begins in the same registers");
// The epilogue loads this many rows of fragments from C at once.
constexpr int BATCH = 4;
static_assert(FRAGMENTS_M % BATCH == 0, "the epilogue takes whole batches");

using TilePipeline = Pipeline<double, THREADS, BLOCK_M, BLOCK_N, BLOCK_K, MAX_STAGES>;

// `a` is two values of k in one row, and `b` has a pair of columns for each of them. `acc[e]` is a
// pair of columns in the e-th of the lane's two rows.
__device__ inline void mma(double2 (&acc)[2], double2 a, const double2 (&b)[2]) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(acc[0].x), "+d"(acc[1].x), "+d"(acc[0].y), "+d"(acc[1].y)
        : "d"(b[0].x), "d"(b[0].y), "d"(b[1].x), "d"(b[1].y), "d"(a.x), "d"(a.y));
#else
    const auto quarter = [](double& upper, double& lower, double a, double b) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(upper), "+d"(lower)
            : "d"(b), "d"(a));
    };
    quarter(acc[0].x, acc[1].x, a.x, b[0].x);
    quarter(acc[0].y, acc[1].y, a.x, b[0].y);
    quarter(acc[0].x, acc[1].x, a.y, b[1].x);
    quarter(acc[0].y, acc[1].y, a.y, b[1].y);
#endif
}

DECLARE_LAUNCH(tuned_f64, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = TilePipeline::SHARED_BYTES,
               .split_k_unit = BLOCK_K)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tuned_f64(int m, int n, int k, double alpha, const double* a, int lda, const double* b, int ldb,
              double beta, double* c, int ldc) {
    // split_k.cuh's `narrow_to_split`, for a C in f64.
    const auto [first_step, steps] = split_of_block<BLOCK_K>(k);
    k = min(steps * BLOCK_K, k - first_step * BLOCK_K);
    a += first_step * BLOCK_K;
    b += offset(first_step * BLOCK_K, 0, ldb);
    c += blockIdx.z * offset(m, 0, ldc);

    const Tile tile = nth_tile<GROUP_M>(blockIdx.y * gridDim.x + blockIdx.x, gridDim.y, gridDim.x);
    const int row0 = tile.y * BLOCK_M;
    const int col0 = tile.x * BLOCK_N;
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // Shared memory serves two groups of four lanes at a time. Their rows of A are four apart, so
    // that the swizzle sends them to different banks.
    const int group = lane / 4, member = lane % 4;
    const int a_y = group / 2 + group % 2 * 4;

    TilePipeline pipeline(m, n, k, a, lda, b, ldb, row0, col0);
    double2 a_frag[AHEAD], b_frag[2][FRAGMENTS_N][2];
    const auto load_part = [&](int part) {
        const int i = part / FRAGMENTS_M, r = part % FRAGMENTS_M;
        const double* row = swizzled(pipeline.tiles().a_tile, y + a_y, i * MMA_K + 2 * member);
        a_frag[part % AHEAD] = *reinterpret_cast<const double2*>(&row[r * MMA_M * BLOCK_K]);
        if (r > 0) return;
#pragma unroll
        for (int e = 0; e < 2; ++e) {
            const double* from = swizzled(pipeline.tiles().b_tile, 2 * member + e, 2 * group) + x;
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; ++s) {
                b_frag[i % 2][s][e] =
                    *reinterpret_cast<const double2*>(&from[i * MMA_K * BLOCK_N + s * MMA_N]);
            }
        }
    };
#pragma unroll
    for (int part = 0; part < AHEAD; ++part) load_part(part);

    double2 acc[FRAGMENTS_M][FRAGMENTS_N][2] = {};
    do {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            // The pipeline moves on just before the first load from the next step's tiles.
            if (part <= PARTS - AHEAD) pipeline.advance<PARTS - AHEAD + 1>(part);
            const int i = part / FRAGMENTS_M, r = part % FRAGMENTS_M;
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; ++s)
                mma(acc[r][s], a_frag[part % AHEAD], b_frag[i % 2][s]);
            load_part((part + AHEAD) % PARTS);
        }
    } while (pipeline.has_steps());

    // The compiler cannot move a load of C above a store to it. So the loads come in batches,
    // whose latencies overlap. That matters where k is short, as in the updates of LU.
    constexpr int VECTORS = BATCH * 2 * FRAGMENTS_N;
#pragma unroll
    for (int r0 = 0; r0 < FRAGMENTS_M; r0 += BATCH) {
        const auto row = [&](int v) {
            return row0 + y + r0 * MMA_M + v / FRAGMENTS_N * 4 + member;
        };
        const auto col = [&](int v) { return col0 + x + v % FRAGMENTS_N * MMA_N + 2 * group; };
        double2 old[VECTORS] = {};
        if (beta != 0.0) {
#pragma unroll
            for (int v = 0; v < VECTORS; ++v) old[v] = load2_or_zero(c, ldc, m, n, row(v), col(v));
        }
#pragma unroll
        for (int v = 0; v < VECTORS; ++v) {
            const double2 sum = acc[r0 + v / FRAGMENTS_N / 2][v % FRAGMENTS_N][v / FRAGMENTS_N % 2];
            store2(c, ldc, m, n, row(v), col(v),
                   {fma(alpha, sum.x, beta * old[v].x), fma(alpha, sum.y, beta * old[v].y)});
        }
    }
}
