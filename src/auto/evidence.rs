//! Which kernels have passed on a real GPU. The record is the JSON that `gemmlab verify` saves.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use crate::{Error, ErrorKind, Result};

const COMMITTED: &str = include_str!("../../kernels/passed-on-gpu.json");
pub const VARIABLE: &str = "GEMMLAB_PASSED_ON_GPU";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
struct Record {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    device: String,
    /// Only a row that passed the verifier's cases has one.
    fingerprint: Option<String>,
}

/// The fingerprints in the committed record, and in the user's own if the variable names one.
pub fn passed_on_gpu() -> Result<Vec<String>> {
    let mut passed = fingerprints(COMMITTED.as_bytes()).expect("a test reads the committed record");
    if let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        let read = File::open(&path)
            .and_then(|file| Ok(fingerprints(BufReader::new(file.take(MAX_BYTES)))?));
        passed.extend(read.map_err(|error| {
            let message = format!(
                "cannot read {}, which {VARIABLE} names: {error}",
                Path::new(&path).display()
            );
            Error::new(ErrorKind::Usage, message)
                .with_help("create it with `gemmlab verify --device gpu -o FILE.json`")
        })?);
    }
    Ok(passed)
}

fn fingerprints(json: impl Read) -> serde_json::Result<Vec<String>> {
    let on_gpu = serde_json::from_reader::<_, Record>(json)?
        .rows
        .into_iter()
        .filter(|row| row.device == "gpu");
    Ok(on_gpu.filter_map(|row| row.fingerprint).collect())
}

#[test]
fn the_committed_record_is_readable_and_not_from_the_stand_in() {
    fingerprints(COMMITTED.as_bytes()).unwrap();
    assert!(!COMMITTED.contains("Stand-in"));
}
