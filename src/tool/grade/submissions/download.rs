//! Every file that was handed in, before it is divided among the students.

use std::path::{Path, PathBuf};

use super::tree::{self, Entry};
use crate::{Error, Result};

pub struct Download {
    pub(super) input: PathBuf,
    /// The same, with its links resolved.
    pub(super) place: PathBuf,
    pub(super) entries: Vec<Entry>,
}

pub(super) fn cannot_grade(input: &Path, why: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot grade {}: {why}", input.display()))
}

impl Download {
    /// `input` is a folder or a zip archive, and `except` is where the grades go.
    pub fn read(input: &Path, except: &Path) -> Result<Self> {
        let place = input.canonicalize().map_err(|error| cannot_grade(input, error))?;
        let entries = tree::list(&place, &except.canonicalize().unwrap_or_default())
            .map_err(|error| cannot_grade(input, error))?;
        Ok(Self { input: input.to_owned(), place, entries })
    }
}
