//! Verifies each contender, then times it or counts its traffic. Everything returns plain data.

mod contender;
mod fingerprints;
#[cfg(feature = "cuda")]
mod fixture;
mod gpu_client;
mod host_memory;
mod in_simulator;
mod load;
mod machine;
mod on_cpu;
#[cfg(feature = "cuda")]
mod on_gpu;
mod operation;
mod predictions;
mod recorded;
mod request;
mod results;
mod rounds;
mod saved;
mod session;
mod timing;
mod user_file;
mod user_product;
mod verification;
mod workload;

pub use contender::Contender;
pub use fingerprints::fingerprints;
pub use host_memory::check_free_memory;
pub use in_simulator::{can_simulate, can_simulate_batch};
pub use machine::Machine;
pub use operation::Operation;
pub use predictions::{PredictedRow, PublishedRow};
pub use recorded::RecordedRow;
pub use request::Task;
pub use results::{Place, Results, Row};
pub use saved::{Saved, measured_costs};
pub use session::{SIMULATED_SIZE, Session};
pub use timing::Timing;
pub use user_file::{Checked, UserFile};
pub use workload::Workload;

/// The body of the GPU worker that a [`Session`] starts.
pub fn serve() {
    #[cfg(feature = "cuda")]
    on_gpu::serve();
}
