// Conversions between f32 and the 16-bit types, which round to nearest even.
#pragma once

// An f16 or a bf16, as bits.
using Narrow = unsigned short;

__device__ inline float widen(Narrow bits, bool is_bf16) {
    float of_f16;
    asm("cvt.f32.f16 %0, %1;" : "=f"(of_f16) : "h"(bits));
    return is_bf16 ? __uint_as_float(unsigned{bits} << 16) : of_f16;
}

__device__ inline Narrow narrow(float value, bool to_bf16) {
    Narrow f16, bf16;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(f16) : "f"(value));
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bf16) : "f"(value));
#else
    const unsigned bits = __float_as_uint(value);
    bf16 = isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return to_bf16 ? bf16 : f16;
}

#if __CUDA_ARCH__ >= 800
// Two neighbours in one instruction, as a word.
template <bool TO_BF16>
__device__ inline unsigned narrow_pair(float first, float second) {
    unsigned pair;
    if constexpr (TO_BF16)
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}
#endif
