//! Finds host code that depends on the value of `__CUDA_ARCH__`, which is undefined there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::log::Log;
use super::request::RunRequest;
use crate::sim::Line;
use crate::tool::files::read_text;
use crate::tool::user_kernel::tokens_of;

const MAX_FILES: usize = 256;

pub fn note_uses_on_host(request: &RunRequest, log: &mut Log<'_>) {
    let sources = sources_of(request);
    if !sources.iter().any(|(_, text)| text.contains("__CUDA_ARCH__")) {
        return;
    }
    let texts: Vec<_> = sources.iter().map(|(_, text)| &text[..]).collect();
    for (path, text) in &sources {
        if let Some((line, what)) = use_on_host(text, &texts) {
            let message = format!(
                "__CUDA_ARCH__ is undefined in host code, where #if takes it for 0, but {what} depends on it. \
                 Use one constant on both sides, or ask cudaGetDeviceProperties for the card"
            );
            let line = Line { file: path.to_str().map(Into::into), line, ..Line::default() };
            log.note(Some(line), message);
        }
    }
}

/// The program's files, and the headers of its own that they include.
fn sources_of(request: &RunRequest) -> Vec<(PathBuf, String)> {
    let (mut wanted, mut sources) = (request.files.clone(), Vec::<(PathBuf, String)>::new());
    while let Some(path) = wanted.pop().filter(|_| sources.len() < MAX_FILES) {
        let path =
            path.canonicalize().ok().filter(|path| sources.iter().all(|(known, _)| known != path));
        let Some((text, path)) = path.and_then(|path| Some((read_text(&path).ok()?, path))) else {
            continue;
        };
        let headers = text
            .lines()
            .filter_map(|line| directive(line)?.strip_prefix("include")?.split('"').nth(1));
        let folders =
            path.parent().into_iter().chain(request.preprocessor.folders().iter().map(Path::new));
        wanted.extend(headers.filter_map(|name| {
            folders.clone().map(|folder| folder.join(name)).find(|own| own.is_file())
        }));
        sources.push((path, text));
    }
    sources
}

fn directive(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start())
}

/// The tokens that are outside kernels and `__device__` declarations.
fn host_tokens(text: &str) -> Vec<&str> {
    let mut depth_on_device = None;
    let is_on_host = |token: &&str| {
        let was_on_host = depth_on_device.is_none();
        depth_on_device = match (*token, depth_on_device) {
            ("__global__" | "__device__" | "__constant__", None) => Some(0),
            ("{", Some(depth)) => Some(depth + 1),
            (";", Some(0)) | ("}", Some(0 | 1)) => None,
            ("}", Some(depth)) => Some(depth - 1),
            (_, depth) => depth,
        };
        was_on_host && depth_on_device.is_none()
    };
    tokens_of(text).into_iter().filter(is_on_host).collect()
}

/// The line of the first `#if` in `text` that sets a number which the host code of `all` uses, or that
/// encloses a launch.
fn use_on_host(text: &str, all: &[&str]) -> Option<(u32, String)> {
    let (lines, host): (Vec<_>, Vec<_>) =
        (text.lines().collect(), all.iter().flat_map(|text| host_tokens(text)).collect());
    let is_test = |line: &str| {
        directive(line).is_some_and(|own| own.starts_with("if") && own.contains("__CUDA_ARCH__"))
    };
    (0..lines.len()).filter(|&at| is_test(lines[at])).find_map(|first| {
        let mut depth = 0;
        let length = lines[first..].iter().position(|line| {
            let own = directive(line).unwrap_or("");
            depth += i32::from(own.starts_with("if")) - i32::from(own.starts_with("endif"));
            depth == 0
        })?;
        let span = lines[first].as_ptr()..lines[first + length].as_ptr();
        let (inside, outside): (Vec<&str>, Vec<&str>) =
            host.iter().partition(|token| span.contains(&token.as_ptr()));
        let is_number = |token: &str| token.starts_with(|c: char| c.is_ascii_digit());
        let macros = lines[first..first + length].iter().filter_map(|line| {
            let tokens = tokens_of(directive(line)?.strip_prefix("define")?);
            matches!(tokens[..], [_, value] | [_, "(", value, ..] if is_number(value))
                .then(|| tokens[0])
        });
        let constants =
            inside.windows(3).filter(|own| own[1] == "=" && is_number(own[2])).map(|own| own[0]);
        let names: BTreeSet<_> = macros.chain(constants).collect();
        let what = match outside.iter().find(|token| names.contains(*token)) {
            Some(name) => format!("the host's `{name}`"),
            None if inside.contains(&"<<<") && lines[first].contains(['<', '>']) => {
                "a launch".to_owned()
            }
            None => return None,
        };
        Some((first as u32 + 1, what))
    })
}

#[test]
fn only_what_the_host_uses_is_noted() {
    let [test, kernel] =
        ["#if __CUDA_ARCH__ >= 700\n", "__global__ void k() { if (1) { x[T]; } }\n"];
    let defined = format!("{test}#define T 256\n#else\n#define T 128\n#endif\n{kernel}");
    for (text, expected) in [
        (format!("{defined}int main() {{ k<<<1, T>>>(); }}"), Some("the host's `T`")),
        (format!("{defined}int main() {{ k<<<1, 256>>>(); }}"), None),
        (format!("{test}constexpr int T = 4;\n#endif\nint x = T;"), Some("the host's `T`")),
        (format!("int main() {{\n{test}k<<<1, 1>>>();\n#endif\n}}"), Some("a launch")),
        (
            format!(
                "__device__ int f() {{\n{test}int n = 1;\n#endif\n}} int main() {{ return n; }}"
            ),
            None,
        ),
        (format!("{test}#define INLINE __forceinline__\n#endif\nINLINE void f();"), None),
    ] {
        assert_eq!(
            use_on_host(&text, &[&text]).map(|(_, what)| what).as_deref(),
            expected,
            "{text}"
        );
    }
}
