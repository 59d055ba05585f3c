//! `--watch`

use std::path::Path;
use std::time::Duration;

use super::{Verdict, output};
use crate::Result;
use crate::tool::course::Files;
use crate::tool::files::fingerprint;
use crate::tool::report;

/// Polling also works on a cluster's network file systems, where notifications do not.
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
    // If the folder is too large to scan for headers, only the file is watched.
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
        // An editor saves by emptying or deleting the file and then writing it, so a change counts
        // only once two polls agree on it.
        let mut before = checked.clone();
        loop {
            std::thread::sleep(INTERVAL);
            let now = contents();
            if now.is_some() && now != checked && now == before {
                break;
            }
            before = now;
        }
        output::note(&report::notes::separator());
    }
}
