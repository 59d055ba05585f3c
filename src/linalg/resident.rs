//! Matrices that stay where they are computed.

use ndarray::{Array2, ArrayView2};

use super::accelerator::{Block, Stored};
use super::backend::{Backend, dispatch};
use super::host_memory::copied;
use super::shapes::{check_result_shape, check_system_shape, layer_shape, product_shape};
use super::{Activation, Element, Engine, Solution, device_lu};
#[cfg(feature = "cuda")]
use crate::device::Gpu;
use crate::device::Simulator;
use crate::{Error, Result, Shape};

/// A matrix in an [`Engine`]'s own memory, so that a chain of calls copies only at its ends.
///
/// ```
/// use gemmlab::linalg::{Activation, Engine};
/// use ndarray::array;
///
/// let engine = Engine::auto();
/// let w = engine.upload(&array![[1.0_f32, 1.0], [0.0, 1.0]])?;
/// let (mut x, b) = (engine.upload(&array![0.0, 1.0])?, engine.upload(&array![0.0, 0.0])?);
/// for _ in 0..10 {
///     x = w.layer(&x, &b, Activation::Relu)?;
/// }
/// assert_eq!(x.to_array()?, array![[10.0], [1.0]]);
/// assert_eq!(w.solve(&w.matmul(&x)?)?.x.t()?.to_array()?, array![[10.0, 1.0]]);
/// # Ok::<(), gemmlab::Error>(())
/// ```
pub struct Resident<T> {
    storage: Storage<T>,
    engine: Engine,
}

/// The memory of each backend.
enum Storage<T> {
    Cpu(Array2<T>),
    #[cfg(feature = "cuda")]
    Gpu(Stored<Gpu>),
    Simulator(Stored<Simulator>),
}

impl<T> From<Array2<T>> for Storage<T> {
    fn from(array: Array2<T>) -> Self {
        Self::Cpu(array)
    }
}

#[cfg(feature = "cuda")]
impl<T> From<Stored<Gpu>> for Storage<T> {
    fn from(stored: Stored<Gpu>) -> Self {
        Self::Gpu(stored)
    }
}

impl<T> From<Stored<Simulator>> for Storage<T> {
    fn from(stored: Stored<Simulator>) -> Self {
        Self::Simulator(stored)
    }
}

impl<T: Element> Resident<T> {
    pub(super) fn upload(engine: &Engine, matrix: ArrayView2<'_, T>) -> Result<Self> {
        Shape::new(matrix.nrows(), matrix.ncols(), 0)?;
        let storage = dispatch!(engine.backend,
            Cpu => copied(matrix)?.into(),
            accelerator => accelerator.upload(matrix)?.into(),
        );
        Ok(Self { storage, engine: engine.clone() })
    }

    fn on_same_engine(&self, storage: impl Into<Storage<T>>) -> Self {
        Self { storage: storage.into(), engine: self.engine.clone() }
    }

    /// (rows, columns)
    pub fn dim(&self) -> (usize, usize) {
        match &self.storage {
            Storage::Cpu(array) => array.dim(),
            #[cfg(feature = "cuda")]
            Storage::Gpu(Stored { block, .. }) => (block.rows, block.cols),
            Storage::Simulator(Stored { block, .. }) => (block.rows, block.cols),
        }
    }

    fn sizes(&self) -> [usize; 2] {
        self.dim().into()
    }

    fn array(&self) -> Result<&Array2<T>> {
        if let Storage::Cpu(array) = &self.storage { Ok(array) } else { Err(different_engines()) }
    }

    /// Where `other` is in device memory. It must be on the same device as this.
    fn block_of(&self, other: &Self) -> Result<Block> {
        let same_device = self.engine.backend.is_same_device(&other.engine.backend);
        match &other.storage {
            #[cfg(feature = "cuda")]
            Storage::Gpu(stored) if same_device => Ok(stored.block),
            Storage::Simulator(stored) if same_device => Ok(stored.block),
            _ => Err(different_engines()),
        }
    }

    /// Copies it back, once the work on it is done.
    pub fn to_array(&self) -> Result<Array2<T>> {
        match &self.storage {
            Storage::Cpu(array) => copied(array.view()),
            #[cfg(feature = "cuda")]
            Storage::Gpu(stored) => stored.download(),
            Storage::Simulator(stored) => stored.download(),
        }
    }

    /// Its transpose.
    pub fn t(&self) -> Result<Self> {
        Ok(dispatch!(self.engine.backend,
            Cpu => self.on_same_engine(copied(self.array()?.t())?),
            accelerator => self.on_same_engine(accelerator.transpose(self.block_of(self)?)?),
        ))
    }

    /// This times `b`.
    pub fn matmul(&self, b: &Self) -> Result<Self> {
        dispatch!(self.engine.backend,
            Cpu => Ok(self.on_same_engine(self.engine.matmul(self.array()?, b.array()?)?)),
            accelerator => {
                let Shape { m, n, .. } = product_shape(&self.sizes(), &b.sizes())?;
                let mut c = self.on_same_engine(accelerator.allocate(m, n, T::PRECISION)?);
                c.gemm(T::one(), self, b, T::zero()).map(|()| c)
            },
        )
    }

    /// Sets this to alpha·a·b + beta·this.
    pub fn gemm(&mut self, alpha: T, a: &Self, b: &Self, beta: T) -> Result<()> {
        check_result_shape(product_shape(&a.sizes(), &b.sizes())?, self.dim())?;
        dispatch!(self.engine.backend,
            Cpu => {
                let Storage::Cpu(c) = &mut self.storage else { return Err(different_engines()) };
                self.engine.gemm(alpha, a.array()?, b.array()?, beta, c)
            },
            accelerator => {
                let (a, b, c) = (self.block_of(a)?, self.block_of(b)?, self.block_of(self)?);
                let input = self.engine.input_type::<T>();
                accelerator.gemm_in(input, alpha.widen(), [a, b], beta.widen(), c)
            },
        )
    }

    /// The x for which this·x = b. The matrix and its factors never leave the device. So where
    /// elimination is unstable, this fails, and [`Engine::solve`] starts again on the host.
    pub fn solve(&self, b: &Self) -> Result<Solution<Self>> {
        check_system_shape(&self.sizes(), &b.sizes())?;
        dispatch!(self.engine.backend,
            Cpu => {
                let solution = self.engine.solve(self.array()?, b.array()?)?;
                solution.try_map(|x| Ok(self.on_same_engine(x)))
            },
            accelerator => {
                let (a, b) = (self.block_of(self)?, self.block_of(b)?);
                let solution = device_lu::solve::<T, _>(accelerator, a, b, 0.0)?;
                solution.try_map(|x| Ok(self.on_same_engine(x)))
            },
        )
    }

    /// activation(this·x + b), where `b` is one column.
    pub fn layer(&self, x: &Self, b: &Self, activation: Activation) -> Result<Self> {
        layer_shape(&self.sizes(), &x.sizes(), &b.sizes())?;
        Ok(dispatch!(self.engine.backend,
            Cpu => {
                let (w, x, b) = (self.array()?, x.array()?, b.array()?.column(0));
                self.on_same_engine(self.engine.layer(w, x, &b, activation)?)
            },
            accelerator => {
                let (w, x, b) = (self.block_of(self)?, self.block_of(x)?, self.block_of(b)?);
                let y = accelerator.allocate(w.rows, x.cols, T::PRECISION)?;
                accelerator.layer([w, x, b], activation, y.block)?;
                self.on_same_engine(y)
            },
        ))
    }
}

fn different_engines() -> Error {
    Error::usage("these matrices are in the memory of different engines")
        .with_help("upload them with one engine, or with clones of it")
}
