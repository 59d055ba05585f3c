//! cuBLAS, loaded at run time, as the baseline to measure against.

use std::ffi::c_void;
use std::ptr;

use cust::stream::Stream;

use super::cublas_bindings::{self as sys, Library};
use super::{Gpu, find_cublas, watchdog};
use crate::device::{Call, Gemm, GpuInfo};
use crate::types::Operand;
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// For Blackwell and Hopper: the compute capability, the first cuBLAS for it, and its CUDA release.
const FIRST_RELEASES: [(u32, (i32, i32), &str); 2] =
    [(100, (12, 8), "12.8"), (90, (11, 11), "11.8")];

pub struct Cublas {
    library: Library,
    handle: sys::cublasHandle_t,
    pub version: String,
    pub file: String,
}

impl Cublas {
    /// Its work goes on `stream`, so that events there time it.
    pub fn open(gpu: &GpuInfo, stream: &Stream) -> Result<Self> {
        let (file, mut cublas) = find_cublas(|library| Self::start(library, gpu, stream))?;
        cublas.file = file;
        Ok(cublas)
    }

    fn start(library: Library, gpu: &GpuInfo, stream: &Stream) -> Result<Self> {
        let (mut handle, mut number) = (ptr::null_mut(), 0);
        // Asked first, because a cuBLAS that does not know the card can take minutes to start.
        // SAFETY: the manual allows a null handle here.
        check(unsafe { library.cublasGetVersion_v2(handle, &mut number) })?;
        let version = version_for(gpu, number)?;
        // SAFETY: `handle` is a place for a handle.
        check(unsafe { library.cublasCreate_v2(&mut handle) })?;
        let cublas = Self { library, handle, version, file: String::new() };
        // SAFETY: the handle is live, and `Gpu` drops it before the stream.
        check(unsafe { cublas.library.cublasSetStream_v2(handle, stream.as_inner().cast()) })?;
        Ok(cublas)
    }
}

/// Returns a version such as `12.2.5`. A cuBLAS older than `gpu` is refused: it would fail, or make
/// the driver compile kernels tuned for another card, which would be an unfair baseline.
fn version_for(gpu: &GpuInfo, number: i32) -> Result<String> {
    // Early releases of cuBLAS 11 have one digit for the minor version.
    let unit = if number < 100_000 { 1000 } else { 10_000 };
    let (major, minor) = (number / unit, number % unit / 100);
    let version = format!("{major}.{minor}.{}", number % 100);
    match FIRST_RELEASES.iter().find(|(sm, first, _)| gpu.sm >= *sm && (major, minor) < *first) {
        None => Ok(version),
        Some((_, _, cuda)) => {
            let message = format!(
                "cuBLAS {version} is older than the {}, which needs the cuBLAS of CUDA {cuda} or later",
                gpu.name
            );
            Err(Error::unavailable(message).with_help(
                "run `pip install --upgrade nvidia-cublas-cu12`, load a newer cuda module, or set GEMMLAB_LIBCUBLAS to a newer libcublas.so",
            ))
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // Destroying the handle waits for the GPU.
        watchdog::wait();
        if watchdog::exceeded().is_none() {
            // SAFETY: the handle is live, and not used again.
            unsafe { self.library.cublasDestroy_v2(self.handle) };
        }
    }
}

fn data_type(precision: Precision) -> sys::cudaDataType {
    match precision.stored() {
        Precision::F16 => sys::CUDA_R_16F,
        Precision::Bf16 => sys::CUDA_R_16BF,
        Precision::F64 => sys::CUDA_R_64F,
        _ => sys::CUDA_R_32F,
    }
}

/// It has no bias or activation.
impl Gemm<Gpu> for &Cublas {
    fn enqueue(&self, _: &Gpu, call: Call) -> Result<()> {
        let Call { shape: Shape { m, n, k }, batch, precision, output, a, b, c, .. } = call;
        let (wide, narrow) = ([call.alpha, call.beta], [call.alpha as f32, call.beta as f32]);
        let [alpha, beta]: [*const c_void; 2] = match precision {
            Precision::F64 => wide.each_ref().map(|scalar| ptr::from_ref(scalar).cast()),
            _ => narrow.each_ref().map(|scalar| ptr::from_ref(scalar).cast()),
        };
        // CUBLAS_COMPUTE_32F accumulates in f32, and does not use TF32.
        let compute = match precision {
            Precision::F64 => sys::CUBLAS_COMPUTE_64F,
            Precision::Tf32 => sys::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => sys::CUBLAS_COMPUTE_32F,
        };
        let operation =
            |own: Operand| if own.transposed { sys::CUBLAS_OP_T } else { sys::CUBLAS_OP_N };
        let (input, output) = (data_type(precision), data_type(output));
        let [m, n, k, lda, ldb, ldc] = [m, n, k, a.ld, b.ld, c.ld].map(|size| size as i32);
        // cuBLAS is column-major, where our matrices read as their transposes. So ask for Cᵀ = Bᵀ·Aᵀ.
        // SAFETY: alpha and beta are on the host, in the type of the accumulators, and each buffer
        // holds the matrices that its operand describes.
        #[rustfmt::skip]
        let status = unsafe {
            if batch == 1 {
                self.library.cublasGemmEx(
                    self.handle, operation(b), operation(a), n, m, k,
                    alpha, b.address as _, input, ldb, a.address as _, input, lda,
                    beta, c.address as _, output, ldc, compute, sys::CUBLAS_GEMM_DEFAULT,
                )
            } else {
                self.library.cublasGemmStridedBatchedEx(
                    self.handle, operation(b), operation(a), n, m, k,
                    alpha, b.address as _, input, ldb, b.stride as _,
                    a.address as _, input, lda, a.stride as _,
                    beta, c.address as _, output, ldc, c.stride as _,
                    batch as i32, compute, sys::CUBLAS_GEMM_DEFAULT,
                )
            }
        };
        check(status)
    }
}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    let (kind, meaning) = match status {
        sys::CUBLAS_STATUS_SUCCESS => return Ok(()),
        sys::CUBLAS_STATUS_NOT_INITIALIZED => (ErrorKind::Unavailable, "could not initialise"),
        sys::CUBLAS_STATUS_ALLOC_FAILED => (ErrorKind::OutOfMemory, "ran out of GPU memory"),
        sys::CUBLAS_STATUS_ARCH_MISMATCH | sys::CUBLAS_STATUS_NOT_SUPPORTED => {
            (ErrorKind::Unavailable, "does not support this product on this card")
        }
        _ => (ErrorKind::System, "failed"),
    };
    Err(Error::new(kind, format!("cuBLAS {meaning} (status {status})")))
}
