//! What ptxas makes of a kernel, reduced to what its time depends on. build.rs includes this file
//! too, so it imports nothing from the crate.
//!
//! nvdisasm does not print an instruction's control fields, so they are read from its upper word:
//! the stall count in bits 41 to 44, the scoreboard that its result sets in 46 to 48, and the
//! scoreboards that it waits for in 52 to 57 (arXiv 1804.06826, 1903.07486 and 2503.20481).

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

const SCOREBOARDS: u64 = 6;
/// Starts a line at the end of a snapshot's PTX. An architecture, a colon and its code follow.
pub const SNAPSHOT_MARK: &str = "// machine code for sm_";

/// The part of an SM that executes an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// The multiply-add pipe, which does integer products too.
    Float,
    Integer,
    Half,
    Double,
    /// Reciprocals, exponentials and conversions.
    Special,
    Tensor,
    /// Takes an issue slot and nothing else.
    Other,
    /// A load, store or atomic in global or shared memory.
    Memory,
    Local,
    Shuffle,
    Copy,
    CommitCopies,
    WaitForCopies,
    BulkCopy,
    WaitForMbarrier,
    Barrier,
    Branch,
}

/// Each unit, its letter in a snapshot, and its opcodes. Any other opcode is an integer operation.
const UNITS: [(Unit, char, &str); 17] = [
    (Unit::Float, 'f', "FFMA FMUL FADD IMAD IMUL"),
    (Unit::Integer, 'i', ""),
    (Unit::Half, 'h', "HFMA2 HMUL2 HADD2"),
    (Unit::Double, 'd', "DFMA DMUL DADD DSETP"),
    (Unit::Special, 's', "MUFU I2F F2I F2F FRND POPC FLO BREV"),
    (Unit::Tensor, 't', "HMMA HGMMA DMMA"),
    (
        Unit::Other,
        'o',
        "NOP BSSY BSYNC BMOV WARPSYNC WARPGROUP YIELD SYNCS S2R S2UR R2UR LDC LDCU CALL",
    ),
    (Unit::Memory, 'm', "LDG LDS LDSM LD STG STS STSM ST ATOM ATOMG ATOMS RED REDG"),
    (Unit::Local, 'l', "LDL STL"),
    (Unit::Shuffle, 'x', "SHFL"),
    (Unit::Copy, 'c', "LDGSTS"),
    (Unit::CommitCopies, 'g', "LDGDEPBAR ARRIVES"),
    (Unit::WaitForCopies, 'w', "DEPBAR"),
    (Unit::BulkCopy, 'u', "UTMALDG UTMASTG UBLKCP"),
    (Unit::WaitForMbarrier, 'p', ""),
    (Unit::Barrier, 'b', "BAR UCGABAR_WAIT"),
    (Unit::Branch, 'j', "BRA BRX EXIT RET"),
];

/// One machine instruction, or a run of arithmetic that waits for nothing after its first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instruction {
    pub unit: Unit,
    /// The line of the PTX that it comes from.
    pub line: u32,
    pub count: u32,
    /// Until the warp may issue its next instruction.
    pub cycles: u32,
    /// The cycles for which it reads the busier of the two register banks.
    pub bank_cycles: u32,
    /// A bit for each scoreboard.
    pub sets: u32,
    pub waits: u32,
    /// An access's bytes for each lane, the groups that a wait leaves in flight, or a branch's target.
    pub operand: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MachineCode {
    pub instructions: Vec<Instruction>,
}

/// What ptxas has made of a kernel, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct Assembly {
    pub registers: Option<u32>,
    /// Spilled registers and local arrays, for each thread.
    pub local_bytes: u32,
    pub code: Option<MachineCode>,
}

impl Instruction {
    /// The `operand` of a branch that leaves the function.
    pub const NO_TARGET: u32 = u32::MAX;

    pub fn new(unit: Unit, line: u32, operand: u32) -> Self {
        Self { unit, line, count: 1, cycles: 1, bank_cycles: 0, sets: 0, waits: 0, operand }
    }

    fn absorbs(&self, next: &Self) -> bool {
        use Unit::*;
        matches!(self.unit, Float | Integer | Half | Double | Tensor | Other)
            && next.unit == self.unit
            && self.sets | next.sets | next.waits == 0
    }
}

impl MachineCode {
    /// ptxas, which reports registers, and then nvdisasm, which prints what `of_listing` reads. They
    /// are to run in one folder.
    pub fn commands(nvcc: &Path, ptx: &Path, kernel: &str, arch: &str) -> [Command; 2] {
        let [mut ptxas, mut nvdisasm] = ["ptxas", "nvdisasm"].map(|name| {
            let beside = nvcc.with_file_name(name);
            Command::new(if beside.is_file() { &beside } else { Path::new(name) })
        });
        ptxas
            .args(["-v", "-lineinfo", "-arch", arch, "--entry", kernel, "-o", "kernel.cubin"])
            .arg(ptx);
        nvdisasm.args(["--print-code", "--print-line-info-ptx", "--print-instruction-encoding"]);
        nvdisasm.args(["--no-dataflow", "kernel.cubin"]);
        [ptxas, nvdisasm]
    }

    /// `None` if the listing has no such kernel.
    pub fn of_listing(listing: &str, kernel: &str) -> Option<Self> {
        let (_, code) = listing.split_once(&format!("\n.text.{kernel}:"))?;
        let mut lines = code.lines().take_while(|line| !line.starts_with("//---"));
        let mut instructions: Vec<Instruction> = Vec::new();
        let (mut labels, mut branches) = (HashMap::new(), Vec::new());
        let (mut ptx_line, mut is_labelled, mut reusable) = (0, true, [None; 3]);
        while let Some(line) = lines.next().map(str::trim) {
            if let Some((_, number)) = line.split_once(".nv_debug_ptx_txt\", line ") {
                ptx_line = number.split(' ').next()?.parse().ok()?;
            } else if line.starts_with("$__internal") {
                // The slow paths of division and the like, which are seldom taken.
                break;
            } else if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, instructions.len() as u32);
                is_labelled = true;
            } else if line.starts_with("/*") {
                let text = line.split_once("*/")?.1.split(';').next()?.trim();
                let word = lines.next()?.split_once("0x")?.1.get(..16)?;
                let control = u64::from_str_radix(word, 16).ok()? >> 41;
                let next = decode(text, control, ptx_line, &mut reusable);
                if let (Unit::Branch, Some((_, label))) = (next.unit, text.split_once("`(")) {
                    branches.push((instructions.len(), label.trim_end_matches(')')));
                }
                match instructions.last_mut().filter(|last| !is_labelled && last.absorbs(&next)) {
                    Some(last) => {
                        last.count += 1;
                        last.cycles += next.cycles;
                        last.bank_cycles += next.bank_cycles;
                    }
                    None => instructions.push(next),
                }
                is_labelled = false;
            }
        }
        for (branch, label) in branches {
            instructions[branch].operand = *labels.get(label).unwrap_or(&Instruction::NO_TARGET);
        }
        // Without line information nothing can be matched to the simulator's counts.
        (ptx_line != 0).then_some(Self { instructions })
    }
}

/// `text` is such as `@P0 LDG.E.128 R4, [R2.64]`.
fn decode(text: &str, control: u64, line: u32, reusable: &mut [Option<u32>; 3]) -> Instruction {
    let unguarded = text.split_once(' ').filter(|_| text.starts_with('@'));
    let unguarded = unguarded.map_or(text, |(_, rest)| rest.trim_start());
    let (name, operands) = unguarded.split_once(' ').unwrap_or((unguarded, ""));
    let opcode = name.split('.').next().unwrap_or(name);
    let has = |modifier: &str| name.split('.').any(|part| part == modifier);
    let listed = UNITS.iter().find(|(.., opcodes)| opcodes.split(' ').any(|known| known == opcode));
    let unit = match listed {
        // ptxas pads with loads that never run.
        _ if text.starts_with("@!PT ") => Unit::Other,
        _ if has("PHASECHK") => Unit::WaitForMbarrier,
        Some(&(unit, ..)) => unit,
        // The uniform datapath.
        None if opcode.starts_with('U') => Unit::Other,
        None => Unit::Integer,
    };
    let operand = match unit {
        Unit::Branch => Instruction::NO_TARGET,
        Unit::WaitForCopies => {
            let groups = operands.split(',').nth(1).and_then(|text| text.trim().strip_prefix("0x"));
            groups.and_then(|groups| u32::from_str_radix(groups, 16).ok()).unwrap_or(0)
        }
        Unit::Memory | Unit::Local if has("128") || opcode.ends_with("SM") => 16,
        Unit::Memory | Unit::Local if has("64") => 8,
        Unit::Memory | Unit::Local if has("U16") || has("S16") => 2,
        Unit::Memory | Unit::Local if has("U8") || has("S8") => 1,
        Unit::Memory | Unit::Local => 4,
        _ => 0,
    };
    let bank_cycles = match unit {
        Unit::Float | Unit::Integer | Unit::Half => bank_cycles(operands, reusable),
        _ => 0,
    };
    let scoreboard = control >> 5 & 7;
    Instruction {
        cycles: (control as u32 & 15).max(1),
        bank_cycles,
        sets: if scoreboard < SCOREBOARDS { 1 << scoreboard } else { 0 },
        waits: (control >> 11) as u32 & 63,
        ..Instruction::new(unit, line, operand)
    }
}

/// Even and odd registers lie in two banks, each of which gives one operand in a cycle. An operand
/// marked `.reuse` is kept for the same position in the next instruction.
fn bank_cycles(operands: &str, reusable: &mut [Option<u32>; 3]) -> u32 {
    let mut reads = [0, 0];
    let sources =
        operands.split(", ").skip(1).filter(|text| !text.trim_start_matches('!').starts_with('P'));
    for (source, kept) in sources.zip(reusable) {
        let name = source.trim_matches(['-', '|', '~', ' ']).split(['.', '|']).next();
        let register = name.and_then(|name| name.strip_prefix('R')?.parse::<u32>().ok());
        if let Some(number) = register.filter(|_| register != *kept) {
            reads[number as usize % 2] += 1;
        }
        *kept = register.filter(|_| source.contains(".reuse"));
    }
    reads[0].max(reads[1])
}

/// One word for each instruction: its unit's letter and then its numbers, less trailing zeros.
impl fmt::Display for MachineCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instructions.iter().try_for_each(|instruction| {
            let Instruction { unit, line, count, cycles, bank_cycles, sets, waits, operand } =
                instruction;
            let numbers = format!("{line},{count},{cycles},{bank_cycles},{waits},{sets},{operand}");
            let (_, letter, _) = UNITS[*unit as usize];
            write!(formatter, " {letter}{}", numbers.trim_end_matches(",0"))
        })
    }
}

impl FromStr for MachineCode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let read = |word: &str| {
            let &(unit, ..) = UNITS.iter().find(|&&(_, letter, _)| word.starts_with(letter))?;
            let mut numbers = [0; 7];
            for (number, digits) in numbers.iter_mut().zip(word[1..].split(',')) {
                *number = digits.parse().ok()?;
            }
            let [line, count, cycles, bank_cycles, waits, sets, operand] = numbers;
            Some(Instruction { unit, line, count, cycles, bank_cycles, sets, waits, operand })
        };
        let instructions = text.split_whitespace().map(read).collect::<Option<_>>().ok_or(())?;
        Ok(Self { instructions })
    }
}
