//! Stands in for `libcuda.so.1`, `libcublas.so` and NVML, so that gemmlab's GPU path runs in tests.
//!
//! Kernels execute on the simulator. The clock is fake: it is there to test the arithmetic on
//! times, and says nothing about any GPU. These variables shape it:
//!
//! - `STAND_IN_CARD`: cards that the simulator knows, such as `t4,h100`; `l4` by default.
//!   `CUDA_VISIBLE_DEVICES` chooses among them
//! - `STAND_IN_SM`: another compute capability to report
//! - `STAND_IN_CUDA`: the driver's CUDA version, `13000` by default
//! - `STAND_IN_CUBLAS`: cuBLAS's version, `120205` by default
//! - `STAND_IN_MIG`: if set, the card is a MIG slice with 14 SMs and an eighth of the bus
//! - `STAND_IN_HOST_MS`: how long the host takes over each launch
//! - `STAND_IN_MS`: other times for some kernels, as in `naive:280,cublas:2.7`
//! - `STAND_IN_DRIFT`: the share by which the clock slows after each launch
//! - `STAND_IN_REHEARSAL`: see `rehearsal.rs`
//! - `STAND_IN_MEMORY`: bytes of memory
//! - `STAND_IN_INIT`: the code that `cuInit` returns
//! - `STAND_IN_FAULTS`: a list of `WHAT:KERNEL`, where WHAT is `fault`, `hang`, `crash`, `wrong`,
//!   `slow`, `erratic`, `scribble`, `blocking`, `reject` or `new-error`; or `hidden-use:memory`, `init:cublas` or
//!   `reject:host-function`
//! - `STAND_IN_LOG`: a file that gets a line for each launch, copy, fill, event, host function,
//!   allocation, free and cubin

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod cublas;
mod driver;
mod nvml;
mod rehearsal;
mod rehearsed_copies;
mod state;

// The simulator, and the plain types that it imports. Linking gemmlab itself would bring in the `cu*`
// symbols of its driver.rs, which are the very ones that this library defines.
#[path = "../../../src/sim/mod.rs"]
pub mod sim;
#[path = "../../../src/types"]
pub mod types {
    pub mod card;
    #[allow(dead_code)]
    pub mod error;
    pub mod extras;
    pub mod launch;
    pub mod tensor_map;

    pub use self::{card::*, error::*, launch::*, tensor_map::*};
}
