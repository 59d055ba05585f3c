//! The flags of every command that compiles a user's file.

use super::{IncludeFolder, Macro, Preprocessor};

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct PreprocessorFlags {
    /// Also search this folder for headers
    #[arg(short = 'I', value_name = "DIR")]
    folders: Vec<IncludeFolder>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    macros: Vec<Macro>,
}

impl PreprocessorFlags {
    pub fn preprocessor(&self) -> Preprocessor {
        Preprocessor::new(&self.folders, &self.macros)
    }
}
