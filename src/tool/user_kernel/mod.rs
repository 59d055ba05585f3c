//! How to call a kernel that someone else wrote: open its file, find what each parameter is, bind
//! the arguments, and run it in the simulator.

mod argument;
mod bound;
mod convention;
mod flags;
mod inference;
mod names;
mod parameter_names;
mod pointee;
mod reading;
mod signature;
mod simulate;
mod subject;

pub use argument::{Argument, MapArgument};
pub use bound::{Bound, describe_parameter};
pub use convention::Convention;
pub use flags::{ConventionFlags, shape_to_time};
pub use names::{Name, shortened};
pub use pointee::points_to;
#[cfg(test)]
pub use reading::Reading;
pub use reading::{explain_trap, is_same_code, last_kernel_in, tokens_of};
pub use signature::{Array, GridX, Role, Signature};
pub use simulate::{Simulation, simulate};
pub use subject::{Opened, Source, Subject};
