//! Rungs compiled again with other numbers in their constants, for `gemmlab bench` to compare.

use serde::{Deserialize, Serialize};

use super::compile::Compilation;
use super::recipe;
use crate::kernel::{Kernel, Ptx, Variant, builds};
use crate::{Error, Result};

const MAX_COMBINATIONS: usize = 64;

/// A constant and the values to try.
#[derive(Debug, Clone)]
pub struct Setting {
    pub name: String,
    pub values: Vec<u16>,
}

impl Setting {
    /// Each way to take one value of every setting, written like `A=1 B=2`.
    pub fn combinations(settings: &[Self]) -> Result<Vec<String>> {
        let count = settings
            .iter()
            .fold(1_usize, |count, setting| count.saturating_mul(setting.values.len()));
        if count > MAX_COMBINATIONS {
            let message = format!(
                "these settings have {count} combinations, and the limit is {MAX_COMBINATIONS}"
            );
            return Err(Error::usage(message));
        }
        let mut all = vec![Vec::new()];
        for Self { name, values } in settings {
            let extend = |some: Vec<String>| {
                values.iter().map(move |value| [&some[..], &[format!("{name}={value}")]].concat())
            };
            all = all.into_iter().flat_map(extend).collect();
        }
        Ok(all.iter().filter(|some| !some.is_empty()).map(|some| some.join(" ")).collect())
    }
}

/// A kernel with other constants, in the form in which it goes to the process that owns the GPU.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rebuilt {
    /// Such as `multistage[BLOCK_K=64]`.
    name: String,
    ptx: String,
    #[serde(with = "hex")]
    cubin: Vec<u8>,
    nvcc: String,
    registers: Vec<(u32, u32)>,
}

impl Kernel {
    /// The settings that the file's `// Sweep:` lines suggest.
    pub(crate) fn sweep(&self) -> impl Iterator<Item = String> {
        recipe::lines_after(self.source, "// Sweep:").map(str::to_owned)
    }

    /// Fails if this kernel has no such constants.
    pub(crate) fn source_with(&self, settings: &str) -> Result<String> {
        recipe::with_settings(self.source, settings)
            .map_err(|why| Error::usage(format!("cannot tune `{}`: {why}", self.name)))
    }

    /// A placeholder that names these settings in a table. It has no PTX.
    pub(crate) fn placeholder(&self, settings: &str) -> &'static Self {
        let name = format!("{}[{settings}]", self.name).leak();
        Box::leak(Box::new(Self { name, fingerprint: "", variants: &[], ..self.clone() }))
    }

    /// Compiles for a card of compute capability `sm`. The inner error is caused by the settings.
    pub(crate) fn rebuild(&self, settings: &str, sm: u32) -> Result<Result<&'static Self>> {
        let compile_error =
            |why: &str| Error::unavailable(format!("the kernel does not compile: {why}"));
        let Some(target) = self.target_for(sm) else {
            return Ok(Err(self.unsupported_card_error(sm)));
        };
        let compilation = match Compilation::of_files(
            &[(self.file, &self.source_with(settings)?)],
            &super::Preprocessor::default(),
            self.precision,
            target,
            sm,
        )? {
            Ok(compilation) => compilation,
            Err(messages) => {
                let first = messages.lines().find_map(|line| Some(line.split_once("error: ")?.1));
                return Ok(Err(compile_error(first.unwrap_or(messages.trim()))));
            }
        };
        let registers = match compilation.registers(self.entry)? {
            Ok(count) => vec![(sm, count)],
            Err(why) => return Ok(Err(compile_error(&why))),
        };
        let name = self.placeholder(settings).name.to_owned();
        let (ptx, cubin, nvcc) = (compilation.ptx()?, compilation.cubin()?, compilation.release());
        Rebuilt { name, ptx, cubin, nvcc, registers }.into_kernel().map(Ok)
    }

    pub(crate) fn as_rebuilt(&self) -> Option<Rebuilt> {
        let Variant { ptx, cubin, nvcc, registers } =
            *self.variants.first().filter(|_| self.name.contains('['))?;
        Some(Rebuilt {
            name: self.name.into(),
            ptx: ptx.text().into(),
            cubin: cubin.into(),
            nvcc: nvcc.into(),
            registers: registers.into(),
        })
    }
}

impl Rebuilt {
    /// Leaks the kernel, since kernels last as long as the process and a command creates few.
    pub fn into_kernel(self) -> Result<&'static Kernel> {
        let parts = self.name.trim_end_matches(']').split_once('[');
        let found = parts.and_then(|(name, settings)| {
            Some((builds().find(|kernel| kernel.name == name)?, settings))
        });
        let (original, settings) = found
            .ok_or_else(|| Error::system(format!("`{}` is not a rebuilt kernel", self.name)))?;
        let variant = Variant {
            ptx: Ptx::leak(self.ptx),
            cubin: self.cubin.leak(),
            nvcc: self.nvcc.leak(),
            registers: self.registers.leak(),
        };
        Ok(Box::leak(Box::new(Kernel {
            variants: vec![variant].leak(),
            ..original.placeholder(settings).clone()
        })))
    }
}
