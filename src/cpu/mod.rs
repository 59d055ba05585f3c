//! The ladder's ideas on a CPU, a file for each, and the `matrixmultiply` baseline.

mod baseline;
mod cache_tiles;
mod exceptions;
pub mod fastest;
mod loop_order;
mod micro_kernel;
mod naive;
mod pack;
mod packed;
mod product;
mod shared_panels;
mod simd;
#[cfg(test)]
mod tests;
mod threads;
pub mod unpacked;
pub mod vector;
pub mod workers;

use ndarray::{Array2, s};

pub use self::baseline::{
    baseline_threads, granted_cpus, keep_baseline_to_granted_cpus, usable_threads,
};
pub use self::exceptions::Exceptions;
use self::product::even_pieces;
pub use self::product::{Epilogue, Product, pieces};
pub use self::shared_panels::SharedPanels;
pub use self::simd::{Real, best_unit};
use crate::types::{MARKER, Matrix, Problem, is_marker};
use crate::{Precision, Shape};

/// A way to multiply on the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CpuRung {
    /// The loop from the definition.
    Naive,
    /// The inner loop runs along rows.
    LoopOrder,
    /// B is taken a tile at a time.
    CacheTiles,
    /// Packed panels, and a tile of C in vector registers.
    Packed,
    /// The same on as many threads as the baseline has.
    Threads,
    /// The `matrixmultiply` crate.
    Baseline,
}

impl CpuRung {
    pub(crate) const ALL: [Self; 6] = [
        Self::Naive,
        Self::LoopOrder,
        Self::CacheTiles,
        Self::Packed,
        Self::Threads,
        Self::Baseline,
    ];

    /// Its name, its idea, and the largest size that it finishes quickly.
    fn facts(self) -> (&'static str, &'static str, usize) {
        match self {
            Self::Naive => ("cpu_naive", "The loop from the definition", 512),
            Self::LoopOrder => ("cpu_loop_order", "The inner loop along rows", 1024),
            Self::CacheTiles => ("cpu_cache_tiles", "Tiles that stay in the cache", 1024),
            Self::Packed => ("cpu_packed", "Packed panels and a register tile", 2048),
            Self::Threads => ("cpu_threads", "A piece of C for each thread", usize::MAX),
            Self::Baseline => ("matrixmultiply", "The baseline, from a Rust crate", usize::MAX),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.facts().0
    }

    pub(crate) fn summary(self) -> &'static str {
        self.facts().1
    }

    /// `shape`, with each size capped at what this rung finishes quickly.
    pub fn within_reach(self, shape: Shape) -> Shape {
        let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size.min(self.facts().2));
        Shape { m, n, k }
    }

    pub(crate) fn threads(self) -> usize {
        if matches!(self, Self::Threads | Self::Baseline) { baseline_threads() } else { 1 }
    }

    pub(crate) fn run<T: Real>(self, product: Product<'_, T>) {
        match self {
            Self::Naive => naive::multiply(product),
            Self::LoopOrder => loop_order::multiply(product),
            Self::CacheTiles => cache_tiles::multiply(product),
            Self::Packed => packed::multiply(product),
            Self::Threads => threads::multiply(product, self.threads()),
            Self::Baseline => baseline::multiply(product),
        }
    }

    /// Returns C with its padding.
    pub(crate) fn multiply(self, problem: &Problem) -> Vec<f64> {
        match problem.precision {
            Precision::F64 => Prepared::<f64>::new(problem).result(|product| self.run(product)),
            _ => Prepared::<f32>::new(problem).result(|product| self.run(product)),
        }
    }
}

/// A problem in the type that the CPU computes in.
pub struct Prepared<T> {
    shape: Shape,
    scalars: [T; 2],
    /// A, B and C, with their padding.
    matrices: [Array2<T>; 3],
}

impl<T: Real> Prepared<T> {
    pub fn new(problem: &Problem) -> Self {
        let convert = |Matrix { rows, ld, data, .. }: &Matrix| {
            let values = data
                .iter()
                .map(|&value| if is_marker(value) { Self::marker() } else { T::narrow(value) });
            Array2::from_shape_vec((*rows, *ld), values.collect())
                .expect("a matrix has rows × ld elements")
        };
        let matrices = [&problem.a, &problem.b, &problem.c].map(convert);
        Self {
            shape: problem.shape(),
            scalars: [problem.alpha, problem.beta].map(T::narrow),
            matrices,
        }
    }

    #[cold]
    fn marker() -> T {
        bytemuck::pod_read_unaligned(&T::PRECISION.encode(&[MARKER]))
    }

    pub fn product(&mut self) -> Product<'_, T> {
        let (Shape { n, k, .. }, [alpha, beta], [a, b, c]) =
            (self.shape, self.scalars, &mut self.matrices);
        Product::new(
            alpha,
            a.slice(s![.., ..k]),
            b.slice(s![.., ..n]),
            beta,
            c.slice_mut(s![.., ..n]),
        )
    }

    fn result(mut self, multiply: impl FnOnce(Product<'_, T>)) -> Vec<f64> {
        multiply(self.product());
        T::PRECISION.decode(bytemuck::cast_slice(
            self.matrices[2].as_slice().expect("it was made row by row"),
        ))
    }
}
