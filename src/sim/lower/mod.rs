//! Turns one kernel of a parsed module into a [`Program`], inlining every function that it calls.

mod analysis;
mod arithmetic;
mod calls;
mod clock;
mod cluster;
mod control;
mod flow;
mod hopper;
mod lines;
mod memory;
mod merge;
mod operands;
mod state_spaces;
mod symbols;
mod tensor;
mod tma;

use rustc_hash::FxHashMap;

use self::lines::LineTable;
pub use self::symbols::source_name;
use self::symbols::{Symbol, Symbols};
use super::modifiers::Modifiers;
use super::program::{Guard, Instruction, Op, Program, Reg};
use super::syntax::{self, Function, Module, Operand, Statement};
use super::{Addresses, Error};

/// Inlining can multiply a small file's size, so work is limited as well as text.
const MAX_STATEMENTS: u64 = 1 << 20;
const MAX_DEPTH: u64 = 128;

impl Program {
    /// `kernel` is the name as the PTX has it.
    pub fn new(module: &Module<'_>, kernel: &str) -> Result<Self, Error> {
        Self::linked(module, kernel, &Addresses::default(), &|_| false)
    }

    /// The variables in `addresses` are the caller's. Any other is initialised at each launch.
    /// Lines are those of the kernel's own file, and of each file that `is_users`.
    pub fn linked(
        module: &Module<'_>,
        kernel: &str,
        addresses: &Addresses<'_>,
        is_users: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let functions: FxHashMap<_, _> =
            module.functions.iter().map(|function| (function.name, function)).collect();
        let kernel = functions
            .get(kernel)
            .copied()
            .filter(|function| function.is_kernel)
            .ok_or_else(|| Error::Call(format!("the PTX has no kernel named `{kernel}`")))?;
        if let Some((directive, line)) = kernel.unknown_directive {
            return Err(Error::Unsupported {
                what: format!("`.{directive}`"),
                line,
                source_line: None,
            });
        }

        let mut lowerer = Lowerer {
            functions,
            symbols: Symbols::new(module, addresses),
            lines: LineTable::new(module, is_users),
            instructions: Vec::new(),
            labels: Vec::new(),
            calls: Vec::new(),
            guard: None,
            ptx_line: 0,
            statements: 0,
            depth: 0,
        };
        let parameters = lowerer.symbols.kernel_parameters(&kernel.parameters)?;
        lowerer.scope(&kernel.body)?;
        lowerer.guard = None;
        lowerer.emit(Op::Exit, [], []);

        let Lowerer { symbols, lines, mut instructions, labels, .. } = lowerer;
        flow::link(&mut instructions, &labels);
        merge::mark_neighbouring_loads(&mut instructions);
        let placed = symbols.finish()?;
        state_spaces::trap_generic_addresses(&mut instructions, &placed.registers);
        let analysis = analysis::analyze(&mut instructions, &placed.registers);
        Ok(Self {
            target: module.target,
            parameters,
            static_shared_bytes: placed.static_shared_bytes,
            linked_variables: placed.linked_variables,
            uses_dynamic_shared: !placed.dynamic_arrays.is_empty(),
            max_threads: kernel.max_threads,
            required_threads: kernel.required_threads,
            min_blocks: kernel.min_blocks,
            cluster: kernel.cluster,
            needs_cluster: kernel.needs_cluster,
            instructions,
            registers: placed.registers,
            shared: placed.shared,
            dynamic_arrays: placed.dynamic_arrays,
            local: placed.local,
            variables: placed.variables,
            source_file: lines.kernel_file(),
            lines: lines.finish(),
            analysis,
        })
    }
}

/// Why one instruction was not lowered. `scope` adds which and where.
enum Refusal {
    Unsupported,
    UnsupportedPart(String),
    Malformed(String),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

type Lowered<T = ()> = Result<T, Refusal>;

struct InlinedCall<'a> {
    function: &'a str,
    return_label: u32,
}

struct Lowerer<'a> {
    functions: FxHashMap<&'a str, &'a Function<'a>>,
    symbols: Symbols<'a>,
    lines: LineTable<'a>,
    instructions: Vec<Instruction>,
    /// The instruction that each label stands before. Branches hold label numbers until `flow::link`.
    labels: Vec<u32>,
    calls: Vec<InlinedCall<'a>>,
    guard: Option<Guard>,
    ptx_line: u32,
    statements: u64,
    depth: u64,
}

impl<'a> Lowerer<'a> {
    fn scope(&mut self, body: &'a [Statement<'a>]) -> Result<(), Error> {
        self.statements += body.len() as u64;
        self.depth += 1;
        Error::check_limit(self.statements, "statements once calls are inlined", MAX_STATEMENTS)?;
        Error::check_limit(self.depth, "nested scopes and calls", MAX_DEPTH)?;
        self.symbols.open_scope();

        // A branch may come before its label.
        let mut next_label = self.labels.len() as u32;
        for statement in body {
            if let Statement::Label(name) = statement {
                let label = self.new_label();
                self.symbols.bind(name, Symbol::Label(label));
            }
        }
        for statement in body {
            match statement {
                Statement::Scope(inner) => self.scope(inner)?,
                &Statement::Register { name, count, ty, length } => {
                    self.symbols.declare_registers(name, count, ty, length)
                }
                Statement::Variable(variable) => self.symbols.declare_variable(variable)?,
                Statement::Label(_) => {
                    self.place_label(next_label);
                    next_label += 1;
                }
                &Statement::Loc { position, inlined_at } => {
                    self.lines.move_to(position, inlined_at)
                }
                Statement::Instruction(instruction) => {
                    self.ptx_line = instruction.line;
                    self.instruction(instruction)
                        .map_err(|refusal| self.explain(refusal, instruction))?;
                }
            }
        }
        self.symbols.close_scope();
        self.depth -= 1;
        Ok(())
    }

    fn instruction(&mut self, instruction: &'a syntax::Instruction<'a>) -> Lowered {
        self.guard = instruction.guard.as_ref().map(|guard| self.guard_of(guard)).transpose()?;
        let mut modifiers = Modifiers::new(&instruction.modifiers);
        let operands: &[Operand<'a>] = &self.expand_vectors(&instruction.operands)?;
        let m = &mut modifiers;
        match instruction.opcode {
            "ld" | "ldu" => self.load(m, operands),
            "st" => self.store(m, operands),
            "atom" => self.atomic(m, operands, true),
            "red" => self.atomic(m, operands, false),
            "cp" => self.copy_async(m, operands),
            "membar" | "fence" => self.fence(m),
            "cvta" => self.convert_address(m, operands),
            "isspacep" => self.test_address(m, operands),
            "bra" => self.branch(m, operands),
            "call" => self.call(m, operands),
            "ret" | "exit" => self.leave(m, instruction.opcode == "ret"),
            "trap" => self.emit_bare(Op::Trap, operands),
            "barrier" if m.take("cluster") => self.cluster_barrier(m, operands),
            "mapa" => self.map_address(m, operands),
            "getctarank" => self.rank_of_address(m, operands),
            "bar" | "barrier" => self.barrier(m, operands, instruction.opcode == "bar"),
            "shfl" => self.shuffle(m, operands),
            "vote" => self.vote(m, operands),
            "match" => self.match_lanes(m, operands),
            "redux" => self.reduce(m, operands),
            "activemask" => self.active_mask(m, operands),
            "ldmatrix" | "stmatrix" => {
                self.move_matrices(m, operands, instruction.opcode == "stmatrix")
            }
            "mma" => self.mma(m, operands),
            "wmma" => self.wmma(m, operands),
            "wgmma" => self.wgmma(m, operands),
            "mbarrier" => self.mbarrier(m, operands),
            "elect" => self.elect(m, operands),
            "setmaxnreg" => self.set_register_count(m, operands),
            // These affect timing only.
            "prefetch" | "nanosleep" => return Ok(()),
            // The kernel before this one has always finished.
            "griddepcontrol" if m.take_any(&["wait", "launch_dependents"]).is_some() => Ok(()),
            "mov" if clock::is_read(operands) => self.read_clock(m, operands),
            "mov" => self.mov(m, operands),
            opcode => self.arithmetic(opcode, m, operands),
        }?;
        if modifiers.is_empty() { Ok(()) } else { Err(Refusal::Unsupported) }
    }

    fn explain(&self, refusal: Refusal, instruction: &syntax::Instruction<'_>) -> Error {
        let name = [&[instruction.opcode], &instruction.modifiers[..]].concat().join(".");
        let (line, source_line) = (instruction.line, self.lines.current().map(ToString::to_string));
        match refusal {
            Refusal::Unsupported => {
                Error::Unsupported { what: format!("`{name}`"), line, source_line }
            }
            Refusal::UnsupportedPart(what) => Error::Unsupported { what, line, source_line },
            Refusal::Malformed(why) => Error::malformed(line, format!("`{name}` {why}")),
            Refusal::Other(error) => error,
        }
    }

    fn emit(&mut self, op: Op, targets: impl Into<Box<[Reg]>>, sources: impl Into<Box<[Reg]>>) {
        self.instructions.push(Instruction {
            op,
            guard: self.guard,
            targets: targets.into(),
            sources: sources.into(),
            line: self.lines.index(self.ptx_line),
            ptx_line: self.ptx_line,
            rank: 0,
            back_edge_rank: 0,
            joins: false,
            merge: None,
        });
    }

    fn emit_bare(&mut self, op: Op, operands: &[Operand<'a>]) -> Lowered {
        let [] = operands::exactly(operands)?;
        self.emit(op, [], []);
        Ok(())
    }

    fn new_label(&mut self) -> u32 {
        self.labels.push(0);
        self.labels.len() as u32 - 1
    }

    fn place_label(&mut self, label: u32) {
        self.labels[label as usize] = self.instructions.len() as u32;
    }
}
