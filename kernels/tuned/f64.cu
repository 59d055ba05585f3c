// f64 on the tensor cores, with mma.sync.
//
// `ldmatrix` cannot move doubles, so fragments come from ordinary 16-byte loads. Those give a lane
// two neighbours along k from A and two along n from B, but `mma` wants neighbouring registers to
// run along m in its first operand and along k in its second. So the kernel computes the transpose,
// B^T * A^T, in which each vector lands in the registers where `mma` needs it.
//
// Variants: sm_80 f64, sm_90 f64
// Tile small: BLOCK_M=64 BLOCK_N=64 WARP_M=32 BLOCKS_PER_SM=3 STREAM_K=0
// Sweep: GROUP_M=16
// Sweep: MAX_STAGES=4
// Sweep: AHEAD=4

#include "epilogue.cuh"
#include "pipeline.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 16;
constexpr int WARP_M = 64, WARP_N = 32;
// The transpose of m16n8k8.
constexpr int MMA_M = 8, MMA_N = 16, MMA_K = 8;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int STREAM_K = 1;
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
DECLARE_ABILITIES(tuned_f64, .layouts = layout_bit(false, false),
                  .stream_k_blocks = STREAM_K ? BLOCKS_PER_SM : 0, .group_m = GROUP_M)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tuned_f64(int m, int n, int k, double alpha, const double* a, int lda, const double* b, int ldb,
              double beta, double* c, int ldc, const Extras extras = {}) {
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // Shared memory serves two groups of four lanes at a time. Their rows of A are four apart, so
    // that the swizzle sends them to different banks.
    const int group = lane / 4, member = lane % 4;
    const int a_y = group / 2 + group % 2 * 4;

    if (extras.is_skipped()) return;
    Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, STREAM_K> schedule(m, n, k, extras);
    for (Work work; schedule.next(work);) {
        TilePipeline pipeline(m, n, k, a, lda, b, ldb, extras, work);
        double2 a_frag[AHEAD], b_frag[2][FRAGMENTS_N][2];
        const auto load_part = [&](int part) {
            const int i = part / FRAGMENTS_M, r = part % FRAGMENTS_M;
            const double* row = swizzled(pipeline.tiles().a_tile, y + a_y, i * MMA_K + 2 * member);
            a_frag[part % AHEAD] = *reinterpret_cast<const double2*>(&row[r * MMA_M * BLOCK_K]);
            if (r > 0) return;
#pragma unroll
            for (int e = 0; e < 2; ++e) {
                const double* from =
                    swizzled(pipeline.tiles().b_tile, 2 * member + e, 2 * group) + x;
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

        const Output out = Output::of<BLOCK_N>(work, m, n, alpha, beta, c, ldc, extras);
        out.store<BLOCK_N, 2 * FRAGMENTS_M * FRAGMENTS_N>(
            [&](int i) {
                const double2 pair = acc[i / FRAGMENTS_N / 2][i % FRAGMENTS_N][i / FRAGMENTS_N % 2];
                return Run<2>{pair.x, pair.y};
            },
            [&](int i) {
                return Place{y + i / FRAGMENTS_N * 4 + member,
                             x + i % FRAGMENTS_N * MMA_N + 2 * group};
            });
        if (!STREAM_K) break;
        __syncthreads();  // Nobody still reads what the next tile overwrites.
    }
}
