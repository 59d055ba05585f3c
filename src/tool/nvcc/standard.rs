//! Compiles a user's file as C++17, or as C++20 if it needs that.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::compile::{errors_in, run_in};
use crate::Result;

/// The first line of what [`compile_in`] returns for such a file.
pub const NEEDS_CPP20: &str = "the file needs C++20, so gemmlab compiled it as that. In your own build, pass -std=c++20 to nvcc";
const MAY_NEED_CPP20: &str = "if the file needs C++20: it does not compile as that either. C++20 \
    needs nvcc 12 or later and g++ 10 or later, and <format> needs g++ 13";
/// What the errors of a C++20 file tend to quote.
const CPP20_WORDS: [&str; 12] = [
    "C++20",
    "c++20",
    "concept",
    "consteval",
    "constinit",
    "requires ",
    "<=>",
    "std::span",
    "std::ranges",
    "std::numbers",
    "bit_cast",
    "<format>",
];

/// Like [`run_in`]. A `command` that fails with `--std=c++17` is tried again as C++20, and what
/// nvcc printed then starts with a note.
pub fn compile_in(folder: &Path, command: &mut Command) -> Result<Result<String, String>> {
    let messages = match run_in(folder, command)? {
        Err(messages) if command.get_args().any(|own| own == "--std=c++17") => messages,
        outcome => return Ok(outcome),
    };
    let newer = |own| if own == "--std=c++17" { OsStr::new("--std=c++20") } else { own };
    let mut again = Command::new(command.get_program());
    again.args(command.get_args().map(newer));
    again.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // An nvcc that lacks C++20 stops with no error in the file.
    let has_fewer_errors =
        |others: &str| (1..errors_in(&messages).count()).contains(&errors_in(others).count());
    Ok(match run_in(folder, &mut again)? {
        Ok(warnings) => Ok(format!("note: {NEEDS_CPP20}\n{warnings}")),
        Err(others) if has_fewer_errors(&others) => Err(format!("note: {NEEDS_CPP20}\n{others}")),
        Err(_) if CPP20_WORDS.iter().any(|word| messages.contains(word)) => {
            Err(format!("note: {MAY_NEED_CPP20}\n{messages}"))
        }
        Err(_) => Err(messages),
    })
}
