//! A problem's matrices on a device, and the things that multiply them.

use super::{Choice, Device};
use crate::matrix::{Matrix, Problem};
use crate::{Activation, Precision, Result, Shape};

/// One product on a device. Each matrix is an address and a leading dimension.
#[derive(Clone, Copy)]
pub struct Call {
    pub shape: Shape,
    pub precision: Precision,
    pub alpha: f64,
    pub beta: f64,
    pub a: (u64, usize),
    pub b: (u64, usize),
    pub c: (u64, usize),
    /// A layer's bias and activation. Only `kernels/linalg/gemm.cu` takes them.
    pub epilogue: Option<((u64, usize), Activation)>,
}

/// A problem's call, and the memory that it points into.
pub struct Operands<D: Device> {
    call: Call,
    buffers: [D::Buffer; 3],
}

impl<D: Device> Operands<D> {
    pub fn upload(device: &D, problem: &Problem) -> Result<Self> {
        let upload = |name, matrix: &Matrix, precision: Precision| {
            let bytes = matrix.encoded(precision);
            let mut buffer = device.allocate(name, bytes.len())?;
            device.upload(&bytes, &mut buffer).map(|()| ((D::address(&buffer), matrix.ld), buffer))
        };
        let &Problem { precision, output, alpha, beta, ref a, ref b, ref c } = problem;
        let (a, b, c) =
            (upload("A", a, precision)?, upload("B", b, precision)?, upload("C", c, output)?);
        let call = Call {
            shape: problem.shape(),
            precision,
            alpha,
            beta,
            a: a.0,
            b: b.0,
            c: c.0,
            epilogue: None,
        };
        Ok(Self { call, buffers: [a.1, b.1, c.1] })
    }

    pub fn call(&self) -> Call {
        self.call
    }
}

/// One of our kernels, or cuBLAS.
pub trait Gemm<D: Device> {
    /// Starts the product, and may return before it is done.
    fn enqueue(&self, device: &D, call: Call) -> Result<()>;

    /// The kernel and split-K factor that it picks for this shape, if it picks them itself.
    fn choice(&self, _: Shape) -> Option<Choice> {
        None
    }

    /// The warnings since the last call.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// The whole round trip. Returns C with its padding.
    fn multiply(&self, device: &D, problem: &Problem) -> Result<Vec<f64>> {
        let operands = Operands::upload(device, problem)?;
        self.enqueue(device, operands.call)?;
        let mut c = vec![0; problem.c.data.len() * problem.output.bytes()];
        device.download(&operands.buffers[2], &mut c)?;
        Ok(problem.output.decode(&c))
    }
}
