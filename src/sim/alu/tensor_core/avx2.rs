//! The common case, eight columns at a time: an f32 accumulator, and values so far from the ends of
//! f32's range that every product and scale is exact in it. The compiler does not vectorise this.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::TensorCore;
use crate::sim::alu::rounding::power_of_two;
use crate::sim::types::Type;

/// The largest exponent of an input, of either sign. An accumulator's may be twice that.
const MAX_EXPONENT: i32 = 32;
/// Below that of any sum of such values, so it takes effect only when every term is zero.
const MIN_ALIGNMENT: i32 = -100;

/// False, with `c` unchanged, if this is not the common case or the CPU has no AVX2.
pub fn try_multiply_add(core: TensorCore, a: &[f32], b: &[f32], c: &mut [f32], n: usize) -> bool {
    // SAFETY: the CPU has the feature, as just checked.
    is_x86_feature_detected!("avx2") && unsafe { multiply_add(core, a, b, c, n) }
}

#[target_feature(enable = "avx2")]
fn multiply_add(core: TensorCore, a: &[f32], b: &[f32], c: &mut [f32], n: usize) -> bool {
    let in_range =
        is_within(a, MAX_EXPONENT) && is_within(b, MAX_EXPONENT) && is_within(c, 2 * MAX_EXPONENT);
    match core.group {
        _ if core.accumulator != Type::F32 || !in_range => return false,
        4 => add_groups::<4>(core, a, b, c, n),
        8 => add_groups::<8>(core, a, b, c, n),
        16 => add_groups::<16>(core, a, b, c, n),
        _ => return false,
    }
    true
}

#[inline(always)]
fn is_within(values: &[f32], exponent: i32) -> bool {
    let (low, high) = (power_of_two(-exponent) as f32, power_of_two(exponent) as f32);
    let mut all = true;
    for value in values {
        all &= (*value == 0.0) | (value.abs() >= low) & (value.abs() <= high);
    }
    all
}

#[target_feature(enable = "avx2")]
fn add_groups<const G: usize>(core: TensorCore, a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let (strips, groups) = (n / 8, b.len() / n / G);
    let (a_exponents, b_exponents) = (core.exponents(a), core.exponents(b));
    let (a, a_exponents) = (a.as_chunks::<G>().0, a_exponents.as_chunks::<G>().0);
    let (b, b_exponents) = (b.as_chunks::<8>().0, b_exponents.as_chunks::<8>().0);
    let c = c.as_chunks_mut::<8>().0;
    let (mut columns, mut exponents) = ([_mm256_setzero_ps(); G], [_mm256_setzero_si256(); G]);
    for strip in 0..strips {
        for group in 0..groups {
            for depth in 0..G {
                let at = (group * G + depth) * strips + strip;
                (columns[depth], exponents[depth]) = (cast(b[at]), cast(b_exponents[at]));
            }
            for row in 0..a.len() / groups {
                let (at, acc) = (row * groups + group, &mut c[row * strips + strip]);
                let alignment = alignment(cast(*acc), &a_exponents[at], &exponents);
                *acc = cast(add_aligned(core, cast(*acc), &a[at], &columns, alignment));
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn alignment<const G: usize>(acc: __m256i, a: &[i32; G], b: &[__m256i; G]) -> __m256i {
    let biased = _mm256_srli_epi32::<24>(_mm256_slli_epi32::<1>(acc));
    let own = _mm256_sub_epi32(biased, _mm256_set1_epi32(127));
    let mut largest = _mm256_set1_epi32(MIN_ALIGNMENT);
    for depth in 0..G {
        largest =
            _mm256_max_epi32(largest, _mm256_add_epi32(_mm256_set1_epi32(a[depth]), b[depth]));
    }
    _mm256_max_epi32(largest, own)
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_aligned<const G: usize>(
    core: TensorCore,
    acc: __m256,
    a: &[f32; G],
    b: &[__m256; G],
    alignment: __m256i,
) -> __m256 {
    let shift =
        _mm256_slli_epi32::<23>(_mm256_sub_epi32(alignment, _mm256_set1_epi32(core.fraction_bits)));
    let one: __m256i = cast([1.0_f32; 8]);
    let (scale, last_bit) = (_mm256_sub_epi32(one, shift), _mm256_add_epi32(one, shift));
    let truncate = |term| _mm256_cvttps_epi32(_mm256_mul_ps(term, cast(scale)));
    let mut products = _mm256_setzero_si256();
    for depth in 0..G {
        let product = _mm256_mul_ps(_mm256_set1_ps(a[depth]), b[depth]);
        products = _mm256_add_epi32(products, truncate(product));
    }

    // Sixteen products of 27 bits fit in an i32, but not with the accumulator as well.
    let add_toward_zero = |x, y| {
        let total = _mm256_add_pd(_mm256_cvtepi32_pd(x), _mm256_cvtepi32_pd(y));
        let bits_of_f32 = _mm256_set1_epi64x(-1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS));
        _mm256_cvtpd_ps(_mm256_and_pd(total, cast(bits_of_f32)))
    };
    let [products, acc]: [[__m128i; 2]; 2] = [cast(products), cast(truncate(acc))];
    let totals = [add_toward_zero(products[0], acc[0]), add_toward_zero(products[1], acc[1])];
    _mm256_mul_ps(cast(totals), cast(last_bit))
}
