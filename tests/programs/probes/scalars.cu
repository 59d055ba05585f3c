// The bits that scalar instructions give, on ordinary numbers and on every kind of special one.
// An integer operand has the bits of a float of its width.
#include "seeded.cuh"

constexpr int COUNT = 512;

#define BITS_F16 "16"
#define BITS_BF16 "16"
#define BITS_F32 "32"
#define BITS_F64 "64"
#define OPERANDS_1 " d, a;"
#define OPERANDS_2 " d, a, b;"
#define OPERANDS_3 " d, a, b, c;"

// Every operand and result has a slot of 64 bits.
template <class Operation>
__global__ void apply(Operation operation, const uint64_t* in, uint64_t* out) {
    operation(in + 3 * threadIdx.x, out + threadIdx.x);
}

template <class Operation>
void test(const char* name, Format from, Operation operation) {
    printf("%s:", name);
    for (bool has_specials : {false, true}) {
        void* in = upload(3 * COUNT, 64, [&] {
            if (has_specials && next_random() % 2) return from.special();
            const int spreads[] = {1, 12, 70, from.bias()};
            return from.draw(0, spreads[next_random() % 4]);
        });
        void* out = upload(COUNT, 64, [] { return 0; });
        apply<<<1, COUNT>>>(operation, (uint64_t*)in, (uint64_t*)out);
        printf(" %016llx", digest(out, 8 * COUNT));
    }
    puts("");
}

// clang-format off
#define TEST(instruction, operands, to, from)                                  \
    test(instruction, from, [] __device__(const uint64_t* in, uint64_t* out) { \
        asm volatile("{ .reg .b" BITS_##from " a, b, c; .reg .b" BITS_##to " d;" \
                     "ld.b" BITS_##from " a, [%0];"                            \
                     "ld.b" BITS_##from " b, [%0 + 8];"                        \
                     "ld.b" BITS_##from " c, [%0 + 16];"                       \
                     instruction OPERANDS_##operands                           \
                     "st.b" BITS_##to " [%1], d; }"                            \
                     :: "l"(in), "l"(out) : "memory");                         \
    })
// clang-format on

int main() {
    TEST("add.rn.f32", 2, F32, F32);
    TEST("add.rz.ftz.f32", 2, F32, F32);
    TEST("add.rn.sat.f32", 2, F32, F32);
    TEST("sub.rm.f32", 2, F32, F32);
    TEST("mul.rn.f32", 2, F32, F32);
    TEST("mul.rp.ftz.f32", 2, F32, F32);
    TEST("div.rn.f32", 2, F32, F32);
    TEST("div.rz.f32", 2, F32, F32);
    TEST("min.f32", 2, F32, F32);
    TEST("max.f32", 2, F32, F32);
    TEST("min.NaN.f32", 2, F32, F32);
    TEST("max.ftz.f32", 2, F32, F32);
    TEST("copysign.f32", 2, F32, F32);
    TEST("fma.rn.f32", 3, F32, F32);
    TEST("fma.rz.f32", 3, F32, F32);
    TEST("fma.rn.ftz.sat.f32", 3, F32, F32);
    TEST("abs.f32", 1, F32, F32);
    TEST("neg.f32", 1, F32, F32);
    TEST("sqrt.rn.f32", 1, F32, F32);
    TEST("rcp.rn.f32", 1, F32, F32);
    TEST("cvt.rni.f32.f32", 1, F32, F32);
    TEST("cvt.rmi.f32.f32", 1, F32, F32);
    TEST("cvt.sat.f32.f32", 1, F32, F32);
    TEST("add.rn.f64", 2, F64, F64);
    TEST("sub.rm.f64", 2, F64, F64);
    TEST("mul.rz.f64", 2, F64, F64);
    TEST("div.rn.f64", 2, F64, F64);
    TEST("min.f64", 2, F64, F64);
    TEST("max.f64", 2, F64, F64);
    TEST("fma.rn.f64", 3, F64, F64);
    TEST("fma.rp.f64", 3, F64, F64);
    TEST("abs.f64", 1, F64, F64);
    TEST("neg.f64", 1, F64, F64);
    TEST("sqrt.rn.f64", 1, F64, F64);
    TEST("rcp.rn.f64", 1, F64, F64);
    TEST("cvt.rzi.f64.f64", 1, F64, F64);
    TEST("add.rn.f16", 2, F16, F16);
    TEST("mul.rn.f16", 2, F16, F16);
    TEST("min.f16", 2, F16, F16);
    TEST("max.f16", 2, F16, F16);
    TEST("fma.rn.f16", 3, F16, F16);
    TEST("fma.rn.relu.f16", 3, F16, F16);
    TEST("neg.f16", 1, F16, F16);
    TEST("abs.f16", 1, F16, F16);
    TEST("cvt.rn.f16.f32", 1, F16, F32);
    TEST("cvt.rz.f16.f32", 1, F16, F32);
    TEST("cvt.rn.relu.f16.f32", 1, F16, F32);
    TEST("cvt.rn.f16.f64", 1, F16, F64);
    TEST("cvt.f32.f16", 1, F32, F16);
    TEST("add.rn.bf16", 2, BF16, BF16);
    TEST("mul.rn.bf16", 2, BF16, BF16);
    TEST("min.bf16", 2, BF16, BF16);
    TEST("max.bf16", 2, BF16, BF16);
    TEST("fma.rn.bf16", 3, BF16, BF16);
    TEST("fma.rn.relu.bf16", 3, BF16, BF16);
    TEST("neg.bf16", 1, BF16, BF16);
    TEST("abs.bf16", 1, BF16, BF16);
    TEST("cvt.rn.bf16.f32", 1, BF16, F32);
    TEST("cvt.rz.bf16.f32", 1, BF16, F32);
    TEST("cvt.rn.relu.bf16.f32", 1, BF16, F32);
    TEST("cvt.rn.bf16.f64", 1, BF16, F64);
    TEST("cvt.f32.bf16", 1, F32, BF16);
    TEST("cvt.rna.tf32.f32", 1, F32, F32);
    TEST("cvt.rn.tf32.f32", 1, F32, F32);
    TEST("cvt.rz.tf32.f32", 1, F32, F32);
    TEST("cvt.f64.f32", 1, F64, F32);
    TEST("cvt.rn.f32.f64", 1, F32, F64);
    TEST("cvt.rm.f32.f64", 1, F32, F64);
    TEST("cvt.rzi.s32.f32", 1, F32, F32);
    TEST("cvt.rzi.s32.f64", 1, F32, F64);
    TEST("cvt.rzi.u32.f32", 1, F32, F32);
    TEST("cvt.rzi.u32.f64", 1, F32, F64);
    TEST("cvt.rzi.s64.f32", 1, F64, F32);
    TEST("cvt.rzi.s64.f64", 1, F64, F64);
    TEST("cvt.rzi.u64.f32", 1, F64, F32);
    TEST("cvt.rzi.u64.f64", 1, F64, F64);
    TEST("cvt.rzi.s16.f32", 1, F16, F32);
    TEST("cvt.rzi.s16.f64", 1, F16, F64);
    TEST("cvt.rni.s32.f16", 1, F32, F16);
    TEST("cvt.rn.f32.s32", 1, F32, F32);
    TEST("cvt.rz.f32.u64", 1, F32, F64);
    TEST("cvt.rn.f64.s64", 1, F64, F64);
    TEST("div.s32", 2, F32, F32);
    TEST("div.u32", 2, F32, F32);
    TEST("rem.s32", 2, F32, F32);
    TEST("rem.u32", 2, F32, F32);
    TEST("shl.b32", 2, F32, F32);
    TEST("shr.s32", 2, F32, F32);
    TEST("mul.hi.s32", 2, F32, F32);
    TEST("mul24.lo.s32", 2, F32, F32);
    TEST("add.sat.s32", 2, F32, F32);
    TEST("div.s64", 2, F64, F64);
    TEST("rem.u64", 2, F64, F64);
    TEST("prmt.b32", 3, F32, F32);
    TEST("bfe.s32", 3, F32, F32);
    TEST("shf.l.clamp.b32", 3, F32, F32);
    TEST("dp4a.s32.s32", 3, F32, F32);
}
