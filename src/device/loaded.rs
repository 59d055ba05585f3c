//! One of our kernels on a device, in the best variant that the device can load.

use super::{Code, Device};
use crate::kernel::{Kernel, Tiling, Variant};
use crate::sim::Module;
use crate::types::Launch;
use crate::{Error, Result};

pub struct LoadedKernel<D: Device> {
    pub(super) function: D::Function,
    pub tiling: Tiling,
    pub parameter_bytes: Vec<u64>,
    entry: &'static str,
    /// The release of nvcc that made the PTX in use.
    pub nvcc: &'static str,
}

impl<D: Device> LoadedKernel<D> {
    /// If no variant loads, returns the error of the most portable one.
    pub fn load(device: &D, kernel: &Kernel) -> Result<Self> {
        if kernel.target_for(device.sm()).is_none() {
            return Err(kernel.unsupported_card_error(device.sm()));
        }
        let (last, better) =
            kernel.variants.split_last().expect("build.rs gives every kernel a variant");
        let loaded =
            better.iter().find_map(|variant| Self::load_variant(device, kernel, variant).ok());
        loaded.map_or_else(|| Self::load_variant(device, kernel, last), Ok)
    }

    pub fn load_variant(device: &D, kernel: &Kernel, variant: &Variant) -> Result<Self> {
        let (module, sm, nvcc) = (Module::parse(variant.ptx())?, device.sm(), variant.nvcc);
        if !module.target.runs_on(sm) {
            let message = format!(
                "nvcc {nvcc} compiled {} for {}, which does not run on this GPU (sm_{sm})",
                kernel.file(),
                module.target
            );
            let help = "nvcc 12 still compiles for this card; or pass --device sim";
            return Err(Error::unavailable(message).with_help(help));
        }
        let (tiling, entry) = (Tiling::declared_in(&module, kernel.entry())?, kernel.entry());
        let function = device.load(&Code {
            ptx: variant.ptx().into(),
            cubin: variant.cubin,
            entry: entry.into(),
            name: kernel.name(),
            file: kernel.file().into(),
            nvcc: nvcc.into(),
            registers: variant.registers_on(sm),
            dynamic_shared_bytes: tiling.dynamic_shared_bytes,
        })?;
        Ok(Self { function, tiling, parameter_bytes: module.parameter_bytes(entry), entry, nvcc })
    }

    pub fn launch(&self, device: &D, launch: Launch, arguments: &[Vec<u8>]) -> Result<()> {
        // The driver would read past an argument that is too short.
        if !arguments
            .iter()
            .map(|argument| argument.len() as u64)
            .eq(self.parameter_bytes.iter().copied())
        {
            let message = format!("the parameters of `{}` do not match its arguments", self.entry);
            return Err(Error::usage(message)
                .with_help("for a rung, copy the signature from kernels/01_naive.cu"));
        }
        device.launch(&self.function, launch, arguments)
    }
}
