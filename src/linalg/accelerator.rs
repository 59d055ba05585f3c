//! Matrices on a GPU or in the simulator, and the kernels that work on them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use ndarray::{Array2, ArrayView2, s};

use super::pool::{Pool, Pooled};
use super::shapes::zeros;
use super::{Activation, Element};
use crate::auto::Auto;
use crate::device::{Call, Device, Gemm, Launcher, LoadedKernel};
use crate::kernel;
use crate::launch::Launch;
use crate::{Precision, Result, Shape};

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
        Ok(if ld == cols { padded } else { padded.slice(s![.., ..cols]).to_owned() })
    }
}

/// One or two of a kernel's parameters.
pub enum Argument {
    Int(usize),
    Pointer(u64),
    /// Its address, then its leading dimension.
    Matrix(Block),
}

type LoadAuto<D> = fn(&D, Precision) -> Result<Auto<D>>;

/// Kernels are loaded when they are first needed.
pub struct Accelerator<D: Device> {
    load_auto: LoadAuto<D>,
    products: RefCell<HashMap<Precision, Auto<D>>>,
    layers: RefCell<HashMap<Precision, Launcher<D>>>,
    others: RefCell<HashMap<(&'static str, Precision), LoadedKernel<D>>>,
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
    pub fn new(device: D, load_auto: LoadAuto<D>) -> Self {
        Self {
            load_auto,
            products: RefCell::default(),
            layers: RefCell::default(),
            others: RefCell::default(),
            pool: Pool::new(device),
        }
    }

    pub fn device(&self) -> &D {
        &self.pool.device
    }

    /// Fails if the card or its driver is too old for our kernels.
    pub fn try_loading(&self) -> Result<()> {
        LoadedKernel::load(self.device(), kernel::helper("convert", Precision::F32)).map(drop)
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.products.borrow().values().flat_map(Auto::take_warnings).collect()
    }

    pub fn allocate(&self, rows: usize, cols: usize, precision: Precision) -> Result<Stored<D>> {
        let ld = precision.aligned(cols);
        let name = format!("a matrix of {rows}x{cols}");
        let buffer = self.pool.allocate(&name, rows * ld * precision.bytes())?;
        Ok(Stored { block: Block { address: buffer.address(), rows, cols, ld, precision }, buffer })
    }

    pub fn upload<T: Element>(&self, matrix: ArrayView2<'_, T>) -> Result<Stored<D>> {
        let (rows, cols) = matrix.dim();
        let mut stored = self.allocate(rows, cols, T::PRECISION)?;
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

    fn call(alpha: f64, a: Block, b: Block, beta: f64, c: Block) -> Call {
        let (shape, precision) = (Shape { m: c.rows, n: c.cols, k: a.cols }, a.precision);
        let [a, b, c] = [a, b, c].map(|block| (block.address, block.ld));
        Call { shape, precision, alpha, beta, a, b, c, epilogue: None }
    }

    pub fn gemm(&self, alpha: f64, a: Block, b: Block, beta: f64, c: Block) -> Result<()> {
        let load = || (self.load_auto)(self.device(), a.precision);
        cached(self.products.borrow_mut().entry(a.precision), load)?
            .enqueue(self.device(), Self::call(alpha, a, b, beta, c))
    }

    /// As `gemm`, with A and B rounded to `input`.
    pub fn gemm_in(
        &self,
        input: Precision,
        alpha: f64,
        a: Block,
        b: Block,
        beta: f64,
        c: Block,
    ) -> Result<()> {
        // The TF32 kernels read f32, and round it themselves.
        if input == a.precision || input.uses_tf32() {
            let [a, b] = [a, b].map(|block| Block { precision: input, ..block });
            return self.gemm(alpha, a, b, beta, c);
        }
        let (a, b) = (self.convert(a, input)?, self.convert(b, input)?);
        self.gemm(alpha, a.block, b.block, beta, c)
    }

    pub fn layer(
        &self,
        w: Block,
        x: Block,
        bias: Block,
        activation: Activation,
    ) -> Result<Stored<D>> {
        let y = self.allocate(w.rows, x.cols, w.precision)?;
        let call = Call {
            epilogue: Some(((bias.address, bias.ld), activation)),
            ..Self::call(1.0, w, x, 0.0, y.block)
        };
        let load = || Launcher::load(self.device(), kernel::helper("gemm", w.precision));
        cached(self.layers.borrow_mut().entry(w.precision), load)?
            .enqueue(self.device(), call)
            .map(|()| y)
    }

    /// Runs a kernel of `kernels/linalg` with enough blocks for `rows` × `cols`. One that is given
    /// more rows than a grid covers goes on to the rest itself.
    pub fn run(
        &self,
        name: &'static str,
        precision: Precision,
        [rows, cols]: [usize; 2],
        arguments: &[Argument],
    ) -> Result<()> {
        if rows == 0 || cols == 0 {
            return Ok(());
        }
        let int = |value: usize| (value as i32).to_le_bytes().to_vec();
        let bytes = arguments.iter().flat_map(|argument| match *argument {
            Argument::Int(value) => vec![int(value)],
            Argument::Pointer(address) => vec![address.to_le_bytes().to_vec()],
            Argument::Matrix(block) => vec![block.address.to_le_bytes().to_vec(), int(block.ld)],
        });
        let mut others = self.others.borrow_mut();
        let kernel = cached(others.entry((name, precision)), || {
            LoadedKernel::load(self.device(), kernel::helper(name, precision))
        })?;
        let mut launch = kernel.tiling.launch(
            Shape { m: rows, n: cols, k: 0 },
            1,
            self.device().multiprocessors(),
        );
        launch.grid.0[1] = launch.grid.0[1].min(Launch::MAX_GRID.0[1]);
        kernel.launch(self.device(), launch, &bytes.collect::<Vec<_>>())
    }

    fn map(&self, name: &'static str, from: Block, to: Stored<D>) -> Result<Stored<D>> {
        let arguments = [
            Argument::Int(from.rows),
            Argument::Int(from.cols),
            Argument::Matrix(from),
            Argument::Matrix(to.block),
        ];
        self.run(name, to.block.precision, [from.rows, from.cols], &arguments).map(|()| to)
    }

    /// In its own type, this is a copy.
    pub fn convert(&self, block: Block, precision: Precision) -> Result<Stored<D>> {
        self.map("convert", block, self.allocate(block.rows, block.cols, precision)?)
    }

    pub fn transpose(&self, block: Block) -> Result<Stored<D>> {
        self.map("transpose", block, self.allocate(block.cols, block.rows, block.precision)?)
    }
}
