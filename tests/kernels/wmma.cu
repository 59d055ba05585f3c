// C += A * B by one warp, in each shape and type of WMMA. The arguments are row-major f32.
#include <cuda_bf16.h>
#include <mma.h>

#include <type_traits>

using namespace nvcuda::wmma;

template <typename Layout, typename Element>
__device__ int stage(Element* tile, const float* matrix, int rows, int cols) {
    constexpr bool BY_ROW = std::is_same_v<Layout, row_major>;
    for (int i = threadIdx.x; i < rows * cols; i += 32) {
        tile[BY_ROW ? i : i % cols * rows + i / cols] = matrix[i];
    }
    __syncwarp();
    return BY_ROW ? cols : rows;
}

template <int M, int N, int K, typename In, typename Stored, typename Accumulator, typename ALayout,
          typename BLayout>
__device__ void product(const float* a, const float* b, float* c) {
    __shared__ __align__(32) Stored a_tile[M * K], b_tile[K * N];
    __shared__ __align__(32) Accumulator c_tile[M * N];
    fragment<matrix_a, M, N, K, In, ALayout> a_frag;
    fragment<matrix_b, M, N, K, In, BLayout> b_frag;
    fragment<accumulator, M, N, K, Accumulator> acc;
    load_matrix_sync(a_frag, a_tile, stage<ALayout>(a_tile, a, M, K));
    load_matrix_sync(b_frag, b_tile, stage<BLayout>(b_tile, b, K, N));
    load_matrix_sync(acc, c_tile, stage<col_major>(c_tile, c, M, N), mem_col_major);
    mma_sync(acc, a_frag, b_frag, acc);
    __syncwarp();
    store_matrix_sync(c_tile, acc, N, mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < M * N; i += 32) c[i] = c_tile[i];
}

#define CASE(name, ...)                                                         \
    extern "C" __global__ void name(const float* a, const float* b, float* c) { \
        product<__VA_ARGS__>(a, b, c);                                          \
    }

CASE(square, 16, 16, 16, half, half, float, row_major, col_major)
CASE(tall, 32, 8, 16, half, half, float, col_major, row_major)
CASE(wide, 8, 32, 16, half, half, float, row_major, row_major)
CASE(f16_acc, 16, 16, 16, half, half, half, col_major, col_major)
CASE(bf16, 16, 16, 16, nv_bfloat16, nv_bfloat16, float, row_major, row_major)
CASE(tf32, 16, 16, 8, precision::tf32, float, float, row_major, col_major)
