//! Code that was written against the first release keeps working.

#[path = "../common/mod.rs"]
mod common;
mod library;
