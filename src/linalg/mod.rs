//! Linear algebra on gemmlab's own kernels, over [`ndarray`], in f32 and f64.
//!
//! The functions here run on the GPU if there is one and on the CPU if not: [`device`] says which.
//! Each call copies its arguments there and its result back. An [`Engine`] lets you choose the
//! place, and a [`Resident`] matrix stays there from one call to the next.
//!
//! A matrix may be any view: transposed, strided or reversed. Where `D` is free, the array may be a
//! matrix or a vector, and the result is the same kind.

mod accelerator;
mod backend;
mod condition;
mod cpu_lu;
mod cpu_panel;
pub(crate) mod cpu_solve;
mod cpu_stacks;
mod device_lu;
mod device_products;
mod device_systems;
mod device_triangle;
mod engine;
pub(crate) mod host_memory;
pub(crate) mod integers;
mod interrupt;
mod on_cpu;
mod pool;
mod resident;
pub(crate) mod shapes;
mod stack;
#[doc(hidden)]
pub mod strided;
#[cfg(test)]
mod tests;
mod triangle;

use ndarray::{Array, ArrayRef, ArrayRef1, ArrayRef2, Dimension, Ix1, Ix2};

pub use self::condition::Solution;
pub use self::engine::Engine;
pub use self::resident::Resident;
pub use crate::types::Activation;
use crate::{Precision, Result};

/// `f32` or `f64`.
pub trait Element: crate::cpu::Real {}

impl Element for f32 {}
impl Element for f64 {}

/// The dimension of a vector or of a matrix.
pub trait VectorOrMatrix: Dimension {}

impl VectorOrMatrix for Ix1 {}
impl VectorOrMatrix for Ix2 {}

pub(crate) fn overflow_warning(precision: Precision) -> String {
    let limit = if precision == Precision::F16 { "65504" } else { "about 3.4e38" };
    format!(
        "an input overflowed to infinity when it was rounded to {precision}, which ends at {limit}"
    )
}

thread_local!(static ENGINE: Engine = Engine::auto());

/// Where the functions of this module run: the GPU's name, or `CPU`.
///
/// ```
/// println!("running on the {}", gemmlab::linalg::device());
/// ```
pub fn device() -> String {
    ENGINE.with(|engine| engine.name().to_owned())
}

/// A·B.
///
/// ```
/// use gemmlab::linalg::matmul;
/// use ndarray::array;
///
/// let a = array![[1.0, 2.0], [3.0, 4.0]];
/// assert_eq!(matmul(&a, &a.t())?, array![[5.0, 11.0], [11.0, 25.0]]);
/// assert_eq!(matmul(&a, &array![1.0, 1.0])?, array![3.0, 7.0]);
/// # Ok::<(), gemmlab::Error>(())
/// ```
pub fn matmul<T: Element, D: VectorOrMatrix>(
    a: &ArrayRef2<T>,
    b: &ArrayRef<T, D>,
) -> Result<Array<T, D>> {
    ENGINE.with(|engine| engine.matmul(a, b))
}

/// C = alpha·A·B + beta·C. With `beta` zero, what C held does not matter.
///
/// ```
/// use ndarray::array;
///
/// let (a, mut c) = (array![[1.0_f32, 2.0]], array![[100.0]]);
/// gemmlab::linalg::gemm(2.0, &a, &a.t(), -1.0, &mut c)?;
/// assert_eq!(c, array![[-90.0]]);
/// # Ok::<(), gemmlab::Error>(())
/// ```
pub fn gemm<T: Element>(
    alpha: T,
    a: &ArrayRef2<T>,
    b: &ArrayRef2<T>,
    beta: T,
    c: &mut ArrayRef2<T>,
) -> Result<()> {
    ENGINE.with(|engine| engine.gemm(alpha, a, b, beta, c))
}

/// The x for which A·x = b, by LU with partial pivoting or, for a GPU's tall panels, tournament
/// pivoting.
///
/// A singular matrix, or a NaN or infinity, is an error. An ill-conditioned one gives a
/// [`Solution::warning`]. The residual is checked, and a system on which elimination was unstable
/// is solved again in another order.
///
/// ```
/// use ndarray::array;
///
/// let solution = gemmlab::linalg::solve(&array![[0.0, 2.0], [4.0, 0.0]], &array![6.0, 8.0])?;
/// assert_eq!(solution.x, array![2.0, 3.0]);
/// assert_eq!(solution.warning(), None);
/// # Ok::<(), gemmlab::Error>(())
/// ```
pub fn solve<T: Element, D: VectorOrMatrix>(
    a: &ArrayRef2<T>,
    b: &ArrayRef<T, D>,
) -> Result<Solution<Array<T, D>>> {
    ENGINE.with(|engine| engine.solve(a, b))
}

/// activation(W·x + b). Each column of `x` is one input, and `b` has a value for each row of `w`.
///
/// ```
/// use gemmlab::linalg::{Activation, layer};
/// use ndarray::array;
///
/// let w = array![[1.0, 1.0], [1.0, -1.0]];
/// assert_eq!(layer(&w, &array![1.0, 3.0], &array![0.5, 0.5], Activation::Relu)?, array![4.5, 0.0]);
/// # Ok::<(), gemmlab::Error>(())
/// ```
pub fn layer<T: Element, D: VectorOrMatrix>(
    w: &ArrayRef2<T>,
    x: &ArrayRef<T, D>,
    b: &ArrayRef1<T>,
    activation: Activation,
) -> Result<Array<T, D>> {
    ENGINE.with(|engine| engine.layer(w, x, b, activation))
}
