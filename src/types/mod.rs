//! Plain types that everything may use.

pub mod activation;
#[allow(missing_docs, reason = "it is public only for the calibration")]
pub mod card;
pub mod error;
pub mod extras;
pub mod form;
pub mod launch;
pub mod matrix;
pub mod precision;
pub mod tensor_map;
