//! Finds each student's files in a folder of submissions. Links are never followed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Course;
use crate::{Error, ErrorKind, Result};

const MAX_STUDENTS: usize = 10_000;
/// Unpacked archives wrap the work in a few folders.
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 2 << 20;
const HEADERS: [&str; 4] = ["cuh", "h", "hpp", "inl"];

pub struct Submission {
    /// The folder's name or, for a lone file, its stem.
    pub name: OsString,
    pub path: PathBuf,
}

/// A `.cu` file, and the headers beside and below it, by their paths from its folder.
#[derive(Serialize)]
pub struct Files {
    pub source: Vec<u8>,
    pub headers: BTreeMap<String, Vec<u8>>,
}

/// The sorted entries of `folder`, without the files that editors and archivers leave behind.
fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)?.take(MAX_ENTRIES + 1) {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.file_name() != "__MACOSX"
        {
            found.push((entry.path(), entry.file_type()?));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// What is in `folder` and below it that is not a folder, level by level.
fn levels(folder: &Path) -> io::Result<Vec<Vec<(PathBuf, FileType)>>> {
    let (mut levels, mut folders, mut seen) = (Vec::new(), vec![folder.to_owned()], 0);
    while !folders.is_empty() && levels.len() < MAX_DEPTH {
        let mut level = Vec::new();
        for folder in std::mem::take(&mut folders) {
            level.extend(entries(&folder)?);
            if seen + level.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
            }
        }
        seen += level.len();
        folders.extend(level.extract_if(.., |(_, kind)| kind.is_dir()).map(|(path, _)| path));
        levels.push(level);
    }
    Ok(levels)
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.to_string_lossy().to_lowercase() == name.to_lowercase())
}

impl Submission {
    /// A folder for each student; or one student's own folder; or, for a course of one exercise, a
    /// file for each. `except` is where the grades go.
    pub fn all_in(folder: &Path, course: &Course, except: &Path) -> Result<Vec<Self>> {
        let refuse = |why: String| {
            Error::new(ErrorKind::Usage, format!("cannot grade {}: {why}", folder.display()))
        };
        let folder = folder.canonicalize().map_err(|error| refuse(error.to_string()))?;
        let found = entries(&folder).map_err(|error| refuse(error.to_string()))?;
        let is_exercise = |path: &Path| {
            course.exercises.iter().any(|exercise| is_named(path, &exercise.file_name()))
        };
        if found.iter().any(|(path, _)| is_exercise(path)) {
            return Ok(vec![Self {
                name: folder.file_name().unwrap_or("submission".as_ref()).to_owned(),
                path: folder,
            }]);
        }

        let mut all = Vec::new();
        for (path, kind) in found.into_iter().filter(|(path, _)| path != except) {
            let lone_file = course.exercises.len() == 1
                && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"));
            let is_archive = path.extension().is_some_and(|extension| {
                ["zip", "tar", "gz", "tgz", "7z", "rar"]
                    .iter()
                    .any(|known| extension.eq_ignore_ascii_case(known))
            });
            // An archive or a link also gets a row, so that no student is silently left out.
            let name =
                if lone_file && kind.is_file() { path.file_stem() } else { path.file_name() };
            if !kind.is_file() || lone_file || is_archive {
                let name = name
                    .filter(|name| !path.with_file_name(name).is_dir())
                    .or(path.file_name())
                    .unwrap_or_default()
                    .to_owned();
                all.push(Self { name, path });
            }
        }
        match all.len() {
            0 => Err(refuse("it holds no submissions".into())
                .with_help("give each student a folder, with a .cu file for each exercise")),
            count if count >= MAX_STUDENTS => {
                Err(refuse(format!("the limit is {MAX_STUDENTS} students")))
            }
            _ => Ok(all),
        }
    }

    /// `None` if the student has no such file. The error says why theirs cannot be read.
    pub fn files_for(&self, file_name: &str) -> io::Result<Option<Files>> {
        let kind = self.path.symlink_metadata()?.file_type();
        if kind.is_file()
            && self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
        {
            return Ok(Some(Files { source: read(&self.path, &mut 0)?, headers: BTreeMap::new() }));
        } else if !kind.is_dir() {
            return Err(io::Error::other(
                "it is an archive or a link, and only folders are read: unpack it",
            ));
        }
        for level in levels(&self.path)? {
            let matching: Vec<_> =
                level.iter().filter(|(path, _)| is_named(path, file_name)).collect();
            match matching[..] {
                [] => {}
                [(path, kind)] if kind.is_file() => return Files::beside(path).map(Some),
                [_] => {
                    return Err(io::Error::other(format!(
                        "{file_name} is a link or a device, not a file"
                    )));
                }
                _ => {
                    return Err(io::Error::other(format!(
                        "it has {} files named {file_name}: keep one",
                        matching.len()
                    )));
                }
            }
        }
        Ok(None)
    }
}

impl Files {
    pub fn beside(file: &Path) -> io::Result<Self> {
        let folder =
            file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let (mut headers, mut bytes) = (BTreeMap::new(), 0);
        for (path, kind) in levels(folder)?.concat() {
            let is_header = path.extension().is_some_and(|extension| {
                HEADERS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            });
            if let Some(name) = path
                .strip_prefix(folder)
                .ok()
                .and_then(Path::to_str)
                .filter(|_| is_header && kind.is_file())
            {
                headers.insert(name.to_owned(), read(&path, &mut bytes)?);
            }
        }
        Ok(Self { source: read(file, &mut bytes)?, headers })
    }
}

fn read(path: &Path, bytes_so_far: &mut u64) -> io::Result<Vec<u8>> {
    *bytes_so_far += path.metadata()?.len();
    if *bytes_so_far > MAX_BYTES {
        return Err(io::Error::other(format!(
            "the file and its headers are larger than the limit of {} MB",
            MAX_BYTES >> 20
        )));
    }
    fs::read(path)
}
