//! The shapes that each operation accepts, and vectors as matrices of one column.

use ndarray::{Array, Array2, ArrayRef, ArrayView2, Axis, Ix2};

use super::VectorOrMatrix;
use crate::{Error, Result, Shape};

pub fn as_matrix<T, D: VectorOrMatrix>(array: &ArrayRef<T, D>) -> ArrayView2<'_, T> {
    let view = array.view().into_dyn();
    let matrix = if view.ndim() == 1 { view.insert_axis(Axis(1)) } else { view };
    matrix.into_dimensionality::<Ix2>().expect("it is a vector or a matrix")
}

pub fn from_matrix<T, D: VectorOrMatrix>(matrix: Array2<T>) -> Array<T, D> {
    let array = if D::NDIM == Some(1) {
        matrix.index_axis_move(Axis(1), 0).into_dyn()
    } else {
        matrix.into_dyn()
    };
    array.into_dimensionality().expect("it is a vector or a matrix")
}

/// As NumPy writes a shape.
pub fn written(shape: &[usize]) -> String {
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", sizes.join(", "), if shape.len() == 1 { "," } else { "" })
}

fn mismatch(message: String) -> Error {
    Error::usage(message)
}

/// Each may be a vector: a row on the left, a column on the right.
pub fn product_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (k, m, n) =
        (a[a.len() - 1], if a.len() == 2 { a[0] } else { 1 }, b.get(1).copied().unwrap_or(1));
    if k != b[0] {
        return Err(mismatch(format!(
            "cannot multiply {} by {}: the inner dimensions, {k} and {}, differ",
            written(a),
            written(b),
            b[0]
        )));
    }
    Shape::new(m, n, k)
}

pub fn check_result_shape(Shape { m, n, .. }: Shape, (rows, cols): (usize, usize)) -> Result<()> {
    if (m, n) != (rows, cols) {
        return Err(mismatch(format!(
            "the product is {}, and C is {}",
            written(&[m, n]),
            written(&[rows, cols])
        )));
    }
    Ok(())
}

pub fn check_system_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    if a.len() != 2 || a[0] != a[1] || a[0] != b[0] {
        let why = "A must be square, with as many rows as b";
        return Err(mismatch(format!(
            "cannot solve for A of {} and b of {}: {why}",
            written(a),
            written(b)
        )));
    }
    product_shape(a, b)
}

pub fn layer_shape(w: &[usize], x: &[usize], b: &[usize]) -> Result<Shape> {
    let shape = product_shape(w, x)?;
    if w.len() != 2 || b != [shape.m] && b != [shape.m, 1] {
        return Err(mismatch(format!(
            "cannot add b of {} to the rows of W of {}: b needs one value per row",
            written(b),
            written(w)
        )));
    }
    Ok(shape)
}
