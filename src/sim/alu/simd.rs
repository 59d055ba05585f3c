//! Compiles a lane's operation into a loop over the warp, with the vector unit that this CPU has.

use crate::sim::Lanes;

pub const MAX_SOURCES: usize = 4;

pub type RowFunction = Box<dyn Fn(&[&Lanes; MAX_SOURCES], &mut Lanes) + Send + Sync>;

macro_rules! row_function {
    ($operation:ident) => {
        Box::new(move |&[a, b, c, d], result| {
            for (lane, value) in result.iter_mut().enumerate() {
                *value = $operation([a[lane], b[lane], c[lane], d[lane]]);
            }
        })
    };
}

pub fn over_lanes(
    operation: impl Fn([u64; MAX_SOURCES]) -> u64 + Send + Sync + 'static,
) -> RowFunction {
    // Baseline x86-64 has no fused multiply-add, and a library call for each lane is far slower.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the CPU has both features, as just checked.
        return unsafe { over_lanes_avx2(operation) };
    }
    row_function!(operation)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn over_lanes_avx2(
    operation: impl Fn([u64; MAX_SOURCES]) -> u64 + Send + Sync + 'static,
) -> RowFunction {
    row_function!(operation)
}

/// Runs `work`. What is inlined into it is compiled a second time, for AVX2.
#[inline(always)]
pub fn with_vector_unit<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the CPU has both features, as just checked.
        return unsafe { with_avx2(work) };
    }
    work()
}
