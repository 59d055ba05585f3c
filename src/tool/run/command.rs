//! The environment in which a user's own build finds the toolkit, and is adapted by `tools`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::library::{Library, LibraryBuilder, with_first};
use super::request::RunRequest;
use super::toolkit::{LIBRARIES, Toolkit};
use super::tools::Adapter;
use crate::kernel::nvcc::on_path;
use crate::tool::nvcc::{FALLBACK_HEADERS, OwnFiles, newest_sm, run_in, write_files};
use crate::{Error, Result};

/// Builds the library for any function of the toolkit, since nothing is known of the programs.
pub fn prepare(request: &RunRequest, folder: &Path) -> Result<Library> {
    let toolkit = Toolkit::find(request.card.sm, folder)?;
    let (builder, nvcc) = (LibraryBuilder { request, toolkit: &toolkit, folder }, &toolkit.nvcc);
    builder.write_headers()?;
    let ((core, host_compiler), units) = rayon::join(
        || (builder.compile_core(), host_compiler(&toolkit, folder)),
        || builder.compile_for(&toolkit.functions()),
    );
    core.and(units).and_then(|units| builder.link(&units))?;

    let adapter = Adapter {
        native_sm: request.card.sm.min(newest_sm(nvcc)),
        known_sms: [if nvcc.release.0 >= 13 { 75 } else { 50 }, newest_sm(nvcc)],
        host_compiler: host_compiler?,
        linker_flags: linker_flags(&toolkit, folder, request.on_gpu)?,
    };
    adapter.save(folder)?;
    write_files(&folder.join("include"), &FALLBACK_HEADERS)?;
    let mut library = builder.finish(OwnFiles::anywhere(nvcc, folder))?;
    library.environment.extend(variables(&toolkit, folder, &adapter)?);
    Ok(library)
}

/// The system's compiler is best, since a build links with that. `None` unless nvcc rejects it.
fn host_compiler(toolkit: &Toolkit, folder: &Path) -> Result<Option<PathBuf>> {
    let Some(companion) = &toolkit.nvcc.host_compiler else { return Ok(None) };
    write_files(folder, &[("runtime/empty.cu", "")])?;
    let mut command = Command::new(&toolkit.nvcc.path);
    let ran =
        run_in(folder, command.args(["--ptx", "runtime/empty.cu", "-o", "runtime/empty.ptx"]))?;
    Ok(ran.is_err().then(|| companion.clone()))
}

/// What makes `-lcudart` and the like work in any link, and the program find them without gemmlab.
pub fn linker_flags(toolkit: &Toolkit, folder: &Path, on_gpu: bool) -> Result<Vec<String>> {
    let links = folder.join("link");
    fs::create_dir(&links).map_err(Error::system)?;
    for library in BTreeSet::from(LIBRARIES.map(|(_, library)| library)) {
        let link = links.join(format!("lib{library}.so"));
        let made = match toolkit.libraries.get(library) {
            Some(real) => symlink(real, link),
            // The driver's stub is packaged apart from nvcc.
            None if library == "cuda" && !on_gpu => symlink(folder.join(Library::FILE), link),
            None if library == "cuda" => Ok(()),
            // A Makefile often names libraries that it does not use. This is an empty linker script.
            None => fs::write(link, "/* */\n"),
        };
        made.map_err(Error::system)?;
    }
    let mut flags = Vec::new();
    if let Some(real) = toolkit.libraries.get("cudart").and_then(|path| path.parent()) {
        flags.extend([format!("-L{}", real.display()), format!("-rpath={}", real.display())]);
    }
    flags.push(format!("-L{}", links.display()));
    // LD_LIBRARY_PATH then comes first.
    flags.push("--enable-new-dtags".to_owned());
    Ok(flags)
}

fn variables(
    toolkit: &Toolkit,
    folder: &Path,
    adapter: &Adapter,
) -> Result<Vec<(&'static str, OsString)>> {
    let (nvcc, includes) = (&toolkit.nvcc, &toolkit.include_folders);
    // conda keeps the headers and libraries in a folder of their own, where FindCUDA does not look.
    let targets = includes.iter().filter_map(|include| Some(include.parent()?.to_owned()));
    let mut variables = vec![
        with_first("CPATH", includes.clone())?,
        with_first("CMAKE_PREFIX_PATH", targets)?,
        // As system folders, these stay out of the dependencies that make keeps.
        with_first("C_INCLUDE_PATH", [folder.join("include")])?,
        with_first("CPLUS_INCLUDE_PATH", [folder.join("include")])?,
    ];
    if on_path("nvcc".as_ref()).as_ref() != Some(&nvcc.path) {
        variables.push(with_first("PATH", nvcc.path.parent().map(Path::to_owned))?);
    }
    let mut defaults =
        vec![("CUDA_HOME", nvcc.toolkit()), ("CUDA_PATH", nvcc.toolkit()), ("CUDACXX", &nvcc.path)];
    if on_path("g++".as_ref()).is_none() {
        defaults.extend(adapter.host_compiler.as_deref().map(|compiler| ("CXX", compiler)));
    }
    defaults.retain(|(name, _)| env::var_os(name).is_none_or(|own| own.is_empty()));
    variables.extend(defaults.into_iter().map(|(name, path)| (name, path.into())));
    Ok(variables)
}
