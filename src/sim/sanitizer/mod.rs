//! Detects races and uninitialised values, whatever order the warps run in.

mod across_blocks;
mod async_reads;
mod order;
mod region;
mod shadow;

pub use across_blocks::{AcrossBlocks, Gap, Publication, Race};
pub use async_reads::AsyncReads;
pub use order::{Agent, Clock, Fenced, Order, Stamp};
pub use region::{Region, UNWRITTEN, Value};
pub use shadow::{Kind, Reads, Shadow};
