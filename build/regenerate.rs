//! Makes the generated files that are committed: the PTX snapshot and the cuBLAS bindings.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::artifact::Artifact;
use crate::machine_code::{MachineCode, SNAPSHOT_MARK};
use crate::nvcc::{Nvcc, output_of};
use crate::source::Build;

/// Old enough for driver 535 and the V100.
const SNAPSHOT_RELEASE: (u32, u32) = (12, 2);

/// Writes them under `$GEMMLAB_EXPORT`, if that is set.
pub fn export(builds: &[Build], nvcc: Option<&Nvcc>, out: &Path) -> Result<()> {
    println!("cargo::rerun-if-env-changed=GEMMLAB_EXPORT");
    let Some(folder) = env::var_os("GEMMLAB_EXPORT").map(PathBuf::from) else { return Ok(()) };
    let nvcc = nvcc
        .filter(|nvcc| nvcc.release == SNAPSHOT_RELEASE)
        .ok_or("the generated files must come from nvcc 12.2: set NVCC")?;

    let snapshot = folder.join("ptx");
    fs::create_dir_all(&snapshot)?;
    // So that scripts/regenerate.sh disassembles with the same toolkit.
    fs::write(folder.join("nvcc-path"), nvcc.path.as_os_str().as_encoded_bytes())?;
    builds.par_iter().with_max_len(1).try_for_each(|build| -> Result<()> {
        for arch in &build.architectures {
            let artifact = Artifact::compile(nvcc, out, build, arch)?;
            let mut text = fs::read_to_string(&artifact.path)?;
            if !build.file.starts_with("linalg/") {
                text += &machine_code(nvcc, &artifact, &build.entry, arch)?;
            }
            fs::write(snapshot.join(artifact.path.file_name().unwrap_or_default()), text)?;
        }
        Ok(())
    })?;

    let toolkit = nvcc.path.ancestors().nth(2).ok_or("nvcc is not in a toolkit's bin folder")?;
    bindgen::builder()
        .header_contents("cublas.h", "#include <cublas_v2.h>")
        .clang_arg(format!("-I{}/targets/{}-linux/include", toolkit.display(), env::consts::ARCH))
        .allowlist_function(
            "cublas(Create_v2|Destroy_v2|SetStream_v2|GetVersion_v2|GemmEx|GemmStridedBatchedEx)",
        )
        .dynamic_library_name("Library")
        .dynamic_link_require_all(true)
        .prepend_enum_name(false)
        .wrap_unsafe_ops(true)
        .generate_comments(false)
        .generate()?
        .write_to_file(folder.join("cublas_bindings.rs"))?;
    Ok(())
}

/// Comments for the end of the PTX, so that its time can be predicted where there is no toolkit.
fn machine_code(nvcc: &Nvcc, artifact: &Artifact, kernel: &str, arch: &str) -> Result<String> {
    let inputs =
        fs::read_to_string(&artifact.path)? + include_str!("../src/tool/nvcc/machine_code.rs");
    let hash: String =
        Sha256::digest(inputs)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let cached = artifact.path.with_extension(hash);
    if let Ok(text) = fs::read_to_string(&cached) {
        return Ok(text);
    }

    let (scratch, mut text) = (tempfile::tempdir()?, String::new());
    // sm_89's code is all but the same as sm_86's.
    for &(sm, _) in artifact.registers.iter().filter(|&&(sm, _)| sm != 89) {
        let target = if arch.ends_with('a') { arch } else { &format!("sm_{sm}") };
        let mut listing = String::new();
        for mut command in MachineCode::commands(&nvcc.path, &artifact.path, kernel, target) {
            listing = output_of(command.current_dir(&scratch))?;
        }
        let code = MachineCode::of_listing(&listing, kernel)
            .ok_or("nvdisasm's listing is not understood")?;
        text += &format!("{SNAPSHOT_MARK}{sm}:{code}\n");
    }
    fs::write(cached, &text)?;
    Ok(text)
}
