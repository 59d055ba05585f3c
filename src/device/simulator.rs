//! The simulator as a device. Any finding is an error, and counts add up over launches.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Code, Device};
use crate::sim::{self, Counters, FindingKind, Memory, Module, Options, Program};
use crate::types::{Card, Launch, TensorMap};
use crate::{Error, ErrorKind, Result};

pub struct Simulator {
    card: Card,
    memory: Rc<RefCell<Memory>>,
    counters: Cell<Counters>,
    /// Set for a dry run.
    skipped: Option<RefCell<Vec<SkippedLaunch>>>,
}

pub struct SkippedLaunch {
    /// The build's name.
    pub kernel: &'static str,
    pub launch: Launch,
    pub arguments: Vec<Vec<u8>>,
}

pub struct Buffer {
    address: u64,
    /// `None` in a dry run, whose launches need their memory afterwards.
    owner: Option<Rc<RefCell<Memory>>>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.owner.iter().for_each(|memory| memory.borrow_mut().free(self.address));
    }
}

impl Simulator {
    pub fn new(card: Card) -> Self {
        Self { card, memory: Rc::default(), counters: Cell::default(), skipped: None }
    }

    /// Runs no kernel, but lists the launches. New buffers hold zeros.
    pub fn dry_run(card: Card) -> Self {
        Self { skipped: Some(RefCell::default()), ..Self::new(card) }
    }

    /// The launches of a dry run, and the memory that they point into.
    pub fn into_launches(self) -> (Vec<SkippedLaunch>, Memory) {
        (self.skipped.unwrap_or_default().into_inner(), self.memory.take())
    }

    pub fn card(&self) -> Card {
        self.card
    }

    /// The counts since the last call.
    pub fn take_counters(&self) -> Counters {
        self.counters.take()
    }
}

impl Default for Simulator {
    fn default() -> Self {
        Self::new(Card::H100)
    }
}

impl Device for Simulator {
    type Buffer = Buffer;
    type Function = (Program, Options, &'static str);

    fn sm(&self) -> u32 {
        self.card.sm
    }

    fn multiprocessors(&self) -> u32 {
        self.card.multiprocessors
    }

    fn allocate(&self, name: &str, bytes: usize) -> Result<Buffer> {
        let mut memory = self.memory.borrow_mut();
        memory.check_capacity(bytes)?;
        let address = match self.skipped {
            Some(_) => memory.allocate_from(name, vec![0; bytes])?,
            None => memory.allocate(name, bytes)?,
        };
        Ok(Buffer { address, owner: self.skipped.is_none().then(|| self.memory.clone()) })
    }

    fn address(buffer: &Buffer) -> u64 {
        buffer.address
    }

    fn copy_to_device(&self, from: &[u8], to: u64) -> Result<()> {
        Ok(self.memory.borrow_mut().write(to, from)?)
    }

    fn copy_to_host(&self, from: u64, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(self.memory.borrow().read(from, to.len())?);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn computes(&self) -> bool {
        self.skipped.is_none()
    }

    fn encode(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
        Ok(map.encode()?)
    }

    fn load(&self, code: &Code) -> Result<Self::Function> {
        let Card { name, shared_kb_per_block, .. } = self.card;
        if u64::from(code.dynamic_shared_bytes) > shared_kb_per_block * 1024 {
            let message = format!(
                "the kernel needs {} KB of shared memory, and the {name} allows \
                 {shared_kb_per_block} KB per block",
                code.dynamic_shared_bytes.div_ceil(1024)
            );
            return Err(Error::unavailable(message));
        }
        let program = Program::new(&Module::parse(&code.ptx)?, &code.entry)?;
        let options = Options { card: self.card, registers: code.registers, ..Options::default() };
        Ok((program, options, code.name))
    }

    fn launch(
        &self,
        (program, options, kernel): &Self::Function,
        launch: Launch,
        arguments: &[Vec<u8>],
    ) -> Result<()> {
        if let Some(skipped) = &self.skipped {
            skipped.borrow_mut().push(SkippedLaunch {
                kernel,
                launch,
                arguments: arguments.to_vec(),
            });
            return Ok(());
        }
        let mut outcome =
            sim::run(program, launch, arguments, &mut self.memory.borrow_mut(), options)?;
        outcome.counters += self.counters.get();
        self.counters.set(outcome.counters);
        outcome.findings.first().map_or(Ok(()), |finding| {
            let kind = if finding.kind == FindingKind::Timeout {
                ErrorKind::Timeout
            } else {
                ErrorKind::Fault
            };
            Err(Error::new(kind, finding.to_string()).with_help(finding.help))
        })
    }
}
