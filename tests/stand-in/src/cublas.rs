//! cuBLAS, strictly column-major, with the argument checks that its manual gives.

use std::sync::atomic::{AtomicUsize, Ordering};

use half::{bf16, f16};

use crate::driver::export;
use crate::rehearsal::{self, Element, Product};
use crate::state::{STATE, State, in_context, injected, setting};

const NOT_INITIALIZED: u32 = 1;
const INVALID_VALUE: u32 = 7;
const EXECUTION_FAILED: u32 = 13;
const NOT_SUPPORTED: u32 = 15;
// From library_types.h and cublas_api.h.
const R_32F: u32 = 0;
const R_64F: u32 = 1;
const R_16F: u32 = 2;
const R_16BF: u32 = 14;
const COMPUTE_32F: u32 = 68;
const COMPUTE_64F: u32 = 70;
const COMPUTE_32F_FAST_TF32: u32 = 77;

const GEMM_MS: f32 = 40.0;

static STREAM: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
struct Matrix {
    address: u64,
    element: u32,
    ld: i32,
}

impl Matrix {
    fn bytes(self) -> usize {
        match self.element {
            R_64F => 8,
            R_32F => 4,
            _ => 2,
        }
    }

    fn column_address(self, col: i32) -> u64 {
        self.address + col as u64 * self.ld as u64 * self.bytes() as u64
    }

    fn column(self, state: &State, col: i32, rows: i32) -> Result<Vec<f64>, u32> {
        if rows == 0 {
            return Ok(Vec::new());
        }
        let bytes = state
            .memory
            .read(self.column_address(col), rows as usize * self.bytes())
            .map_err(|_| EXECUTION_FAILED)?;
        Ok(match self.element {
            R_16F => {
                bytes.as_chunks().0.iter().map(|&bits| f16::from_le_bytes(bits).to_f64()).collect()
            }
            R_16BF => {
                bytes.as_chunks().0.iter().map(|&bits| bf16::from_le_bytes(bits).to_f64()).collect()
            }
            R_64F => bytes.as_chunks().0.iter().map(|&bits| f64::from_le_bytes(bits)).collect(),
            _ => bytes.as_chunks().0.iter().map(|&bits| f32::from_le_bytes(bits).into()).collect(),
        })
    }
}

export! {
    fn cublasCreate_v2(handle: *mut usize) {
        if injected("init", "cublas") || in_context(|_| Ok(())) != 0 {
            return NOT_INITIALIZED;
        }
        handle.write(1);
        0
    }
    fn cublasDestroy_v2(_handle: usize) {
        STATE.lock().unwrap().block_if_hung();
        0
    }
    fn cublasGetVersion_v2(_handle: usize, version: *mut i32) {
        version.write(setting("CUBLAS").unwrap_or(120_205));
        0
    }
    fn cublasSetStream_v2(_handle: usize, stream: usize) {
        STREAM.store(stream, Ordering::Relaxed);
        0
    }
    fn cublasGemmEx(
        _handle: usize, transpose_a: u32, transpose_b: u32, m: i32, n: i32, k: i32, alpha: *const f32,
        a: u64, a_type: u32, lda: i32, b: u64, b_type: u32, ldb: i32, beta: *const f32,
        c: u64, c_type: u32, ldc: i32, compute: u32, _algorithm: i32
    ) {
        if m.min(n).min(k) < 0 || lda < m.max(1) || ldb < k.max(1) || ldc < m.max(1) {
            return INVALID_VALUE;
        }
        let in_tf32 = (a_type, compute) == (R_32F, COMPUTE_32F_FAST_TF32);
        let (acc_type, wanted) = if a_type == R_64F { (R_64F, COMPUTE_64F) } else { (R_32F, if in_tf32 { compute } else { COMPUTE_32F }) };
        if (transpose_a, transpose_b, b_type, c_type, compute) != (0, 0, a_type, acc_type, wanted) || ![R_32F, R_64F, R_16F, R_16BF].contains(&a_type) {
            return NOT_SUPPORTED;
        }
        let matrices = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)].map(|(address, element, ld)| Matrix { address, element, ld });
        let [alpha, beta] = [alpha, beta].map(|scalar| if acc_type == R_64F { *scalar.cast() } else { f64::from(*scalar) });
        in_context(|state| multiply(state, [m, n, k], alpha, beta, matrices, in_tf32))
    }
}

/// Keeps 10 of f32's 23 fraction bits, rounding to nearest.
fn to_tf32(value: f64) -> f64 {
    f32::from_bits((value as f32).to_bits().saturating_add(1 << 12) >> 13 << 13).into()
}

fn multiply(
    state: &mut State,
    [m, n, k]: [i32; 3],
    alpha: f64,
    beta: f64,
    [a, b, c]: [Matrix; 3],
    in_tf32: bool,
) -> Result<(), u32> {
    let name = if in_tf32 { "cublas in TF32" } else { "cublas" };
    state.launch(STREAM.load(Ordering::Relaxed), GEMM_MS, name).map_err(|_| EXECUTION_FAILED)?;
    let product = Product {
        sizes: [n, m, k].map(|size| size as usize),
        scalars: [alpha, beta],
        matrices: [b, a, c].map(|matrix| (matrix.address, matrix.ld as usize)),
        input: match a.element {
            R_16F => Element::F16,
            R_16BF => Element::Bf16,
            R_64F => Element::F64,
            _ => Element::F32,
        },
        splits: 1,
    };
    if rehearsal::is_on() && product.is_large() {
        return if state.is_timing { Ok(()) } else { product.multiply(state) };
    }
    let input = |value: f64| if in_tf32 { to_tf32(value) } else { value };
    let a_columns = (0..k).map(|col| a.column(state, col, m)).collect::<Result<Vec<_>, _>>()?;
    for col in (0..n).filter(|_| m > 0) {
        let mut acc = vec![0.0; m as usize];
        for (a_column, factor) in a_columns.iter().zip(b.column(state, col, k)?) {
            acc.iter_mut()
                .zip(a_column)
                .for_each(|(sum, value)| *sum += input(*value) * input(factor));
        }
        let results = acc
            .iter()
            .zip(c.column(state, col, m)?)
            .map(|(sum, old)| alpha * sum + if beta == 0.0 { 0.0 } else { beta * old });
        let bytes: Vec<_> = match c.element {
            R_64F => results.flat_map(f64::to_le_bytes).collect(),
            _ => results.flat_map(|value| (value as f32).to_le_bytes()).collect(),
        };
        state.memory.write(c.column_address(col), &bytes).map_err(|_| EXECUTION_FAILED)?;
    }
    Ok(())
}
