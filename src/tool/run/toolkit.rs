//! Where a CUDA toolkit keeps its headers and libraries, and the functions that those define.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol, ReadCache};

use crate::kernel::nvcc::{Nvcc, output_of};
use crate::tool::nvcc::find_nvcc;
use crate::{Error, Result};

/// How the functions of each of CUDA's libraries start, and the library. The first match counts.
pub const LIBRARIES: [(&str, &str); 12] = [
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("curand", "curand"),
    ("cufft", "cufft"),
    ("cusparse", "cusparse"),
    ("cusolver", "cusolver"),
    ("cudnn", "cudnn"),
    ("nvrtc", "nvrtc"),
    ("nvtx", "nvToolsExt"),
    ("__cuda", "cudart"),
    ("cuda", "cudart"),
    ("cu", "cuda"),
];

/// Functions of CUDA's libraries, each after its library.
pub type Functions = BTreeSet<(&'static str, String)>;

pub struct Toolkit {
    pub nvcc: Nvcc,
    pub include_folders: Vec<PathBuf>,
    /// Those that it has. Each file is named as a program asks for it, but for the driver's stub.
    pub libraries: BTreeMap<&'static str, PathBuf>,
}

impl Toolkit {
    pub fn find(sm: u32, folder: &Path) -> Result<Self> {
        let nvcc = find_nvcc(sm)?;
        let steps =
            output_of(nvcc.bare_command().args(["--dryrun", "any.cu"]).env("TMPDIR", folder))
                .map_err(Error::system)?;
        let folders = |variable: &str, flag: &str| -> Vec<PathBuf> {
            let words =
                steps.lines().rev().find_map(|line| shlex::split(line.strip_prefix(variable)?));
            let words = words.unwrap_or_default();
            words
                .iter()
                .filter_map(|word| Path::new(word.strip_prefix(flag)?).canonicalize().ok())
                .collect()
        };
        let mut searched = folders("#$ LIBRARIES=", "-L");
        searched.extend(["lib64", "lib"].map(|name| nvcc.toolkit().join(name)));
        let files: Vec<_> = searched
            .iter()
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
            .collect();
        let file_of = |library: &str| {
            let stem = format!("lib{library}.so");
            let is_wanted = |name: &str| match name.strip_prefix(&stem) {
                Some(rest) if library == "cuda" => rest.is_empty(),
                Some(rest) => {
                    rest.strip_prefix('.').is_some_and(|major| major.parse::<u32>().is_ok())
                }
                None => false,
            };
            files
                .iter()
                .find(|file| file.file_name().to_str().is_some_and(is_wanted))
                .map(|file| file.path())
        };
        let libraries =
            LIBRARIES.iter().filter_map(|&(_, name)| Some((name, file_of(name)?))).collect();
        Ok(Self { include_folders: folders("#$ INCLUDES=", "-I"), libraries, nvcc })
    }

    /// All that its libraries define.
    pub fn functions(&self) -> Functions {
        let defined_in = |path| {
            let cache = ReadCache::new(File::open(path).ok()?);
            let file = object::File::parse(&cache).ok()?;
            let symbols = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
            Some(Functions::from_iter(
                symbols.filter_map(|symbol| function_named(symbol.name().ok()?)),
            ))
        };
        self.libraries.values().filter_map(defined_in).flatten().collect()
    }
}

/// Those that the object files call, and do not define.
pub fn functions_needed_by(objects: &[PathBuf]) -> Result<Functions> {
    let (mut needed, mut defined) = (Functions::new(), Functions::new());
    for path in objects {
        let bytes = std::fs::read(path).map_err(Error::system)?;
        for symbol in object::File::parse(&bytes[..]).map_err(Error::system)?.symbols() {
            let functions = if symbol.is_undefined() { &mut needed } else { &mut defined };
            functions.extend(symbol.name().ok().and_then(function_named));
        }
    }
    // The device link defines these.
    needed.retain(|(_, name)| !name.starts_with("__cudaRegisterLinkedBinary"));
    Ok(&needed - &defined)
}

fn function_named(name: &str) -> Option<(&'static str, String)> {
    let is_c = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let has_prefix = |prefix| {
        name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
    };
    let found = LIBRARIES.into_iter().find(|&(prefix, _)| is_c && has_prefix(prefix));
    found.map(|(_, library)| (library, name.to_owned()))
}
