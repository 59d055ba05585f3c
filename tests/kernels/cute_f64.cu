// C = A * B^T in f64 with each of CuTe's atoms, by one warp. A is 32 x 32 and B is 16 x 32.
#include <cute/tensor.hpp>

using namespace cute;

template <typename Atom>
__device__ void warp_product(const double* a, const double* b, double* c) {
    auto mma = make_tiled_mma(Atom{});
    auto thread = mma.get_slice(threadIdx.x);
    auto left = thread.partition_A(make_tensor(make_gmem_ptr(a), Shape<_32, _32>{}, LayoutRight{}));
    auto right =
        thread.partition_B(make_tensor(make_gmem_ptr(b), Shape<_16, _32>{}, LayoutRight{}));
    auto result =
        thread.partition_C(make_tensor(make_gmem_ptr(c), Shape<_32, _16>{}, LayoutRight{}));
    auto a_frag = thread.make_fragment_A(left);
    auto b_frag = thread.make_fragment_B(right);
    auto acc = thread.make_fragment_C(result);
    for (int i = 0; i < size(a_frag); ++i) a_frag(i) = left(i);
    for (int i = 0; i < size(b_frag); ++i) b_frag(i) = right(i);
    clear(acc);
    gemm(mma, a_frag, b_frag, acc);
    for (int i = 0; i < size(acc); ++i) result(i) = acc(i);
}

#define CASE(name, Atom)                                                           \
    extern "C" __global__ void name(const double* a, const double* b, double* c) { \
        warp_product<Atom>(a, b, c);                                               \
    }

CASE(m8n8k4, SM80_8x8x4_F64F64F64F64_TN)
CASE(m16n8k4, SM90_16x8x4_F64F64F64F64_TN)
CASE(m16n8k8, SM90_16x8x8_F64F64F64F64_TN)
CASE(m16n8k16, SM90_16x8x16_F64F64F64F64_TN)
