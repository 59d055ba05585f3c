//! A matrix that cuBLAS is given. It is column-major.

use ndarray::ArrayView2;

use super::codes::Served;
use super::rows::Rows;
use crate::{Error, Precision};

#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub address: u64,
    pub precision: Precision,
    pub ld: i64,
    pub stride: i64,
    pub is_transposed: bool,
    /// As it is stored.
    pub rows: i64,
    pub cols: i64,
}

impl Operand {
    /// `[rows, cols]` is its shape in the product.
    pub fn new(
        name: &'static str,
        [address, ty, ld, stride, is_transposed]: [u64; 5],
        [rows, cols]: [i64; 2],
    ) -> Served<Self> {
        let is_transposed = is_transposed != 0;
        let (rows, cols) = if is_transposed { (cols, rows) } else { (rows, cols) };
        let (precision, ld, stride) = (precision_of(ty)?, ld as i64, stride as i64);
        Ok(Self { name, address, precision, ld, stride, is_transposed, rows, cols })
    }

    pub fn columns(&self) -> Rows {
        let bytes = self.precision.bytes() as u64;
        let (pitch, width) = (self.ld as u64 * bytes, self.rows as u64 * bytes);
        Rows { address: self.address, pitch, width, height: self.cols as u64 }
    }

    /// The transpose of the matrix in the product, given its columns one after another.
    pub fn transpose_of<'a>(&self, values: &'a [f64]) -> ArrayView2<'a, f64> {
        let view = ArrayView2::from_shape((self.cols as usize, self.rows as usize), values)
            .expect("the columns are whole");
        if self.is_transposed { view.reversed_axes() } else { view }
    }
}

/// From `cudaDataType`, in `library_types.h`.
pub fn precision_of(ty: u64) -> Served<Precision> {
    match ty {
        0 => Ok(Precision::F32),
        1 => Ok(Precision::F64),
        2 => Ok(Precision::F16),
        14 => Ok(Precision::Bf16),
        _ => {
            let message = "the simulator serves cuBLAS only in f16, bf16, f32 and f64";
            Err(Error::unavailable(message).into())
        }
    }
}
