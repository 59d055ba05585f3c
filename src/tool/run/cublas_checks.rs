//! The rules of cuBLAS's calls: for sizes, types and matrices that overlap.

use super::caller::Caller;
use super::codes::{Code, Served};
use super::cublas_operand::Operand;
use crate::Precision::{self, F32, F64};
use crate::sim::{FindingKind, Footprint};

pub fn check_operations(caller: &mut Caller<'_, '_>, operations: [u64; 2]) -> Served {
    let Some(value) = operations.into_iter().find(|&value| value > 2) else { return Ok(()) };
    let message = format!("{} is given {value} as a cublasOperation_t", caller.function());
    Err(caller.reject(Code::InvalidValue, message, "pass CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C"))
}

pub fn check_shapes(caller: &mut Caller<'_, '_>, sizes: &[i64], operands: &[Operand]) -> Served {
    let function = caller.function();
    let (message, help) = match operands.iter().find(|operand| operand.ld < operand.rows.max(1)) {
        _ if sizes.iter().any(|&size| size < 0) => {
            (format!("{function} is given a negative size"), "check m, n and k")
        }
        Some(Operand { name, ld, rows, .. }) => (
            format!(
                "{function} is given a leading dimension of {ld} for {name}, whose columns have {rows} elements"
            ),
            "cuBLAS is column-major. For row-major C = A·B, pass n, m, \
             k, then B with ldb = n, A with lda = k, and C with ldc = n",
        ),
        None => return Ok(()),
    };
    Err(caller.reject(Code::InvalidValue, message, help))
}

/// cuBLASLt gives each matrix its own rows and columns, as it is stored.
pub fn check_matmul_shapes(
    caller: &mut Caller<'_, '_>,
    [op_a, op_b, sizes @ ..]: [u64; 10],
) -> Served {
    let shape = |at: usize, op: u64| {
        if op == 0 { [sizes[at], sizes[at + 1]] } else { [sizes[at + 1], sizes[at]] }
    };
    let shapes @ [a, b, c, d] = [shape(0, op_a), shape(2, op_b), shape(4, 0), shape(6, 0)];
    if a[1] == b[0] && [c, d] == [[a[0], b[1]]; 2] {
        return Ok(());
    }
    let [a, b, c, d] = shapes.map(|[rows, cols]| format!("{rows}x{cols}"));
    let message = format!(
        "cublasLtMatmul is given shapes that do not fit: op(A) is {a}, op(B) {b}, C {c} and D {d}"
    );
    Err(caller.reject(
        Code::InvalidValue,
        message,
        "a layout has the rows and columns of its matrix as it is stored, before any transpose",
    ))
}

/// By the table under cublasGemmEx in cuBLAS's documentation.
pub fn check_types(
    caller: &mut Caller<'_, '_>,
    compute: Precision,
    operands: &[Operand; 4],
) -> Served {
    let [a, b, c, d] = operands.map(|operand| operand.precision);
    if (a, c) == (b, d)
        && (c == a || c == F32 && compute == F32)
        && (a == compute || compute == F32 && a != F64)
    {
        return Ok(());
    }
    let message = format!(
        "{} fails with CUBLAS_STATUS_NOT_SUPPORTED, because it has no product of \
         A in {a} and B in {b} into C in {c}, computed in {compute}",
        caller.function()
    );
    let help = "A and B must have one type. With CUBLAS_COMPUTE_32F that is f16, bf16 or f32, and C \
        has the same type or f32. With 16F or 64F, all three have the compute type";
    Err(caller.reject(Code::NotSupported, message, help))
}

/// `output_bytes` is the sum over the batch.
pub fn check_overlap(
    caller: &mut Caller<'_, '_>,
    inputs: &Footprint,
    outputs: &Footprint,
    output_bytes: u64,
) {
    let function = caller.function();
    let (message, help) = if outputs.bytes() < output_bytes {
        (
            format!("the matrices C of this {function} overlap, so the result is undefined"),
            "the products of a batch run at the same time. Give each its own C, with a stride of at \
             least ldc × n, or add them up with one call after another",
        )
    } else if inputs.shared_with(outputs).next().is_some() {
        (
            format!("the C of this {function} overlaps A or B, so the result is undefined"),
            "write the product to a separate buffer",
        )
    } else {
        return;
    };
    caller.log.finding(caller.finding(FindingKind::Race, message, help));
}
