// GEMMs written with NVIDIA's CuTe, which implements the PTX ISA's layouts independently. C = A *
// B^T with A m x k and B n x k, all f32 in global memory. 32 x 32 tiles, 64 threads.
#include <cute/tensor.hpp>

using namespace cute;

template <typename Atom, typename AMove, typename BMove, bool B_TRANSPOSED>
__device__ void tiled_product(const float* a, const float* b, float* c, int m, int n, int k) {
    using In = typename MMA_Traits<Atom>::ValTypeA;
    using Tile = Shape<_32, _32>;
    using Swizzled = Swizzle<2, sizeof(In) == 2 ? 3 : 2, 3>;
    using BOrder = conditional_t<B_TRANSPOSED, Stride<_1, _32>, Stride<_32, _1>>;
    __shared__ __align__(128) float staged[32 * 32];
    __shared__ __align__(128) In a_storage[32 * 32], b_storage[32 * 32];
    auto a_tile = make_tensor(make_smem_ptr(a_storage),
                              composition(Swizzled{}, Layout<Tile, Stride<_32, _1>>{}));
    auto b_tile =
        make_tensor(make_smem_ptr(b_storage), composition(Swizzled{}, Layout<Tile, BOrder>{}));
    auto tile_of = [](auto* matrix, int rows, int cols, int y, int x) {
        auto whole = make_tensor(make_gmem_ptr(matrix), make_shape(rows, cols), LayoutRight{});
        return local_tile(whole, Tile{}, make_coord(y, x));
    };

    auto tiled_copy =
        make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEALWAYS<uint128_t>, float>{},
                        Layout<Shape<_8, _8>, Stride<_8, _1>>{}, Layout<Shape<_1, _4>>{});
    auto fetch = [&](auto from, auto& to) {
        auto stage = make_tensor(make_smem_ptr(staged), Tile{}, LayoutRight{});
        auto mine = tiled_copy.get_slice(threadIdx.x);
        copy(tiled_copy, mine.partition_S(from), mine.partition_D(stage));
        cp_async_fence();
        cp_async_wait<0>();
        __syncthreads();
        for (int i = threadIdx.x; i < 32 * 32; i += 64) to(i) = In(stage(i));
        __syncthreads();
    };

    auto mma = make_tiled_mma(Atom{}, Layout<Shape<_2, _1, _1>>{}, cute::Tile<_32, _32, _16>{});
    auto thread = mma.get_slice(threadIdx.x);
    auto result = thread.partition_C(tile_of(c, m, n, blockIdx.y, blockIdx.x));
    auto acc = thread.make_fragment_C(result);
    auto a_frag = thread.partition_fragment_A(a_tile);
    auto b_frag = thread.partition_fragment_B(b_tile);
    auto load = [](auto move, auto& tile, auto& fragment) {
        auto mine = move.get_slice(threadIdx.x);
        auto target = mine.retile_D(fragment);
        copy(move, mine.partition_S(tile), target);
    };
    clear(acc);
    for (int step = 0; step < k / 32; ++step) {
        fetch(tile_of(a, m, k, blockIdx.y, step), a_tile);
        fetch(tile_of(b, n, k, blockIdx.x, step), b_tile);
        load(make_tiled_copy_A(Copy_Atom<AMove, In>{}, mma), a_tile, a_frag);
        load(make_tiled_copy_B(Copy_Atom<BMove, In>{}, mma), b_tile, b_frag);
        gemm(mma, a_frag, b_frag, acc);
    }
    for (int i = 0; i < size(acc); ++i) result(i) = acc(i);
}

#define CASE(name, ...)                                                                     \
    extern "C" __global__ void name(const float* a, const float* b, float* c, int m, int n, \
                                    int k) {                                                \
        tiled_product<__VA_ARGS__>(a, b, c, m, n, k);                                       \
    }

CASE(f16_k16, SM80_16x8x16_F32F16F16F32_TN, SM75_U32x4_LDSM_N, SM75_U16x8_LDSM_T, true)
CASE(f16_k8, SM75_16x8x8_F32F16F16F32_TN, SM75_U32x2_LDSM_N, SM75_U32x1_LDSM_N, false)
CASE(f16_acc, SM80_16x8x16_F16F16F16F16_TN, SM75_U32x4_LDSM_N, SM75_U32x4_LDSM_N, false)
CASE(bf16_k16, SM80_16x8x16_F32BF16BF16F32_TN, SM75_U32x4_LDSM_N, SM75_U16x4_LDSM_T, true)
CASE(tf32_k8, SM80_16x8x8_F32TF32TF32F32_TN, SM75_U32x4_LDSM_N, DefaultCopy, false)
CASE(tf32_k4, SM80_16x8x4_F32TF32TF32F32_TN, DefaultCopy, DefaultCopy, false)
