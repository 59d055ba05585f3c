//! The flags of `gemmlab check`, which a course file gives too.

use clap::Parser;

use crate::tool::nvcc::PreprocessorFlags;
use crate::tool::user_kernel::{Convention, ConventionFlags};
use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, clap::Parser)]
pub struct CheckFlags {
    /// The kernel to check, if the file has several; 'name<32>' selects or instantiates a template
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    #[command(flatten)]
    convention: ConventionFlags,
    /// Try only sizes that are multiples of N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    pub multiple_of: Option<u32>,
    /// The kernel adds its product to C
    #[arg(long)]
    pub accumulate: bool,
    #[command(flatten)]
    pub preprocessor: PreprocessorFlags,
}

impl CheckFlags {
    pub fn convention(&self) -> Convention {
        self.convention.clone().into()
    }

    pub fn from_text(text: &str) -> Result<Self> {
        Self::try_parse_from(["flags"].into_iter().chain(text.split_whitespace())).map_err(
            |error| {
                let why = error.to_string();
                let why = why.lines().next().unwrap_or("").trim_start_matches("error: ");
                Error::usage(format!("its flags are not those of `gemmlab check`: {why}"))
            },
        )
    }
}

impl From<ConventionFlags> for CheckFlags {
    fn from(convention: ConventionFlags) -> Self {
        Self { convention, ..Self::default() }
    }
}
