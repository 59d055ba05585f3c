// Hopper's instructions as NVIDIA's CuTe uses them. wgmma is fed by ordinary stores, and TMA is
// read back by ordinary loads, so that a swizzle which was misread in both could not cancel out.
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/tensor.hpp>

using namespace cute;
using namespace cute::GMMA;

// C = A * B^T with A 64 x k and B 128 x k, all f32 in global memory, by one warpgroup.
template <typename Atom, typename AAtom, typename BAtom, typename Order = Step<_1, _2>>
__device__ void warpgroup_product(const float* a, const float* b, float* c, int k) {
    using In = typename MMA_Traits<Atom>::ValTypeA;
    constexpr int STEP = 128 / sizeof(In);
    __shared__ __align__(1024) In a_storage[64 * STEP], b_storage[128 * STEP];
    auto a_tile = make_tensor(make_smem_ptr(a_storage),
                              tile_to_shape(AAtom{}, Shape<_64, Int<STEP>>{}, Order{}));
    auto b_tile = make_tensor(make_smem_ptr(b_storage),
                              tile_to_shape(BAtom{}, Shape<_128, Int<STEP>>{}, Order{}));

    auto mma = make_tiled_mma(Atom{});
    auto thread = mma.get_slice(threadIdx.x);
    auto result =
        thread.partition_C(make_tensor(make_gmem_ptr(c), Shape<_64, _128>{}, LayoutRight{}));
    auto acc = thread.make_fragment_C(result);
    auto a_frag = thread.partition_fragment_A(a_tile);
    auto b_frag = thread.partition_fragment_B(b_tile);

    // The first wgmma overwrites the accumulators, which start uninitialised.
    mma.accumulate_ = ScaleOut::Zero;
#pragma unroll 1
    for (int k0 = 0; k0 < k; k0 += STEP) {
#pragma unroll 1
        for (int i = threadIdx.x; i < 128 * STEP; i += 128) {
            const int y = i / STEP, x = i % STEP;
            if (y < 64) a_tile(y, x) = In(a[y * k + k0 + x]);
            b_tile(y, x) = In(b[y * k + k0 + x]);
        }
        tma_store_fence();
        __syncthreads();

        if constexpr (is_same_v<typename decltype(a_frag)::value_type, In>)
            copy(thread.partition_A(a_tile), a_frag);
        warpgroup_fence_operand(acc);
        warpgroup_arrive();
#pragma unroll
        for (int i = 0; i < size<2>(b_frag); ++i) {
            gemm(mma, a_frag(_, _, i), b_frag(_, _, i), acc);
            mma.accumulate_ = ScaleOut::One;
        }
        warpgroup_commit_batch();
        warpgroup_wait<0>();
        warpgroup_fence_operand(acc);
        __syncthreads();
    }
    for (int i = 0; i < size(acc); ++i) result(i) = acc(i);
}

#define PRODUCT(name, ...)                                                             \
    extern "C" __global__ void name(const float* a, const float* b, float* c, int k) { \
        warpgroup_product<__VA_ARGS__>(a, b, c, k);                                    \
    }

using H = half_t;
using AlongK = SM90_64x128x16_F32F16F16_SS<Major::K, Major::K>;
using AcrossK = SM90_64x128x16_F32F16F16_SS<Major::MN, Major::MN>;

PRODUCT(along_0_32, AlongK, Layout_K_INTER_Atom<H>, Layout_K_SW32_Atom<H>)
PRODUCT(along_64_128, AlongK, Layout_K_SW64_Atom<H>, Layout_K_SW128_Atom<H>)
PRODUCT(across_32_0, AcrossK, Layout_MN_SW32_Atom<H>, Layout_MN_INTER_Atom<H>)
PRODUCT(across_64_128, AcrossK, Layout_MN_SW64_Atom<H>, Layout_MN_SW128_Atom<H>)
// With k as the faster order of the atoms, the stride from 8 rows to the next 8 is not dense.
PRODUCT(sparse_along, AlongK, Layout_K_SW32_Atom<H>, Layout_K_INTER_Atom<H>, Step<_2, _1>)
PRODUCT(sparse_across, AcrossK, Layout_MN_INTER_Atom<H>, Layout_MN_SW128_Atom<H>, Step<_2, _1>)
PRODUCT(bf16_from_registers, SM90_64x64x16_F32BF16BF16_RS<Major::K, Major::MN>,
        Layout_K_SW128_Atom<bfloat16_t>, Layout_MN_SW64_Atom<bfloat16_t>)
PRODUCT(f16_acc_negated_twice,
        SM90_64x32x16_F16F16F16_SS<Major::MN, Major::K, ScaleIn::Neg, ScaleIn::Neg>,
        Layout_MN_SW128_Atom<H>, Layout_K_SW64_Atom<H>)
PRODUCT(tf32, SM90_64x128x8_F32TF32TF32_SS_TN<>, Layout_K_SW128_Atom<tfloat32_t>,
        Layout_K_SW64_Atom<tfloat32_t>)

// Copies the box of 24 rows whose corner is (row0, col0) to `out`, by way of shared memory.
template <typename Atom>
__device__ void unpack(const TmaDescriptor& map, int row0, int col0, float* out) {
    constexpr int COLS = size<1>(Atom{});
    __shared__ __align__(1024) H storage[24 * COLS];
    __shared__ uint64_t arrived;
    auto box = make_tensor(make_smem_ptr(storage), tile_to_shape(Atom{}, Shape<_24, Int<COLS>>{}));

    if (elect_one_sync()) {
        initialize_barrier(arrived, 1);
        set_barrier_transaction_bytes(arrived, sizeof(storage));
        SM90_TMA_LOAD_2D::copy(&map, &arrived, uint64_t(TMA::CacheHintSm90::EVICT_NORMAL), storage,
                               col0, row0);
    }
    __syncthreads();
    wait_barrier(arrived, 0);
    for (int i = threadIdx.x; i < 24 * COLS; i += 32) out[i] = box(i / COLS, i % COLS);
}

#define UNPACK(name, Atom)                                                                         \
    extern "C" __global__ void name(const __grid_constant__ TmaDescriptor map, int row0, int col0, \
                                    float* out) {                                                  \
        unpack<Atom<H>>(map, row0, col0, out);                                                     \
    }

UNPACK(box_0, Layout_K_INTER_Atom)
UNPACK(box_32, Layout_K_SW32_Atom)
UNPACK(box_64, Layout_K_SW64_Atom)
UNPACK(box_128, Layout_K_SW128_Atom)
