//! `-I` and `-D`. nvcc passes its arguments through a shell, so neither is ever one of them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use crate::kernel::nvcc::Nvcc;
use crate::{Error, Result};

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

    /// For a copy of `file`, which must find the headers that the file itself would.
    pub(super) fn searching_beside(&self, file: &Path) -> Self {
        let beside = file.parent().filter(|folder| std::env::join_paths([folder]).is_ok());
        let folders = beside.map(Path::to_owned).into_iter().chain(self.folders.iter().cloned());
        Self { folders: folders.collect(), ..self.clone() }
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

/// `text` with a blank line for each `#line 12` or `# 12`, if it has any.
pub(super) fn without_line_directives(text: &str) -> Option<String> {
    let is_directive = |line: &str| {
        let directive = line.trim_start().strip_prefix('#').map_or("", str::trim_start);
        let is_line = directive
            .split_whitespace()
            .next()
            .is_some_and(|word| word == "line" || word.bytes().all(|byte| byte.is_ascii_digit()));
        // Half of a comment must stay.
        is_line && line.matches("/*").count() == line.matches("*/").count()
    };
    let kept = |line| if is_directive(line) { "\n" } else { line };
    text.lines().any(is_directive).then(|| text.split_inclusive('\n').map(kept).collect())
}

/// The absolute path, if an `#include` can name it.
pub fn includable(source: &Path) -> Result<String> {
    let path = std::path::absolute(source).map_err(Error::system)?;
    path.to_str().filter(|path| !path.contains(['"', '\n', '\\'])).map(str::to_owned).ok_or_else(
        || {
            Error::usage(
                "C++ cannot include a path with a double quote, a backslash or a line break in it",
            )
            .with_help("rename the file or its folder")
        },
    )
}

/// Tells the user's files from those of the toolkit, the system and gemmlab.
#[derive(Clone)]
pub struct OwnFiles {
    /// Those of the sources, and the `-I` folders.
    folders: Vec<PathBuf>,
    /// Either of these may be inside one of `folders`.
    toolkit: PathBuf,
    build_folder: PathBuf,
    /// What was in the build folder and its subfolders, which may since have been removed.
    built: Vec<PathBuf>,
}

impl OwnFiles {
    /// How the names start of the files that the compilers make up or delete.
    const GENERATED: [&str; 3] = ["tmpxft_", "nvcc_internal", "<"];
    const SYSTEM: [&str; 3] = ["/usr/include/", "/usr/lib/", "/usr/local/cuda"];

    pub fn new(
        sources: &[impl AsRef<Path>],
        preprocessor: &Preprocessor,
        nvcc: &Nvcc,
        build_folder: &Path,
    ) -> Self {
        let resolved = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let beside_sources = sources
            .iter()
            .filter_map(|file| Some(std::path::absolute(file).ok()?.parent()?.to_owned()));
        let folders = beside_sources.chain(preprocessor.folders.iter().cloned());
        let build_folder = resolved(build_folder);
        let entries = |folder: &Path| {
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        };
        Self {
            built: entries(&build_folder).flat_map(|path| entries(&path).chain([path])).collect(),
            folders: folders.map(|folder| resolved(&folder)).collect(),
            toolkit: resolved(nvcc.toolkit()),
            build_folder,
        }
    }

    /// For a build whose files may be anywhere.
    pub fn anywhere(nvcc: &Nvcc, build_folder: &Path) -> Self {
        Self::new(&["/any.cu"], &Preprocessor::default(), nvcc, build_folder)
    }

    /// A `#line` directive can give the user's code any name, so a file is theirs unless it is known
    /// not to be.
    pub fn contains(&self, file: &str) -> bool {
        let name = file.rsplit('/').next().unwrap_or(file);
        let path = self.build_folder.join(file);
        if Self::GENERATED.iter().any(|start| name.starts_with(start)) || self.built.contains(&path)
        {
            return false;
        }
        let Ok(path) = path.canonicalize() else { return !file.starts_with("/usr/") };
        let excluded = [&self.toolkit, &self.build_folder];
        let excluded = || excluded.into_iter().filter(|folder| path.starts_with(folder));
        let is_inside = |folder: &PathBuf| {
            path.starts_with(folder) && excluded().all(|outer| folder.starts_with(outer))
        };
        if self.folders.iter().any(is_inside) {
            return !file.contains("/include/c++/")
                && !Self::SYSTEM.iter().any(|own| file.starts_with(own));
        }
        // Wherever a system keeps its headers, it calls the folder `include`.
        let is_installed = path.iter().any(|part| part == "include" || part == "include-fixed");
        let is_reached_from_own = file.contains("/../")
            && self.folders.iter().any(|folder| Path::new(file).starts_with(folder));
        excluded().next().is_none() && (!is_installed || is_reached_from_own)
    }
}

#[test]
fn only_what_is_installed_or_generated_is_not_the_users() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().canonicalize().unwrap().join(name);
    let nvcc = Nvcc { path: at("src/cuda/bin/nvcc"), release: (12, 2), host_compiler: None };
    let existing = [
        ("src/main.cu", true),
        ("src/include/tile.cuh", true),
        ("src/../include/tile.cuh", true),
        ("templates/kernel.cu.in", true),
        ("src/cuda/include/cub/block.cuh", false),
        ("usr/include/stdio.h", false),
        ("build/runtime/runtime.cpp", false),
    ];
    for (name, _) in existing {
        std::fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        std::fs::write(at(name), "").unwrap();
    }
    let own = OwnFiles::new(&[at("src/main.cu")], &Preprocessor::default(), &nvcc, &at("build"));
    std::fs::remove_dir_all(at("build")).unwrap();
    let missing = [
        ("build/kernels.cu", true),
        ("elsewhere/include/kernels.cuh", true),
        ("build/tmpxft_0001_unit0.cudafe1.stub.c", false),
    ];
    for (name, expected) in existing.into_iter().chain(missing) {
        assert_eq!(own.contains(at(name).to_str().unwrap()), expected, "{name}");
    }
    assert!(own.contains("kernels.cu") && !own.contains("./runtime/runtime.cpp"));
}
