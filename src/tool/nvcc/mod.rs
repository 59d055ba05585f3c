//! Compiles a user's file, or a kernel with other constants, and reads the machine code.

mod assemble;
mod compile;
mod flags;
pub mod machine_code;
mod preprocessor;
pub mod recipe;
mod standard;
mod tuning;

pub use assemble::{assemble, disassemble};
pub use compile::{
    Compilation, FALLBACK_HEADERS, PROBE, attribute_errors, find_nvcc, newest_sm, run_in,
    target_for, write_files, write_with_headers,
};
pub use flags::PreprocessorFlags;
pub use preprocessor::{IncludeFolder, Macro, OwnFiles, Preprocessor, includable};
pub use standard::{NEEDS_CPP20, compile_in};
pub use tuning::{Rebuilt, Setting};

static HEADERS: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// Whether `name` is one of the headers that any file may include.
pub fn is_own_header(name: &str) -> bool {
    HEADERS.iter().any(|(own, _)| *own == name)
}
