//! Changes the arguments of the compilers and the linker in a user's own build, so that its programs have
//! PTX, line numbers and the shared runtime. They stay ordinary programs, which also run on a GPU.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::toolkit::LIBRARIES;
use crate::{Error, Result};

/// The subcommand that `runtime/preload.cpp` starts in place of each tool.
pub const TOOL_COMMAND: &str = "run-tool";
const SETTINGS: &str = "adapter.toml";
const ARCHITECTURE_OPTIONS: [&str; 6] =
    ["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"];
/// With these, nvcc makes nothing that is linked.
const OTHER_PHASES: [&str; 14] = [
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-fatbin",
    "--fatbin",
    "-E",
    "--preprocess",
    "-M",
    "-MM",
    "--generate-dependencies",
    "--generate-nonsystem-dependencies",
    "-V",
    "--version",
];
const MAX_FILE_DEPTH: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Adapter {
    pub native_sm: u32,
    /// The oldest and the newest that nvcc knows, which stand in for those beyond them.
    pub known_sms: [u32; 2],
    pub host_compiler: Option<PathBuf>,
    pub linker_flags: Vec<String>,
}

impl Adapter {
    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join(SETTINGS), toml::to_string(self).map_err(Error::system)?)
            .map_err(Error::system)
    }

    fn for_nvcc(&self, mut words: Vec<OsString>) -> Vec<OsString> {
        // Link-time optimisation leaves no PTX.
        words.retain(|word| word != "-dlto" && word != "--dlink-time-opt");
        let (mut is_value, mut virtuals) = (false, BTreeSet::new());
        for word in &mut words {
            let text = word.to_str().unwrap_or_default().to_owned();
            let is_option =
                ARCHITECTURE_OPTIONS.contains(&text.split('=').next().unwrap_or_default());
            if is_option || is_value {
                let adapted = self.with_known_architectures(&text);
                let names = adapted.split(|c| !is_in_name(c));
                // With `all`, only the newest architecture has PTX.
                let native = names
                    .clone()
                    .any(|name| name == "all")
                    .then(|| format!("compute_{}", self.native_sm));
                virtuals.extend(native);
                virtuals
                    .extend(names.filter(|name| name.starts_with("compute_")).map(str::to_owned));
                *word = adapted.into();
            }
            is_value = is_option && !text.contains('=');
        }

        let has = |options: &[&str]| {
            let mut names = words.iter().filter_map(|word| word.to_str()?.split('=').next());
            names.any(|name| options.contains(&name))
        };
        let mut added = Vec::<OsString>::new();
        if !has(&OTHER_PHASES) {
            added.extend(
                virtuals.iter().map(|own| format!("-gencode=arch={own},code={own}").into()),
            );
            added.push("-Xcompiler=-g,-gz=none".into());
            added.extend((!has(&["-G", "--device-debug"])).then(|| "-lineinfo".into()));
        }
        if let Some(compiler) =
            self.host_compiler.as_ref().filter(|_| !has(&["-ccbin", "--compiler-bindir"]))
        {
            added.extend(["-ccbin".into(), compiler.into()]);
        }
        [added, words].concat()
    }

    fn with_known_architectures(&self, text: &str) -> String {
        let adapt = |piece: &str| {
            let name = piece.trim_end_matches(|c| !is_in_name(c));
            let known = match name.split_once('_') {
                None if name == "native" => format!("sm_{}", self.native_sm),
                Some((kind @ ("sm" | "compute" | "lto"), number)) => {
                    let [oldest, newest] = self.known_sms;
                    let asked = number.trim_end_matches(char::is_alphabetic).parse::<u32>().ok();
                    let unknown = asked.filter(|sm| !(oldest..=newest).contains(sm));
                    let number = unknown
                        .map_or(number.to_owned(), |sm| sm.clamp(oldest, newest).to_string());
                    format!("{}_{number}", kind.replace("lto", "sm"))
                }
                _ => name.to_owned(),
            };
            known + &piece[name.len()..]
        };
        text.split_inclusive(|c| !is_in_name(c)).map(adapt).collect()
    }

    /// `None` if the link has none of CUDA's libraries, or cannot have shared ones.
    fn for_linker(&self, words: &[OsString]) -> Option<Vec<OsString>> {
        let shared = |word: &OsString| -> Option<OsString> {
            let (text, path) = (word.to_str()?, Path::new(word));
            let name = match text.strip_prefix("-l") {
                Some(name) => name.strip_prefix(":lib").unwrap_or(name),
                None => path.file_name()?.to_str()?.strip_prefix("lib")?,
            };
            let (name, is_shared) = (name.split('.').next()?, name.contains(".so"));
            let name = name.trim_end_matches("_static");
            LIBRARIES
                .iter()
                .any(|&(_, known)| known == name)
                .then(|| if is_shared { word.clone() } else { format!("-l{name}").into() })
        };
        let uses_cuda = words.iter().any(|word| shared(word).is_some());
        let words = words.iter().map(|word| shared(word).unwrap_or_else(|| word.clone()));
        let words: Vec<_> = words.chain(self.linker_flags.iter().map(Into::into)).collect();
        (uses_cuda && !words.iter().any(|word| word == "-static")).then_some(words)
    }
}

/// `None` unless it compiles a source file. The build's own `-g0` comes later, and so wins.
fn for_host_compiler(words: &[OsString]) -> Option<Vec<OsString>> {
    let is_source = |word| {
        Path::new(word)
            .extension()
            .is_some_and(|own| ["c", "cc", "cpp", "cxx"].iter().any(|known| own == *known))
    };
    words.iter().any(is_source).then(|| [&["-g".into()], words].concat())
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Puts the contents of each `@FILE` in its place.
fn expanded(words: &[OsString], depth: usize) -> Vec<OsString> {
    let contents = |word: &OsStr| {
        let text = fs::read_to_string(word.to_str()?.strip_prefix('@')?).ok()?;
        let words: Vec<_> = shlex::split(&text)?.into_iter().map(Into::into).collect();
        (depth < MAX_FILE_DEPTH).then(|| expanded(&words, depth + 1))
    };
    words.iter().flat_map(|word| contents(word).unwrap_or_else(|| vec![word.clone()])).collect()
}

/// Becomes the tool, and so returns only if that fails. `words` has its path, its name and its arguments.
pub fn become_tool(folder: &Path, words: &[OsString]) -> Error {
    let [path, name, arguments @ ..] = words else { return Error::usage("no tool is named") };
    // There is none if the program was built from files, and has run a compiler itself.
    let settings = fs::read_to_string(folder.join(SETTINGS)).ok();
    let adapter = settings.and_then(|text| toml::from_str::<Adapter>(&text).ok());
    let tool = name.to_str().and_then(|name| name.rsplit(['/', '-']).next());
    let adapted = adapter.and_then(|adapter| match tool? {
        "nvcc" => Some(adapter.for_nvcc(arguments.to_vec())),
        "g++" | "gcc" | "c++" | "cc" => for_host_compiler(arguments),
        linker if linker.starts_with("ld") => adapter.for_linker(&expanded(arguments, 0)),
        _ => None,
    });
    let mut command = Command::new(path);
    command.arg0(name).args(adapted.as_deref().unwrap_or(arguments));
    // A compiler leaves its temporary files behind when it is killed.
    command.env("TMPDIR", folder).env("GEMMLAB_ADAPTED", std::process::id().to_string());
    Error::system(command.exec()).during(format!("cannot run {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter() -> Adapter {
        Adapter {
            native_sm: 90,
            known_sms: [75, 90],
            host_compiler: None,
            linker_flags: vec!["-L/ours".into()],
        }
    }

    fn words(text: &str) -> Vec<OsString> {
        text.split(' ').map(Into::into).collect()
    }

    #[test]
    fn nvcc_keeps_ptx_and_lines() {
        let lines = "-Xcompiler=-g,-gz=none -lineinfo";
        for (given, expected) in [
            (
                "-O3 -arch native sm_35.cu -o native",
                format!("{lines} -O3 -arch sm_90 sm_35.cu -o native"),
            ),
            (
                "-G --gpu-architecture=sm_70",
                "-Xcompiler=-g,-gz=none -G --gpu-architecture=sm_75".to_owned(),
            ),
            (
                "-arch=all-major",
                format!("-gencode=arch=compute_90,code=compute_90 {lines} -arch=all-major"),
            ),
            ("-ptx -arch=sm_120a", "-ptx -arch=sm_90".to_owned()),
            ("-ptx -arch=compute_35", "-ptx -arch=compute_75".to_owned()),
            (
                "-dlto -gencode arch=compute_90a,code=[lto_90a]",
                format!(
                    "-gencode=arch=compute_90a,code=compute_90a {lines} -gencode arch=compute_90a,code=[sm_90a]"
                ),
            ),
        ] {
            assert_eq!(adapter().for_nvcc(words(given)), words(&expected));
        }
    }

    #[test]
    fn only_a_link_with_cuda_changes() {
        for (given, expected) in [
            ("a.o -lcudart_static -lcudadevrt", Some("a.o -lcudart -lcudadevrt -L/ours")),
            ("/x/libcublas_static.a /x/libcurand.so", Some("-lcublas /x/libcurand.so -L/ours")),
            ("a.o -lm libcudascan.a", None),
            ("-static -lcudart_static", None),
        ] {
            assert_eq!(adapter().for_linker(&words(given)), expected.map(words));
        }
    }
}
