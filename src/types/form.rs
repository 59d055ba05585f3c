//! All that describes a product besides its sizes and its inputs' type: how the matrices lie in
//! memory, the type of C, and how many products there are.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Precision;

/// Which of A and B are stored transposed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transposes {
    #[default]
    Nn,
    Nt,
    Tn,
    Tt,
}

impl Transposes {
    /// In the order of the bits of `layout_bit` in kernels/include/extras.cuh.
    pub const ALL: [Self; 4] = [Self::Nn, Self::Nt, Self::Tn, Self::Tt];

    pub fn of_each(self) -> [bool; 2] {
        [matches!(self, Self::Tn | Self::Tt), matches!(self, Self::Nt | Self::Tt)]
    }
}

impl fmt::Display for Transposes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The kind of product that `bench` and `verify` ask for. The default is the rungs' contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Form {
    pub layout: Transposes,
    /// f32 and f64 each stand for the type of the accumulators.
    pub c_type: Precision,
    pub batch: usize,
    /// Whether rows are padded, so that each starts on 16 bytes.
    pub padded: bool,
}

impl Default for Form {
    fn default() -> Self {
        Self { layout: Transposes::Nn, c_type: Precision::F32, batch: 1, padded: true }
    }
}

impl Form {
    /// For `bench` and `verify`, which hold each product's matrices apart.
    pub const MAX_BATCH: usize = 1 << 20;

    /// Whether a rung computes it, once the rows are padded.
    pub fn is_plain(self) -> bool {
        self.layout == Transposes::Nn && self.c_type.bytes() > 2 && self.batch == 1
    }

    /// The type of C.
    pub fn output(self, input: Precision) -> Precision {
        if self.c_type.bytes() == 2 { self.c_type } else { input.accumulator() }
    }

    /// As a row of results gives it, with the true type of C.
    pub fn for_row(self, input: Precision) -> Self {
        Self { c_type: self.output(input), ..self }
    }

    /// The leading dimension for `cols` columns, and `spare` more vectors or, unpadded, elements.
    pub fn ld(self, precision: Precision, cols: usize, spare: usize) -> usize {
        match self.padded {
            true => precision.aligned(cols) + spare * precision.aligned(1),
            false => cols.max(1) + spare,
        }
    }
}

/// A matrix in device memory, or one for each product of a batch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Operand {
    pub address: u64,
    pub ld: usize,
    /// The elements from one matrix to the next. Zero if the whole batch shares one.
    pub stride: usize,
    pub transposed: bool,
    /// Set if the memory may end with the last element, and not with the 16 bytes that hold it.
    pub lacks_padding: bool,
}

impl Operand {
    /// As the rungs' contract has it.
    pub fn plain(address: u64, ld: usize) -> Self {
        Self { address, ld, ..Self::default() }
    }

    /// The rows and columns in memory of a matrix that has `sizes` in the product.
    pub fn stored(self, [rows, cols]: [usize; 2]) -> [usize; 2] {
        if self.transposed { [cols, rows] } else { [rows, cols] }
    }

    /// How many matrices it has in a batch of `batch`.
    pub fn count(self, batch: usize) -> usize {
        if self.stride == 0 { 1 } else { batch }
    }

    /// Whether every row starts on 16 bytes.
    pub fn is_aligned(self, precision: Precision) -> bool {
        let bytes = precision.bytes();
        (self.address as usize | (self.ld * bytes) | (self.stride * bytes)).is_multiple_of(16)
    }

    pub fn after(self, elements: usize, precision: Precision) -> Self {
        Self { address: self.address + (elements * precision.bytes()) as u64, ..self }
    }
}
