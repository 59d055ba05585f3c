//! `--watch`

use std::path::Path;
use std::time::Duration;

use super::{Verdict, output};
use crate::course::Files;
use crate::files::fingerprint;
use crate::{Result, report};

/// Looking again and again works on a cluster's network disks too, where notifications do not.
const INTERVAL: Duration = Duration::from_millis(250);

/// Calls `check` once or, if `watching`, again after every change until the user interrupts it.
pub fn run(
    watching: bool,
    file: &Path,
    json: bool,
    mut check: impl FnMut() -> Result<Verdict>,
) -> Result<Verdict> {
    if !watching || !file.is_file() {
        return check();
    }
    // In a huge folder the headers are out of reach, and the file alone is watched.
    let contents = || {
        Files::beside(file)
            .map(|files| fingerprint(&files))
            .or_else(|_| std::fs::read(file).map(|bytes| fingerprint(&bytes)))
            .ok()
    };
    loop {
        let checked = contents();
        if let Err(error) = check() {
            output::fail(&error, json);
        }
        output::note(&report::notes::watching(file));
        // Editors save by removing the file and making it again.
        while contents().is_none_or(|now| Some(now) == checked) {
            std::thread::sleep(INTERVAL);
        }
        output::note(&report::notes::separator());
    }
}
