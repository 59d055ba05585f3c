//! The kernels and variables that the program registers before `main()`.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::allocations::Kind;
use super::buffers::Buffers;
use super::build::Build;
use super::caller::Caller;
use super::channel::corrupted;
use super::codes::{Code, Failure, Served};
use super::guards::GuardedHost;
use crate::Error;
use crate::sim::{Addresses, FindingKind, Module, Program};
use crate::tool::explain::occupancy;
use crate::tool::nvcc::assemble;
use crate::tool::nvcc::machine_code::Assembly;
use crate::tool::user_kernel::Name;
use crate::types::{Card, Launch, WARP_SIZE};

const MAX_IMAGE_BYTES: u64 = 256 << 20;

pub struct Modules<'a> {
    build: &'a Build,
    /// By the handle that the runtime gave each.
    modules: FxHashMap<u64, (Module<'static>, Addresses<'static>)>,
    ptx: FxHashMap<u64, &'static str>,
    /// The module and symbol of each kernel, by the address of its host function.
    symbols: FxHashMap<u64, (u64, String)>,
    /// Lowered on first use, since Thrust registers many kernels that it never launches.
    kernels: FxHashMap<u64, Rc<Kernel>>,
    /// The address of each variable, by that of its shadow on the host.
    variables: FxHashMap<u64, u64>,
    /// What `cudaFuncSetAttribute` has allowed each kernel.
    shared_limits: FxHashMap<u64, u64>,
}

pub struct Kernel {
    pub handle: u64,
    pub name: Name,
    pub program: Program,
    pub registers: u32,
    ptx: &'static str,
    assembly: OnceCell<Assembly>,
    may_signal: OnceCell<bool>,
}

impl Kernel {
    /// The most threads that its registers and `__launch_bounds__` allow in a block.
    pub fn max_threads(&self) -> u64 {
        let by_registers = Card::warps_with_registers(self.registers) * WARP_SIZE as u64;
        self.program.thread_limit().unwrap_or(u64::MAX).min(by_registers).min(Launch::MAX_THREADS)
    }

    /// Whether it has an access by which the host could see its progress.
    pub fn may_signal_to_host(&self) -> bool {
        *self.may_signal.get_or_init(|| {
            let entry = format!(".entry {}(", self.name.symbol);
            let code = self.ptx.split_once(&entry).map_or("", |(_, rest)| rest);
            let code = code.split("\n}").next().unwrap_or(code);
            [".sys", "st.volatile.global"].iter().any(|sign| code.contains(sign))
        })
    }

    /// A library's module takes too long to assemble again for each of its kernels.
    pub fn assembly(&self, card: &Card, is_library: bool) -> &Assembly {
        self.assembly.get_or_init(|| {
            let assembled = (!is_library)
                .then(|| assemble(self.ptx, self.program.target, &self.name.symbol, card));
            assembled
                .flatten()
                .unwrap_or(Assembly { registers: Some(self.registers), ..Assembly::default() })
        })
    }

    pub fn blocks_per_sm(&self, card: &Card, launch: Launch) -> u64 {
        let shared = self.program.shared_bytes(launch.dynamic_shared_bytes);
        occupancy(card, launch, self.registers, shared).blocks_per_sm
    }
}

impl<'a> Modules<'a> {
    pub fn new(build: &'a Build) -> Self {
        let (modules, ptx, symbols, kernels, variables, shared_limits) = Default::default();
        Self { build, modules, ptx, symbols, kernels, variables, shared_limits }
    }

    /// Whether `address` is what the name of a `__device__` variable means in host code.
    pub fn is_shadow(&self, address: u64) -> bool {
        self.variables.contains_key(&address)
    }

    pub fn dynamic_shared_limit(&self, kernel: &Kernel) -> u64 {
        let default =
            Launch::DEFAULT_SHARED_BYTES.saturating_sub(kernel.program.static_shared_bytes);
        self.shared_limits.get(&kernel.handle).copied().unwrap_or(default)
    }

    /// `wrapper` is a `__fatBinC_Wrapper_t`. Its second word points at the image, whose own second
    /// word is the size of what follows.
    pub fn register_module(
        &mut self,
        buffers: &mut Buffers,
        caller: &mut Caller<'_, '_>,
        wrapper: u64,
    ) -> Served {
        let host = &mut buffers.host;
        let image = read_word(host, wrapper.wrapping_add(8))?;
        let bytes = read_word(host, image.wrapping_add(8))?.min(MAX_IMAGE_BYTES);
        let ptx = ptx_in(&host.read(image.wrapping_add(16), bytes)?).ok_or_else(|| {
            Error::system("nvcc did not put readable PTX in the program")
                .with_help("unset NVCC_APPEND_FLAGS and NVCC_PREPEND_FLAGS, or use nvcc 12.2 or 13")
        })?;
        // It is needed until gemmlab exits.
        let ptx = &*ptx.leak();
        self.ptx.insert(wrapper, ptx);
        let module = Module::parse(ptx)?;
        let mut addresses = Addresses::default();
        caller.set_line(None);
        for variable in module.device_variables() {
            let (bytes, name) = (variable.bytes(), variable.name());
            let address =
                buffers.create(caller, Kind::Device, bytes, name, variable.is_constant())?;
            buffers.allocations[address].is_variable = true;
            addresses.insert(variable.symbol(), address);
        }
        self.modules.insert(wrapper, (module, addresses));
        self.initialize_variables_of(buffers, wrapper)
    }

    pub fn initialize_variables(&self, buffers: &mut Buffers) -> Served {
        self.modules.keys().try_for_each(|&module| self.initialize_variables_of(buffers, module))
    }

    fn initialize_variables_of(&self, buffers: &mut Buffers, module: u64) -> Served {
        let (module, addresses) = &self.modules[&module];
        for variable in module.device_variables() {
            let (address, value) =
                (addresses[variable.symbol()], variable.initial_value(addresses));
            match buffers.allocations[address].kind {
                Kind::Managed => buffers.host.write(address, &value).map(drop)?,
                _ => buffers.write_device(address, &value)?,
            }
        }
        Ok(())
    }

    pub fn add_kernel(&mut self, module: u64, handle: u64, symbol: String) {
        self.symbols.entry(handle).or_insert((module, symbol));
    }

    /// `None` if the compiler has removed the variable.
    pub fn address_of(&self, module: u64, symbol: &str) -> Served<Option<u64>> {
        Ok(self.modules.get(&module).ok_or_else(corrupted)?.1.get(symbol).copied())
    }

    pub fn add_shadow(&mut self, shadow: u64, address: u64) {
        self.variables.insert(shadow, address);
    }

    pub fn variable(&self, caller: &mut Caller<'_, '_>, symbol: u64) -> Served<u64> {
        self.variables.get(&symbol).copied().ok_or_else(|| {
            let message = format!(
                "the symbol given to {} is not a __device__ or __constant__ variable",
                caller.function()
            );
            let help = "pass the variable itself, with no & and no quotes. \
                For a buffer from cudaMalloc, use cudaMemcpy";
            caller.reject(Code::InvalidSymbol, message, help)
        })
    }

    pub fn kernel(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served<Rc<Kernel>> {
        if let Some(kernel) = self.kernels.get(&handle) {
            return Ok(kernel.clone());
        }
        let Some((module, symbol)) = self.symbols.get(&handle) else {
            let message = format!("the function given to {} is not a kernel", caller.function());
            let help = "pass a __global__ function";
            let code = match self.build.nvcc_major {
                13.. => Code::InvalidResourceHandle,
                _ => Code::InvalidDeviceFunction,
            };
            return Err(caller.reject(code, message, help));
        };
        let ptx = self.ptx.get(module).ok_or_else(corrupted)?;
        let (module, addresses) = self.modules.get(module).ok_or_else(corrupted)?;
        let name = Name::of(symbol);
        let is_users = |file: &str| caller.own_files().contains(file);
        let in_kernel = |error| Error::during(error, format!("in the kernel {}", name.short()));
        let program = Program::linked(module, symbol, addresses, &is_users)
            .map_err(|error| in_kernel(error.into()))?;
        let registers = self.build.registers.get(symbol).copied().unwrap_or(0);
        let (assembly, may_signal) = Default::default();
        let kernel =
            Rc::new(Kernel { handle, name, program, registers, ptx, assembly, may_signal });
        self.kernels.insert(handle, kernel.clone());
        Ok(kernel)
    }

    pub fn allow_shared_memory(
        &mut self,
        caller: &mut Caller<'_, '_>,
        card: &Card,
        handle: u64,
        bytes: u64,
    ) -> Served {
        let total = bytes.saturating_add(self.kernel(caller, handle)?.program.static_shared_bytes);
        let limit = card.shared_kb_per_block * 1024;
        if total > limit {
            let message = format!(
                "cudaFuncSetAttribute fails, because {total} \
                 bytes of shared memory are over the {}'s {limit}",
                card.name
            );
            let help = "use a smaller tile, or choose another card with --gpu";
            caller.suspect(FindingKind::InvalidCall, message, help);
            return Err(Failure::Returns(Code::InvalidValue));
        }
        self.shared_limits.insert(handle, bytes);
        Ok(())
    }

    pub fn launch_error(
        &self,
        card: &Card,
        kernel: &Kernel,
        launch: Launch,
        is_cooperative: bool,
    ) -> Option<(Code, String, &'static str)> {
        let shared_limit = self.dynamic_shared_limit(kernel);
        let without_shared = Launch { dynamic_shared_bytes: 0, ..launch };
        if let Some(why) =
            without_shared.launch_error(&kernel.program, card, Some(kernel.registers), true)
        {
            let needs_too_much =
                (kernel.max_threads() + 1..=Launch::MAX_THREADS).contains(&launch.block.volume());
            let lacks_registers = needs_too_much
                && kernel.program.thread_limit().is_none_or(|limit| launch.block.volume() <= limit);
            let (grid, cluster) = (launch.grid.0, kernel.program.cluster_size().0);
            let code = if (0..3).any(|axis| !grid[axis].is_multiple_of(cluster[axis])) {
                Code::InvalidClusterSize
            } else if self.build.nvcc_major >= 13 && !lacks_registers {
                Code::InvalidValue
            } else if needs_too_much {
                Code::LaunchOutOfResources
            } else {
                Code::InvalidConfiguration
            };
            let help = "the grid comes first in <<<grid, block>>>, and counts blocks. Neither may \
                 have a size of 0, and a block has at most 1024 threads, such as 32x32";
            return Some((code, why, help));
        }
        if u64::from(launch.dynamic_shared_bytes) > shared_limit {
            let why = format!(
                "it asks for {} bytes of dynamic shared memory, and the limit is {shared_limit}",
                launch.dynamic_shared_bytes
            );
            let help = "use less, or raise the limit with cudaFuncSetAttribute \
                 and cudaFuncAttributeMaxDynamicSharedMemorySize";
            return Some((Code::InvalidValue, why, help));
        }
        let resident = kernel.blocks_per_sm(card, launch) * u64::from(card.multiprocessors);
        (is_cooperative && launch.grid.volume() > resident).then(|| {
            let blocks = launch.grid.volume();
            let why =
                format!("it has {blocks} blocks, and only {resident} can be resident at once");
            let help = "size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor, \
                 and let each block loop over the data";
            (Code::CooperativeLaunchTooLarge, why, help)
        })
    }
}

/// A fat binary holds the PTX as a C string. The copy in the machine code's debug section has a NUL
/// after each line.
fn ptx_in(image: &[u8]) -> Option<String> {
    image.split(|&byte| byte == 0).filter(|piece| piece.len() > 16).find_map(|piece| {
        let text = String::from_utf8_lossy(piece);
        text.contains("\n.target ").then(|| Some(text[text.find(".version ")?..].to_owned()))?
    })
}

fn read_word(host: &mut GuardedHost, address: u64) -> Served<u64> {
    Ok(bytemuck::pod_read_unaligned(&host.read(address, 8)?))
}

pub fn read_name(host: &mut GuardedHost, [address, length]: [u64; 2]) -> Served<String> {
    Ok(String::from_utf8_lossy(&host.read(address, length.min(MAX_IMAGE_BYTES))?).into_owned())
}
