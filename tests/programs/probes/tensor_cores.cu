// The bits that each tensor-core instruction gives, on inputs that stress its rounding.
#include <cuda_bf16.h>
#include <mma.h>

#include "seeded.cuh"

using namespace nvcuda;
using Word = unsigned;
// Each block has this many bytes of A, of B and of C, which it updates in place.
constexpr int BYTES = 2048, BLOCKS = 4;

template <class T>
__device__ T* own(void* all, int count) {
    return (T*)((char*)all + blockIdx.x * BYTES) + threadIdx.x * count;
}

#define KERNEL(name) __global__ void name(void* all_a, void* all_b, void* all_c)
#define FOUR(kind, x) kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3])

#define MMA(name, instruction, operands)                                                   \
    KERNEL(name) {                                                                         \
        Word *a = own<Word>(all_a, 4), *b = own<Word>(all_b, 4), *c = own<Word>(all_c, 4); \
        asm volatile("mma.sync.aligned." instruction " " operands ";"                      \
                     : FOUR("+r", c)                                                       \
                     : FOUR("r", a), FOUR("r", b));                                        \
    }
#define FULL "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
#define SHALLOW "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3}"
MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16.f32", FULL)
MMA(mma_f16_k8, "m16n8k8.row.col.f32.f16.f16.f32", SHALLOW)
MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", FULL)
MMA(mma_bf16_k8, "m16n8k8.row.col.f32.bf16.bf16.f32", SHALLOW)
MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", FULL)
MMA(mma_tf32_k4, "m16n8k4.row.col.f32.tf32.tf32.f32", SHALLOW)
MMA(mma_f16_sum, "m16n8k16.row.col.f16.f16.f16.f16",
    "{%0, %1}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1}")

#define MMA_F64(name, shape, operands)                                                  \
    KERNEL(name) {                                                                      \
        double *a = own<double>(all_a, 8), *b = own<double>(all_b, 4);                  \
        double* c = own<double>(all_c, 4);                                              \
        asm volatile("mma.sync.aligned." shape ".row.col.f64.f64.f64.f64 " operands ";" \
                     : FOUR("+d", c)                                                    \
                     : FOUR("d", b), FOUR("d", a), FOUR("d", (a + 4)));                 \
    }
MMA_F64(mma_f64_m8, "m8n8k4", "{%0, %1}, {%8}, {%4}, {%0, %1}")
MMA_F64(mma_f64_k4, "m16n8k4", "{%0, %1, %2, %3}, {%8, %9}, {%4}, {%0, %1, %2, %3}")
MMA_F64(mma_f64_k8, "m16n8k8", "{%0, %1, %2, %3}, {%8, %9, %10, %11}, {%4, %5}, {%0, %1, %2, %3}")
MMA_F64(mma_f64_k16, "m16n8k16",
        "{%0, %1, %2, %3}, {%8, %9, %10, %11, %12, %13, %14, %15}, {%4, %5, %6, %7},"
        "{%0, %1, %2, %3}")

template <class Element, class In, class Sum, int K>
KERNEL(with_wmma) {
    wmma::fragment<wmma::matrix_a, 16, 16, K, Element, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, K, Element, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, K, Sum> c;
    wmma::load_matrix_sync(a, own<In>(all_a, 0), K);
    wmma::load_matrix_sync(b, own<In>(all_b, 0), K);
    wmma::load_matrix_sync(c, own<Sum>(all_c, 0), 16, wmma::mem_row_major);
    wmma::mma_sync(c, a, b, c);
    __syncwarp();
    wmma::store_matrix_sync(own<Sum>(all_c, 0), c, 16, wmma::mem_row_major);
}

// Copies the block's part of an operand to shared memory, and describes it there with no swizzle.
__device__ uint64_t stage(uint4* tile, void* all) {
    tile[threadIdx.x] = *own<uint4>(all, 1);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    return __cvta_generic_to_shared(tile) % (1 << 18) / 16 | 8ull << 16 | 16ull << 32;
}

#define WGMMA(name, instruction)                                                         \
    KERNEL(name) {                                                                       \
        __shared__ __align__(128) uint4 tiles[2][BYTES / 16];                            \
        const uint64_t a_tile = stage(tiles[0], all_a), b_tile = stage(tiles[1], all_b); \
        Word *a = own<Word>(all_a, 4), *c = own<Word>(all_c, 4);                         \
        asm volatile("wgmma.fence.sync.aligned;" instruction                             \
                     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" \
                     : FOUR("+r", c)                                                     \
                     : FOUR("r", a), "l"(a_tile), "l"(b_tile), "l"(b_tile + 16)          \
                     : "memory");                                                        \
    }
#define STEP(types, rest) "wgmma.mma_async.sync.aligned.m64n8" types " {%0, %1, %2, %3}, " rest ";"
WGMMA(wgmma_f16, STEP("k16.f32.f16.f16", "%8, %9, 1, 1, 1, 0, 0"))
WGMMA(wgmma_bf16, STEP("k16.f32.bf16.bf16", "%8, %9, 1, 1, 1, 0, 0"))
WGMMA(wgmma_tf32, STEP("k8.f32.tf32.tf32", "%8, %9, 1, 1, 1"))
WGMMA(wgmma_negated, STEP("k16.f32.bf16.bf16", "{%4, %5, %6, %7}, %9, 1, -1, 1, 0"))
WGMMA(wgmma_no_sum, STEP("k16.f32.f16.f16", "%8, %9, 0, 1, 1, 0, 0"))
WGMMA(wgmma_twice, STEP("k16.f32.bf16.bf16", "%8, %9, 1, 1, 1, 0, 0")
                       STEP("k16.f32.bf16.bf16", "%8, %10, 1, 1, 1, 0, 0"))
WGMMA(wgmma_f16_sum,
      "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0, %1}, %8, %9, 1, 1, 1, 0, 0;")

enum Inputs { NARROW, WIDE, SPARSE, SUBNORMAL, TINY, HUGE_SUMS, SPECIAL };
const char* NAMES[] = {"narrow", "wide", "sparse", "subnormal", "underflow", "overflow", "special"};

// An element of operand 0, 1 or 2, which are A, B and C.
uint64_t element(Inputs inputs, int operand, Format in, Format sum) {
    const Format own = operand == 2 ? sum : in;
    const int share = operand == 2 ? 1 : 2;
    switch (inputs) {
        case NARROW:
            return own.draw(0, 1);
        case WIDE:
            return own.draw(-2, 7);
        case SPARSE:
            return own.draw(0, 7) & (next_random() % 4 ? 1ull << own.width() - 1 : ~0ull);
        case SUBNORMAL:
            return own.draw(operand == 0 ? -in.bias() : operand == 1 ? 8 : 6 - in.bias(), 3);
        case TINY:
            return own.draw(-(sum.bias() + 6) / share, 8);
        case HUGE_SUMS:
            return own.draw((sum.bias() - 1) / share, 1);
        default:
            return next_random() % 24 ? own.draw(0, 1) : own.special();
    }
}

void test(const char* name, void (*kernel)(void*, void*, void*), Format in, Format sum,
          int threads = 32) {
    for (int inputs = NARROW; inputs <= SPECIAL; ++inputs) {
        void* operands[3];
        for (int operand = 0; operand < 3; ++operand) {
            const int width = (operand == 2 ? sum : in).width();
            operands[operand] = upload(BLOCKS * BYTES * 8 / width, width,
                                       [&] { return element(Inputs(inputs), operand, in, sum); });
        }
        kernel<<<BLOCKS, threads>>>(operands[0], operands[1], operands[2]);
        printf("%s, %s: %016llx\n", name, NAMES[inputs], digest(operands[2], BLOCKS * BYTES));
    }
}
#define TEST(kernel, ...) test(#kernel, kernel, __VA_ARGS__)

int main() {
    TEST(mma_f16, F16, F32);
    TEST(mma_f16_k8, F16, F32);
    TEST(mma_bf16, BF16, F32);
    TEST(mma_bf16_k8, BF16, F32);
    TEST(mma_tf32, F32, F32);
    TEST(mma_tf32_k4, F32, F32);
    TEST(mma_f16_sum, F16, F16);
    TEST(mma_f64_m8, F64, F64);
    TEST(mma_f64_k4, F64, F64);
    TEST(mma_f64_k8, F64, F64);
    TEST(mma_f64_k16, F64, F64);
    test("wmma_f16", with_wmma<half, half, float, 16>, F16, F32);
    test("wmma_f16_sum", with_wmma<half, half, half, 16>, F16, F16);
    test("wmma_bf16", with_wmma<nv_bfloat16, nv_bfloat16, float, 16>, BF16, F32);
    test("wmma_tf32", with_wmma<wmma::precision::tf32, float, float, 8>, F32, F32);
    TEST(wgmma_f16, F16, F32, 128);
    TEST(wgmma_bf16, BF16, F32, 128);
    TEST(wgmma_tf32, F32, F32, 128);
    TEST(wgmma_negated, BF16, F32, 128);
    TEST(wgmma_no_sum, F16, F32, 128);
    TEST(wgmma_twice, BF16, F32, 128);
    TEST(wgmma_f16_sum, F16, F16, 128);
}
