//! Lists every file in a folder or a zip archive, and in the archives inside it. Links are never
//! followed, and nothing is unpacked to disk.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::names::{is_source, is_zip};
use crate::tool::course::sources::{MAX_SOURCE_BYTES, is_header, is_hidden};
use crate::tool::files::decoded;

const NOT_CODE: &str = "it is not a .cu file or a header";
const MAX_FOLDER_DEPTH: usize = 16;
/// The download, a student's archive in it, and two more.
const MAX_ARCHIVE_DEPTH: usize = 4;
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;
const OTHER_ARCHIVES: [&str; 7] = ["tar", "gz", "tgz", "bz2", "xz", "7z", "rar"];
/// Besides sources and headers, these are read too, since they may be included or hold an answer.
const OTHER_TEXT: [&str; 12] =
    ["c", "cc", "cpp", "cxx", "cuda", "hh", "hxx", "inc", "tpp", "txt", "html", "ipynb"];
/// For each thing at the top of the input, which is usually one student's.
const FOR_EACH: Amount = Amount { files: 20_000, bytes: 256 << 20 };
/// Here the bytes are those that stay in memory.
const IN_ALL: Amount = Amount { files: 1_000_000, bytes: 2 << 30 };

pub struct Entry {
    /// From the top of the input. An archive counts as a folder.
    pub path: PathBuf,
    pub content: Content,
}

#[derive(PartialEq)]
pub enum Content {
    Source(Vec<u8>),
    /// It cannot be an answer, for this reason.
    Other(&'static str),
    EmptyFolder,
    Unreadable(String),
    /// A folder or an archive that cannot be opened, and so may hold any answer.
    Sealed(String),
}

impl Content {
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Source(bytes) => Some(decoded(bytes).0),
            _ => None,
        }
    }
}

impl Entry {
    pub fn reason_if_unused(&self) -> Option<String> {
        Some(match &self.content {
            Content::EmptyFolder => return None,
            Content::Source(_) if is_header(&self.path) => {
                "it is not beside a file that is graded".into()
            }
            Content::Source(_) if is_source(&self.path) => {
                "its name is not that of an exercise".into()
            }
            Content::Source(_) => NOT_CODE.into(),
            Content::Other(why) => (*why).into(),
            Content::Unreadable(why) | Content::Sealed(why) => why.clone(),
        })
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.content, Content::EmptyFolder | Content::Sealed(_))
    }
}

#[derive(Clone, Copy, Default)]
struct Amount {
    files: u64,
    bytes: u64,
}

/// One thing at the top of the input has used up `FOR_EACH`.
struct Exceeded;

struct Walk<'a> {
    except: &'a Path,
    entries: Vec<Entry>,
    used: Amount,
    kept_bytes: u64,
}

/// `except` is left out.
pub fn list(input: &Path, except: &Path) -> io::Result<Vec<Entry>> {
    let mut walk = Walk { except, entries: Vec::new(), used: Amount::default(), kept_bytes: 0 };
    if input.is_dir() {
        for name in names_in(input, IN_ALL.files)? {
            walk.at_top(name.as_ref(), |walk| walk.on_disk(&input.join(&name), name.as_ref()))?;
        }
    } else if input.is_file() && is_zip(input) {
        let mut archive = ZipArchive::new(io::BufReader::new(File::open(input)?))?;
        for index in 0..archive.len() {
            let name = safe_path(&name_at(&archive, index)).unwrap_or_else(|name| name);
            walk.at_top(&name, |walk| walk.in_archive(&mut archive, index, "".as_ref(), 1))?;
        }
    } else {
        return Err(io::Error::other("it is neither a folder nor a .zip file"));
    }
    walk.entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(walk.entries)
}

fn names_in(folder: &Path, most: u64) -> io::Result<Vec<std::ffi::OsString>> {
    fs::read_dir(folder)?.take(most as usize + 1).map(|entry| Ok(entry?.file_name())).collect()
}

fn name_at(archive: &ZipArchive<impl Read + Seek>, index: usize) -> String {
    // Some tools on Windows write backslashes.
    archive.name_for_index(index).and_then(Result::ok).unwrap_or_default().replace('\\', "/")
}

/// The error is a harmless name to list it under.
fn safe_path(name: &str) -> Result<PathBuf, PathBuf> {
    let parts = || name.split('/').filter(|part| !["", "."].contains(part));
    let is_safe = |part: &str| part != ".." && part.len() <= MAX_NAME_BYTES && !part.contains('\0');
    if parts().all(is_safe)
        && !name.starts_with('/')
        && name.len() <= MAX_PATH_BYTES
        && parts().next().is_some()
    {
        return Ok(parts().collect());
    }
    Err(parts().rfind(|part| is_safe(part)).unwrap_or("unnamed").into())
}

impl Walk<'_> {
    fn at_top(
        &mut self,
        path: &Path,
        visit: impl FnOnce(&mut Self) -> Result<(), Exceeded>,
    ) -> io::Result<()> {
        let start = self.entries.len();
        self.used = Amount::default();
        if visit(self).is_err() {
            let why =
                format!("it has more than {} files or {} MB", FOR_EACH.files, FOR_EACH.bytes >> 20);
            self.entries.truncate(start);
            self.entries.push(Entry { path: path.to_owned(), content: Content::Sealed(why) });
        }
        for entry in &self.entries[start..] {
            if let Content::Source(bytes) = &entry.content {
                self.kept_bytes += bytes.len() as u64;
            }
        }
        if self.entries.len() as u64 > IN_ALL.files || self.kept_bytes > IN_ALL.bytes {
            let (files, gb) = (IN_ALL.files, IN_ALL.bytes >> 30);
            return Err(io::Error::other(format!(
                "it has more than {files} files or {gb} GB of sources"
            )));
        }
        Ok(())
    }

    fn spend(&mut self, files: u64, bytes: u64) -> Result<(), Exceeded> {
        self.used =
            Amount { files: self.used.files + files, bytes: self.used.bytes.saturating_add(bytes) };
        if self.used.files > FOR_EACH.files || self.used.bytes > FOR_EACH.bytes {
            Err(Exceeded)
        } else {
            Ok(())
        }
    }

    fn add(&mut self, path: &Path, content: Content) -> Result<(), Exceeded> {
        self.entries.push(Entry { path: path.to_owned(), content });
        self.spend(1, 0)
    }

    fn add_link(&mut self, path: &Path) -> Result<(), Exceeded> {
        let why = "it is a link or a device, not a file".to_owned();
        let may_be_student = path.iter().count() == 1 && !is_source(path);
        self.add(path, if may_be_student { Content::Sealed(why) } else { Content::Unreadable(why) })
    }

    fn add_hidden(&mut self, path: &Path) -> Result<(), Exceeded> {
        self.add(path, Content::Other("it is hidden, or was left by an archiver"))
    }

    fn on_disk(&mut self, place: &Path, path: &Path) -> Result<(), Exceeded> {
        let kind = match place.symlink_metadata() {
            _ if place == self.except => return Ok(()),
            _ if is_hidden(path) => return self.add_hidden(path),
            Ok(metadata) => metadata.file_type(),
            Err(error) => return self.add(path, Content::Sealed(error.to_string())),
        };
        if kind.is_file() {
            return match File::open(place) {
                Ok(file) if is_zip(path) => self.archive(io::BufReader::new(file), path, 1),
                Ok(file) => self.file(file, path, 0),
                Err(error) if is_zip(path) => self.add(path, Content::Sealed(error.to_string())),
                Err(error) => self.add(path, Content::Unreadable(error.to_string())),
            };
        } else if !kind.is_dir() {
            return self.add_link(path);
        } else if path.iter().count() > MAX_FOLDER_DEPTH || path.as_os_str().len() > MAX_PATH_BYTES
        {
            let why = format!(
                "it is nested more than {MAX_FOLDER_DEPTH} folders or {MAX_PATH_BYTES} bytes deep"
            );
            return self.add(path, Content::Sealed(why));
        }
        match names_in(place, FOR_EACH.files) {
            Ok(names) if names.is_empty() => self.add(path, Content::EmptyFolder),
            Ok(names) => {
                names.iter().try_for_each(|name| self.on_disk(&place.join(name), &path.join(name)))
            }
            Err(error) => self.add(path, Content::Sealed(error.to_string())),
        }
    }

    /// It lies inside `depth` archives. The size that an archive states is not trusted.
    fn file(&mut self, file: impl Read, path: &Path, depth: usize) -> Result<(), Exceeded> {
        let extension = path.extension().unwrap_or_default();
        let is_among = |all: &[&str]| all.iter().any(|own| extension.eq_ignore_ascii_case(own));
        if is_among(&OTHER_ARCHIVES) {
            return self
                .add(path, Content::Sealed("only .zip archives are read: unpack it".into()));
        } else if !(is_zip(path) || is_source(path) || is_header(path) || is_among(&OTHER_TEXT)) {
            return self.add(path, Content::Other(NOT_CODE));
        } else if is_zip(path) && depth >= MAX_ARCHIVE_DEPTH {
            let why = format!("archives may be nested only {MAX_ARCHIVE_DEPTH} deep");
            return self.add(path, Content::Sealed(why));
        }
        let (limit, mut bytes) =
            (if is_zip(path) { FOR_EACH.bytes } else { MAX_SOURCE_BYTES }, Vec::new());
        let read = file.take(limit + 1).read_to_end(&mut bytes);
        self.spend(0, bytes.len() as u64)?;
        match read {
            Ok(_) if is_zip(path) => self.archive(Cursor::new(bytes), path, depth + 1),
            Ok(count) if count as u64 <= limit => self.add(path, Content::Source(bytes)),
            Ok(_) => self.add(
                path,
                Content::Unreadable(format!("it is larger than the limit of {} MB", limit >> 20)),
            ),
            Err(error) => self.add_damaged(path, error),
        }
    }

    fn add_damaged(&mut self, path: &Path, error: impl ToString) -> Result<(), Exceeded> {
        let why = error.to_string();
        self.add(path, if is_zip(path) { Content::Sealed(why) } else { Content::Unreadable(why) })
    }

    fn archive(
        &mut self,
        file: impl Read + Seek,
        path: &Path,
        depth: usize,
    ) -> Result<(), Exceeded> {
        match ZipArchive::new(file) {
            Ok(archive) if archive.is_empty() => self.add(path, Content::EmptyFolder),
            Ok(mut archive) => (0..archive.len())
                .try_for_each(|index| self.in_archive(&mut archive, index, path, depth)),
            Err(error) => self.add_damaged(path, error),
        }
    }

    fn in_archive(
        &mut self,
        archive: &mut ZipArchive<impl Read + Seek>,
        index: usize,
        parent: &Path,
        depth: usize,
    ) -> Result<(), Exceeded> {
        let name = name_at(archive, index);
        let path = match safe_path(&name) {
            // Whether it is empty does not matter, since it only stands for its owner.
            Ok(path) if name.ends_with('/') => {
                return self.add(&parent.join(path), Content::EmptyFolder);
            }
            Err(_) if name.ends_with('/') => return self.spend(1, 0),
            Ok(path) => parent.join(path),
            Err(last) => {
                return self.add_damaged(
                    &parent.join(last),
                    "its path leaves the archive, or is too long",
                );
            }
        };
        match archive.by_index(index) {
            _ if is_hidden(&path) => self.add_hidden(&path),
            Ok(file) if file.is_symlink() => self.add_link(&path),
            // Erasing the reader's type ends the chain of instances that nested archives would need.
            Ok(mut file) => self.file(&mut file as &mut dyn Read, &path, depth),
            Err(error) => self.add_damaged(&path, error),
        }
    }
}
