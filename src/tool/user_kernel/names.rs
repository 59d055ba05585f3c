//! Kernels by the names that their authors gave them.

use crate::tool::nvcc::PROBE;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Name {
    /// As the PTX has it.
    pub symbol: String,
    /// Such as `gemm<64, 32>`.
    pub written: String,
    /// The C++ type of each parameter. An `extern "C"` name does not carry them.
    pub parameter_types: Option<Vec<String>>,
}

impl Name {
    pub fn of(symbol: &str) -> Self {
        let demangled = cpp_demangle::Symbol::new(symbol)
            .ok()
            .filter(|_| symbol.starts_with("_Z"))
            .and_then(|symbol| symbol.demangle().ok());
        let demangled = demangled.map(|text| text.replace("(anonymous namespace)::", ""));
        let parts = demangled
            .as_deref()
            .and_then(|text| text.trim_start_matches("void ").strip_suffix(')'))
            .map(|text| split_outside_brackets(text, '('));
        let (written, parameter_types) = match parts.as_deref() {
            Some([name, parameters]) => (
                *name,
                Some(
                    split_outside_brackets(parameters, ',')
                        .into_iter()
                        .map(|ty| ty.trim().to_owned())
                        .collect(),
                ),
            ),
            _ => (symbol, None),
        };
        Self { symbol: symbol.to_owned(), written: written.to_owned(), parameter_types }
    }

    pub fn short(&self) -> String {
        shortened(&self.written)
    }

    /// The only kernel, or the one that `wanted` names, with or without template arguments.
    pub fn choose<'a>(
        symbols: impl Iterator<Item = &'a str>,
        wanted: Option<&str>,
    ) -> Result<Self> {
        let all: Vec<_> = symbols.map(Self::of).collect();
        let matching = |test: &dyn Fn(&Self, &str) -> bool| {
            all.iter()
                .filter(|name| wanted.is_none_or(|wanted| test(name, wanted)))
                .collect::<Vec<_>>()
        };
        let mut found = matching(&|name, wanted| {
            name.symbol == wanted || plain(&name.written) == plain(wanted)
        });
        if found.is_empty() {
            found = matching(&|name, wanted| base(&name.written) == base(wanted));
        }
        if let [only] = found[..] {
            return Ok(only.clone());
        }

        // Overloads have one name between them, so only their symbols tell them apart.
        let overloaded =
            |name: &Self| all.iter().filter(|other| other.written == name.written).count() > 1;
        let choices: Vec<_> = all
            .iter()
            .take(20)
            .map(|name| if overloaded(name) { &name.symbol[..] } else { &name.written })
            .collect();
        let choose = format!("pass --kernel with one of: {}", choices.join(", "));
        let (message, help) = match wanted {
            _ if all.is_empty() => (
                "the file has no kernel".to_owned(),
                "a kernel is a __global__ function; for a template, pass --kernel 'name<32>'"
                    .to_owned(),
            ),
            Some(wanted) if found.is_empty() => {
                (format!("the file has no kernel named `{wanted}`"), choose)
            }
            _ => (format!("the file has {} matching kernels", found.len()), choose),
        };
        Err(Error::usage(message).with_help(help))
    }
}

/// A library's kernel can have pages of template arguments, which this leaves out.
pub fn shortened(written: &str) -> String {
    const MAX_CHARS: usize = 40;
    match plain(written).replace(',', ", ") {
        long if long.len() > MAX_CHARS && long.contains('<') => format!("{}<…>", base(written)),
        _ if !written.contains('(') => written.to_owned(),
        uncast => uncast,
    }
}

/// The parameter types that an instance of [`PROBE`] spells out.
pub fn probed_types(symbol: &str) -> Option<Vec<String>> {
    let name = Name::of(symbol).written;
    let parameters = name.strip_prefix(PROBE)?.split_once('(')?.1.rsplit_once(')')?.0;
    Some(
        split_outside_brackets(parameters, ',')
            .into_iter()
            .map(|ty| ty.trim().to_owned())
            .collect(),
    )
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let splits = |c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c == separator
    };
    text.split(splits).collect()
}

/// Without spaces, casts such as `(unsigned int)`, or suffixes such as the `u` of `32u`.
fn plain(name: &str) -> String {
    let uncast: String =
        name.split(['(', ')']).step_by(2).flat_map(str::split_whitespace).collect();
    let bare = |word: &'_ str| {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            word.replace(['u', 'l', 'U', 'L'], "")
        } else {
            word.to_owned()
        }
    };
    uncast.split_inclusive(['<', ',']).map(bare).collect()
}

/// Without namespaces or template arguments.
fn base(name: &str) -> &str {
    name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name).trim()
}
