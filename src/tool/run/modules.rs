//! The kernels and variables that the program registers before `main()`.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use typed_arena::Arena;

use super::allocations::Kind;
use super::buffers::Buffers;
use super::caller::Caller;
use super::codes::{Code, Failure, Served};
use super::fat_binary::{DeviceCode, REBUILD};
use super::kernel::Kernel;
use crate::Error;
use crate::sim::{Addresses, FindingKind, Module, Program};
use crate::tool::user_kernel::Name;
use crate::types::{Card, Dim3, Launch};

struct Registered<'a> {
    ptx: &'a str,
    module: Module<'a>,
    addresses: Addresses<'a>,
    /// What ptxas gave a thread of each kernel, by its symbol.
    registers: FxHashMap<String, u32>,
    is_built_for_card: bool,
}

pub struct Modules<'a> {
    card: Card,
    /// The runtime of CUDA 13 has other codes for a launch that fails.
    nvcc_major: u32,
    arena: &'a Arena<u8>,
    /// By the handle that the runtime gave each. One with no PTX is left out.
    modules: FxHashMap<u64, Registered<'a>>,
    unregistered: FxHashSet<u64>,
    /// The module and symbol of each kernel, by the address of its host function.
    symbols: FxHashMap<u64, (u64, String)>,
    /// Lowered on first use, since Thrust registers many kernels that it never launches.
    /// A launch may give the size of a cluster.
    kernels: FxHashMap<(u64, [u32; 3]), Rc<Kernel<'a>>>,
    /// The address of each variable, by that of its shadow on the host.
    variables: FxHashMap<u64, u64>,
    /// What `cudaFuncSetAttribute` has allowed each kernel.
    shared_limits: FxHashMap<u64, u64>,
}

impl<'a> Modules<'a> {
    pub fn new(card: Card, nvcc_major: u32, arena: &'a Arena<u8>) -> Self {
        let (modules, unregistered, symbols, kernels, variables, shared_limits) =
            Default::default();
        Self {
            card,
            nvcc_major,
            arena,
            modules,
            unregistered,
            symbols,
            kernels,
            variables,
            shared_limits,
        }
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

    pub fn register_module(
        &mut self,
        buffers: &mut Buffers,
        caller: &mut Caller<'_, '_>,
        wrapper: u64,
    ) -> Served {
        self.forget_unregistered();
        caller.set_line(None);
        let code = DeviceCode::read(&mut buffers.host.channel, wrapper, &self.card)?;
        let Some(DeviceCode { ptx, registers, is_built_for_card }) = code else { return Ok(()) };
        let ptx = &*self.arena.alloc_str(&ptx);
        let module = Module::parse(ptx)?;
        let mut addresses = Addresses::default();
        for variable in module.device_variables() {
            let (bytes, name) = (variable.bytes(), variable.name());
            let address =
                buffers.create(caller, Kind::Device, bytes, name, variable.is_constant())?;
            buffers.allocations[address].is_variable = true;
            addresses.insert(variable.symbol(), address);
        }
        self.modules
            .insert(wrapper, Registered { ptx, module, addresses, registers, is_built_for_card });
        self.initialize_variables_of(buffers, wrapper)
    }

    pub fn initialize_variables(&self, buffers: &mut Buffers) -> Served {
        self.modules.keys().try_for_each(|&module| self.initialize_variables_of(buffers, module))
    }

    fn initialize_variables_of(&self, buffers: &mut Buffers, module: u64) -> Served {
        let Registered { module, addresses, .. } = &self.modules[&module];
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

    /// Destructors may still launch its kernels.
    pub fn unregister(&mut self, module: u64) {
        self.unregistered.insert(module);
    }

    /// A plug-in may be loaded where an earlier one was.
    fn forget_unregistered(&mut self) {
        for module in std::mem::take(&mut self.unregistered) {
            self.modules.remove(&module);
            self.symbols.retain(|_, (own, _)| *own != module);
        }
        self.kernels.retain(|(handle, _), _| self.symbols.contains_key(handle));
    }

    fn registered(&self, module: u64) -> Served<&Registered<'a>> {
        let message = "the program has only machine code for some of its kernels, and the simulator needs PTX";
        Ok(self
            .modules
            .get(&module)
            .ok_or_else(|| Error::unavailable(message).with_help(REBUILD))?)
    }

    pub fn add_kernel(&mut self, module: u64, handle: u64, symbol: String) -> Served {
        self.registered(module)?;
        self.symbols.entry(handle).or_insert((module, symbol));
        Ok(())
    }

    /// `None` if the compiler has removed the variable.
    pub fn address_of(&self, module: u64, symbol: &str) -> Served<Option<u64>> {
        Ok(self.registered(module)?.addresses.get(symbol).copied())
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

    pub fn kernel(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served<Rc<Kernel<'a>>> {
        self.kernel_in_clusters(caller, handle, [0; 3])
    }

    /// A `cluster` of zeros leaves the size to the kernel.
    pub fn kernel_in_clusters(
        &mut self,
        caller: &mut Caller<'_, '_>,
        handle: u64,
        cluster: [u32; 3],
    ) -> Served<Rc<Kernel<'a>>> {
        if let Some(kernel) = self.kernels.get(&(handle, cluster)) {
            return Ok(kernel.clone());
        }
        let Some((module, symbol)) = self.symbols.get(&handle) else {
            let message = format!("the function given to {} is not a kernel", caller.function());
            let help = "pass a __global__ function";
            let code = match self.nvcc_major {
                13.. => Code::InvalidResourceHandle,
                _ => Code::InvalidDeviceFunction,
            };
            return Err(caller.reject(code, message, help));
        };
        let Registered { ptx, module, addresses, registers, is_built_for_card } =
            self.registered(*module)?;
        let name = Name::of(symbol);
        let is_users = |file: &str| caller.own_files().contains(file);
        let in_kernel = |error| Error::during(error, format!("in the kernel {}", name.short()));
        let mut program = Program::linked(module, symbol, addresses, &is_users)
            .map_err(|error| in_kernel(error.into()))?;
        if cluster != [0; 3] {
            program.set_cluster_size(Dim3(cluster));
        }
        let registers = registers.get(symbol).copied().unwrap_or(0);
        let mut kernel = Kernel::new(handle, name, program, ptx, registers, caller.own_files());
        // The driver would assemble it again.
        if !is_built_for_card {
            kernel.registers = kernel.assembly(&self.card).registers.unwrap_or(registers);
        }
        let kernel = Rc::new(kernel);
        self.kernels.insert((handle, cluster), kernel.clone());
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
            } else if self.nvcc_major >= 13 && !lacks_registers {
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
