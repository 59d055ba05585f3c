// The fastest f32, on the CUDA cores.
//
// 08_double_buffer.cu, with a multistage pipeline, double-buffered fragments, and the schedule and
// epilogue of every tuned kernel. The main loop has no branch, so ptxas can spread its copies and
// loads among the multiply-adds. A K-major operand is transposed as it is copied. Reading it along
// k would save instructions, but takes every register, and ptxas then gives far more multiply-adds
// a register bank conflict.
//
// Variants: sm_70 f32, sm_80 f32
// Tile medium: BLOCK_N=128 BLOCKS_PER_SM=2 SPREAD=1
// Tile small: BLOCK_M=64 BLOCK_N=128 BLOCK_K=16 WARP_M=32 BLOCKS_PER_SM=2 MAX_STAGES=4 SPREAD=1 STREAM_K=0
// Tile tiny for sm_80 f32: BLOCK_M=64 BLOCK_N=32 WARP_M=32 WARP_N=32 BLOCKS_PER_SM=8 STREAM_K=0
// Tile narrow for sm_80 f32: BLOCK_M=16 BLOCK_K=16 WARP_M=16 STREAM_K=0
// Tile narrow_nt for sm_80 f32: BLOCK_M=16 BLOCK_K=16 WARP_M=16 STREAM_K=0 B_TRANSPOSED=1
// Tile nt for sm_80 f32: BLOCK_N=128 BLOCKS_PER_SM=2 B_TRANSPOSED=1 SPREAD=1
// Tile tn for sm_80 f32: BLOCK_N=128 BLOCKS_PER_SM=2 A_TRANSPOSED=1 SPREAD=1
// Tile tt for sm_80 f32: BLOCK_N=128 BLOCKS_PER_SM=2 A_TRANSPOSED=1 B_TRANSPOSED=1 SPREAD=1
// Sweep: MAX_STAGES=4 SPREAD=1
// Sweep: BLOCK_K=16
// Sweep: BLOCK_M=256 BLOCK_N=128

#include "epilogue.cuh"
#include "pipeline.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = 8;
constexpr int WARP_M = 64, WARP_N = 64;
constexpr int LANES_Y = 4, LANES_X = 8;
constexpr int THREAD_M = WARP_M / LANES_Y, THREAD_N = WARP_N / LANES_X;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int STREAM_K = 1;
constexpr int GROUP_M = 16;
constexpr int MAX_STAGES = 3;
// Over how many values of k a step's copies start. This gave ptxas's best schedule.
constexpr int SPREAD = 3;
constexpr int A_TRANSPOSED = 0, B_TRANSPOSED = 0;

using TilePipeline = Pipeline<float, THREADS, BLOCK_M, BLOCK_N, BLOCK_K, MAX_STAGES, A_TRANSPOSED,
                              B_TRANSPOSED, false>;

DECLARE_LAUNCH(tuned_simt, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = TilePipeline::SHARED_BYTES,
               .split_k_unit = BLOCK_K)
DECLARE_ABILITIES(tuned_simt, .layouts = layout_bit(A_TRANSPOSED, B_TRANSPOSED),
                  .unaligned_a = !A_TRANSPOSED, .unaligned_b = B_TRANSPOSED,
                  .stream_k_blocks = STREAM_K ? BLOCKS_PER_SM : 0, .group_m = GROUP_M)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tuned_simt(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
               float beta, float* c, int ldc, const Extras extras = {}) {
    // This thread owns runs of four rows and columns, as in 07_warp_tile.cu. But the lanes
    // zigzag over two rows at a time: when nearby lanes load the same 16 bytes, shared memory
    // serves the warp in two wavefronts instead of four.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M + (lane / 16 * 2 + lane % 2) * 4;
    const int x = warp % WARPS_X * WARP_N + lane / 2 % LANES_X * 4;

    if (extras.is_skipped()) return;
    Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, STREAM_K> schedule(m, n, k, extras);
    for (Work work; schedule.next(work);) {
        TilePipeline pipeline(m, n, k, a, lda, b, ldb, extras, work);
        float a_frag[2][THREAD_M], b_frag[2][THREAD_N];
        const auto load_fragments = [&](int i) {
#pragma unroll
            for (int r = 0; r < THREAD_M; r += 4)
                load4(&a_frag[i % 2][r], &pipeline.tiles().a_tile[i][y + r * LANES_Y]);
#pragma unroll
            for (int s = 0; s < THREAD_N; s += 4)
                load4(&b_frag[i % 2][s], &pipeline.tiles().b_tile[i][x + s * LANES_X]);
        };
        load_fragments(0);

        float acc[THREAD_M][THREAD_N] = {};
        do {
#pragma unroll
            for (int i = 0; i < BLOCK_K; ++i) {
                pipeline.advance<BLOCK_K, SPREAD>(i);
                load_fragments((i + 1) % BLOCK_K);
#pragma unroll
                for (int r = 0; r < THREAD_M; ++r) {
#pragma unroll
                    for (int j = 0; j < THREAD_N; ++j) {
                        // Serpentine order, so that each multiply-add reuses an operand of the
                        // last.
                        const int s = r % 2 ? THREAD_N - 1 - j : j;
                        acc[r][s] += a_frag[i % 2][r] * b_frag[i % 2][s];
                    }
                }
            }
        } while (pipeline.has_steps());

        const Output out = Output::of<BLOCK_N>(work, m, n, alpha, beta, c, ldc, extras);
        constexpr int RUNS = THREAD_N / 4;
        out.store<BLOCK_N, THREAD_M * RUNS>(
            [&](int i) {
                const float* run = &acc[i / RUNS][i % RUNS * 4];
                return Run<4>{run[0], run[1], run[2], run[3]};
            },
            [&](int i) {
                const int r = i / RUNS;
                return Place{y + r / 4 * 4 * LANES_Y + r % 4, x + i % RUNS * 4 * LANES_X};
            });
        if (!STREAM_K) break;
        __syncthreads();  // Nobody still reads what the next tile overwrites.
    }
}
