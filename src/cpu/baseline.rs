//! The baseline, which is the `matrixmultiply` crate, and the thread counts for all CPU code.

use std::env;
use std::sync::LazyLock;

use super::{Product, Real};

const VARIABLE: &str = "MATMUL_NUM_THREADS";

fn count_in(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.trim().parse().ok().filter(|&count| count > 0)
}

/// The CPUs that this process may use. Some clusters do not enforce a job's allocation.
pub fn granted_cpus() -> usize {
    static GRANTED: LazyLock<usize> = LazyLock::new(|| {
        let slurm = count_in("SLURM_CPUS_PER_TASK").or_else(|| count_in("SLURM_CPUS_ON_NODE"));
        std::thread::available_parallelism().map_or(1, usize::from).min(slurm.unwrap_or(usize::MAX))
    });
    *GRANTED
}

/// For the library's own products.
pub fn usable_threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| count_in(VARIABLE).map_or_else(granted_cpus, |count| count.min(1024)));
    *THREADS
}

/// How many threads matrixmultiply uses on a large product. It offers no way to ask, so this
/// follows its rule: the variable or the physical cores, rounded down to 1, 2 or 4.
pub fn baseline_threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        let wanted = match env::var(VARIABLE) {
            Ok(value) if !value.is_empty() => value.parse().unwrap_or(1),
            _ => num_cpus::get_physical(),
        };
        1 << wanted.clamp(1, 4).ilog2()
    });
    *THREADS
}

/// Limits matrixmultiply, which ignores Slurm's allocation, to the granted CPUs.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn keep_baseline_to_granted_cpus() {
    if env::var_os(VARIABLE).is_none_or(|value| value.is_empty())
        && granted_cpus() < num_cpus::get_physical()
    {
        // SAFETY: the caller promises that nothing else reads the environment meanwhile.
        unsafe { env::set_var(VARIABLE, granted_cpus().to_string()) };
    }
}

pub fn multiply<T: Real>(Product { alpha, a, b, beta, mut c, .. }: Product<'_, T>) {
    let ((m, k), n) = (a.dim(), b.ncols());
    assert!(b.nrows() == k && c.dim() == (m, n), "the shapes do not match");
    let [a_steps, b_steps, c_steps] =
        [a.strides(), b.strides(), c.strides()].map(|strides| (strides[0], strides[1]));
    // SAFETY: these are the views' own sizes and strides, and C is borrowed mutably.
    unsafe {
        T::BASELINE(
            m,
            k,
            n,
            alpha,
            a.as_ptr(),
            a_steps.0,
            a_steps.1,
            b.as_ptr(),
            b_steps.0,
            b_steps.1,
            beta,
            c.as_mut_ptr(),
            c_steps.0,
            c_steps.1,
        );
    }
}
