// The fastest f16, bf16, TF32 and emulated f32 on Hopper.
//
// 14_clusters.cu, with a wider tile, the schedule of every tuned kernel, and an epilogue that
// overlaps the next tile. Every block ends its tile at about the same time, and L2 cannot take so
// much of C at once. So a warp passes the first boxes of its result to TMA, holds the others in
// registers, and stores them one by one during the next tile, while the tensor cores work. Those
// registers come from the producer, through `setmaxnreg`.
//
// In TF32, TMA rounds the inputs. Emulated f32 (emulation.cuh) has two parts of each operand, and
// three sets of accumulators, which leave room for only a square tile and ordinary stores.
//
// Variants: sm_90a f16, sm_90a bf16
// Tile unclustered: CLUSTER=1
// Tile 192: BLOCK_N=192
// Tile medium: BLOCK_N=128 STAGES=6 HELD_BOXES=2 CLUSTER=1
// Tile small: BLOCK_M=64 BLOCK_N=128 STAGES=8 HELD_BOXES=2 CLUSTER=1
// Tile small_clustered: BLOCK_M=64 BLOCK_N=128 STAGES=8 HELD_BOXES=2
// Tile tiny: BLOCK_M=64 BLOCK_N=64 STAGES=12 HELD_BOXES=1 CLUSTER=1
// Tile for sm_90a tf32:
// Tile for sm_90a f32-emulated: BLOCK_N=128 STAGES=3
// Sweep: STAGES=3 BUFFERS=5 HELD_BOXES=3
// Sweep: HELD_BOXES=1
// Sweep: STEPS_PER_STORE=1
// Sweep: STEPS_PER_STORE=8
// Sweep: GROUP_M=8
// Sweep: GROUP_M=32

#include "dependent_launch.cuh"
#include "emulation.cuh"
#include "epilogue.cuh"
#include "tma_operand.cuh"
#include "tma_store.cuh"

#ifdef INPUT_TF32
constexpr int LAYOUTS = layout_bit(false, true), ELEMENT_BYTES = 4;
#else
constexpr int LAYOUTS = EVERY_LAYOUT, ELEMENT_BYTES = 2;
#endif
#ifdef INPUT_F32_EMULATED
constexpr bool EMULATES = true;
#else
constexpr bool EMULATES = false;
#endif
constexpr int PARTS = EMULATES ? 2 : 1, HIGH = 0, LOW = PARTS - 1;

// A block computes BLOCK_M x BLOCK_N of C and advances along k by BLOCK_K.
constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = 128 / ELEMENT_BYTES;
constexpr int FRAGMENTS_N = BLOCK_N / 8;
// Warpgroups. One more is the producer.
constexpr int CONSUMERS = BLOCK_M / WGMMA_M;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int BLOCKS_PER_SM = 1;
constexpr int GROUP_M = 16;
constexpr int STAGES = 4;
// A macro, because a cluster of one block would still be launched as a cluster.
#define CLUSTER 2
#if CLUSTER > 1
#define CLUSTER_DIMS __cluster_dims__(CLUSTER)
#else
#define CLUSTER_DIMS
#endif
// For each warp: the boxes of C that fit in shared memory, and that wait in registers.
constexpr int BUFFERS = 2, HELD_BOXES = 4;
constexpr int STEPS_PER_STORE = 4;
// Three warpgroups start with 168 registers a thread. Two have all that they can use.
constexpr int PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;

constexpr int C_BOXES = BLOCK_N / C_BOX_COLS;
static_assert(0 < HELD_BOXES && HELD_BOXES <= C_BOXES, "a warp holds a part of its result");

using Accumulators = float[FRAGMENTS_N][4];
using TileSchedule = Schedule<BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M, true, CLUSTER>;

struct alignas(1024) Stage {
    OperandTile<BLOCK_M> a_tile[PARTS];
    OperandTile<BLOCK_N> b_tile[PARTS];
};

struct SharedStorage {
    Stage stages[STAGES];
    CBox c_boxes[4 * CONSUMERS][BUFFERS];
    Mbarrier full[STAGES], empty[STAGES];
};

// A warp's position in the circular buffer of stages. It carries over from one tile to the next.
struct PipelineState {
    int stage = 0, phase = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }
};

// One warp's stores by TMA.
class TmaStores {
   public:
    __device__ TmaStores(const TensorMap& map, CType type, CBox (&buffers)[BUFFERS])
        : map(map), type(type), buffers(buffers) {}

    // Takes the 16 x BLOCK_N results that start at `origin` in the map. None may still be held.
    __device__ void take(Origin origin, float alpha, const Accumulators& acc) {
        next = origin;
        const auto sum = [&](int i) { return alpha * acc[i / 4][i % 4]; };
        if (type == CType::ACCUMULATOR) {
            take_boxes<C_BOXES>(sum);
        } else {
            take_boxes<C_BOXES / 2>([&](int i) {
                const float first = sum(2 * i), second = sum(2 * i + 1);
                return __uint_as_float(type == CType::BF16 ? narrow_pair<true>(first, second)
                                                           : narrow_pair<false>(first, second));
            });
        }
    }

    // Continues until `count` of the held boxes are stored.
    __device__ void store_held(int count = HELD_BOXES) {
        if (stored >= min(count, HELD_BOXES)) return;
        // An array stays in registers only if every index is a constant, hence the loop over all.
#pragma unroll
        for (int box = 0; box < HELD_BOXES; ++box) {
            if (stored <= box && box < count) store(held[box]);
        }
        stored = count;
    }

    // Takes nothing. The compiler can then see that the registers of the held boxes were free.
    __device__ void skip() {
        for (BoxFragments& box : held) box = {};
    }

   private:
    const TensorMap& map;
    const CType type;
    CBox (&buffers)[BUFFERS];
    BoxFragments held[HELD_BOXES];
    int stored = HELD_BOXES, next_buffer = 0;
    Origin next;

    template <int BOXES, typename Words>
    __device__ void take_boxes(Words word) {
#pragma unroll
        for (int box = 0; box < BOXES; ++box) {
            BoxFragments& to = held[max(0, box - (BOXES - HELD_BOXES))];
#pragma unroll
            for (int i = 0; i < 4 * C_BOX_FRAGMENTS; ++i)
                to.values[i / 4][i % 4] = word(4 * C_BOX_FRAGMENTS * box + i);
            if (box < BOXES - HELD_BOXES) store(to);
        }
        stored = max(0, HELD_BOXES - BOXES);
    }

    __device__ void store(const BoxFragments& fragments) {
        const bool is_narrow = type != CType::ACCUMULATOR;
        CBox& buffer = buffers[next_buffer];
        if (elect_one()) tma_store_wait<BUFFERS - 1>();
        __syncwarp();  // Every lane knows that TMA has read what the buffer held.
        is_narrow ? write_narrow_box(buffer, fragments) : write_box(buffer, fragments);
        fence_async_proxy();  // Makes this lane's writes visible to TMA.
        __syncwarp();         // Every lane has written and fenced.
        if (elect_one()) {
            tma_store(map, next.product, next.row0, next.col0, buffer);
            tma_store_commit();
        }
        next.col0 += is_narrow ? 2 * C_BOX_COLS : C_BOX_COLS;
        next_buffer = next_buffer + 1 < BUFFERS ? next_buffer + 1 : 0;
    }
};

__device__ inline bool a_is_k_major(const Extras& extras) {
    return LAYOUTS != EVERY_LAYOUT || !extras.a_transposed;
}
__device__ inline bool b_is_k_major(const Extras& extras) {
    return LAYOUTS != EVERY_LAYOUT || extras.b_transposed;
}

// One thread runs this.
__device__ inline void produce(SharedStorage& shared, TileSchedule schedule, const TensorMap& a,
                               const TensorMap& b, const Extras& extras) {
    PipelineState state;
    for (Work work; schedule.next(work);) {
        // The map of an operand that the whole batch shares has only that matrix.
        const int a_z = extras.a_stride ? PARTS * work.product : 0;
        const int b_z = extras.b_stride ? PARTS * work.product : 0;
#pragma unroll 1
        for (int step = 0; step < work.steps; ++step, state.advance()) {
            // Every block's consumers have released this stage.
            shared.empty[state.stage].wait(state.phase ^ 1);

            const int k0 = (work.first_step + step) * BLOCK_K;
            Stage& to = shared.stages[state.stage];
            Mbarrier& full = shared.full[state.stage];
            full.arrive_and_expect(sizeof(Stage));
#pragma unroll
            for (int part = 0; part < PARTS; ++part) {
                to.a_tile[part].load<1>(a, a_is_k_major(extras), a_z + part, work.row0, k0, full);
                to.b_tile[part].load<CLUSTER>(b, b_is_k_major(extras), b_z + part, work.col0, k0,
                                              full);
            }
        }
    }
}

// Starts one step of the product of two tiles, for the rows of this warpgroup.
template <bool A_K_MAJOR, bool B_K_MAJOR>
__device__ inline void multiply(Accumulators& acc, const OperandTile<BLOCK_M>& a, int warpgroup,
                                const OperandTile<BLOCK_N>& b, bool accumulate) {
#pragma unroll
    for (int i = 0; i < BOX_COLS / WGMMA_K; ++i) {
        wgmma<A_K_MAJOR, B_K_MAJOR>(acc, a.descriptor<A_K_MAJOR>(warpgroup, i),
                                    b.descriptor<B_K_MAJOR>(0, i), accumulate || i > 0);
    }
}

// Tells every block's producer that this warpgroup has finished with a stage.
__device__ inline void release(Mbarrier& empty) {
    const int rank = threadIdx.x % WARPGROUP;
    if (rank < CLUSTER) arrive_in_block<CLUSTER>(rank, empty);
}

// A consumer warpgroup's main loop. `corrections` is only for emulated f32.
template <bool A_K_MAJOR, bool B_K_MAJOR>
__device__ inline void consume(SharedStorage& shared, PipelineState& state, TmaStores& stores,
                               int warpgroup, int steps, Accumulators& acc,
                               Accumulators& corrections) {
    // Tells the compiler that the loop runs at least once.
    __builtin_assume(steps > 0);
    // A tensor core truncates, so a long sum in its accumulator would drift toward zero. Emulated
    // f32 starts again in every step, and the CUDA cores, which round to nearest, add up the steps.
    Accumulators of_step = {};
    Accumulators& high = EMULATES ? of_step : acc;
#pragma unroll
    for (int i = 0; EMULATES && i < 4 * FRAGMENTS_N; ++i) acc[i / 4][i % 4] = 0;
    int previous_stage = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, state.advance()) {
        const auto& [a, b] = shared.stages[state.stage];
        shared.full[state.stage].wait(state.phase);

        wgmma_fence(high);
        multiply<A_K_MAJOR, B_K_MAJOR>(high, a[HIGH], warpgroup, b[HIGH], !EMULATES && step > 0);
        wgmma_commit();
        if constexpr (EMULATES) {
            multiply<A_K_MAJOR, B_K_MAJOR>(corrections, a[HIGH], warpgroup, b[LOW], true);
            multiply<A_K_MAJOR, B_K_MAJOR>(corrections, a[LOW], warpgroup, b[HIGH], true);
            wgmma_commit();
        }

        wgmma_wait<1>(high);
        if (step > 0) release(shared.empty[previous_stage]);
        previous_stage = state.stage;
        // The tensor cores are busy with the latest group meanwhile.
        if constexpr (EMULATES) {
#pragma unroll
            for (int i = 0; i < 4 * FRAGMENTS_N; ++i) acc[i / 4][i % 4] += high[i / 4][i % 4];
        } else {
            stores.store_held((step + 1) / STEPS_PER_STORE);
        }
    }
    wgmma_wait<0>(EMULATES ? corrections : acc);
    release(shared.empty[previous_stage]);
}

DECLARE_LAUNCH(tuned_hopper, .threads_x = THREADS, .threads_y = 1, .tile_rows = BLOCK_M,
               .tile_cols = BLOCK_N, .dynamic_shared_bytes = sizeof(SharedStorage),
               .split_k_unit = BLOCK_K, .a_box_rows = BOX_LINES, .b_box_rows = BOX_LINES,
               .persistent = true, .cluster_blocks = CLUSTER, .c_box_rows = C_BOX_ROWS)
DECLARE_ABILITIES(tuned_hopper, .layouts = LAYOUTS, .unaligned_a = EMULATES,
                  .unaligned_b = EMULATES, .stream_k_blocks = BLOCKS_PER_SM, .group_m = GROUP_M)

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) CLUSTER_DIMS
    tuned_hopper(int m, int n, int k, float alpha, const __grid_constant__ TensorMap a, int,
                 const __grid_constant__ TensorMap b, int, float beta, float* c, int ldc,
                 const __grid_constant__ TensorMap c_map, const Extras extras = {}) {
    extern __shared__ SharedStorage storage[];
    SharedStorage& shared = storage[0];

    const int warp = warp_number();

    if (warp == 4 * CONSUMERS && elect_one()) {
        prefetch(a), prefetch(b);
        // Only such a C has a map.
        if (Output::has_aligned_rows(c, ldc, extras)) prefetch(c_map);
        for (Mbarrier& full : shared.full) full.initialize(1);
        for (Mbarrier& empty : shared.empty) empty.initialize(CLUSTER * CONSUMERS);
        fence_async_proxy();  // Makes the initialised barriers visible to TMA.
    }
    cluster_sync<CLUSTER>();  // And to the other threads of the cluster.
    wait_for_previous_kernel();

    if (warp >= 4 * CONSUMERS) {
        if constexpr (CONSUMERS > 1) setmaxnreg_dec<PRODUCER_REGISTERS>();
        if (warp == 4 * CONSUMERS && elect_one()) produce(shared, {m, n, k, extras}, a, b, extras);
        return;
    }
    if constexpr (CONSUMERS > 1) setmaxnreg_inc<CONSUMER_REGISTERS>();

    // This warp owns the 16 rows that start at y.
    const int y = warp * C_BOX_ROWS;
    PipelineState state;
    TmaStores stores(c_map, extras.c_type, shared.c_boxes[warp]);
    Accumulators acc[1] = {};
    TileSchedule schedule(m, n, k, extras);
    for (Work work; schedule.next(work);) {
        Accumulators corrections = {};
        // The layouts are part of the instruction, so each pair has its own copy of the loop.
        const auto by = [&](auto consume) {
            consume(shared, state, stores, warp / 4, work.steps, acc[0], corrections);
        };
        if (a_is_k_major(extras))
            b_is_k_major(extras) ? by(consume<true, true>) : by(consume<true, false>);
        else
            b_is_k_major(extras) ? by(consume<false, true>) : by(consume<false, false>);
        if constexpr (EMULATES) {
            const float share = __fdividef(work.steps * BLOCK_K, k);
            recombine(acc[0], corrections, m, n, work.product, work.row0 + y, work.col0, share,
                      extras);
        }
        stores.store_held();

        // TMA stops at the last column only if that ends a vector: otherwise it writes the padding.
        const Output out = Output::of<BLOCK_N>(work, m, n, alpha, beta, c, ldc, extras);
        if (!EMULATES && !work.partial && out.is_simple(BLOCK_N, 16)) {
            const int z = blockIdx.z * extras.products() + work.product;
            stores.take({z, work.row0 + y, work.col0}, alpha, acc[0]);
        } else {
            store_fragments<BLOCK_N>(out, y, 0, acc);
            stores.skip();
            __syncwarp();  // Tells ptxas that the main loop can use uniform registers again.
        }
    }
    stores.store_held();

    // Shared memory must outlive the stores that read it, and the other block's arrivals.
    if (!EMULATES && elect_one()) tma_store_wait<0>();
    if constexpr (CLUSTER > 1) cluster_sync<CLUSTER>();
}
