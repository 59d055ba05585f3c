// f32 on the tensor cores: TF32, or three TF32 products with the accuracy of f32.
//
// 3xTF32 splits each value into a high part, which is its TF32, and the low part that rounding
// lost. Then a * b = a_high * b_high + a_low * b_high + a_high * b_low, except for a term of 2^-22.
// An infinite input has no such parts, and gives NaN. The split needs registers, so only plain TF32
// has the `large` tile.
//
// Variants: sm_80 tf32, sm_80 3xtf32
// Tile large for sm_80 tf32: BLOCK_N=256 WARP_N=64
// Tile small: BLOCK_M=64 BLOCK_N=64 WARP_M=32 BLOCKS_PER_SM=2 STREAM_K=0
// Sweep: BLOCK_K=32 MAX_STAGES=3

#include "epilogue.cuh"
#include "pipeline.cuh"
#include "tf32.cuh"

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 128, BLOCK_K = 16;
constexpr int WARP_M = 64, WARP_N = 32;
constexpr int FRAGMENTS_M = WARP_M / MMA_M, FRAGMENTS_N = WARP_N / MMA_N;
constexpr int WARPS_Y = BLOCK_M / WARP_M, WARPS_X = BLOCK_N / WARP_N;
constexpr int THREADS = WARPS_Y * WARPS_X * 32;
constexpr int BLOCKS_PER_SM = 1;
constexpr int STREAM_K = 1;
constexpr int GROUP_M = 16;
constexpr int MAX_STAGES = 4;
constexpr int FRAGMENTS_K = BLOCK_K / MMA_K;

using TilePipeline = Pipeline<float, THREADS, BLOCK_M, BLOCK_N, BLOCK_K, MAX_STAGES>;

// A lane's part of a fragment. A tensor core ignores the last 13 bits of each value, so adding half
// of the last bit that it keeps rounds to nearest. That takes fewer instructions than `cvt.rna`.
template <int COUNT>
struct Split {
    float high[COUNT], low[COUNT];

    __device__ void set(int e, float value) {
        const unsigned bits = __float_as_uint(value);
#ifdef INPUT_3XTF32
        // This can turn NaN into zero, but `low` is then NaN.
        high[e] = __uint_as_float((bits + 0x1000) & 0xffffe000);
        low[e] = value - high[e];
#else
        const float sign_and_exponent = __uint_as_float(bits & 0xff800000);
        high[e] = fmaf(sign_and_exponent, 0x1p-11f, value);
#endif
    }
};

// `correction` accumulates the two small terms of 3xTF32, which `acc` would swamp.
__device__ inline void multiply_add(float (&acc)[4], float (&correction)[4], const Split<4>& a,
                                    const Split<2>& b) {
#ifdef INPUT_3XTF32
    mma(correction, a.low, b.high[0], b.high[1]);
    mma(correction, a.high, b.low[0], b.low[1]);
    // A tensor core truncates, so a long sum in its accumulator would drift toward zero. It adds
    // only these 8 products, and the CUDA cores, which round to nearest, add them to the rest.
    float partial[4] = {};
    mma(partial, a.high, b.high[0], b.high[1]);
#pragma unroll
    for (int e = 0; e < 4; ++e) acc[e] += partial[e];
#else
    mma(acc, a.high, b.high[0], b.high[1]);
#endif
}

DECLARE_LAUNCH(tuned_tf32, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = TilePipeline::SHARED_BYTES,
               .split_k_unit = BLOCK_K)
DECLARE_ABILITIES(tuned_tf32, .layouts = layout_bit(false, false),
                  .stream_k_blocks = STREAM_K ? BLOCKS_PER_SM : 0, .group_m = GROUP_M)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tuned_tf32(int m, int n, int k, float alpha, const float* a, int lda, const float* b, int ldb,
               float beta, float* c, int ldc, const Extras extras = {}) {
    // This warp owns the WARP_M x WARP_N elements that start at (y, x).
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int y = warp / WARPS_X * WARP_M;
    const int x = warp % WARPS_X * WARP_N;
    // The vectors that this lane points to, within 16 x 8 of A and within 4 x 32 of B.
    const int a_y = lane % 16, a_x = lane / 16 * 4;
    const int b_y = lane % 4, b_x = vector_of_column(lane / 4) * 4;

    if (extras.is_skipped()) return;
    Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, STREAM_K> schedule(m, n, k, extras);
    for (Work work; schedule.next(work);) {
        TilePipeline pipeline(m, n, k, a, lda, b, ldb, extras, work);
        // Splitting frees these registers, so the next fragments can arrive in them at once.
        float a_frag[FRAGMENTS_M][4], b_frag[2][FRAGMENTS_N];
        const auto load_a_fragment = [&](int i, int r) {
            load_a(a_frag[r], swizzled(pipeline.tiles().a_tile, y + a_y, i * MMA_K + a_x) +
                                  r * MMA_M * BLOCK_K);
        };
        const auto load_b_fragments = [&](int i) {
#pragma unroll
            for (int e = 0; e < 2; ++e) {
                const float* from = swizzled(pipeline.tiles().b_tile, 4 * e + b_y, b_x) + x;
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; s += 4)
                    load4(&b_frag[e][s], &from[i * MMA_K * BLOCK_N + s * MMA_N]);
            }
        };
#pragma unroll
        for (int r = 0; r < FRAGMENTS_M; ++r) load_a_fragment(0, r);
        load_b_fragments(0);

        float acc[FRAGMENTS_M][FRAGMENTS_N][4] = {}, correction[FRAGMENTS_M][FRAGMENTS_N][4] = {};
        do {
#pragma unroll
            for (int i = 0; i < FRAGMENTS_K; ++i) {
                pipeline.advance<FRAGMENTS_K>(i);
                Split<2> b_parts[FRAGMENTS_N];
#pragma unroll
                for (int s = 0; s < FRAGMENTS_N; ++s) {
#pragma unroll
                    for (int e = 0; e < 2; ++e) b_parts[s].set(e, b_frag[e][s]);
                }
                load_b_fragments((i + 1) % FRAGMENTS_K);
#pragma unroll
                for (int r = 0; r < FRAGMENTS_M; ++r) {
                    Split<4> a_parts;
#pragma unroll
                    for (int e = 0; e < 4; ++e) a_parts.set(e, a_frag[r][e]);
                    load_a_fragment((i + 1) % FRAGMENTS_K, r);
#pragma unroll
                    for (int s = 0; s < FRAGMENTS_N; ++s)
                        multiply_add(acc[r][s], correction[r][s], a_parts, b_parts[s]);
                }
            }
        } while (pipeline.has_steps());

        const Output out = Output::of<BLOCK_N>(work, m, n, alpha, beta, c, ldc, extras);
        // Four neighbouring fragments hold four runs, as in 15_tf32.cu.
        out.store<BLOCK_N, FRAGMENTS_M * FRAGMENTS_N>(
            [&](int i) {
                const int r = i / FRAGMENTS_N, s = i % FRAGMENTS_N / 4 * 4, e = i % 4;
                Run<4> run;
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    run.at[j] = acc[r][s + j][e];
#ifdef INPUT_3XTF32
                    run.at[j] += correction[r][s + j][e];
#endif
                }
                return run;
            },
            [&](int i) {
                const int r = i / FRAGMENTS_N, s = i % FRAGMENTS_N / 4 * 4, e = i % 4;
                return Place{y + r * MMA_M + lane / 4 + e / 2 * 8,
                             x + s * MMA_N + 4 * vector_of_column(lane % 4 * 2 + e % 2)};
            });
        if (!STREAM_K) break;
        __syncthreads();  // Nobody still reads what the next tile overwrites.
    }
}
