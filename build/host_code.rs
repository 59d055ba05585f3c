//! Hashes the Rust that decides what a GPU runs and how it is judged, for `src/tool/lab/fingerprints.rs`.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::Result;

/// Each variable, and the paths under `src` that it covers.
const PARTS: [(&str, &str); 3] = [
    ("LAB_CODE_HASH", "device kernel tool/lab types verify workload"),
    ("AUTO_CODE_HASH", "auto"),
    ("LINALG_CODE_HASH", "linalg"),
];

pub fn export_hashes() -> Result<()> {
    for (variable, paths) in PARTS {
        let mut hasher = Sha256::new();
        for path in paths.split(' ').map(|path| Path::new("src").join(path)) {
            println!("cargo::rerun-if-changed={}", path.display());
            add(&mut hasher, &path)?;
        }
        let hash: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        println!("cargo::rustc-env={variable}={hash}");
    }
    Ok(())
}

fn add(hasher: &mut Sha256, path: &Path) -> Result<()> {
    if path.is_dir() {
        let mut inner: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
        inner.sort();
        inner.iter().try_for_each(|path| add(hasher, path))?;
    } else if path.is_file() && path.extension().is_some_and(|own| own == "rs" || own == "txt") {
        hasher.update(fs::read(path)?);
    }
    Ok(())
}
