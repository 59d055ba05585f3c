//! Stands in for both `libcuda.so.1` and `libcublas.so`, so that gemmlab's GPU path runs in tests.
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
//! - `STAND_IN_MEMORY`: bytes of memory
//! - `STAND_IN_INIT`: the code that `cuInit` returns
//! - `STAND_IN_FAULTS`: a list of `WHAT:KERNEL`, where WHAT is `fault`, `hang`, `crash`, `wrong`,
//!   `slow`, `blocking`, `reject` or `new-error`; or `hidden-use:memory`, `init:cublas` or
//!   `reject:host-function`
//! - `STAND_IN_LOG`: a file that gets a line for each launch, copy, fill, event, host function,
//!   allocation and free

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod cublas;
mod driver;
mod state;

// The simulator, and the plain types that it imports.
#[path = "../../../src/card.rs"]
pub mod card;
#[path = "../../../src/error.rs"]
#[allow(dead_code)]
pub mod error;
#[path = "../../../src/launch.rs"]
pub mod launch;
#[path = "../../../src/sim/mod.rs"]
pub mod sim;
#[path = "../../../src/tensor_map.rs"]
pub mod tensor_map;
