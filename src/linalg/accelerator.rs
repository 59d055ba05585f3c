//! Matrices on a GPU or in the simulator, and the kernels that work on them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use ndarray::{Array2, ArrayView2, s};

use self::Argument::{Int, Matrix, Pointer, Strided};
use super::host_memory::{copied, zeros};
use super::interrupt::check_interrupt;
use super::pool::{Pool, Pooled};
use super::stack::Stack;
use super::{Activation, Element, overflow_warning};
use crate::auto::Auto;
use crate::device::{Bias, Call, Device, Gemm, Helpers, Launcher, TimeLimit};
use crate::kernel;
use crate::types::{Launch, Operand};
use crate::{Error, ErrorKind, Kernel, Precision, Result, Shape};

/// All or part of a matrix.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub rows: usize,
    pub cols: usize,
    pub ld: usize,
    pub precision: Precision,
}

impl Block {
    /// As `count` matrices that lie one below the other.
    pub fn as_batch(self, count: usize) -> Operand {
        let stride = if count > 1 { self.rows / count * self.ld } else { 0 };
        Operand { stride, ..Operand::plain(self.address, self.ld) }
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let address =
            self.address + ((rows.start * self.ld + cols.start) * self.precision.bytes()) as u64;
        Self { address, rows: rows.len(), cols: cols.len(), ..self }
    }
}

/// A matrix, and the device memory that holds it.
pub struct Stored<D: Device> {
    pub block: Block,
    buffer: Pooled<D>,
}

impl<D: Device> Stored<D> {
    pub fn download<T: Element>(&self) -> Result<Array2<T>> {
        let Block { rows, cols, ld, .. } = self.block;
        let mut padded = zeros(rows, ld)?;
        self.buffer.download(bytemuck::cast_slice_mut(
            padded.as_slice_mut().expect("it was made row by row"),
        ))?;
        if ld == cols { Ok(padded) } else { copied(padded.slice(s![.., ..cols])) }
    }
}

/// An `int` on the device that starts as zero, by which a kernel reports something.
pub struct Flag<D: Device>(Pooled<D>);

impl<D: Device> Flag<D> {
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// Waits for the kernels so far.
    pub fn value(&self) -> Result<usize> {
        let mut bytes = [0; size_of::<u32>()];
        self.0.download(&mut bytes).map(|()| u32::from_le_bytes(bytes) as usize)
    }
}

/// One or two of a kernel's parameters.
pub enum Argument<'a> {
    Int(usize),
    Pointer(u64),
    /// Its address, then its leading dimension.
    Matrix(Block),
    Strided(&'a Stack),
}

/// Kernels are loaded when they are first needed.
pub struct Accelerator<D: Device> {
    products: RefCell<HashMap<Precision, Auto<D>>>,
    named: RefCell<HashMap<&'static str, Launcher<D>>>,
    helpers: Rc<Helpers<D>>,
    /// Whether rounding to each type has overflowed, since the warnings were last taken.
    overflows: RefCell<HashMap<Precision, Flag<D>>>,
    // Last, so that its device outlives what was loaded on it.
    pub pool: Rc<Pool<D>>,
}

fn cached<K, V>(entry: Entry<'_, K, V>, make: impl FnOnce() -> Result<V>) -> Result<&mut V> {
    Ok(match entry {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(make()?),
    })
}

impl<D: Device> Accelerator<D> {
    pub fn new(device: D, max_idle_buffers: usize) -> Self {
        Self {
            products: RefCell::default(),
            named: RefCell::default(),
            overflows: RefCell::default(),
            helpers: Rc::default(),
            pool: Pool::new(device, max_idle_buffers),
        }
    }

    pub fn device(&self) -> &D {
        &self.pool.device
    }

    /// Fails if the card or its driver is too old for our kernels. Such a card counts as no GPU.
    pub fn try_loading(&self) -> Result<()> {
        let (kernel, sm) = (kernel::helper("repack", Precision::F32), self.device().sm());
        if kernel.target_for(sm).is_none() {
            return Err(Error::new(
                ErrorKind::NoGpu,
                kernel.unsupported_card_error(sm).to_string(),
            ));
        }
        self.helpers.kernel(self.device(), "repack", Precision::F32).map(drop)
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let overflows = self.overflows.take().into_iter();
        let overflows = overflows.filter(|(_, flag)| flag.value().is_ok_and(|value| value > 0));
        let products = self.products.borrow();
        (products.values().flat_map(Auto::take_warnings))
            .chain(overflows.map(|(precision, _)| overflow_warning(precision)))
            .collect()
    }

    /// Gives the pool's idle memory, and the products' workspaces, back to the driver.
    pub fn free_idle(&self) {
        self.pool.free_idle();
        self.helpers.free_workspaces();
    }

    pub fn allocate_bytes(&self, name: &str, bytes: usize) -> Result<Pooled<D>> {
        self.retrying_when_full(|| self.pool.allocate(name, bytes))
    }

    /// If `attempt` runs out of memory, frees what is idle and tries once more.
    fn retrying_when_full<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        attempt().or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => {
                self.free_idle();
                attempt()
            }
            _ => Err(error),
        })
    }

    pub fn allocate(&self, rows: usize, cols: usize, precision: Precision) -> Result<Stored<D>> {
        let ld = precision.aligned(cols);
        let name = format!("a matrix of {rows}x{cols}");
        let buffer = self.allocate_bytes(&name, rows * ld * precision.bytes())?;
        Ok(Stored { block: Block { address: buffer.address(), rows, cols, ld, precision }, buffer })
    }

    pub fn upload<T: Element>(&self, matrix: ArrayView2<'_, T>) -> Result<Stored<D>> {
        let (rows, cols) = matrix.dim();
        let stored = self.allocate(rows, cols, T::PRECISION)?;
        let mut padded;
        let values = match matrix.as_slice().filter(|_| stored.block.ld == cols) {
            Some(values) => values,
            None => {
                padded = zeros(rows, stored.block.ld)?;
                padded.slice_mut(s![.., ..cols]).assign(&matrix);
                padded.as_slice().expect("it was made row by row")
            }
        };
        stored.buffer.upload(bytemuck::cast_slice(values)).map(|()| stored)
    }

    pub fn flag(&self) -> Result<Flag<D>> {
        let buffer = self.allocate_bytes("a flag", size_of::<u32>())?;
        buffer.upload(&0_u32.to_le_bytes()).map(|()| Flag(buffer))
    }

    fn call(alpha: f64, [a, b]: [Block; 2], beta: f64, c: Block) -> Call {
        let (shape, precision) = (Shape { m: c.rows, n: c.cols, k: a.cols }, a.precision);
        Call { alpha, beta, ..Call::new(shape, precision, [a, b, c].map(|own| own.as_batch(1))) }
    }

    /// By `kernel`, or else by `auto`.
    pub fn enqueue(&self, kernel: Option<&'static Kernel>, call: Call) -> Result<()> {
        check_interrupt()?;
        let device = self.device();
        // Loading, `auto`'s check and the workspaces allocate outside the pool, before they write C.
        self.retrying_when_full(|| match kernel {
            Some(kernel) => cached(self.named.borrow_mut().entry(kernel.name()), || {
                Launcher::load_with(device, kernel, &self.helpers)
            })?
            .enqueue(device, call),
            None => cached(self.products.borrow_mut().entry(call.precision), || {
                Auto::with_helpers(device, call.precision, &self.helpers)
            })?
            .enqueue(device, call),
        })?;
        device.watch(TimeLimit::for_flops(call.flops()));
        Ok(())
    }

    pub fn gemm(&self, alpha: f64, factors: [Block; 2], beta: f64, c: Block) -> Result<()> {
        self.enqueue(None, Self::call(alpha, factors, beta, c))
    }

    /// As `gemm`, with A and B rounded to `input`.
    pub fn gemm_in(
        &self,
        input: Precision,
        alpha: f64,
        [a, b]: [Block; 2],
        beta: f64,
        c: Block,
    ) -> Result<()> {
        // These kernels read f32, and round or split it themselves.
        if input == a.precision || input.is_f32_on_tensor_cores() {
            let factors = [a, b].map(|block| Block { precision: input, ..block });
            return self.gemm(alpha, factors, beta, c);
        }
        let (a, b) = (self.round(a, input)?, self.round(b, input)?);
        self.gemm(alpha, [a.block, b.block], beta, c)
    }

    pub fn layer(&self, [w, x, bias]: [Block; 3], activation: Activation, y: Block) -> Result<()> {
        let bias = Some(Bias { address: bias.address, strides: [bias.ld, 0] });
        self.enqueue(
            None,
            Call { bias, activation: Some(activation), ..Self::call(1.0, [w, x], 0.0, y) },
        )
    }

    /// Runs a kernel of `kernels/linalg` with enough blocks for `count` matrices of `rows` × `cols`.
    /// One that is given more matrices or rows than a grid covers goes on to the rest itself.
    pub fn run(
        &self,
        name: &'static str,
        precision: Precision,
        [count, rows, cols]: [usize; 3],
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        if count == 0 || rows == 0 || cols == 0 {
            return Ok(());
        }
        check_interrupt()?;
        let int = |value: usize| (value as i32).to_le_bytes().to_vec();
        let bytes = arguments.iter().flat_map(|argument| match *argument {
            Argument::Int(value) => vec![int(value)],
            Argument::Pointer(address) => vec![address.to_le_bytes().to_vec()],
            Argument::Matrix(block) => vec![block.address.to_le_bytes().to_vec(), int(block.ld)],
            Argument::Strided(stack) => vec![stack.to_argument()],
        });
        let kernel = self.helpers.kernel(self.device(), name, precision)?;
        let mut launch = kernel.tiling.launch(
            Shape { m: rows, n: cols, k: 0 },
            count as u32,
            self.device().multiprocessors(),
        );
        launch.grid.0 =
            std::array::from_fn(|axis| launch.grid.0[axis].min(Launch::MAX_GRID.0[axis]));
        kernel.launch(self.device(), launch, &bytes.collect::<Vec<_>>())
    }

    pub fn copy(&self, from: &Stack, to: &Stack) -> Result<()> {
        let (count, [rows, cols]) = (from.count(), from.sizes());
        let has_f64 = [from.precision, to.precision].contains(&Precision::F64);
        let precision = if has_f64 { Precision::F64 } else { Precision::F32 };
        let arguments = [Int(count), Int(rows), Int(cols), Strided(from), Strided(to)];
        self.run("copy_stack", precision, [count, rows, cols], &arguments)
    }

    /// A copy with aligned rows, in which the matrices lie one below the other.
    pub fn gather(&self, stack: &Stack, precision: Precision) -> Result<Stored<D>> {
        let (count, [rows, cols]) = (stack.count(), stack.sizes());
        let copy = self.allocate(count * rows, cols, precision)?;
        self.copy(stack, &Stack::cut_from(copy.block, count)).map(|()| copy)
    }

    /// `stack` as one block, and the copy that this needed, if any.
    pub fn staged(
        &self,
        stack: &Stack,
        precision: Precision,
    ) -> Result<(Block, Option<Stored<D>>)> {
        match stack.as_block(precision) {
            Some(block) => Ok((block, None)),
            None => self.gather(stack, precision).map(|copy| (copy.block, Some(copy))),
        }
    }

    /// From f32, to f16 or bf16.
    pub fn round(&self, from: Block, precision: Precision) -> Result<Stored<D>> {
        let (Block { rows, cols, .. }, mut flags) = (from, self.overflows.borrow_mut());
        let overflowed = cached(flags.entry(precision), || self.flag())?.address();
        let to = self.allocate(rows, cols, precision)?;
        let arguments = [Int(rows), Int(cols), Matrix(from), Matrix(to.block), Pointer(overflowed)];
        self.run("convert", precision, [1, rows, cols], &arguments).map(|()| to)
    }

    pub fn transpose(&self, from: Block) -> Result<Stored<D>> {
        let Block { rows, cols, precision, .. } = from;
        let to = self.allocate(cols, rows, precision)?;
        let copy = (Operand { transposed: true, ..from.as_batch(1) }, to.block.address);
        self.helpers.repack(self.device(), precision, [1, cols, rows], copy, None).map(|()| to)
    }
}
