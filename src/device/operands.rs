//! A batch of problems on a device, and the things that multiply them.

use std::slice;

use super::{Call, Choice, Device};
use crate::types::{Form, Matrix, Operand, Problem};
use crate::{Precision, Result};

/// The call of some problems that differ only in their values, and the memory that it points into.
pub struct Operands<D: Device> {
    call: Call,
    buffers: [D::Buffer; 3],
}

/// A, B or C of each problem as a device holds them in `form`, and how they lie from address zero.
pub fn encode_operand(problems: &[Problem], form: Form, index: usize) -> (Operand, Vec<u8>) {
    let first = &problems[0];
    let transposed = form.layout.of_each().get(index) == Some(&true);
    let precision: Precision = if index < 2 { first.precision } else { first.output };
    let matrices = problems.iter().map(|own| [&own.a, &own.b, &own.c][index]);
    let &Matrix { rows, cols, ld, .. } = [&first.a, &first.b, &first.c][index];

    let operand = Operand { transposed, ..Operand::default() };
    let [stored_rows, stored_cols] = operand.stored([rows, cols]);
    let is_as_stored = index == 2 || form.padded && !transposed;
    let spare = ld.saturating_sub(precision.aligned(cols)) / precision.aligned(1);
    let ld = if is_as_stored { ld } else { form.ld(precision, stored_cols, spare) };
    let encode = |matrix: &Matrix| match !transposed && ld == matrix.ld {
        true => matrix.encoded(precision),
        false => matrix.rearranged(transposed, ld).encoded(precision),
    };
    let bytes = matrices.map(encode).reduce(|mut all, next| {
        all.extend(next);
        all
    });
    let stride = if problems.len() > 1 { stored_rows * ld } else { 0 };
    (Operand { ld, stride, ..operand }, bytes.unwrap_or_default())
}

impl<D: Device> Operands<D> {
    pub fn upload(device: &D, problems: &[Problem], form: Form) -> Result<Self> {
        let upload = |name, index| -> Result<_> {
            let (operand, bytes) = encode_operand(problems, form, index);
            let mut buffer = device.allocate(name, bytes.len())?;
            device.upload(&bytes, &mut buffer)?;
            Ok((Operand { address: D::address(&buffer), ..operand }, buffer))
        };
        let (a, b, c) = (upload("A", 0)?, upload("B", 1)?, upload("C", 2)?);
        let first @ &Problem { precision, output, alpha, beta, .. } = &problems[0];
        let call = Call::new(first.shape(), precision, [a.0, b.0, c.0]);
        let call = Call { batch: problems.len(), output, alpha, beta, ..call };
        Ok(Self { call, buffers: [a.1, b.1, c.1] })
    }

    pub fn call(&self) -> Call {
        self.call
    }

    /// Each C with its padding, one after another.
    pub fn download(&self, device: &D) -> Result<Vec<f64>> {
        let Call { shape, batch, output, c, .. } = self.call;
        let mut bytes = vec![0; batch * shape.m * c.ld * output.bytes()];
        device.download(&self.buffers[2], &mut bytes).map(|()| output.decode(&bytes))
    }
}

/// One of our kernels, or cuBLAS.
pub trait Gemm<D: Device> {
    /// Starts the product, and may return before it is done.
    fn enqueue(&self, device: &D, call: Call) -> Result<()>;

    /// The kernel that it picks for this call, and how that divides k, if it picks them itself.
    fn choice(&self, _: Call) -> Option<Choice> {
        None
    }

    /// The warnings since the last call.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// The whole round trip. Returns C with its padding.
    fn multiply(&self, device: &D, problem: &Problem) -> Result<Vec<f64>> {
        self.multiply_batch(device, slice::from_ref(problem), Form::default())
    }

    fn multiply_batch(&self, device: &D, problems: &[Problem], form: Form) -> Result<Vec<f64>> {
        let operands = Operands::upload(device, problems, form)?;
        self.enqueue(device, operands.call)?;
        operands.download(device)
    }
}
