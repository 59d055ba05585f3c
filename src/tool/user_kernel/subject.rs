//! A kernel to simulate or explain: a rung, or one from a user's `.cu` or `.ptx` file.

use std::borrow::Cow;
use std::path::Path;

use super::names::{self, Name};
use super::reading::Reading;
use crate::sim::{Finding, Module, Program};
use crate::tool::files::read_source;
use crate::tool::nvcc::machine_code::{Assembly, MachineCode};
use crate::tool::nvcc::recipe;
use crate::tool::nvcc::{Compilation, PROBE, Preprocessor, assemble};
use crate::types::Card;
use crate::{Error, ErrorKind, Kernel, Precision, Result, Tiling};

pub struct Subject {
    pub name: Name,
    pub program: Program,
    /// For each thread, on the chosen card. Bare PTX does not say.
    pub registers: Option<u32>,
    /// Set for a rung, whose snapshot has it.
    machine_code: Option<MachineCode>,
    /// Why ptxas refuses the kernel, if it does.
    pub rejection: Option<String>,
    /// Set if the file declares its launch as the rungs do.
    pub declared: Option<(Tiling, Precision)>,
    pub source: Source,
    pub ptx: Cow<'static, str>,
    /// The release that compiled it, unless it came as PTX.
    pub nvcc: Option<String>,
    pub preprocessor: Preprocessor,
    pub reading: Reading,
    pub needs_cpp20: bool,
}

/// The text that findings point into.
#[derive(Debug, Clone)]
pub struct Source {
    pub path: String,
    pub text: String,
}

pub enum Opened {
    Ready(Box<Subject>),
    DoesNotCompile(Source, Box<Finding>),
}

impl Subject {
    pub fn from_rung(kernel: &Kernel, card: &Card) -> Result<Self> {
        // The snapshot comes first, so that a prediction is the same with any toolkit or with none.
        let mut variants: Vec<_> = kernel
            .variants
            .iter()
            .map(|variant| (variant, variant.machine_code_on(card.sm)))
            .collect();
        variants.sort_by_key(|(_, code)| code.is_none());
        for (variant, machine_code) in variants {
            let module = Module::parse(variant.ptx())?;
            if module.target.runs_on(card.sm) {
                return Ok(Self {
                    name: Name { symbol: kernel.entry().to_owned(), ..Name::of(kernel.name()) },
                    program: Program::new(&module, kernel.entry())?,
                    registers: variant.registers_on(card.sm),
                    machine_code,
                    rejection: None,
                    ptx: variant.ptx().into(),
                    nvcc: Some(variant.nvcc.into()),
                    preprocessor: Preprocessor::default(),
                    reading: Reading::default(),
                    needs_cpp20: false,
                    declared: Some((
                        Tiling::declared_in(&module, kernel.entry())?,
                        kernel.precision(),
                    )),
                    source: Source {
                        path: format!("kernels/{}", kernel.file()),
                        text: kernel.source().to_owned(),
                    },
                });
            }
        }
        Err(kernel.unsupported_card_error(card.sm).during(kernel.name()))
    }

    pub fn open(
        path: &Path,
        preprocessor: &Preprocessor,
        wanted: Option<&str>,
        card: &Card,
    ) -> Result<Opened> {
        let choose = |module: &Module<'_>| Name::choose(module.kernel_names(), wanted);
        Self::open_choosing(path, preprocessor, wanted, card, choose)
    }

    /// Opens an answer to an exercise, which may rename its kernel and may hold others.
    pub fn open_answer(
        path: &Path,
        preprocessor: &Preprocessor,
        name: &str,
        parameters: usize,
        card: &Card,
    ) -> Result<Opened> {
        let choose = |module: &Module<'_>| {
            let all = || module.kernel_names();
            let fitting = || all().filter(|name| module.parameter_bytes(name).len() == parameters);
            Name::choose(fitting(), Some(name))
                .or_else(|_| Name::choose(fitting(), None))
                .or_else(|_| Name::choose(all(), Some(name)))
                .or_else(|_| Name::choose(all(), None))
                .map_err(|error| {
                    let message = format!("{error}, and must have one that is named `{name}`");
                    Error::usage(message)
                })
        };
        Self::open_choosing(path, preprocessor, Some(name), card, choose)
    }

    /// If `wanted` names an instance of a template, that is instantiated.
    fn open_choosing(
        path: &Path,
        preprocessor: &Preprocessor,
        wanted: Option<&str>,
        card: &Card,
        choose: impl Fn(&Module<'_>) -> Result<Name>,
    ) -> Result<Opened> {
        let source = Source { path: path.display().to_string(), text: read_source(path)? };
        let extension =
            path.extension().and_then(|extension| extension.to_str()).unwrap_or("").to_lowercase();
        let declared =
            recipe::variants(&source.text).and_then(|variants| Some(variants.first()?.1));
        let precision =
            Precision::ALL.into_iter().find(|known| declared == Some(&known.to_string()));
        let precision = precision.unwrap_or(Precision::F32);
        let compilation = match &extension[..] {
            "ptx" => None,
            "cu" | "cuh" => {
                match Compilation::run(
                    path,
                    preprocessor,
                    wanted.filter(|name| name.contains('<')),
                    precision,
                    card,
                )? {
                    Ok(compilation) => Some(compilation),
                    Err(finding) => return Ok(Opened::DoesNotCompile(source, Box::new(finding))),
                }
            }
            _ => {
                return Err(Error::usage(format!(
                    "{} is neither a .cu nor a .ptx file",
                    source.path
                )));
            }
        };
        let compiled = compilation.as_ref().map(Compilation::ptx).transpose()?;

        let lower = || -> Result<_> {
            let module = Module::parse(compiled.as_ref().unwrap_or(&source.text))?;
            let name = choose(&module)?;
            Ok((
                Program::new(&module, &name.symbol)?,
                Tiling::declared_in(&module, &name.symbol).ok(),
                name,
            ))
        };
        let (program, tiling, name) = lower().map_err(|error| error.during(&source.path))?;
        let nvcc = compilation.as_ref().map(Compilation::release);
        let needs_cpp20 = compilation.as_ref().is_some_and(|own| own.needs_cpp20);
        let own_text =
            compilation.as_ref().map(|compilation| compilation.preprocessed(path, preprocessor));
        let reading =
            Reading::of(&own_text.unwrap_or_default(), &name.written, program.parameters.len());
        let assembled = compilation
            .map(|compilation| compilation.registers(&name.symbol))
            .transpose()?
            .transpose();
        Ok(Opened::Ready(Box::new(Self {
            name,
            program,
            registers: assembled.as_ref().ok().copied().flatten(),
            machine_code: None,
            rejection: assembled.err(),
            declared: tiling.map(|tiling| (tiling, precision)),
            ptx: compiled.unwrap_or_else(|| source.text.clone()).into(),
            nvcc,
            preprocessor: preprocessor.clone(),
            reading,
            needs_cpp20,
            source,
        })))
    }

    pub fn reads_block_index(&self) -> bool {
        self.mentions("%ctaid") || self.mentions("%clusterid")
    }

    pub fn reads_grid_size(&self) -> bool {
        self.mentions("%nctaid")
    }

    /// Whether the kernel's PTX has `register`, or that of a function that it may call does.
    pub fn mentions(&self, register: &str) -> bool {
        let entry = format!(".entry {}(", self.name.symbol);
        let is_own = |function: &&str| function.contains(&entry) || !function.contains(".entry ");
        self.ptx.split("\n}").filter(is_own).any(|function| function.contains(register))
    }

    pub fn assembly(&self, card: &Card) -> Assembly {
        let known =
            Assembly { registers: self.registers, local_bytes: 0, code: self.machine_code.clone() };
        match known.code {
            Some(_) => known,
            None => {
                assemble(&self.ptx, self.program.target, &self.name.symbol, card).unwrap_or(known)
            }
        }
    }

    /// For a product, whose types are known already if the file declares its launch.
    pub fn learn_parameter_types(&mut self, card: &Card) -> Result<()> {
        if self.declared.is_some() { Ok(()) } else { self.probe_parameter_types(card) }
    }

    /// An `extern "C"` name does not carry the parameters' types, so this asks nvcc for them.
    pub fn probe_parameter_types(&mut self, card: &Card) -> Result<()> {
        if self.name.parameter_types.is_some() || self.nvcc.is_none() {
            return Ok(());
        }
        let probe = format!("{}<decltype({})>", PROBE, self.name.symbol);
        let path = self.source.path.as_ref();
        let precision = self.declared.map_or(Precision::F32, |(_, precision)| precision);
        match Compilation::run(path, &self.preprocessor, Some(&probe), precision, card) {
            Ok(Ok(compilation)) => {
                self.name.parameter_types =
                    Module::parse(&compilation.ptx()?)?.kernel_names().find_map(names::probed_types)
            }
            Err(error) if error.kind() == ErrorKind::System => return Err(error),
            // A kernel inside a namespace is then taken as bare PTX is.
            _ => {}
        }
        Ok(())
    }
}
