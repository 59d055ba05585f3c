//! Code that was written against the first release keeps working.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod library;
