//! A `.cu` file with the headers that it may include.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use crate::tool::files::decoded;

pub const MAX_SOURCE_BYTES: u64 = 2 << 20;
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 10_000;
const HEADERS: [&str; 4] = ["cuh", "h", "hpp", "inl"];

/// The headers are those beside and below it, by their paths from its folder.
#[derive(Clone, Serialize)]
pub struct Files {
    pub source: Vec<u8>,
    pub headers: BTreeMap<String, Vec<u8>>,
}

pub fn is_header(path: &Path) -> bool {
    path.extension().is_some_and(|own| HEADERS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Editors and archivers leave such files behind.
pub fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}

/// The text as UTF-8, and whether that took a guess. In Shift-JIS, GBK and Big5, the second byte of
/// a character can be a backslash, which would add the next line to a comment.
fn for_compiler(bytes: &[u8]) -> (String, bool) {
    let (text, is_damaged) = decoded(bytes);
    let (mut kept, mut follows_letter) = (text.to_string(), false);
    kept.retain(|c| {
        let is_second_byte = is_damaged && follows_letter && c == '\\';
        follows_letter = !c.is_ascii();
        !is_second_byte
    });
    let is_guess = kept.len() < text.len() || text.trim_matches('\0').contains('\0');
    (kept, is_guess)
}

impl Files {
    /// Why the compiler may not see what the author wrote.
    pub fn doubt(&self) -> Option<String> {
        let mut all = self.headers.values().chain([&self.source]);
        all.any(|bytes| for_compiler(bytes).1)
            .then(|| "it or a header is not saved as UTF-8, and may have been misread".to_owned())
    }

    /// `name` is the source's.
    pub fn write_to(&self, folder: &Path, name: &str) -> io::Result<()> {
        let headers = self.headers.iter().map(|(name, bytes)| (&name[..], bytes));
        for (name, bytes) in headers.chain([(name, &self.source)]) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, for_compiler(bytes).0)?;
        }
        Ok(())
    }

    pub fn check_size(bytes: u64) -> io::Result<()> {
        let why = format!(
            "the file and its headers are larger than the limit of {} MB",
            MAX_SOURCE_BYTES >> 20
        );
        if bytes > MAX_SOURCE_BYTES { Err(io::Error::other(why)) } else { Ok(()) }
    }

    pub fn beside(file: &Path) -> io::Result<Self> {
        let folder =
            file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let (mut headers, mut bytes, mut seen) = (BTreeMap::new(), 0, 0);
        let mut read = |path: &Path| {
            bytes += path.metadata()?.len();
            Self::check_size(bytes).and_then(|()| fs::read(path))
        };
        let mut folders = vec![PathBuf::new()];
        while let Some(below) = folders.pop() {
            for entry in fs::read_dir(folder.join(&below))? {
                let entry = entry?;
                let (name, kind) = (below.join(entry.file_name()), entry.file_type()?);
                seen += 1;
                if seen > MAX_ENTRIES {
                    return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
                } else if is_hidden(&name) {
                    continue;
                } else if kind.is_dir() && name.iter().count() < MAX_DEPTH {
                    folders.push(name);
                } else if kind.is_file() && is_header(&name) {
                    headers.insert(name.to_string_lossy().into_owned(), read(&entry.path())?);
                }
            }
        }
        Ok(Self { source: read(file)?, headers })
    }
}
