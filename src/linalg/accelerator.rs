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
use crate::device::{Call, Device, Gemm, Launcher, LoadedKernel, TimeLimit};
use crate::kernel;
use crate::launch::Launch;
use crate::{Error, ErrorKind, Kernel, Precision, Result, Shape};

/// All or part of a matrix. A part must be 16-byte aligned to be passed to `gemm`.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub rows: usize,
    pub cols: usize,
    pub ld: usize,
    pub precision: Precision,
}

impl Block {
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
    others: RefCell<HashMap<(&'static str, Precision), LoadedKernel<D>>>,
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
            others: RefCell::default(),
            pool: Pool::new(device, max_idle_buffers),
        }
    }

    pub fn device(&self) -> &D {
        &self.pool.device
    }

    /// Fails if the card or its driver is too old for our kernels. Such a card counts as no GPU.
    pub fn try_loading(&self) -> Result<()> {
        let (kernel, sm) = (kernel::helper("transpose", Precision::F32), self.device().sm());
        if kernel.target_for(sm).is_none() {
            return Err(Error::new(
                ErrorKind::NoGpu,
                kernel.unsupported_card_error(sm).to_string(),
            ));
        }
        LoadedKernel::load(self.device(), kernel).map(drop)
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let overflows = self.overflows.take().into_iter();
        let overflows = overflows.filter(|(_, flag)| flag.value().is_ok_and(|value| value > 0));
        let products = self.products.borrow();
        (products.values().flat_map(Auto::take_warnings))
            .chain(overflows.map(|(precision, _)| overflow_warning(precision)))
            .collect()
    }

    pub fn allocate(&self, rows: usize, cols: usize, precision: Precision) -> Result<Stored<D>> {
        let ld = precision.aligned(cols);
        let name = format!("a matrix of {rows}x{cols}");
        let buffer = self.pool.allocate(&name, rows * ld * precision.bytes())?;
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
        let buffer = self.pool.allocate("a flag", size_of::<u32>())?;
        buffer.upload(&0_u32.to_le_bytes()).map(|()| Flag(buffer))
    }

    fn call(alpha: f64, [a, b]: [Block; 2], beta: f64, c: Block) -> Call {
        let (shape, precision) = (Shape { m: c.rows, n: c.cols, k: a.cols }, a.precision);
        let [a, b, c] = [a, b, c].map(|block| (block.address, block.ld));
        Call { shape, precision, alpha, beta, a, b, c, epilogue: None }
    }

    /// By `kernel`, or else by `auto`.
    fn enqueue(&self, kernel: Option<&'static Kernel>, call: Call) -> Result<()> {
        check_interrupt()?;
        let device = self.device();
        // Loading, `auto`'s check and split-K allocate outside the pool, before they write C.
        self.pool.retrying_when_full(|| match kernel {
            Some(kernel) => cached(self.named.borrow_mut().entry(kernel.name()), || {
                Launcher::load(device, kernel)
            })?
            .enqueue(device, call),
            None => cached(self.products.borrow_mut().entry(call.precision), || {
                Auto::new(device, call.precision)
            })?
            .enqueue(device, call),
        })?;
        device.watch(TimeLimit::for_flops(call.shape.flops()));
        Ok(())
    }

    pub fn gemm(&self, alpha: f64, factors: [Block; 2], beta: f64, c: Block) -> Result<()> {
        self.enqueue(None, Self::call(alpha, factors, beta, c))
    }

    /// As `gemm`, with A and B rounded to `input`, and by `kernel` if there is one.
    pub fn gemm_in(
        &self,
        input: Precision,
        kernel: Option<&'static Kernel>,
        alpha: f64,
        [a, b]: [Block; 2],
        beta: f64,
        c: Block,
    ) -> Result<()> {
        // The TF32 kernels read f32, and round it themselves.
        if input == a.precision || input.uses_tf32() {
            let factors = [a, b].map(|block| Block { precision: input, ..block });
            return self.enqueue(kernel, Self::call(alpha, factors, beta, c));
        }
        let (a, b) = (self.round(a, input)?, self.round(b, input)?);
        self.enqueue(kernel, Self::call(alpha, [a.block, b.block], beta, c))
    }

    pub fn layer(&self, [w, x, bias]: [Block; 3], activation: Activation, y: Block) -> Result<()> {
        let epilogue = Some(((bias.address, bias.ld), activation));
        let call = Call { epilogue, ..Self::call(1.0, [w, x], 0.0, y) };
        self.enqueue(Some(kernel::helper("gemm", w.precision)), call)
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
        let mut others = self.others.borrow_mut();
        let kernel = cached(others.entry((name, precision)), || {
            LoadedKernel::load(self.device(), kernel::helper(name, precision))
        })?;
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

    /// From f32, to f16 or bf16.
    fn round(&self, from: Block, precision: Precision) -> Result<Stored<D>> {
        let (Block { rows, cols, .. }, mut flags) = (from, self.overflows.borrow_mut());
        let overflowed = cached(flags.entry(precision), || self.flag())?.address();
        let to = self.allocate(rows, cols, precision)?;
        let arguments = [Int(rows), Int(cols), Matrix(from), Matrix(to.block), Pointer(overflowed)];
        self.run("convert", precision, [1, rows, cols], &arguments).map(|()| to)
    }

    pub fn transpose(&self, from: Block) -> Result<Stored<D>> {
        let Block { rows, cols, precision, .. } = from;
        let to = self.allocate(cols, rows, precision)?;
        let arguments = [Int(rows), Int(cols), Matrix(from), Matrix(to.block)];
        self.run("transpose", precision, [1, rows, cols], &arguments).map(|()| to)
    }
}
