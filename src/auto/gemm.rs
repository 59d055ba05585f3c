//! `auto` on your own device buffers and stream: C = activation(alpha·op(A)·op(B) + beta·C + bias).
//!
//! ```no_run
//! use cust::prelude::*;
//! use gemmlab::gemm::{Gemm, Input, Output, Product};
//! use gemmlab::{Precision, Shape};
//!
//! let _context = cust::quick_init()?;
//! let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
//! let gemm = Gemm::new(&stream, Precision::F32)?;
//!
//! let x = DeviceBuffer::from_slice(&[1.0_f32; 8 * 100])?;
//! let w = DeviceBuffer::from_slice(&[2.0_f32; 30 * 100])?;
//! let mut y = DeviceBuffer::<f32>::zeroed(8 * 30)?;
//! let product = Product::new(Shape::new(8, 30, 100)?);
//! gemm.run(&product, Input::new(&x), Input::new(&w).transposed(), Output::new(&mut y))?;
//! stream.synchronize()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Matrices are row-major. An element is any plain type of the right size, so f16 and bf16 can be
//! `u16`, or a type of your own.

use std::marker::PhantomData;

use bytemuck::Pod;
use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;

use crate::auto::Auto;
use crate::device::{Bias, Call, Gemm as _, Gpu};
pub use crate::types::Activation;
use crate::types::Operand;
use crate::{Error, Precision, Result, Shape};

/// The tuned kernels for one type of input, on one stream, with the workspace that they share.
pub struct Gemm<'stream> {
    auto: Auto<Gpu>,
    precision: Precision,
    // After what was loaded on it.
    gpu: Gpu,
    stream: PhantomData<&'stream Stream>,
}

/// Some of a buffer's elements, and how a matrix lies in them.
#[derive(Debug, Clone, Copy)]
struct Placement {
    address: u64,
    length: usize,
    element_bytes: usize,
    ld: Option<usize>,
    stride: Option<usize>,
    transposed: bool,
}

/// A or B. By default its rows are dense, and the matrices of a batch follow one another.
#[derive(Debug, Clone, Copy)]
pub struct Input<'a>(Placement, PhantomData<&'a ()>);

/// C, with the same defaults.
#[derive(Debug)]
pub struct Output<'a>(Placement, Option<Precision>, PhantomData<&'a mut ()>);

/// What to compute. By default it is C = op(A)·op(B), once.
#[derive(Debug, Clone, Copy)]
pub struct Product<'a> {
    shape: Shape,
    batch: usize,
    alpha: f64,
    beta: f64,
    /// With its strides from row to row and from column to column.
    bias: Option<(Input<'a>, [usize; 2])>,
    activation: Option<Activation>,
}

impl Placement {
    fn of<T: DeviceCopy + Pod>(buffer: &DeviceSlice<T>) -> Self {
        let (address, length) = (buffer.as_device_ptr().as_raw(), buffer.len());
        let element_bytes = size_of::<T>();
        Self { address, length, element_bytes, ld: None, stride: None, transposed: false }
    }

    /// Checks that it holds `batch` matrices that have these sizes in the product.
    fn operand(
        self,
        name: &str,
        precision: Precision,
        sizes: [usize; 2],
        batch: usize,
    ) -> Result<Operand> {
        let Self { address, length, element_bytes, transposed, .. } = self;
        if element_bytes != precision.bytes() || !address.is_multiple_of(precision.bytes() as u64) {
            return Err(Error::usage(format!(
                "{name} has elements of {element_bytes} bytes, and {precision} needs aligned ones of {}",
                precision.bytes()
            )));
        }
        let operand = Operand { address, transposed, ..Operand::default() };
        let [rows, cols] = operand.stored(sizes);
        let ld = self.ld.unwrap_or(cols);
        if !(cols..=i32::MAX as usize).contains(&ld) {
            return Err(Error::usage(format!(
                "the leading dimension of {name} is {ld}, and must be from its {cols} columns to 2^31 - 1"
            )));
        }
        let stride = if batch > 1 { self.stride.unwrap_or(rows * ld) } else { 0 };
        let needed = match batch == 0 || rows == 0 || cols == 0 {
            true => 0,
            false => (batch - 1).saturating_mul(stride).saturating_add((rows - 1) * ld + cols),
        };
        if length < needed {
            return Err(Error::usage(format!(
                "{name} has {length} elements, and needs {needed}: {batch} of {rows}x{cols}, with rows {ld} apart"
            )));
        }
        let lacks_padding = length - needed < precision.aligned(cols) - cols;
        Ok(Operand { ld, stride: if needed == 0 { 0 } else { stride }, lacks_padding, ..operand })
    }
}

impl<'a> Input<'a> {
    /// The matrix starts where `buffer` does.
    pub fn new<T: DeviceCopy + Pod>(buffer: &'a DeviceSlice<T>) -> Self {
        Self(Placement::of(buffer), PhantomData)
    }

    /// The buffer holds the transpose: A as k×m, or B as n×k.
    pub fn transposed(self) -> Self {
        Self(Placement { transposed: true, ..self.0 }, PhantomData)
    }

    /// The elements from one stored row to the next.
    pub fn ld(self, ld: usize) -> Self {
        Self(Placement { ld: Some(ld), ..self.0 }, PhantomData)
    }

    /// The elements from one matrix of a batch to the next. With zero, they all share one.
    pub fn stride(self, stride: usize) -> Self {
        Self(Placement { stride: Some(stride), ..self.0 }, PhantomData)
    }
}

impl<'a> Output<'a> {
    /// Its type is f32 or f64, as the accumulators are. With 16-bit elements it is that of A and B.
    pub fn new<T: DeviceCopy + Pod>(buffer: &'a mut DeviceSlice<T>) -> Self {
        Self(Placement::of(buffer), None, PhantomData)
    }

    /// f16 or bf16, whatever A and B are, unless they are f64.
    pub fn precision(self, precision: Precision) -> Self {
        Self(self.0, Some(precision), PhantomData)
    }

    /// As [`Input::ld`].
    pub fn ld(self, ld: usize) -> Self {
        Self(Placement { ld: Some(ld), ..self.0 }, self.1, PhantomData)
    }

    /// As [`Input::stride`], but each matrix must end before the next starts.
    pub fn stride(self, stride: usize) -> Self {
        Self(Placement { stride: Some(stride), ..self.0 }, self.1, PhantomData)
    }
}

impl<'a> Product<'a> {
    /// op(A) is m×k, op(B) is k×n, and C is m×n.
    pub fn new(shape: Shape) -> Self {
        Self { shape, batch: 1, alpha: 1.0, beta: 0.0, bias: None, activation: None }
    }

    /// This many products of that shape.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// The factor of the product.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// The factor of what C held. With zero, C is not read.
    pub fn beta(self, beta: f64) -> Self {
        Self { beta, ..self }
    }

    /// Adds `bias[j]` to column j of every C, as in x·Wᵀ + b. It has the accumulators' type.
    pub fn column_bias<T: DeviceCopy + Pod>(self, bias: &'a DeviceSlice<T>) -> Self {
        Self { bias: Some((Input::new(bias), [0, 1])), ..self }
    }

    /// Adds `bias[i]` to row i instead, as in W·x + b.
    pub fn row_bias<T: DeviceCopy + Pod>(self, bias: &'a DeviceSlice<T>) -> Self {
        Self { bias: Some((Input::new(bias), [1, 0])), ..self }
    }

    /// Applies it last, before C is rounded to its type.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }
}

impl<'stream> Gemm<'stream> {
    /// For A and B in `precision`, on the GPU of the current context, which is cust's `Context`.
    ///
    /// It loads each tuned kernel and tests it on the card, so make one and keep it.
    pub fn new(stream: &'stream Stream, precision: Precision) -> Result<Self> {
        let mut gpu = Gpu::current()?;
        let auto = Auto::new(&gpu, precision)?;
        auto.prepare_all(&gpu)?;
        gpu.launch_on(stream);
        Ok(Self { auto, precision, gpu, stream: PhantomData })
    }

    /// Puts the product on the stream, and does not wait for it. Only a product that needs a larger
    /// workspace than any before it allocates, and the driver may then wait for the GPU.
    ///
    /// It fails, and launches nothing, if a buffer is too short or has the wrong size of element.
    pub fn run(
        &self,
        product: &Product<'_>,
        a: Input<'_>,
        b: Input<'_>,
        c: Output<'_>,
    ) -> Result<()> {
        let Product { shape: shape @ Shape { m, n, k }, batch, alpha, beta, .. } = *product;
        let (precision, sums) = (self.precision, self.precision.accumulator());
        let is_narrow = c.0.element_bytes == 2 && precision.bytes() == 2;
        let output = c.1.unwrap_or(if is_narrow { precision } else { sums });
        if output != sums && (output.bytes() != 2 || sums == Precision::F64) {
            return Err(Error::usage(format!(
                "a product in {precision} cannot write C in {output}"
            )));
        }
        let operands = [
            a.0.operand("A", precision, [m, k], batch)?,
            b.0.operand("B", precision, [k, n], batch)?,
            c.0.operand("C", output, [m, n], batch)?,
        ];
        let Operand { ld, stride, .. } = operands[2];
        if batch > 1 && m > 0 && n > 0 && stride < (m - 1) * ld + n {
            return Err(Error::usage(format!(
                "the matrices of C overlap, since they lie {stride} apart"
            )));
        }
        let bias = product.bias.map(|(Input(bias, _), strides)| {
            let count = if strides[0] == 0 { n } else { m };
            let address = bias.operand("the bias", sums, [1, count], 1)?.address;
            Ok::<_, Error>(Bias { address, strides })
        });
        let (bias, activation) = (bias.transpose()?, product.activation);
        let plain = Call::new(shape, precision, operands);
        self.auto.enqueue(&self.gpu, Call { batch, output, alpha, beta, bias, activation, ..plain })
    }

    /// The warnings since the last call: one for each kernel that failed its test on this card, and
    /// was replaced by a slower one.
    pub fn take_warnings(&self) -> Vec<String> {
        self.auto.take_warnings()
    }
}
