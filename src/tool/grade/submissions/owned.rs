//! One of a student's files.

use std::borrow::Cow;
use std::path::PathBuf;

use super::names::{first_name, is_source};
use super::tree::{Content, Entry};

pub struct Owned<'a> {
    pub entry: &'a Entry,
    /// Without what names the student.
    pub path: PathBuf,
    /// Its place in the order of Canvas's uploads.
    pub sequence: Option<u64>,
}

impl<'a> Owned<'a> {
    /// For a file that nothing has renamed.
    pub fn as_it_is(entry: &'a Entry) -> Self {
        Self { entry, path: entry.path.clone(), sequence: None }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn can_answer(&self) -> bool {
        is_source(&self.path)
            && matches!(self.entry.content, Content::Source(_) | Content::Unreadable(_))
    }

    /// Whether Canvas shows it to be a later upload of `other`.
    pub fn replaces(&self, other: &Self) -> bool {
        self.sequence > other.sequence && first_name(&self.name()) == first_name(&other.name())
    }
}
