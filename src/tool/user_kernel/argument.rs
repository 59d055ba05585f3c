//! What a user passes for one of a kernel's parameters.

use std::path::{Path, PathBuf};

use crate::tool::npy::{Element, Header};
use crate::types::{Axis, TensorMap};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub enum Argument {
    Scalar {
        element: Element,
        bytes: Vec<u8>,
    },
    In(PathBuf),
    Out(PathBuf, Header),
    InOut(PathBuf, PathBuf),
    /// A tensor map of what `array` passes.
    Map {
        array: Box<Self>,
        map: MapArgument,
        /// Whether the map lies in global memory, and the kernel takes its address.
        by_pointer: bool,
    },
}

impl Argument {
    pub fn input_only(&self) -> Option<&Path> {
        match self {
            Self::In(path) => Some(path),
            Self::Map { array, .. } => array.input_only(),
            _ => None,
        }
    }

    pub fn output(&self) -> Option<&Path> {
        match self {
            Self::Out(path, _) | Self::InOut(_, path) => Some(path),
            Self::Map { array, .. } => array.output(),
            _ => None,
        }
    }
}

/// The tensor map to lay over an array.
///
/// Every list has the outermost dimension first, as in NumPy. The driver counts the other way.
#[derive(Debug, Clone)]
pub struct MapArgument {
    pub box_size: Vec<u64>,
    pub swizzle_bytes: u64,
    /// By default the array's own.
    pub shape: Option<Vec<u64>>,
    /// In bytes, for all but the last dimension. By default the tensor is dense.
    pub strides: Option<Vec<u64>>,
}

impl MapArgument {
    /// The map of an array that lies at `address`.
    pub fn over(&self, address: u64, array: &Header) -> Result<TensorMap> {
        let shape = self.shape.as_ref().unwrap_or(&array.shape);
        let rank = shape.len();
        if self.box_size.len() != rank {
            let message = format!(
                "the box and the tensor must have the same number of dimensions, but have {} \
                 and {rank}",
                self.box_size.len()
            );
            return Err(Error::usage(message)
                .with_help("to view the array with another shape, add :shape=SIZES to the map"));
        }
        if let Some(strides) = self.strides.as_ref().filter(|strides| strides.len() + 1 != rank) {
            let message = format!(
                "a map takes a stride for each dimension but the last: {}, not {}",
                rank - 1,
                strides.len()
            );
            return Err(Error::usage(message));
        }

        let mut dense_stride = array.element.bytes as u64;
        let axes = (0..rank).rev().map(|index| {
            let given = self.strides.as_ref().and_then(|strides| strides.get(index).copied());
            let (size, stride_bytes) = (shape[index], given.unwrap_or(dense_stride));
            dense_stride = stride_bytes.saturating_mul(size);
            Axis { size, stride_bytes, box_size: self.box_size[index] }
        });
        Ok(TensorMap {
            address,
            axes: axes.collect(),
            swizzle_bytes: self.swizzle_bytes,
            rounds_to_tf32: false,
        })
    }
}
