//! Shapes, host matrices, and one product to compute.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::MARKER;
use crate::{Error, ErrorKind, Precision, Result};

/// The sizes of a product: A is m×k, B is k×n and C is m×n.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
}

impl Shape {
    /// Kernels index rows and columns with `int`, and step a tile past the edge.
    const MAX_SIZE: usize = 1 << 30;
    /// 65,536³, which takes the slowest rung most of an hour.
    const MAX_VOLUME: u128 = 1 << 48;

    /// Fails if a size is above 2³⁰, or m·n·k above 2⁴⁸.
    pub fn new(m: usize, n: usize, k: usize) -> Result<Self> {
        let shape = Self { m, n, k };
        if m.max(n).max(k) > Self::MAX_SIZE || m as u128 * n as u128 * k as u128 > Self::MAX_VOLUME
        {
            return Err(Error::usage(format!(
                "{shape} is too large: each size may be at most 2^30, and m*n*k at most 65536^3"
            )));
        }
        Ok(shape)
    }

    /// Three square matrices.
    pub fn cube(size: usize) -> Result<Self> {
        Self::new(size, size, size)
    }

    /// 2·m·n·k: a multiplication and an addition for each term.
    pub fn flops(self) -> u64 {
        2 * self.m as u64 * self.n as u64 * self.k as u64
    }

    /// The bytes that A, B and C take on a device.
    pub(crate) fn bytes_of_each(self, input: Precision) -> [u64; 3] {
        let bytes = |rows: usize, cols, precision: Precision| {
            rows as u64 * (precision.aligned(cols) * precision.bytes()) as u64
        };
        [
            bytes(self.m, self.k, input),
            bytes(self.k, self.n, input),
            bytes(self.m, self.n, input.accumulator()),
        ]
    }

    pub(crate) fn bytes(self, input: Precision) -> u64 {
        self.bytes_of_each(input).iter().sum()
    }

    /// The error for a shape whose `needed` bytes are more than the `free` bytes of `memory`.
    pub(crate) fn does_not_fit(
        self,
        memory: &str,
        needed: impl Fn(Self) -> u64,
        free: u64,
    ) -> Error {
        let cube = |size| Self { m: size, n: size, k: size };
        // A tenth is left for rounding in the allocator, and for cuBLAS's workspace.
        let budget = free.min(needed(self)) / 10 * 9;
        let mut sizes = (1..=256).rev().map(|step| 256 * step).chain((1..256).rev());
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        let message = format!(
            "{self} needs {:.1} MB of {memory}, and {:.1} MB are free",
            megabytes(needed(self)),
            megabytes(free)
        );
        Error::new(ErrorKind::OutOfMemory, message).with_help(
            match sizes.find(|&size| needed(cube(size)) <= budget) {
                Some(size) => format!("size {size} would fit"),
                None => "no size would fit: is another program using the memory?".to_owned(),
            },
        )
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)
    }
}

/// Reads `1024` or `MxNxK`.
impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let sizes: Option<Vec<_>> =
            text.split(['x', 'X', '×']).map(|size| size.trim().parse().ok()).collect();
        match sizes.as_deref() {
            Some(&[size]) => Self::cube(size),
            Some(&[m, n, k]) => Self::new(m, n, k),
            _ => Err(Error::usage(format!(
                "`{text}` is neither a whole number such as 1024 nor MxNxK such as 35x79x19"
            ))),
        }
    }
}

/// Host work on more elements than this is shared among threads. Less starts none.
pub const BAND_ELEMENTS: usize = 1 << 20;

/// Does `work` on consecutive ranges of `rows`, each of about [`BAND_ELEMENTS`].
pub fn in_bands<T: Send>(
    rows: usize,
    elements_in_row: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    if rows * elements_in_row <= BAND_ELEMENTS {
        return vec![work(0..rows)];
    }
    let band = BAND_ELEMENTS.div_ceil(elements_in_row);
    (0..rows)
        .into_par_iter()
        .step_by(band)
        .map(|first| work(first..rows.min(first + band)))
        .collect()
}

/// A row-major matrix whose rows lie `ld` elements apart.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub rows: usize,
    pub cols: usize,
    pub ld: usize,
    pub data: Vec<f64>,
}

impl Matrix {
    pub fn row(&self, row: usize) -> &[f64] {
        &self.data[row * self.ld..][..self.cols]
    }

    /// As a device holds it, padding included.
    pub fn encoded(&self, precision: Precision) -> Vec<u8> {
        if self.data.len() <= BAND_ELEMENTS {
            return precision.encode(&self.data);
        }
        let mut bytes = vec![0; self.data.len() * precision.bytes()];
        let bands = bytes.par_chunks_mut(BAND_ELEMENTS * precision.bytes());
        bands
            .zip(self.data.par_chunks(BAND_ELEMENTS))
            .for_each(|(to, from)| to.copy_from_slice(&precision.encode(from)));
        bytes
    }

    /// The same values, or their transpose, in rows that lie `ld` apart.
    pub fn rearranged(&self, transposed: bool, ld: usize) -> Self {
        let (rows, cols) = if transposed { (self.cols, self.rows) } else { (self.rows, self.cols) };
        let at = |row, col| if transposed { self.row(col)[row] } else { self.row(row)[col] };
        if rows * ld <= BAND_ELEMENTS {
            return Self::from_fn(rows, cols, ld, at);
        }
        let mut data = vec![0.0; rows * ld];
        data.par_chunks_mut(ld).enumerate().for_each(|(row, values)| {
            let element = |col| if col < cols { at(row, col) } else { MARKER };
            values.iter_mut().enumerate().for_each(|(col, value)| *value = element(col));
        });
        Self { rows, cols, ld, data }
    }

    /// Its padding holds the marker.
    pub fn from_fn(
        rows: usize,
        cols: usize,
        ld: usize,
        mut at: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        let mut data = Vec::with_capacity(rows * ld);
        for row in 0..rows {
            data.extend((0..cols).map(|col| at(row, col)));
            data.resize((row + 1) * ld, MARKER);
        }
        Self { rows, cols, ld, data }
    }
}

/// C = alpha·A·B + beta·C. The values of A and B are exact in `precision`.
#[derive(Debug, Clone)]
pub struct Problem {
    pub precision: Precision,
    /// The type of C.
    pub output: Precision,
    pub alpha: f64,
    pub beta: f64,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
}

impl Problem {
    pub fn shape(&self) -> Shape {
        Shape { m: self.c.rows, n: self.c.cols, k: self.a.cols }
    }
}
