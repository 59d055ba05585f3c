//! The kernels and variables that the program registers before `main()`.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::allocations::Kind;
use super::channel::{Command, corrupted};
use super::codes::Code;
use super::session::{Served, Session};
use crate::sim::{self, Addresses, FindingKind, Module, Program};
use crate::tool::explain::occupancy;
use crate::tool::nvcc::assemble;
use crate::tool::nvcc::machine_code::Assembly;
use crate::tool::user_kernel::Name;
use crate::types::card::{Card, WARP_SIZE};
use crate::types::launch::{Dim3, Launch};
use crate::{Error, ErrorKind};

const MAX_IMAGE_BYTES: u64 = 256 << 20;

pub struct Modules<'a> {
    registers: &'a FxHashMap<String, u32>,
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
            let code = self
                .ptx
                .split_once(&format!(".entry {}(", self.name.symbol))
                .map_or("", |(_, rest)| rest);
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
    pub fn new(registers: &'a FxHashMap<String, u32>) -> Self {
        let (modules, ptx, symbols, kernels, variables, shared_limits) = Default::default();
        Self { registers, modules, ptx, symbols, kernels, variables, shared_limits }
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
}

/// A fat binary holds the PTX as a C string. The copy in the machine code's debug section has a NUL
/// after each line.
fn ptx_in(image: &[u8]) -> Option<String> {
    image.split(|&byte| byte == 0).filter(|piece| piece.len() > 16).find_map(|piece| {
        let text = String::from_utf8_lossy(piece);
        text.contains("\n.target ").then(|| Some(text[text.find(".version ")?..].to_owned()))?
    })
}

impl Session<'_, '_> {
    fn read_word(&mut self, address: u64) -> Served<u64> {
        Ok(bytemuck::pod_read_unaligned(&self.read_host(address, 8)?))
    }

    fn read_name(&mut self, [address, length]: [u64; 2]) -> Served<String> {
        Ok(String::from_utf8_lossy(&self.read_host(address, length.min(MAX_IMAGE_BYTES))?)
            .into_owned())
    }

    /// `wrapper` is a `__fatBinC_Wrapper_t`. Its second word points at the image, whose own second
    /// word is the size of what follows.
    pub fn register_module(&mut self, wrapper: u64) -> Served {
        let image = self.read_word(wrapper.wrapping_add(8))?;
        let bytes = self.read_word(image.wrapping_add(8))?.min(MAX_IMAGE_BYTES);
        let ptx = ptx_in(&self.read_host(image.wrapping_add(16), bytes)?).ok_or_else(|| {
            Error::new(ErrorKind::System, "nvcc did not put readable PTX in the program")
                .with_help("unset NVCC_APPEND_FLAGS and NVCC_PREPEND_FLAGS, or use nvcc 12.2 or 13")
        })?;
        // It is needed until gemmlab exits.
        let ptx = &*ptx.leak();
        self.modules.ptx.insert(wrapper, ptx);
        let module = Module::parse(ptx)?;
        let mut addresses = Addresses::default();
        self.line = None;
        for variable in module.device_variables() {
            let address = self.create(
                Kind::Device,
                variable.bytes(),
                variable.name(),
                variable.is_constant(),
            )?;
            self.allocations[address].is_variable = true;
            addresses.insert(variable.symbol(), address);
        }
        self.modules.modules.insert(wrapper, (module, addresses));
        self.initialize_variables_of(wrapper)
    }

    pub fn initialize_variables(&mut self) -> Served {
        let modules: Vec<_> = self.modules.modules.keys().copied().collect();
        modules.into_iter().try_for_each(|module| self.initialize_variables_of(module))
    }

    fn initialize_variables_of(&mut self, module: u64) -> Served {
        let (module, addresses) = &self.modules.modules[&module];
        let values = module
            .device_variables()
            .map(|variable| (addresses[variable.symbol()], variable.initial_value(addresses)));
        for (address, value) in values.collect::<Vec<_>>() {
            match self.allocations[address].kind {
                Kind::Managed => self.write_host(address, &value).map(drop)?,
                _ => self.write_device(address, &value)?,
            }
        }
        Ok(())
    }

    pub fn register_kernel(&mut self, module: u64, handle: u64, name: u64, length: u64) -> Served {
        let symbol = self.read_name([name, length])?;
        self.modules.symbols.entry(handle).or_insert((module, symbol));
        Ok(())
    }

    /// Host code reaches a managed variable through the pointer at `shadow`.
    pub fn register_variable(
        &mut self,
        module: u64,
        shadow: u64,
        name: [u64; 2],
        is_managed: bool,
    ) -> Served {
        let symbol = self.read_name(name)?;
        let (_, addresses) = self.modules.modules.get(&module).ok_or_else(corrupted)?;
        let Some(&address) = addresses.get(&symbol[..]) else { return Ok(()) };
        if !is_managed {
            self.modules.variables.insert(shadow, address);
            return Ok(());
        }
        self.modules.variables.insert(address, address);
        let allocation = &mut self.allocations[address];
        allocation.kind = Kind::Managed;
        let addresses = allocation.addresses();
        self.map_on_host(Command::Map, address, addresses.end - address)?;
        self.mark_written_by_device(&addresses.into(), true)?;
        self.put(shadow, address)
    }

    pub fn find_symbol(&mut self, address_result: u64, size_result: u64, symbol: u64) -> Served {
        let Some(&address) = self.modules.variables.get(&symbol) else {
            let message = format!(
                "the symbol given to {} is not a __device__ or __constant__ variable",
                self.call.function
            );
            let help = "pass the variable itself, with no & and no quotes. \
                For a buffer from cudaMalloc, use cudaMemcpy";
            return Err(self.reject(Code::InvalidSymbol, FindingKind::InvalidCall, message, help));
        };
        self.put(address_result, address)?;
        self.put(size_result, self.allocations[address].bytes)
    }

    pub fn kernel(&mut self, handle: u64) -> Served<Rc<Kernel>> {
        if let Some(kernel) = self.modules.kernels.get(&handle) {
            return Ok(kernel.clone());
        }
        let Some((module, symbol)) = self.modules.symbols.get(&handle) else {
            let message = format!("the function given to {} is not a kernel", self.call.function);
            return Err(self.reject(
                Code::InvalidDeviceFunction,
                FindingKind::InvalidCall,
                message,
                "pass a __global__ function",
            ));
        };
        let ptx = self.modules.ptx.get(module).ok_or_else(corrupted)?;
        let (module, addresses) = self.modules.modules.get(module).ok_or_else(corrupted)?;
        let name = Name::of(symbol);
        let is_users = |file: &str| self.lines.own_files.contains(file);
        let program = Program::linked(module, symbol, addresses, &is_users).map_err(
            |error: sim::Error| {
                Error::from(error).during(format!("in the kernel {}", name.short()))
            },
        )?;
        let registers = self.modules.registers.get(symbol).copied().unwrap_or(0);
        let kernel = Rc::new(Kernel {
            handle,
            name,
            program,
            registers,
            ptx,
            assembly: OnceCell::new(),
            may_signal: OnceCell::new(),
        });
        self.modules.kernels.insert(handle, kernel.clone());
        Ok(kernel)
    }

    /// In the order in which `cudaFuncGetAttributes` unpacks them.
    pub fn kernel_attributes(&mut self, result: u64, handle: u64) -> Served {
        let kernel = self.kernel(handle)?;
        let Kernel { registers, program, .. } = &*kernel;
        let shared_limit = self.modules.dynamic_shared_limit(&kernel);
        self.put(
            result,
            [
                (*registers).into(),
                program.static_shared_bytes,
                shared_limit,
                kernel.max_threads(),
                program.target.sm.into(),
            ],
        )
    }

    pub fn allow_shared_memory(&mut self, handle: u64, bytes: u64) -> Served {
        let total = bytes.saturating_add(self.kernel(handle)?.program.static_shared_bytes);
        let limit = self.card.shared_kb_per_block * 1024;
        if total > limit {
            let message = format!(
                "cudaFuncSetAttribute fails, because {total} \
                 bytes of shared memory are over the {}'s {limit}",
                self.card.name
            );
            self.log.suspect(self.finding(
                FindingKind::InvalidCall,
                message,
                "use a smaller tile, or choose another card with --gpu",
            ));
            return Err(super::session::Failure::Returns(Code::InvalidValue));
        }
        self.modules.shared_limits.insert(handle, bytes);
        Ok(())
    }

    pub fn occupancy(&mut self, result: u64, handle: u64, threads: u64, shared: u64) -> Served {
        let kernel = self.kernel(handle)?;
        let fits = (1..=kernel.max_threads()).contains(&threads)
            && shared <= self.modules.dynamic_shared_limit(&kernel);
        let launch = Launch {
            grid: Dim3([1; 3]),
            block: Dim3([threads as u32, 1, 1]),
            dynamic_shared_bytes: shared as u32,
        };
        self.put(result, if fits { kernel.blocks_per_sm(&self.card, launch) as i32 } else { 0 })
    }
}
