//! Links a program that is built from files, and explains a failure.

use std::collections::BTreeSet;

use super::command::linker_flags;
use super::compiler::Compiler;
use super::library::Library;
use super::toolkit::Functions;
use crate::sim::{Finding, FindingKind};
use crate::tool::nvcc::run_in;
use crate::{Error, Result};

impl Compiler<'_> {
    /// The inner error is caused by the program itself.
    pub fn link(&self, objects: &[String], functions: &Functions) -> Result<Result<(), Finding>> {
        let mut command = self.command();
        command.args(["--no-device-link", "--cudart=none", "-o", "program"]).args(objects);
        if self.links_device_code {
            let mut first = self.command();
            first.args(["--device-link", "-o", "device.o"]).args(objects);
            if let Err(messages) = run_in(self.folder, &mut first)? {
                return explain(&messages).map(Err);
            }
            command.arg("device.o");
        }
        // It must load gemmlab's library, and not the toolkit's, even if it calls nothing in it.
        command.arg("-Xlinker=--no-as-needed,--enable-new-dtags");
        command.args((!self.request.on_gpu).then_some(Library::FILE));
        let is_real = |library: &&str| self.request.on_gpu || Library::UNREPLACED.contains(library);
        let libraries: BTreeSet<_> =
            functions.iter().map(|&(library, _)| library).filter(is_real).collect();
        if !libraries.is_empty() {
            let flags = linker_flags(self.toolkit, self.folder, self.request.on_gpu)?;
            command.args(flags.iter().map(|flag| {
                format!("-Xlinker={}", flag.replace(&*self.folder.to_string_lossy(), "."))
            }));
        }
        command.args(
            libraries.iter().chain(&["dl", "pthread", "rt"]).map(|library| format!("-l{library}")),
        );
        match run_in(self.folder, command.env("LC_ALL", "C"))? {
            Ok(_) => Ok(Ok(())),
            Err(messages) => explain(&messages).map(Err),
        }
    }
}

fn undefined_in(messages: &str) -> impl Iterator<Item = &str> {
    messages
        .lines()
        .filter_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''))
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
    let on_device =
        messages.lines().filter_map(|line| line.strip_prefix("nvlink error")?.split_once(": "));
    let on_device = on_device.filter_map(|(_, problem)| problem.split(" in '").next());
    let problems: Vec<_> =
        problems.chain(duplicates.chain(on_device).map(str::to_owned)).take(20).collect();
    if problems.is_empty() {
        let message = format!("the linker failed:\n{}", messages.trim());
        return Err(Error::system(message));
    }
    let help = "name every source file of the program on the command \
        line, and define each function in exactly one of them";
    Ok(Finding::new(FindingKind::CompileError, problems.join("\n"), help))
}
