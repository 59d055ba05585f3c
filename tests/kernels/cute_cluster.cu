// A pair of blocks synchronised by CUTLASS's own pipeline, with multicast loads and TMA stores.
// CuTe lays out the tile that is stored, so the store's swizzle is checked against NVIDIA's.
#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/tensor.hpp>
#include <cutlass/pipeline/pipeline.hpp>

using namespace cute;
using namespace cute::GMMA;

constexpr int STAGES = 2, STEP = 64, STORE_COLS = 32;
using Pipeline = cutlass::PipelineTmaAsync<STAGES>;

struct Storage {
    alignas(1024) half_t a[STAGES][64 * STEP], b[STAGES][128 * STEP];
    alignas(1024) float c[64 * STORE_COLS];
    Pipeline::SharedStorage pipeline;
};

__device__ void produce(Storage& storage, Pipeline& pipeline, const TmaDescriptor& a,
                        const TmaDescriptor& b, int k) {
    const auto hint = uint64_t(TMA::CacheHintSm90::EVICT_NORMAL);
    const int rank = block_rank_in_cluster();
    prefetch_tma_descriptor(&b);
    auto at = cutlass::make_producer_start_state<Pipeline>();
    for (int k0 = 0; k0 < k; k0 += STEP, ++at) {
        pipeline.producer_acquire(at);
        uint64_t* full = pipeline.producer_get_barrier(at);
        SM90_TMA_LOAD_2D::copy(&a, full, hint, storage.a[at.index()], k0, 64 * blockIdx.x);
        SM90_TMA_LOAD_MULTICAST_2D::copy(&b, full, 0b11, hint,
                                         storage.b[at.index()] + rank * 64 * STEP, k0, 64 * rank);
    }
    pipeline.producer_tail(at);
}

__device__ void consume(Storage& storage, Pipeline& pipeline, const TmaDescriptor& c, int k) {
    auto mma = make_tiled_mma(SM90_64x128x16_F32F16F16_SS<Major::K, Major::K>{});
    auto thread = mma.get_slice(threadIdx.x % 128);
    auto places = thread.partition_C(make_identity_tensor(Shape<_64, _128>{}));
    auto acc = partition_fragment_C(mma, Shape<_64, _128>{});
    clear(acc);

    Pipeline::PipelineState at;
    for (int k0 = 0; k0 < k; k0 += STEP, ++at) {
        using Atom = Layout_K_SW128_Atom<half_t>;
        auto a_frag = thread.partition_fragment_A(make_tensor(
            make_smem_ptr(storage.a[at.index()]), tile_to_shape(Atom{}, Shape<_64, Int<STEP>>{})));
        auto b_frag = thread.partition_fragment_B(make_tensor(
            make_smem_ptr(storage.b[at.index()]), tile_to_shape(Atom{}, Shape<_128, Int<STEP>>{})));
        pipeline.consumer_wait(at);
        warpgroup_fence_operand(acc);
        warpgroup_arrive();
        gemm(mma, a_frag, b_frag, acc);
        warpgroup_commit_batch();
        warpgroup_wait<0>();
        warpgroup_fence_operand(acc);
        pipeline.consumer_release(at);
    }

    auto box = make_tensor(make_smem_ptr(storage.c), tile_to_shape(Layout_K_SW128_Atom<float>{},
                                                                   Shape<_64, Int<STORE_COLS>>{}));
#pragma unroll 1
    for (int col0 = 0; col0 < 128; col0 += STORE_COLS) {
#pragma unroll
        for (int i = 0; i < size(acc); ++i) {
            const int row = get<0>(places(i)), col = get<1>(places(i)) - col0;
            if (0 <= col && col < STORE_COLS) box(row, col) = acc(i);
        }
        tma_store_fence();
        cutlass::arch::NamedBarrier::sync(128, 0);
        if (threadIdx.x == 128) {
            SM90_TMA_STORE_2D::copy(&c, storage.c, col0, 64 * blockIdx.x);
            tma_store_arrive();
            tma_store_wait<0>();
        }
        cutlass::arch::NamedBarrier::sync(128, 0);
    }
}

// C = A * B^T, where B has up to 128 rows. Each block computes 64 rows, and fetches half of B.
extern "C" __global__ void __cluster_dims__(2) __launch_bounds__(256, 2)
    pair(const __grid_constant__ TmaDescriptor a, const __grid_constant__ TmaDescriptor b,
         const __grid_constant__ TmaDescriptor c, int k) {
    extern __shared__ Storage storage[];
    const bool is_producer = threadIdx.x < 128;
    Pipeline::Params params;
    params.transaction_bytes = sizeof(Storage::a[0]) + sizeof(Storage::b[0]);
    params.role =
        is_producer ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
    params.is_leader = threadIdx.x == 0;
    params.num_consumers = 128;
    Pipeline pipeline(storage->pipeline, params, Shape<_2, _1, _1>{});
    cluster_arrive_relaxed();
    cluster_wait();

    if (is_producer) {
        cutlass::arch::warpgroup_reg_dealloc<40>();
        if (threadIdx.x == 0) produce(*storage, pipeline, a, b, k);
    } else {
        cutlass::arch::warpgroup_reg_alloc<216>();
        consume(*storage, pipeline, c, k);
    }
}
