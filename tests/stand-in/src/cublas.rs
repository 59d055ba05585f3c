//! cuBLAS, strictly column-major, with the argument checks that its manual gives.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::driver::export;
use crate::rehearsal::{self, Element, Product};
use crate::state::{STATE, State, in_context, injected, setting};
use crate::types::extras::Extras;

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
    element: Element,
    ld: i32,
    stride: i64,
    transposed: bool,
}

fn element_of(data_type: u32) -> Option<Element> {
    let all = [
        (R_16F, Element::F16),
        (R_16BF, Element::Bf16),
        (R_32F, Element::F32),
        (R_64F, Element::F64),
    ];
    all.into_iter().find(|own| own.0 == data_type).map(|own| own.1)
}

impl Matrix {
    fn column_address(self, product: i32, col: i32) -> u64 {
        let elements = i64::from(product) * self.stride + i64::from(col) * i64::from(self.ld);
        self.address + elements as u64 * self.element.bytes() as u64
    }

    /// Those of op(this), which has `rows` and `cols`.
    fn columns(
        self,
        state: &State,
        product: i32,
        [rows, cols]: [i32; 2],
    ) -> Result<Vec<Vec<f64>>, u32> {
        let [length, count] = if self.transposed { [cols, rows] } else { [rows, cols] };
        let column = |col| match length as usize * self.element.bytes() {
            0 => Ok(Vec::new()),
            bytes => (state.memory.read(self.column_address(product, col), bytes))
                .map(|own| {
                    own.chunks(self.element.bytes()).map(|one| self.element.read(one)).collect()
                })
                .map_err(|_| EXECUTION_FAILED),
        };
        let stored = (0..count).map(column).collect::<Result<Vec<Vec<f64>>, _>>()?;
        let row = |col: usize| stored.iter().map(|column| column[col]).collect();
        Ok(if self.transposed { (0..cols as usize).map(row).collect() } else { stored })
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
        handle: usize, transpose_a: u32, transpose_b: u32, m: i32, n: i32, k: i32, alpha: *const f32,
        a: u64, a_type: u32, lda: i32, b: u64, b_type: u32, ldb: i32, beta: *const f32,
        c: u64, c_type: u32, ldc: i32, compute: u32, algorithm: i32
    ) {
        cublasGemmStridedBatchedEx(
            handle, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta,
            c, c_type, ldc, 0, 1, compute, algorithm
        )
    }
    fn cublasGemmStridedBatchedEx(
        _handle: usize, transpose_a: u32, transpose_b: u32, m: i32, n: i32, k: i32, alpha: *const f32,
        a: u64, a_type: u32, lda: i32, a_stride: i64, b: u64, b_type: u32, ldb: i32, b_stride: i64, beta: *const f32,
        c: u64, c_type: u32, ldc: i32, c_stride: i64, batch: i32, compute: u32, _algorithm: i32
    ) {
        let (a_rows, b_rows) = (if transpose_a == 0 { m } else { k }, if transpose_b == 0 { k } else { n });
        if m.min(n).min(k).min(batch) < 0 || transpose_a.max(transpose_b) > 2 || lda < a_rows.max(1) || ldb < b_rows.max(1) || ldc < m.max(1) {
            return INVALID_VALUE;
        }
        let in_tf32 = (a_type, compute) == (R_32F, COMPUTE_32F_FAST_TF32);
        let (acc_type, wanted) = if a_type == R_64F { (R_64F, COMPUTE_64F) } else { (R_32F, if in_tf32 { compute } else { COMPUTE_32F }) };
        let (Some(input), Some(output)) = (element_of(a_type), element_of(c_type)) else { return NOT_SUPPORTED };
        if (b_type, compute) != (a_type, wanted) || ![a_type, acc_type].contains(&c_type) {
            return NOT_SUPPORTED;
        }
        let matrices = [(a, input, lda, a_stride, transpose_a), (b, input, ldb, b_stride, transpose_b), (c, output, ldc, c_stride, 0)]
            .map(|(address, element, ld, stride, operation)| Matrix { address, element, ld, stride, transposed: operation != 0 });
        let [alpha, beta] = [alpha, beta].map(|scalar| if acc_type == R_64F { *scalar.cast() } else { f64::from(*scalar) });
        in_context(|state| multiply(state, [m, n, k, batch], alpha, beta, matrices, in_tf32))
    }
}

/// Keeps 10 of f32's 23 fraction bits, rounding to nearest.
fn to_tf32(value: f64) -> f64 {
    f32::from_bits((value as f32).to_bits().saturating_add(1 << 12) >> 13 << 13).into()
}

fn multiply(
    state: &mut State,
    [m, n, k, batch]: [i32; 4],
    alpha: f64,
    beta: f64,
    [a, b, c]: [Matrix; 3],
    in_tf32: bool,
) -> Result<(), u32> {
    let name = if in_tf32 { "cublas in TF32" } else { "cublas" };
    let stream = STREAM.load(Ordering::Relaxed);
    state.order.enqueue(stream, [a.address, b.address, c.address]).map_err(|_| EXECUTION_FAILED)?;
    state.launch(stream, GEMM_MS, name).map_err(|_| EXECUTION_FAILED)?;
    let product = Product {
        sizes: [n, m, k].map(|size| size as usize),
        scalars: [alpha, beta],
        matrices: [b, a, c].map(|Matrix { address, ld, stride, transposed, .. }| {
            rehearsal::Matrix { address, ld: ld as usize, stride: stride as usize, transposed }
        }),
        input: a.element,
        output: c.element,
        splits: 1,
        extras: Extras { more_products: batch.max(1) as u32 - 1, ..Extras::default() },
    };
    if rehearsal::is_on() && product.is_large() {
        return if state.is_timing { Ok(()) } else { product.multiply(state) };
    }
    let input = |value: f64| if in_tf32 { to_tf32(value) } else { value };
    for product in (0..batch).filter(|_| m > 0) {
        let a_columns = a.columns(state, product, [m, k])?;
        let pairs = b.columns(state, product, [k, n])?.into_iter().zip(c.columns(
            state,
            product,
            [m, n],
        )?);
        for (col, (factors, old)) in (0..).zip(pairs) {
            let mut acc = vec![0.0; m as usize];
            for (a_column, factor) in a_columns.iter().zip(factors) {
                acc.iter_mut()
                    .zip(a_column)
                    .for_each(|(sum, value)| *sum += input(*value) * input(factor));
            }
            let mut bytes = vec![0; m as usize * c.element.bytes()];
            for ((sum, old), to) in acc.iter().zip(old).zip(bytes.chunks_mut(c.element.bytes())) {
                c.element.write(alpha * sum + if beta == 0.0 { 0.0 } else { beta * old }, to);
            }
            state
                .memory
                .write(c.column_address(product, col), &bytes)
                .map_err(|_| EXECUTION_FAILED)?;
        }
    }
    Ok(())
}
