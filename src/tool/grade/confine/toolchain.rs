//! What nvcc and its host compiler need to read.

use std::env;
use std::path::{Path, PathBuf};

use crate::kernel::nvcc::{Nvcc, on_path, output_of};

/// The folders of an installation. Its prefix may be a home folder, so the rest of it stays closed.
const INSTALLED: [&str; 8] =
    ["bin", "include", "lib", "lib32", "lib64", "libexec", "nvvm", "targets"];
const SYSTEM: [&str; 8] = [
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/nvcc.profile",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/nix/store",
    "/gnu/store",
];
/// Environment modules add to these.
const SEARCH_PATHS: [&str; 5] =
    ["LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

pub fn paths() -> Vec<PathBuf> {
    let nvcc = Nvcc::find().ok().flatten();
    let host_compiler = nvcc.as_ref().and_then(|nvcc| nvcc.host_compiler.clone());
    let tools = ["gcc", "g++", "as", "ld"].into_iter().filter_map(|name| on_path(name.as_ref()));
    let programs: Vec<_> = tools
        .chain(host_compiler)
        .chain(
            nvcc.iter().flat_map(|nvcc| [Some(nvcc.path.clone()), behind_wrapper(nvcc)]).flatten(),
        )
        .flat_map(|path| [path.canonicalize().ok(), Some(path)])
        .flatten()
        .collect();

    let prefixes = programs.iter().filter_map(|program| program.ancestors().nth(2));
    let prefixes = prefixes.chain(["/", "/usr", "/usr/local"].map(Path::new));
    // conda keeps its C library in a folder that is named after the target.
    let conda = format!("{}-conda-linux-gnu", env::consts::ARCH);
    let installed = prefixes.flat_map(|prefix| {
        INSTALLED.iter().copied().chain([&conda[..]]).map(|name| prefix.join(name))
    });
    let searched = SEARCH_PATHS.iter().filter_map(env::var_os);
    let searched = searched.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    (installed.chain(searched).chain(SYSTEM.map(PathBuf::from)))
        .chain(programs.iter().cloned())
        .chain(env::current_exe())
        .collect()
}

/// The `nvcc` on the path is often a script that starts the real one.
fn behind_wrapper(nvcc: &Nvcc) -> Option<PathBuf> {
    let steps = output_of(nvcc.bare_command().args(["--dryrun", "--ptx", "any.cu"]))
        .unwrap_or_else(|printed| printed);
    steps
        .lines()
        .find_map(|line| line.strip_prefix("#$ _HERE_="))
        .map(|bin| Path::new(bin).join("nvcc"))
}
