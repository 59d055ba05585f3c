//! Builds a program from the files on the command line.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use rayon::prelude::*;

use super::compiler::Compiler;
use super::library::{Library, LibraryBuilder};
use super::log::{Event, Log};
use super::request::RunRequest;
use super::toolkit::{Toolkit, functions_needed_by};
use crate::sim::Finding;
use crate::tool::files::read_source;
use crate::tool::nvcc::{OwnFiles, includable, write_with_headers};
use crate::{Error, Result};

/// How nvcc and ptxas say that device code uses something that is in another file.
const NEEDS_DEVICE_LINK: [&str; 3] = [
    "Unresolved extern function",
    "requires separate compilation",
    "is treated as a static definition",
];

pub struct Build {
    /// The program's path, and its name for itself.
    pub names: [OsString; 2],
    pub library: Library,
}

impl Build {
    /// The inner error is caused by the program itself.
    pub fn new(
        request: &RunRequest,
        folder: &Path,
        log: &mut Log<'_>,
    ) -> Result<Result<Self, Finding>> {
        let (mut uses_openmp, mut units) = (false, Vec::new());
        for (number, file) in request.files.iter().enumerate() {
            let extension = extension_of(file)?;
            uses_openmp |= read_source(file)?.contains("omp.h");
            let text = request.preprocessor.wrapper_for(&includable(file)?);
            units.push((format!("unit{number}.{extension}"), text));
        }
        let toolkit = &Toolkit::find(request.card.sm, folder)?;
        let mut compiler =
            Compiler { request, folder, toolkit, uses_openmp, links_device_code: false };
        let builder = LibraryBuilder { request, toolkit, folder };
        write_with_headers(folder, &[])?;
        builder.write_headers()?;
        let compile_all = |compiler: &Compiler<'_>| -> Result<Vec<_>> {
            units.par_iter().map(|(name, text)| compiler.compile(name, text)).collect()
        };
        let (compiled, core) = rayon::join(|| compile_all(&compiler), || builder.compile_core());
        let mut compiled = compiled?;
        compiler.links_device_code = compiled.iter().any(|(Ok(messages) | Err(messages))| {
            NEEDS_DEVICE_LINK.iter().any(|text| messages.contains(text))
        });
        if compiler.links_device_code {
            compiled = compile_all(&compiler)?;
        }
        for ((messages, (unit, _)), file) in compiled.into_iter().zip(&units).zip(&request.files) {
            match messages.map(|warnings| for_the_user(&warnings, unit)) {
                Ok(warnings) if warnings.is_empty() => {}
                Ok(warnings) => (log.observe)(Event::CompilerWarnings(&warnings)),
                Err(messages) => {
                    return compiler.explain(&for_the_user(&messages, unit), file).map(Err);
                }
            }
        }

        let objects: Vec<_> = units.iter().map(|(name, _)| format!("{name}.o")).collect();
        let functions =
            functions_needed_by(&Vec::from_iter(objects.iter().map(|name| folder.join(name))))?;
        core.and_then(|()| builder.link(&builder.compile_for(&functions)?))?;
        if let Err(finding) = compiler.link(&objects, &functions)? {
            return Ok(Err(finding));
        }

        let mut library = builder.finish(OwnFiles::new(
            &request.files,
            &request.preprocessor,
            &toolkit.nvcc,
            folder,
        ))?;
        let stem = request.files[0].file_stem().unwrap_or_default();
        // The report calls it by the name of its file.
        let program = folder.join("bin").join(stem).into_os_string();
        let moved = fs::create_dir(folder.join("bin"))
            .and_then(|()| fs::rename(folder.join("program"), &program));
        moved.map_err(Error::system)?;
        library.environment.push(("GEMMLAB_PROGRAM", program.clone()));
        let name = Path::new(".").join(stem);
        Ok(Ok(Self { names: [program, name.into()], library }))
    }
}

fn extension_of(file: &Path) -> Result<&'static str> {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("cu") => Ok("cu"),
        Some("cpp" | "cc" | "cxx") => Ok("cpp"),
        Some("c") => Ok("c"),
        _ => Err(Error::usage(format!("{} is not a .cu, .cpp or .c file", file.display()))
            .with_help("headers need not be named, and the program's own arguments go after `--`")),
    }
}

/// Leaves out the lines about `unit`, the wrapper of the user's file.
fn for_the_user(messages: &str, unit: &str) -> String {
    let noise = [format!("from {unit}:"), format!("of \"{unit}\"")];
    let is_noise =
        |line: &str| line.starts_with("ptxas info") || noise.iter().any(|text| line.contains(text));
    messages.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n").trim().to_owned()
}
