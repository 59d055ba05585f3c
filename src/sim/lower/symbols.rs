//! Maps names to registers and addresses. Only the symbols that the kernel uses are allocated.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::sim::memory::{FIRST_VARIABLE_SLOT, MAX_VARIABLES, PARAMETER_SLOT, start_of};
use crate::sim::program::{GlobalVariable, Parameter, Preset, Reg, Register, Space};
use crate::sim::segments::Segments;
use crate::sim::syntax::{Module, StateSpace, Variable};
use crate::sim::types::Type;
use crate::sim::{Addresses, Error};

const MAX_REGISTERS: u64 = 1 << 17;
const MAX_PARAMETER_BYTES: u64 = 32_764;
const MAX_VARIABLE_BYTES: u64 = 1 << 30;
/// No card has this much shared memory.
const MAX_SHARED_ALIGNMENT: u64 = 1 << 18;

#[derive(Debug, Clone, Copy)]
pub enum Symbol {
    Register(Reg),
    /// Its elements are consecutive registers.
    Vector {
        first: Reg,
        length: u32,
    },
    /// `address` is a register that holds the variable's address in `space`.
    Variable {
        space: Space,
        address: Reg,
    },
    Label(u32),
}

impl Symbol {
    /// Empty unless it is a register or a vector of them.
    pub fn registers(self) -> Range<Reg> {
        match self {
            Self::Register(register) => register..register + 1,
            Self::Vector { first, length } => first..first + length,
            _ => 0..0,
        }
    }
}

#[derive(Default)]
pub struct Scope<'a> {
    symbols: FxHashMap<&'a str, Symbol>,
    /// `%r<100>`, by its prefix: the count, type and vector length. Its members become symbols when
    /// first used.
    families: FxHashMap<&'a str, (u32, Type, u32)>,
}

/// The registers and variables that have been allocated.
#[derive(Default)]
pub struct Placed {
    pub registers: Vec<Register>,
    pub shared: Segments,
    pub static_shared_bytes: u64,
    pub local: Segments,
    pub variables: Vec<GlobalVariable>,
    pub linked_variables: Vec<u64>,
    pub dynamic_arrays: Vec<(String, Reg)>,
}

pub struct Symbols<'a> {
    /// Those of the function being lowered, outermost first.
    pub scopes: Vec<Scope<'a>>,
    module_variables: FxHashMap<&'a str, &'a Variable<'a>>,
    addresses: &'a Addresses<'a>,
    /// Variables that exist once however often their function is inlined, by name and line.
    singletons: FxHashMap<(&'a str, u32), Symbol>,
    globals: Vec<&'a Variable<'a>>,
    presets: FxHashMap<Preset, Reg>,
    dynamic_shared_alignment: u64,
    pub carry: Reg,
    placed: Placed,
}

impl<'a> Symbols<'a> {
    pub fn new(module: &'a Module<'a>, addresses: &'a Addresses<'a>) -> Self {
        let mut symbols = Self {
            addresses,
            scopes: vec![Scope::default()],
            module_variables: module
                .variables
                .iter()
                .map(|variable| (variable.name, variable))
                .collect(),
            singletons: FxHashMap::default(),
            globals: Vec::new(),
            presets: FxHashMap::default(),
            dynamic_shared_alignment: 0,
            carry: 0,
            placed: Placed::default(),
        };
        symbols.constant(0);
        symbols.carry = symbols.new_register(Type::Pred);
        symbols
    }

    pub fn new_register(&mut self, ty: Type) -> Reg {
        self.placed.registers.push(Register { ty, preset: None });
        self.placed.registers.len() as Reg - 1
    }

    pub fn preset(&mut self, preset: Preset) -> Reg {
        *self.presets.entry(preset).or_insert_with(|| {
            self.placed.registers.push(Register { ty: Type::Bits(64), preset: Some(preset) });
            self.placed.registers.len() as Reg - 1
        })
    }

    pub fn constant(&mut self, value: u64) -> Reg {
        self.preset(Preset::Constant(value))
    }

    /// The address of a byte of reserved shared memory.
    pub fn reserved_shared(&mut self, offset: u64) -> Reg {
        let start = self.placed.shared.reserve();
        self.preset(Preset::SharedAddress(start + offset))
    }

    pub fn is_predicate(&self, register: Reg) -> bool {
        self.placed.registers[register as usize].ty == Type::Pred
    }

    pub fn open_scope(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub fn close_scope(&mut self) {
        self.scopes.pop();
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("a function's parameters have a scope of their own")
    }

    pub fn bind(&mut self, name: &'a str, symbol: Symbol) {
        self.innermost().symbols.insert(name, symbol);
    }

    pub fn declare_registers(&mut self, name: &'a str, count: Option<u32>, ty: Type, length: u32) {
        if let Some(count) = count {
            self.innermost().families.insert(name, (count, ty, length));
        } else {
            let symbol = self.new_registers(ty, length);
            self.bind(name, symbol);
        }
    }

    /// A register, or a vector of `length` of them.
    pub fn new_registers(&mut self, ty: Type, length: u32) -> Symbol {
        let first = self.new_register(ty);
        for _ in 1..length {
            self.new_register(ty);
        }
        if length == 1 { Symbol::Register(first) } else { Symbol::Vector { first, length } }
    }

    pub fn declare_variable(&mut self, variable: &'a Variable<'a>) -> Result<(), Error> {
        let symbol = self.place(variable)?;
        self.bind(variable.name, symbol);
        Ok(())
    }

    pub fn kernel_parameters(
        &mut self,
        declared: &'a [Variable<'a>],
    ) -> Result<Vec<Parameter>, Error> {
        let (mut parameters, mut end) = (Vec::new(), 0_u64);
        for variable in declared {
            if variable.space == StateSpace::Reg {
                return Err(misplaced_register(variable));
            }
            let offset = end.next_multiple_of(variable.align);
            end = offset.saturating_add(variable.bytes);
            Error::check_limit(end, "bytes of kernel parameters", MAX_PARAMETER_BYTES)?;
            let address = self.constant(start_of(PARAMETER_SLOT) + offset);
            self.bind(variable.name, Symbol::Variable { space: Space::Constant, address });
            parameters.push(Parameter {
                element: variable.element,
                bytes: variable.bytes as usize,
                offset: offset as usize,
            });
        }
        Ok(parameters)
    }

    pub fn find(&mut self, name: &'a str) -> Result<Option<Symbol>, Error> {
        Error::check_limit(self.placed.registers.len() as u64, "registers", MAX_REGISTERS)?;
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = name[prefix.len()..].parse::<u32>().ok();
        for depth in (0..self.scopes.len()).rev() {
            if let Some(&symbol) = self.scopes[depth].symbols.get(name) {
                return Ok(Some(symbol));
            }
            if let Some(&(count, ty, length)) = self.scopes[depth].families.get(prefix)
                && number.is_some_and(|number| number < count)
            {
                let symbol = self.new_registers(ty, length);
                self.scopes[depth].symbols.insert(name, symbol);
                return Ok(Some(symbol));
            }
        }
        self.module_variables.get(name).copied().map(|variable| self.place(variable)).transpose()
    }

    fn place(&mut self, variable: &'a Variable<'a>) -> Result<Symbol, Error> {
        if let Some(&symbol) = self.singletons.get(&(variable.name, variable.line)) {
            return Ok(symbol);
        }
        Error::check_limit(variable.bytes, "bytes in one variable", MAX_VARIABLE_BYTES)?;
        if variable.space == StateSpace::Shared {
            Error::check_limit(variable.align, "bytes of alignment", MAX_SHARED_ALIGNMENT)?;
        }
        let (space, address) = match variable.space {
            StateSpace::Reg => return Err(misplaced_register(variable)),
            // A call's arguments live in the thread's own memory, as they do on the card.
            StateSpace::Local | StateSpace::Param => {
                let address =
                    self.placed.local.push("the thread's local arrays".to_owned(), variable.bytes);
                return Ok(Symbol::Variable {
                    space: Space::Local,
                    address: self.constant(address),
                });
            }
            StateSpace::Shared if variable.bytes == 0 => {
                let address = self.new_register(Type::Bits(64));
                self.placed.dynamic_arrays.push((source_name(variable.name), address));
                self.dynamic_shared_alignment = self.dynamic_shared_alignment.max(variable.align);
                (Space::Shared, address)
            }
            StateSpace::Shared => {
                self.placed.static_shared_bytes =
                    self.placed.static_shared_bytes.next_multiple_of(variable.align)
                        + variable.bytes;
                self.placed.shared.align_next(variable.align);
                let address = self.placed.shared.push(source_name(variable.name), variable.bytes);
                (Space::Shared, self.preset(Preset::SharedAddress(address)))
            }
            StateSpace::Global | StateSpace::Const => {
                let linked = self.addresses.get(variable.name).copied();
                let own = start_of(FIRST_VARIABLE_SLOT + self.globals.len() as u64);
                let address = self.constant(linked.unwrap_or(own));
                match linked {
                    Some(address) => self.placed.linked_variables.push(address),
                    None => self.globals.push(variable),
                }
                Error::check_limit(self.globals.len() as u64, "global variables", MAX_VARIABLES)?;
                (
                    if variable.space == StateSpace::Const {
                        Space::Constant
                    } else {
                        Space::Global
                    },
                    address,
                )
            }
        };
        let symbol = Symbol::Variable { space, address };
        self.singletons.insert((variable.name, variable.line), symbol);
        Ok(symbol)
    }

    pub fn finish(mut self) -> Result<Placed, Error> {
        self.scopes.clear();
        // An initial value can point at a variable that nothing else uses, so the list may grow.
        while let Some(&variable) = self.globals.get(self.placed.variables.len()) {
            let mut initial = variable.initial.clone();
            for pointer in &variable.pointers {
                let address = match self.find(pointer.target)? {
                    Some(Symbol::Variable { address, .. }) => {
                        self.placed.registers[address as usize].preset
                    }
                    _ => None,
                };
                let (Some(Preset::Constant(address)), 8) = (address, variable.element.bytes())
                else {
                    let what = format!("the address of `{}` in an initial value", pointer.target);
                    return Err(Error::Unsupported {
                        what,
                        line: variable.line,
                        source_line: None,
                    });
                };
                initial[pointer.at..][..8]
                    .copy_from_slice(&address.wrapping_add(pointer.offset).to_le_bytes());
            }
            let (name, constant) =
                (source_name(variable.name), variable.space == StateSpace::Const);
            self.placed.variables.push(GlobalVariable {
                name,
                bytes: variable.bytes as usize,
                initial,
                constant,
            });
        }
        let total = self.placed.variables.iter().map(|variable| variable.bytes as u64).sum();
        Error::check_limit(total, "bytes of global variables", MAX_VARIABLE_BYTES)?;
        Error::check_limit(self.placed.registers.len() as u64, "registers", MAX_REGISTERS)?;

        // Dynamic shared memory follows all the static variables, so its address is known last.
        self.placed.shared.align_next(self.dynamic_shared_alignment);
        let dynamic_address = Preset::SharedAddress(self.placed.shared.next_address());
        for &(_, address) in &self.placed.dynamic_arrays {
            self.placed.registers[address as usize].preset = Some(dynamic_address);
        }
        Ok(self.placed)
    }
}

fn misplaced_register(variable: &Variable<'_>) -> Error {
    Error::malformed(variable.line, "only a device function can have a `.reg` parameter")
}

/// A variable's name as its author wrote it, in backquotes.
pub fn source_name(symbol: &str) -> String {
    // Without the prefix, a name such as `d` would be read as the mangled type `double`.
    let mangled = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let demangled = mangled.and_then(|symbol| symbol.demangle().ok());
    let name = demangled.as_deref().unwrap_or(symbol);
    format!("`{}`", name.rsplit("::").next().unwrap_or(name))
}
