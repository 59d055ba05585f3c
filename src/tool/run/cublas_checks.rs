//! The rules of cuBLAS's GEMM calls: for sizes, types, alpha and beta, and matrices that overlap.

use super::allocations::Kind;
use super::codes::Code;
use super::copies::Rows;
use super::cublas::Operand;
use super::session::{Served, Session};
use crate::Precision::{self, Bf16, F16, F32, F64};
use crate::sim::{FindingKind, Footprint};

/// How C++ and the debug information name each type that a scalar might be given in.
const SCALAR_TYPES: [(&str, Option<Precision>); 5] = [
    ("__half", Some(F16)),
    ("__nv_bfloat16", Some(Bf16)),
    ("float", Some(F32)),
    ("double", Some(F64)),
    ("int", None),
];
const SCALAR_HELP: &str = "alpha and beta have the compute type, and not the matrices' type: half for \
    CUBLAS_COMPUTE_16F, float for CUBLAS_COMPUTE_32F, and double for CUBLAS_COMPUTE_64F";

impl Session<'_, '_> {
    pub fn check_shapes(&mut self, sizes: [i64; 4], operands: &[Operand; 3]) -> Served {
        let function = &self.call.function;
        let (message, help) = match operands.iter().find(|operand| operand.ld < operand.rows.max(1))
        {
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
        Err(self.reject(Code::InvalidValue, FindingKind::InvalidCall, message, help))
    }

    /// By the table under cublasGemmEx in cuBLAS's documentation.
    pub fn check_types(&mut self, compute: Precision, operands: &[Operand; 3]) -> Served {
        let [a, b, c] = operands.map(|operand| operand.precision);
        if a == b
            && (c == a || c == F32 && compute == F32)
            && (a == compute || compute == F32 && a != F64)
        {
            return Ok(());
        }
        let message = format!(
            "{} fails with CUBLAS_STATUS_NOT_SUPPORTED, because it has no product of \
             A in {a} and B in {b} into C in {c}, computed in {compute}",
            self.call.function
        );
        let help = "A and B must have one type. With CUBLAS_COMPUTE_32F that is f16, bf16 or f32, and C \
            has the same type or f32. With 16F or 64F, all three have the compute type";
        Err(self.reject(Code::NotSupported, FindingKind::InvalidCall, message, help))
    }

    /// Reads alpha or beta. One that the device reads is added to `read`.
    pub fn scalar(
        &mut self,
        name: &str,
        address: u64,
        ty: Precision,
        on_device: bool,
        read: &mut Vec<std::ops::Range<u64>>,
    ) -> Served<f64> {
        let (function, bytes) = (self.call.function.clone(), ty.bytes() as u64);
        let variable = self
            .lines
            .variable_holding(address, &self.call)
            .map(|(own, _)| (own.name.clone(), own.element.clone()));
        let declared = variable
            .as_ref()
            .and_then(|(_, element)| SCALAR_TYPES.iter().find(|(known, _)| known == element));
        if let (Some((variable, _)), Some(&(declared, precision))) = (&variable, declared)
            && precision != Some(ty)
            // A zero is read as zero, if it is long enough.
            && (precision.map_or(4, Precision::bytes) < ty.bytes() || self.read_host(address, precision.map_or(4, Precision::bytes) as u64)?.iter().any(|&byte| byte != 0))
        {
            let value = ty.decode(&self.read_host(address, bytes)?)[0];
            let message = format!(
                "{function} reads {name} as {ty}, but `{variable}` is of type {declared}, so it is taken for {value:?}"
            );
            self.log.finding(self.finding(FindingKind::InvalidCall, message, SCALAR_HELP));
            return Ok(value);
        }
        let rows = Rows::of_bytes(address, bytes);
        let kind = self.check_access(rows, 0, &format!("reads {name} from"))?;
        let in_buffer = self.allocations.bytes_in_buffer(rows);
        let problem = match on_device {
            false if kind == Some(Kind::Device) => {
                "is in device memory, but the handle is in host pointer mode"
            }
            true if in_buffer.is_empty() => {
                "is in host memory, but the handle is in device pointer mode"
            }
            _ => {
                match on_device {
                    true => read.extend(in_buffer.runs().iter().cloned()),
                    false => self.host_accesses(address, bytes, false, 0)?,
                }
                let value = ty.decode(&self.gather(rows, kind)?)[0];
                if name == "alpha" && function.ends_with("Ex") && !(value as f32).is_normal() {
                    self.log.hint(self.line.clone(), format!("{function} reads alpha as {ty}, and finds {value:?}. Note that {SCALAR_HELP}"));
                }
                return Ok(value);
            }
        };
        let help = "alpha and beta are host pointers, unless cublasSetPointerMode has set CUBLAS_POINTER_MODE_DEVICE";
        Err(self.reject(
            Code::IllegalAddress,
            FindingKind::InvalidPointer,
            format!("the {name} of {function} {problem}"),
            help,
        ))
    }

    /// `output_bytes` is the sum over the batch.
    pub fn check_overlap(&mut self, inputs: &Footprint, outputs: &Footprint, output_bytes: u64) {
        let function = &self.call.function;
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
        self.log.finding(self.finding(FindingKind::Race, message, help));
    }
}
