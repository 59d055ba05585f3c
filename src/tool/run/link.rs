//! Links the program. The symbols that a first attempt leaves undefined say which libraries it needs.

use std::collections::BTreeSet;

use super::compiler::{CHANNEL, Compiler, PER_THREAD, STREAMS, unsupported_toolkit};
use crate::sim::{Finding, FindingKind};
use crate::tool::nvcc::run_in;
use crate::{Error, Result};

const CUBLAS: &str = include_str!("runtime/cublas.cpp");
const WATCHERS: &str = include_str!("runtime/gpu.cpp");
/// Parts of the names of the functions that return something other than a status.
const NO_STATUS: [&str; 4] = ["cudaGetError", "ChannelDesc", "GetStatus", "CudartVersion"];
/// How the functions of each of CUDA's libraries start, and the library. The first match counts.
const LIBRARIES: [(&str, &str); 12] = [
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("curand", "curand"),
    ("cufft", "cufft"),
    ("cusparse", "cusparse"),
    ("cusolver", "cusolver"),
    ("cudnn", "cudnn"),
    ("nvrtc", "nvrtc"),
    ("nvtx", "nvToolsExt"),
    ("__cuda", "cudart_static"),
    ("cuda", "cudart_static"),
    ("cu", "cuda"),
];

impl Compiler<'_> {
    /// The inner error is caused by the program itself.
    pub fn link(&self, mut inputs: Vec<String>) -> Result<Result<(), Finding>> {
        let Err(messages) = self.try_linking(&inputs)? else { return Ok(Ok(())) };
        let needed: Needed<'_> =
            undefined_in(&messages).filter_map(|name| Some((library_of(name)?, name))).collect();
        let units =
            if self.request.on_gpu { watchers(&needed, &mut inputs) } else { stand_ins(&needed) };
        for (name, text) in units {
            self.compile(name, &text)?.map_err(|messages| unsupported_toolkit(&messages))?;
            inputs.insert(0, format!("{name}.o"));
        }
        match self.try_linking(&inputs)? {
            Ok(_) => Ok(Ok(())),
            Err(messages) => explain(&messages).map(Err),
        }
    }

    fn try_linking(&self, inputs: &[String]) -> Result<Result<String, String>> {
        let mut command = self.command();
        // With fixed addresses, a backtrace can be looked up as it is.
        command.args(["--no-device-link", "-Xcompiler=-no-pie", "-o", "program"]).args(inputs);
        command.args(["--cudart=none", "-ldl", "-lpthread", "-lrt"]);
        run_in(self.folder, command.env("LC_ALL", "C"))
    }
}

/// The library of each function that the program needs, and the function.
type Needed<'a> = BTreeSet<(&'static str, &'a str)>;

/// The files to build for what the first part of gemmlab's runtime lacks.
fn stand_ins(needed: &Needed<'_>) -> Vec<(&'static str, String)> {
    // A call is refused only if it is made, since many programs have paths that they never take.
    let refusals = needed.iter().map(|(_, name)| {
        format!("extern \"C\" __attribute__((weak)) void {name}() {{ gemmlab::call(\"refuse\", \"{name}\"); }}\n")
    });
    let text = "#include \"channel.hpp\"\n".to_owned() + &refusals.collect::<String>();
    let mut units = vec![("runtime/refusals.cpp", text)];
    if needed.iter().any(|&(library, _)| library == "cublas") {
        units.push(("runtime/cublas.cpp", CUBLAS.to_owned()));
    }
    if needed.iter().any(|(_, name)| name.ends_with("_ptsz") || name.ends_with("_ptds")) {
        units.push(("runtime/per_thread.cpp", format!("{PER_THREAD}{STREAMS}")));
    }
    units
}

/// The file that watches the calls to the real libraries. Adds the flags that link them.
fn watchers(needed: &Needed<'_>, flags: &mut Vec<String>) -> Vec<(&'static str, String)> {
    let mut text = format!("{CHANNEL}{WATCHERS}");
    // The functions of cuBLAS's first interface, which has no handle, return nothing.
    let has_handle = needed.contains(&("cublas", "cublasCreate_v2"));
    for &(library, name) in needed {
        let is_launch = name.starts_with("__cudaLaunch") || name == "__cudaPushCallConfiguration";
        let name_of = match library {
            _ if NO_STATUS.iter().any(|part| name.contains(part)) => continue,
            "cudart_static" if name.starts_with("cuda") || is_launch => {
                "cudaGetErrorName, cudaError_t"
            }
            "cublas" if has_handle => "cublasGetStatusName, int",
            _ => continue,
        };
        text += &format!("WATCH({name}, {name_of})\n");
        flags.push(format!("-Xlinker=--wrap={name}"));
    }
    flags.extend(needed.iter().map(|(library, _)| format!("-l{library}")));
    flags.dedup();
    vec![("runtime/gpu.cpp", text)]
}

fn undefined_in(messages: &str) -> impl Iterator<Item = &str> {
    messages
        .lines()
        .filter_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''))
}

fn library_of(function: &str) -> Option<&'static str> {
    // A C++ function is listed with its parameters, and so is the user's own.
    let is_c = function.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let has_prefix = |prefix| {
        function.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
    };
    let found = LIBRARIES.into_iter().find(|&(prefix, _)| is_c && has_prefix(prefix));
    found.map(|(_, library)| library)
}

fn explain(messages: &str) -> Result<Finding> {
    let undefined: BTreeSet<_> = undefined_in(messages).collect();
    if undefined.contains("main") {
        return Err(Error::usage("the program has no main()").with_help(
            "name the file that has it too; for a kernel \
             alone, use `gemmlab check` or `gemmlab sim`",
        ));
    }
    let duplicates = messages
        .lines()
        .filter_map(|line| line[line.find("multiple definition of")?..].split(';').next());
    let duplicates = duplicates.filter(|problem| !problem.contains("__device_stub__"));
    let problems = undefined.iter().map(|name| format!("undefined reference to `{name}`"));
    let problems: Vec<_> = problems.chain(duplicates.map(str::to_owned)).take(20).collect();
    if problems.is_empty() {
        let message = format!("the linker failed:\n{}", messages.trim());
        return Err(Error::system(message));
    }
    let help = "name every source file of the program on the command \
        line, and define each function in exactly one of them";
    Ok(Finding::new(FindingKind::CompileError, problems.join("\n"), help))
}
