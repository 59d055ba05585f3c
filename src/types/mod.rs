//! Plain types that everything may use.

mod activation;
#[allow(missing_docs, reason = "it is public only for the calibration")]
mod card;
mod error;
mod extras;
mod form;
mod launch;
mod matrix;
mod precision;
mod tensor_map;

pub use activation::Activation;
pub use card::{Card, WARP_SIZE};
pub use error::{Error, ErrorKind, Result};
pub use extras::{Abilities, Extras, Repacking};
pub use form::{Form, Operand, Transposes};
pub use launch::{Dim3, Launch};
pub use matrix::{BAND_ELEMENTS, Matrix, Problem, Shape, in_bands};
pub use precision::{MARKER, Precision, is_marker};
pub use tensor_map::{Axis, TensorMap};
