//! A variant's PTX. The binary holds it compressed, since a run needs few of them.

use std::io::read_to_string;
use std::sync::OnceLock;

use flate2::read::DeflateDecoder;

#[derive(Debug)]
pub struct Ptx {
    deflated: &'static [u8],
    text: OnceLock<String>,
}

impl Ptx {
    pub const fn deflated(deflated: &'static [u8]) -> Self {
        Self { deflated, text: OnceLock::new() }
    }

    /// Leaks it, since kernels last as long as the process and a command creates few.
    pub fn leak(text: String) -> &'static Self {
        Box::leak(Box::new(Self { deflated: &[], text: text.into() }))
    }

    pub fn text(&self) -> &str {
        let inflate = || read_to_string(DeflateDecoder::new(self.deflated));
        self.text.get_or_init(|| inflate().expect("build.rs compressed this text"))
    }
}
