//! f32 and f64 over whichever vector unit this CPU has: AVX-512, AVX2, NEON, or none.

use std::sync::LazyLock;

use bytemuck::Pod;
use ndarray::NdFloat;
use pulp::{Arch, Simd};

use crate::Precision;

pub const LINE_BYTES: usize = 64;

/// `matrixmultiply::sgemm` or `dgemm`.
type Baseline<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub trait Real: NdFloat + Pod {
    const PRECISION: Precision;
    const BASELINE: Baseline<Self>;
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// a·b + c, in one instruction where there is one.
    fn fma<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! real {
    ($type:ty, $precision:ident, $baseline:ident, $vector:ident, $splat:ident, $mul:ident, $fma:ident) => {
        impl Real for $type {
            const PRECISION: Precision = Precision::$precision;
            const BASELINE: Baseline<Self> = matrixmultiply::$baseline;
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }

            #[inline(always)]
            fn fma<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fma(a, b, c)
            }

            fn narrow(value: f64) -> Self {
                value as Self
            }

            fn widen(self) -> f64 {
                self.into()
            }
        }
    };
}

real!(f32, F32, sgemm, f32s, splat_f32s, mul_f32s, mul_add_e_f32s);
real!(f64, F64, dgemm, f64s, splat_f64s, mul_f64s, mul_add_e_f64s);

pub const fn lanes<T: Real, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The widest unit that this CPU has.
pub fn best_unit() -> Arch {
    static BEST: LazyLock<Arch> = LazyLock::new(Arch::new);
    *BEST
}

/// Every unit that this CPU has, so that tests can force each.
#[cfg(test)]
pub fn all_units() -> Vec<Arch> {
    let mut all = vec![Arch::Scalar, best_unit()];
    #[cfg(target_arch = "x86_64")]
    all.extend(pulp::x86::V3::try_new().map(Arch::V3));
    all
}

/// Prefetches the cache line at `address`.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has this instruction, and it never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
