//! Lets `gpu-check.sh` be rehearsed at its real sizes, which the simulator would take days over.
//!
//! With `STAND_IN_REHEARSAL` set, a large product is computed on the CPU instead of by its kernel, and
//! a launch that is being timed is skipped. That tests the host and no kernel. The variable names a
//! file, which gets the seconds of each slow call, so that they can be told from the host's own.

use std::hash::Hasher;
use std::sync::Mutex;
use std::time::Duration;

use half::{bf16, f16};
use rayon::prelude::*;

use crate::rehearsed_copies;
use crate::state::{INVALID_VALUE, State, Status, append, setting};
use crate::types::extras::Extras;

/// Of m·n·k. Anything smaller is simulated.
pub const SMALL: usize = 1 << 21;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

/// One for each product of a batch, row-major.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub address: u64,
    pub ld: usize,
    pub stride: usize,
    pub transposed: bool,
}

/// C = alpha·A·B + beta·C.
pub struct Product {
    pub sizes: [usize; 3],
    pub scalars: [f64; 2],
    pub matrices: [Matrix; 3],
    pub input: Element,
    pub output: Element,
    pub splits: usize,
    /// For the batch, the bias, ReLU and emulated f32.
    pub extras: Extras,
}

/// The latest A·B, by a hash of its inputs, since contenders share their problems.
static LATEST: Mutex<(u64, Vec<f64>)> = Mutex::new((0, Vec::new()));

pub fn is_on() -> bool {
    setting::<String>("REHEARSAL").is_some()
}

pub fn account(spent: Duration) {
    if spent > Duration::from_micros(200) {
        append("REHEARSAL", &spent.as_secs_f64().to_string());
    }
}

pub fn int(bytes: &[u8]) -> usize {
    bytemuck::pod_read_unaligned::<u32>(bytes) as usize
}

/// A tensor map has its address in its second word.
pub fn address(bytes: &[u8]) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[if bytes.len() > 8 { 8 } else { 0 }..][..8])
}

pub fn read(state: &State, address: u64, bytes: usize) -> Result<&[u8], u32> {
    state.memory.read(address, bytes).map_err(|_| INVALID_VALUE)
}

/// Does the work of a large launch, and returns whether it was one.
pub fn replaces(
    state: &mut State,
    kernel: &str,
    input: Option<Element>,
    arguments: &[Vec<u8>],
    grid: [u32; 3],
) -> Result<bool, u32> {
    let last = arguments.last().filter(|last| last.len() == size_of::<Extras>());
    let extras: Extras = last.map(|last| bytemuck::pod_read_unaligned(last)).unwrap_or_default();
    // The emulated kernel is given the condition of the launches that follow it, which then holds.
    let is_skipped = state.is_timing
        || extras.condition != 0
            && int(read(state, extras.condition, 4)?) != extras.runs_if as usize;
    match kernel {
        "sum_shares" => return Ok(state.was_rehearsed),
        "repack" | "split_f32" => {
            let is_large = rehearsed_copies::is_large(kernel, arguments);
            if is_large && !is_skipped {
                rehearsed_copies::run(state, kernel, input, arguments, grid[0] as usize)?;
            }
            return Ok(is_large);
        }
        _ => {}
    }
    let product = Product::of_launch(input, arguments, extras, grid[2]).filter(Product::is_large);
    state.was_rehearsed = product.is_some();
    match product.filter(|_| !is_skipped) {
        Some(product) if kernel == "sum_slices" => product.reduce(state)?,
        Some(product) => product.multiply(state)?,
        None => {}
    }
    Ok(state.was_rehearsed)
}

impl Element {
    /// The type of A and B, if it is not that of alpha. A kernel that was rebuilt has no heading.
    pub fn of_kernel(ptx: &str) -> Option<Self> {
        let heading = ptx.lines().next().unwrap_or("");
        let has = |name: &str| {
            heading.contains(&format!("for {name}.")) || ptx.contains(&format!(".{name}.{name}"))
        };
        let types = [("bf16", Self::Bf16), ("f16", Self::F16), ("f64", Self::F64)];
        types.into_iter().find(|(name, _)| has(name)).map(|own| own.1)
    }

    pub fn bytes(self) -> usize {
        [2, 2, 4, 8][self as usize]
    }

    pub fn read(self, bytes: &[u8]) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            Self::Bf16 => bf16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            Self::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            Self::F64 => bytemuck::pod_read_unaligned(bytes),
        }
    }

    pub fn write(self, value: f64, to: &mut [u8]) {
        match self {
            Self::F16 => to.copy_from_slice(&f16::from_f32(value as f32).to_le_bytes()),
            Self::Bf16 => to.copy_from_slice(&bf16::from_f32(value as f32).to_le_bytes()),
            Self::F32 => to.copy_from_slice(&(value as f32).to_le_bytes()),
            Self::F64 => to.copy_from_slice(&value.to_le_bytes()),
        }
    }

    fn decode<T: Send>(self, bytes: &[u8], convert: fn(f64) -> T) -> Vec<T> {
        bytes.par_chunks(self.bytes()).map(|one| convert(self.read(one))).collect()
    }
}

impl Product {
    /// `None` unless the kernel has the parameters of a rung.
    fn of_launch(
        input: Option<Element>,
        arguments: &[Vec<u8>],
        extras: Extras,
        splits: u32,
    ) -> Option<Self> {
        let [m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, ..] = arguments else { return None };
        let sums = if alpha.len() == 8 { Element::F64 } else { Element::F32 };
        let matrix = |index: usize, start: &[u8], ld: &[u8]| Matrix {
            address: address(start),
            ld: int(ld),
            stride: extras.strides[index] as usize,
            transposed: extras.transposed.get(index) == Some(&1),
        };
        let is_product = [m, n, k, lda, ldb, ldc].iter().all(|own| own.len() == 4);
        (is_product && extras.activation <= 1).then(|| Self {
            sizes: [int(m), int(n), int(k)],
            matrices: [matrix(0, a, lda), matrix(1, b, ldb), matrix(2, c, ldc)],
            scalars: [sums.read(alpha), sums.read(beta)],
            input: input.unwrap_or(sums),
            output: [sums, Element::F16, Element::Bf16][extras.c_type as usize],
            splits: splits as usize,
            extras,
        })
    }

    fn batch(&self) -> usize {
        self.extras.more_products as usize + 1
    }

    pub fn is_large(&self) -> bool {
        let ([m, n, k], batch) = (self.sizes, self.batch());
        batch * m.max(128) * n.max(128) * k > 16 * SMALL || batch * m * n > SMALL / 8
    }

    /// The bytes of A or B of one product, and the strides of its rows and columns. In emulated f32
    /// they are those of the matrix that was split.
    fn factor(
        &self,
        state: &State,
        index: usize,
        product: usize,
    ) -> Result<(Vec<u8>, [isize; 2]), u32> {
        let Matrix { address, ld, stride, transposed } = self.matrices[index];
        let [m, n, k] = self.sizes;
        let [rows, cols] = [[m, k], [k, n]][index];
        let [rows, cols] = if transposed { [cols, rows] } else { [rows, cols] };
        let strides = if transposed { [1, ld as isize] } else { [ld as isize, 1] };
        if self.extras.scales[index] != 0 {
            let (lines, is_k_major) = ([m, n][index], transposed == (index == 1));
            let own = if stride == 0 { 0 } else { product };
            let scales =
                read(state, self.extras.scales[index] + (8 * own * lines) as u64, 8 * lines)?;
            let parts = read(state, address + (4 * own * rows * ld) as u64, 4 * rows * ld)?;
            return Ok((
                rehearsed_copies::recombined(parts, [cols, ld], scales, is_k_major),
                strides,
            ));
        }
        let start = address + (product * stride * self.input.bytes()) as u64;
        Ok((read(state, start, ((rows - 1) * ld + cols) * self.input.bytes())?.to_vec(), strides))
    }

    /// With split-K, the first split gets the whole product and the others get zeros.
    pub fn multiply(&self, state: &mut State) -> Status {
        let [m, n, k] = self.sizes;
        let input = if self.extras.scales[0] == 0 { self.input } else { Element::F32 };
        for product in 0..self.batch() {
            let (a, [rsa, csa]) = self.factor(state, 0, product)?;
            let (b, [rsb, csb]) = self.factor(state, 1, product)?;
            let mut hasher = rustc_hash::FxHasher::default();
            [&a, &b, bytemuck::cast_slice(&self.sizes)].iter().for_each(|part| hasher.write(part));
            let mut latest = LATEST.lock().unwrap();
            if latest.0 != hasher.finish() {
                macro_rules! by {
                    ($gemm:path, $type:ty) => {{
                        let [a, b] = [a, b].map(|own| input.decode(&own, |value| value as $type));
                        let mut c = vec![0.0; m * n];
                        let (a, b, to) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
                        unsafe {
                            $gemm(m, k, n, 1.0, a, rsa, csa, b, rsb, csb, 0.0, to, n as isize, 1)
                        };
                        c.into_iter().map(f64::from).collect()
                    }};
                }
                let sums = match input {
                    Element::F64 => by!(matrixmultiply::dgemm, f64),
                    _ => by!(matrixmultiply::sgemm, f32),
                };
                *latest = (hasher.finish(), sums);
            }
            for z in 0..self.splits {
                let sum = |row, col| if z == 0 { latest.1[row * n + col] } else { 0.0 };
                self.store(state, z * self.batch() + product, sum)?;
            }
        }
        Ok(())
    }

    /// As `sum_slices` does, whose A is k partial products of the whole batch.
    fn reduce(&self, state: &mut State) -> Status {
        let ([m, n, k], Matrix { address, ld, .. }) = (self.sizes, self.matrices[0]);
        let rows = self.batch() * m;
        let parts = match k {
            0 => Vec::new(),
            _ => {
                let bytes = ((k * rows - 1) * ld + n) * self.input.bytes();
                self.input.decode(read(state, address, bytes)?, |value| value)
            }
        };
        (0..self.batch()).try_for_each(|product| {
            let sum =
                |row, col| (0..k).map(|z| parts[(z * rows + product * m + row) * ld + col]).sum();
            self.store(state, product, sum)
        })
    }

    fn store(
        &self,
        state: &mut State,
        matrix: usize,
        sum: impl Fn(usize, usize) -> f64 + Sync,
    ) -> Status {
        let (Matrix { address, ld, stride, .. }, [m, n, _]) = (self.matrices[2], self.sizes);
        let (output, width, [alpha, beta]) = (self.output, self.output.bytes(), self.scalars);
        let sums = if self.input == Element::F64 { Element::F64 } else { Element::F32 };
        let [down, across] = self.extras.bias_strides.map(|stride| stride as usize);
        let bias = match self.extras.bias {
            0 => vec![0.0],
            at => sums.decode(
                read(state, at, ((m - 1) * down + (n - 1) * across + 1) * sums.bytes())?,
                |own| own,
            ),
        };
        let floor = if self.extras.activation == 1 { 0.0 } else { f64::NEG_INFINITY };

        let address = address + (matrix * stride * width) as u64;
        let mut c = read(state, address, ((m - 1) * ld + n) * width)?.to_vec();
        c.par_chunks_mut(ld * width).enumerate().for_each(|(row, bytes)| {
            for (col, element) in bytes.chunks_mut(width).take(n).enumerate() {
                let kept = if beta == 0.0 { 0.0 } else { beta * output.read(element) };
                let value = alpha * sum(row, col) + kept + bias[row * down + col * across];
                output.write(if value < floor { floor } else { value }, element);
            }
        });
        state.memory.write(address, &c).map_err(|_| INVALID_VALUE)
    }
}
