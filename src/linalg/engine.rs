//! The operations on host arrays. The CPU works on them in place, and a device on resident copies.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ndarray::{Array, ArrayRef, ArrayRef1, ArrayRef2};

use super::backend::{Backend, dispatch};
use super::host_memory::{check_simulators_memory, mapped, zeros};
use super::shapes::{
    as_matrix, check_result_shape, check_system_shape, from_matrix, layer_shape, product_shape,
};
use super::{
    Activation, Element, Resident, Solution, VectorOrMatrix, cpu_solve, on_cpu, overflow_warning,
};
use crate::sim::Counters;
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// About 1000³ multiply-adds.
const MAX_SIMULATED_FLOPS: u64 = 1 << 31;

/// A device to compute on: the CPU, a GPU or the simulator. Clones share the same device.
///
/// It belongs to the thread that made it. Its methods are those of [the module](super).
///
/// ```
/// use gemmlab::linalg::Engine;
/// use ndarray::array;
///
/// let a = array![[1.0_f32, 2.0], [3.0, 4.0]];
/// assert_eq!(Engine::simulator().matmul(&a, &a)?, Engine::cpu().matmul(&a, &a)?);
/// # Ok::<(), gemmlab::Error>(())
/// ```
#[derive(Clone)]
pub struct Engine {
    pub(super) backend: Backend,
    inputs: Option<Precision>,
    /// The type in which an input has overflowed on the CPU, since the warnings were last taken.
    overflowed: Rc<Cell<Option<Precision>>>,
    /// Why [`Engine::auto`] cannot use the GPU that it found.
    failure: Option<Error>,
}

impl Engine {
    /// The GPU, or the CPU if there is no GPU or it is older than the V100.
    ///
    /// If there is a GPU and it cannot be used, as when its memory is full or its driver is broken,
    /// every operation returns that error.
    pub fn auto() -> Self {
        Self::gpu_or_cpu().unwrap_or_else(|error| Self { failure: Some(error), ..Self::cpu() })
    }

    pub(crate) fn gpu_or_cpu() -> Result<Self> {
        match Self::gpu() {
            Err(error) if error.kind() == ErrorKind::NoGpu => Ok(Self::cpu()),
            Err(error) => Err(error.during("the GPU cannot be used")),
            gpu => gpu,
        }
    }

    fn check_usable(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Uses the CPUs that the process has been granted, or as many as `MATMUL_NUM_THREADS` says.
    pub fn cpu() -> Self {
        Self::on(Backend::Cpu)
    }

    /// The first visible GPU, or the reason why it cannot be used.
    pub fn gpu() -> Result<Self> {
        Backend::gpu().map(Self::on)
    }

    /// Runs the GPU's kernels with no GPU, slowly. Any finding of its sanitizer is an error.
    pub fn simulator() -> Self {
        Self::on(Backend::simulator())
    }

    fn on(backend: Backend) -> Self {
        Self { backend, inputs: None, overflowed: Rc::default(), failure: None }
    }

    /// `CPU`, `simulator`, the GPU's name, or `unusable GPU`.
    pub fn name(&self) -> &str {
        match &self.backend {
            _ if self.failure.is_some() => "unusable GPU",
            Backend::Cpu => "CPU",
            #[cfg(feature = "cuda")]
            Backend::Gpu(accelerator) => accelerator.device().name(),
            Backend::Simulator(_) => "simulator",
        }
    }

    pub(crate) fn is_cpu(&self) -> bool {
        matches!(self.backend, Backend::Cpu)
    }

    /// The same place, where `matmul` and `gemm` of f32 arrays first round A and B to f16, bf16 or
    /// TF32. A GPU then uses its tensor cores. Accumulators and results stay f32. Other calls
    /// are unchanged. An input that overflows to infinity leaves [a warning](Self::take_warnings).
    ///
    /// [`Precision::Tf32x3`] and [`Precision::F32Emulated`] use the tensor cores at the accuracy of
    /// f32, so on the CPU they are f32.
    ///
    /// ```
    /// use gemmlab::{Precision, linalg::Engine};
    /// use ndarray::array;
    ///
    /// let coarse = Engine::cpu().with_inputs(Precision::Bf16);
    /// assert_eq!(coarse.matmul(&array![[257.0_f32]], &array![1.0])?, array![256.0]);
    /// # Ok::<(), gemmlab::Error>(())
    /// ```
    pub fn with_inputs(&self, precision: Precision) -> Self {
        Self { inputs: (precision != precision.accumulator()).then_some(precision), ..self.clone() }
    }

    pub(super) fn input_type<T: Element>(&self) -> Precision {
        self.inputs.filter(|_| T::PRECISION == Precision::F32).unwrap_or(T::PRECISION)
    }

    /// The warnings since the last call, such as for a kernel that failed its check on this card
    /// and was replaced by a slower one, or for an input that [overflowed](Self::with_inputs).
    pub fn take_warnings(&self) -> Vec<String> {
        dispatch!(self.backend,
            Cpu => self.overflowed.take().map(overflow_warning).into_iter().collect(),
            accelerator => accelerator.take_warnings(),
        )
    }

    /// Refuses a product, or work of its size, that the simulator would take minutes over, or
    /// has no memory for.
    pub(crate) fn check_size(&self, shape: Shape) -> Result<()> {
        if !matches!(self.backend, Backend::Simulator(_)) {
            return Ok(());
        }
        // A narrow C costs as much as one that fills its tiles.
        let flops = Shape { n: shape.n.max(128), ..shape }.flops();
        if flops > MAX_SIMULATED_FLOPS {
            return Err(Error::usage(format!("{shape} is too large to simulate"))
                .with_help("the limit is about 1024x1024x1024"));
        }
        check_simulators_memory(shape.bytes(Precision::F32) as usize)
    }

    /// On a GPU this is the time between two events.
    pub(crate) fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        #[cfg(feature = "cuda")]
        if let Backend::Gpu(accelerator) = &self.backend {
            return accelerator.device().time(work);
        }
        let start = Instant::now();
        work().map(|()| start.elapsed())
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn timing_warning(&self) -> Option<String> {
        let Backend::Gpu(accelerator) = &self.backend else { return None };
        accelerator.device().timing_warning()
    }

    /// The simulator's counts since the last call.
    pub(crate) fn take_counters(&self) -> Option<Counters> {
        let Backend::Simulator(accelerator) = &self.backend else { return None };
        Some(accelerator.device().take_counters())
    }

    /// Copies an array to this engine's memory. A vector becomes a matrix of one column.
    pub fn upload<T: Element, D: VectorOrMatrix>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<Resident<T>> {
        self.check_usable()?;
        Resident::upload(self, as_matrix(array))
    }

    /// As [`matmul`](super::matmul).
    pub fn matmul<T: Element, D: VectorOrMatrix>(
        &self,
        a: &ArrayRef2<T>,
        b: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        let Shape { m, n, .. } = product_shape(a.shape(), b.shape())?;
        if !self.is_cpu() {
            return self.upload(a)?.matmul(&self.upload(b)?)?.to_array().map(from_matrix);
        }
        let mut c = zeros(m, n)?;
        self.gemm(T::one(), a, &as_matrix(b), T::zero(), &mut c).map(|()| from_matrix(c))
    }

    /// As [`gemm`](super::gemm).
    pub fn gemm<T: Element>(
        &self,
        alpha: T,
        a: &ArrayRef2<T>,
        b: &ArrayRef2<T>,
        beta: T,
        c: &mut ArrayRef2<T>,
    ) -> Result<()> {
        self.check_usable()?;
        check_result_shape(product_shape(a.shape(), b.shape())?, c.dim())?;
        if !self.is_cpu() {
            let mut resident = self.upload(c)?;
            resident.gemm(alpha, &self.upload(a)?, &self.upload(b)?, beta)?;
            return resident.to_array().map(|result| c.assign(&result));
        }
        let input = self.input_type::<T>();
        if input == T::PRECISION {
            return on_cpu::gemm(alpha, a.view(), b.view(), beta, c.view_mut());
        }
        let round = |value: T| {
            let rounded = T::narrow(input.round_as_input(value.widen()));
            if value.is_finite() && rounded.is_infinite() {
                self.overflowed.set(Some(input));
            }
            rounded
        };
        let (a, b) = (mapped(a.view(), round)?, mapped(b.view(), round)?);
        on_cpu::gemm(alpha, a.view(), b.view(), beta, c.view_mut())
    }

    /// As [`solve`](super::solve).
    pub fn solve<T: Element, D: VectorOrMatrix>(
        &self,
        a: &ArrayRef2<T>,
        b: &ArrayRef<T, D>,
    ) -> Result<Solution<Array<T, D>>> {
        self.check_usable()?;
        check_system_shape(a.shape(), b.shape())?;
        let solution = if self.is_cpu() {
            cpu_solve::solve(a.view(), as_matrix(b), 0.0)?
        } else {
            match self.upload(a)?.solve(&self.upload(b)?) {
                Err(error) if error.kind() == ErrorKind::WrongResult => {
                    cpu_solve::solve_carefully(a.view(), as_matrix(b))?
                }
                solution => solution?.try_map(|x| x.to_array())?,
            }
        };
        solution.try_map(|x| Ok(from_matrix(x)))
    }

    /// As [`layer`](super::layer).
    pub fn layer<T: Element, D: VectorOrMatrix>(
        &self,
        w: &ArrayRef2<T>,
        x: &ArrayRef<T, D>,
        b: &ArrayRef1<T>,
        activation: Activation,
    ) -> Result<Array<T, D>> {
        self.check_usable()?;
        let Shape { m, n, .. } = layer_shape(w.shape(), x.shape(), b.shape())?;
        if self.is_cpu() {
            let mut y = zeros(m, n)?;
            on_cpu::layer([w.view(), as_matrix(x), as_matrix(b)], activation, y.view_mut())?;
            return Ok(from_matrix(y));
        }
        let y = self.upload(w)?.layer(&self.upload(x)?, &self.upload(b)?, activation)?;
        y.to_array().map(from_matrix)
    }
}
