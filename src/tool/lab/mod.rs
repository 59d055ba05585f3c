//! Verifies each contender, then times it or counts its traffic. Everything returns plain data.

pub mod doctor;
mod fingerprints;
mod gpu_client;
mod in_simulator;
mod machine;
mod on_cpu;
#[cfg(feature = "cuda")]
mod on_gpu;
mod predictions;
mod recorded;
mod request;
mod results;
mod rounds;
mod saved;
mod session;
mod user_file;
mod user_product;
mod verification;
pub mod worker;

pub use fingerprints::fingerprints;
pub use in_simulator::{can_simulate, can_simulate_batch};
pub use machine::Machine;
pub use predictions::{PredictedRow, PublishedRow};
pub use recorded::RecordedRow;
pub use request::Task;
pub use results::{Place, Results, Row};
pub use saved::{Saved, measured_costs};
pub use session::{SIMULATED_SIZE, Session};
pub use user_file::Checked;

/// The body of the GPU worker that a [`Session`] starts.
pub fn serve() {
    #[cfg(feature = "cuda")]
    on_gpu::serve();
}
