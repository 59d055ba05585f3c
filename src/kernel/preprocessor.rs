//! `-I` and `-D`. nvcc passes its arguments through a shell, so neither is ever one of them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use super::nvcc::Nvcc;
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Preprocessor {
    folders: Vec<PathBuf>,
    macros: Vec<Macro>,
}

/// `NAME` or `NAME=VALUE`, as its `#define`.
#[derive(Debug, Clone, PartialEq)]
pub struct Macro(String);

impl FromStr for Macro {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (head, value) = text.split_once('=').unwrap_or((text, "1"));
        let name = head.split('(').next().unwrap_or(head);
        let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_identifier || text.contains(['\n', '\r']) || text.ends_with('\\') {
            return Err("expected NAME or NAME=VALUE on one line, as in N=256");
        }
        Ok(Self(format!("#define {head} {value}\n")))
    }
}

/// An `-I` folder.
#[derive(Debug, Clone, PartialEq)]
pub struct IncludeFolder(PathBuf);

impl FromStr for IncludeFolder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = std::path::absolute(text)
            .ok()
            .filter(|path| path.is_dir())
            .ok_or("there is no such folder")?;
        std::env::join_paths([&path])
            .map_err(|_| "the compiler cannot search a folder with a colon in its path")?;
        Ok(Self(path))
    }
}

impl Preprocessor {
    pub fn new(folders: &[IncludeFolder], macros: &[Macro]) -> Self {
        Self {
            folders: folders.iter().map(|folder| folder.0.clone()).collect(),
            macros: macros.to_vec(),
        }
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// A file that defines the macros and includes `path`, which [`includable`] has accepted.
    pub fn wrapper_for(&self, path: &str) -> String {
        let macros: String = self.macros.iter().map(|definition| &definition.0[..]).collect();
        format!("{macros}#include \"{path}\"\n")
    }

    /// The command's own folder, which has gemmlab's headers, is searched after the user's.
    pub fn apply_to(&self, command: &mut Command) {
        let inherited = std::env::var_os("CPATH").unwrap_or_default();
        let all = self
            .folders
            .iter()
            .cloned()
            .chain([".".into()])
            .chain(std::env::split_paths(&inherited));
        command.env("CPATH", std::env::join_paths(all).expect("no folder has a colon"));
    }
}

/// The absolute path, if an `#include` can name it.
pub fn includable(source: &Path) -> Result<String> {
    let path = std::path::absolute(source).map_err(Error::system)?;
    path.to_str().filter(|path| !path.contains(['"', '\n', '\\'])).map(str::to_owned).ok_or_else(
        || {
            Error::new(
                ErrorKind::Usage,
                "C++ cannot include a path with a double quote, a backslash or a line break in it",
            )
            .with_help("rename the file or its folder")
        },
    )
}

/// Tells the user's files from those of the toolkit and the system.
#[derive(Clone)]
pub struct OwnFiles {
    /// Those of the sources, and the `-I` folders.
    folders: Vec<PathBuf>,
    /// The toolkit and the build folder, either of which may be inside one of `folders`.
    excluded: [PathBuf; 2],
}

impl OwnFiles {
    pub fn new(
        sources: &[impl AsRef<Path>],
        preprocessor: &Preprocessor,
        nvcc: &Nvcc,
        build_folder: &Path,
    ) -> Self {
        let beside_sources = sources
            .iter()
            .filter_map(|file| Some(std::path::absolute(file).ok()?.parent()?.to_owned()));
        Self {
            folders: beside_sources.chain(preprocessor.folders.iter().cloned()).collect(),
            excluded: [nvcc.toolkit().to_owned(), build_folder.to_owned()],
        }
    }

    pub fn contains(&self, file: &str) -> bool {
        let path = Path::new(file);
        let is_inside = |folder: &PathBuf| {
            let excludes = |other: &PathBuf| path.starts_with(other) && !folder.starts_with(other);
            path.starts_with(folder) && !self.excluded.iter().any(excludes)
        };
        self.folders.iter().any(is_inside) && !file.contains("/include/c++/")
    }
}
