// The fastest f16 and bf16 from the T4 to the L4, with mma.sync.
//
// 11_multistage.cu, with double-buffered fragments, a main loop with no branch or bounds check, and
// the schedule and epilogue of every tuned kernel. The default tile fills an L4's shared memory,
// and in two stages fits a T4. `deep` has half as many barriers, and needs the 144 KB that only an
// A100 or an H100 has. The others are for small products and for transposed operands.
//
// Variants: sm_75 f16, sm_80 f16, sm_80 bf16
// Tile deep for sm_80 f16, sm_80 bf16: BLOCK_K=64 MAX_STAGES=3 STREAM_K=0
// Tile medium: BLOCK_N=128 MAX_STAGES=3 BLOCKS_PER_SM=2
// Tile small: BLOCK_N=64 WARP_M=32 BLOCKS_PER_SM=2 STREAM_K=0
// Tile nt: B_TRANSPOSED=1
// Tile tn for sm_80 f16, sm_80 bf16: A_TRANSPOSED=1
// Tile tt for sm_80 f16, sm_80 bf16: A_TRANSPOSED=1 B_TRANSPOSED=1
// Sweep: BLOCK_M=256 BLOCK_N=128
// Sweep: MAX_STAGES=3
// Sweep: GROUP_M=8

#include "epilogue.cuh"
#include "mma.cuh"
#include "pipeline.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = 32;
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int STREAM_K = 1;
// A T4 copies through registers, and has none left for a loop over tiles.
constexpr bool LOOPS = STREAM_K && HAS_CP_ASYNC;
constexpr int GROUP_M = 16;
constexpr int MAX_STAGES = 4;
constexpr int A_TRANSPOSED = 0, B_TRANSPOSED = 0;
constexpr int FRAGMENTS_K = BLOCK_K / MMA_K;
static_assert(FRAGMENTS_K % 2 == 0,
              "each step begins with the same one of the two sets of fragments");

using TilePipeline =
    Pipeline<In, THREADS, BLOCK_M, BLOCK_N, BLOCK_K, MAX_STAGES, A_TRANSPOSED, B_TRANSPOSED>;

// Loads the 16 x 16 square of a tile that starts at (line, k0), as four 8 x 8 matrices. `mma` wants
// those of A to run down the lines first, and those of B along k. In either, a lane's two elements
// are neighbours along k, so a tile with a row for each k needs `.trans`.
template <bool K_MAJOR, bool LINES_FIRST, typename Tile>
__device__ inline void load_square(unsigned (&to)[4], Tile& tile, int line, int k0) {
    const int lane = threadIdx.x % 32;
    constexpr bool DOWN_FIRST = K_MAJOR == LINES_FIRST;
    const int y = DOWN_FIRST ? lane % 16 : lane / 16 * 8 + lane % 8;
    const int x = DOWN_FIRST ? lane / 16 * 8 : lane / 8 % 2 * 8;
    if constexpr (K_MAJOR) {
        load_a(to, swizzled(tile, y, k0 + x) + line * BLOCK_K);
    } else {
        unsigned first[2], second[2];
        load_b(first, second, swizzled(tile, y, line + x) + k0 * (sizeof(tile[0]) / sizeof(In)));
        to[0] = first[0], to[1] = first[1], to[2] = second[0], to[3] = second[1];
    }
}

DECLARE_LAUNCH(tuned_mma, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = TilePipeline::SHARED_BYTES,
               .split_k_unit = BLOCK_K)
DECLARE_ABILITIES(tuned_mma, .layouts = layout_bit(A_TRANSPOSED, B_TRANSPOSED),
                  .stream_k_blocks = LOOPS ? BLOCKS_PER_SM : 0, .group_m = GROUP_M)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tuned_mma(int m, int n, int k, float alpha, const In* a, int lda, const In* b, int ldb,
              float beta, float* c, int ldc, const Extras extras = {}) {
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;

    if (extras.is_skipped()) return;
    Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, LOOPS> schedule(m, n, k, extras);
    for (Work work; schedule.next(work);) {
        TilePipeline pipeline(m, n, k, a, lda, b, ldb, extras, work);
        unsigned a_frag[2][FRAGMENTS_M][4], b_frag[2][FRAGMENTS_N][2];
        const auto load_fragments = [&](int i) {
#pragma unroll
            for (int r = 0; r < FRAGMENTS_M; ++r) {
                load_square<!A_TRANSPOSED, true>(a_frag[i % 2][r], pipeline.tiles().a_tile,
                                                 y + r * MMA_M, i * MMA_K);
            }
#pragma unroll
            for (int s = 0; s < FRAGMENTS_N; s += 2) {
                unsigned both[4];
                load_square<B_TRANSPOSED, false>(both, pipeline.tiles().b_tile, x + s * MMA_N,
                                                 i * MMA_K);
#pragma unroll
                for (int e = 0; e < 4; ++e) b_frag[i % 2][s + e / 2][e % 2] = both[e];
            }
        };
        load_fragments(0);

        float acc[FRAGMENTS_M][FRAGMENTS_N][4] = {};
        do {
#pragma unroll
            for (int i = 0; i < FRAGMENTS_K; ++i) {
                // With its copies spread out, the `deep` tile spills.
                pipeline.advance<FRAGMENTS_K, 1>(i);
                load_fragments((i + 1) % FRAGMENTS_K);
#pragma unroll
                for (int r = 0; r < FRAGMENTS_M; ++r) {
#pragma unroll
                    for (int j = 0; j < FRAGMENTS_N; ++j) {
                        // Serpentine order, so that each `mma` reuses an operand of the last.
                        const int s = r % 2 ? FRAGMENTS_N - 1 - j : j;
                        mma(acc[r][s], a_frag[i % 2][r], b_frag[i % 2][s]);
                    }
                }
            }
        } while (pipeline.has_steps());

        const Output out = Output::of<BLOCK_N>(work, m, n, alpha, beta, c, ldc, extras);
        store_fragments<BLOCK_N>(out, y, x, acc);
        if (!LOOPS) break;
        __syncthreads();  // Nobody still reads what the next tile overwrites.
    }
}
