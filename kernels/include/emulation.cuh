// f32 products from three f16 products.
//
// split_f32.cu scales each row of A and each column of B by a power of two, so that its largest
// element is just within f16's range. It then splits each element x into high = f16(x) and
// low = f16((x - high) * LOW_SCALE). Apart from a term of 2^-22,
//
//     a * b = a_high * b_high + (a_high * b_low + a_low * b_high) / LOW_SCALE.
//
// An element below f16's normal range is *tiny*, and has an absolute error instead of a relative
// one. `recombine` checks that this cannot matter. If it can, or if an input is not finite, the
// whole product is rejected, and the host's next launches compute it in plain f32.
#pragma once

#include "schedule.cuh"

// Scaled elements are below 2^15, so x - high is at most 2^3, and `low` is in range too.
constexpr int TOP_EXPONENT = 14;
constexpr float LOW_SCALE = 0x1p12f, TINY = 0x1p-14f;

// Of a row of A or a column of B.
struct alignas(8) LineScale {
    // The line was divided by 2 to this power.
    int exponent;
    float tiny_elements;
};

// x * 2^exponent. It takes two factors, since the power may be beyond f32's own range.
__device__ inline float scaled(float x, int exponent) {
    const int total = max(-252, min(exponent, 252)), half = total >> 1;
    return x * __int_as_float((half + 127) << 23) * __int_as_float((total - half + 127) << 23);
}

// Turns the sums of the high products, and of the corrections, into those of the f32 product. They
// are a warp's fragments from (row0, col0), and cover `share` of k.
//
// A tiny element is out by under 2^-35, and meets one below 2^15, so it costs under 2^-20. That is
// within 2^-20 of |A| * |B| if that is at least the number of tiny elements. Cancellation can make
// one sum small, but seldom both, and each gives a lower bound on |A| * |B|.
template <int FRAGMENTS>
__device__ inline void recombine(float (&sums)[FRAGMENTS][4],
                                 const float (&corrections)[FRAGMENTS][4], int m, int n,
                                 int product, int row0, int col0, float share,
                                 const Extras& extras) {
    const auto scale_of = [&](const LineScale* scales, bool is_batched, int lines, int line) {
        if (!scales || line >= lines) return LineScale{0, -INFINITY};
        return scales[offset(is_batched ? product : 0, line, lines)];
    };
    // The lanes hold the columns' scales between them, which takes fewer registers.
    const int lane = opaque(threadIdx.x) % 32;
    LineScale of_row[2], of_col[FRAGMENTS / 4];
#pragma unroll
    for (int e = 0; e < 2; ++e)
        of_row[e] = scale_of(extras.a_scales, extras.a_stride, m, row0 + lane / 4 + 8 * e);
#pragma unroll
    for (int i = 0; i < FRAGMENTS / 4; ++i)
        of_col[i] = scale_of(extras.b_scales, extras.b_stride, n, col0 + 32 * i + lane);

    bool is_accurate = true;
#pragma unroll
    for (int i = 0; i < 2 * FRAGMENTS; ++i) {
        const int s = i / 2, holder = 8 * s % 32 + lane % 4 * 2 + i % 2;
        const LineScale b = {__shfl_sync(~0u, of_col[s / 4].exponent, holder),
                             __shfl_sync(~0u, of_col[s / 4].tiny_elements, holder)};
#pragma unroll
        for (int e = i % 2; e < 4; e += 2) {
            const LineScale a = of_row[e / 2];
            // An input that is not finite has a low part of NaN, and so fails this test too.
            const float at_least = fabsf(sums[s][e]) / 2 + fabsf(corrections[s][e]) / 16;
            is_accurate &= at_least >= share * (a.tiny_elements + b.tiny_elements);
            sums[s][e] =
                scaled(sums[s][e] + corrections[s][e] / LOW_SCALE, a.exponent + b.exponent);
        }
    }
    if (!is_accurate) *extras.rejected = 1;
}
