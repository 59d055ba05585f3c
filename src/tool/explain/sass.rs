//! A kernel's machine code, with the line of the source that each instruction comes from.

use std::collections::BTreeMap;

use crate::Result;
use crate::sim::Line;
use crate::tool::nvcc::disassemble;
use crate::tool::user_kernel::Subject;
use crate::types::Card;

pub struct Sass {
    /// Such as `sm_90a`.
    pub architecture: String,
    pub instructions: Vec<MachineInstruction>,
}

pub struct MachineInstruction {
    /// Those that branches jump to.
    pub label: Option<String>,
    pub text: String,
    pub line: Option<Line>,
}

impl Sass {
    pub fn of(subject: &Subject, card: &Card) -> Result<Self> {
        let symbol = &subject.name.symbol;
        let (architecture, listing) =
            disassemble(&subject.ptx, subject.program.target, symbol, card)?;
        Ok(Self {
            architecture,
            instructions: instructions_in(&listing, symbol, &subject.program.lines_by_ptx_line()),
        })
    }
}

fn instructions_in(
    listing: &str,
    kernel: &str,
    lines: &BTreeMap<u32, &Line>,
) -> Vec<MachineInstruction> {
    let code = listing.split_once(&format!("\n.text.{kernel}:")).map_or("", |(_, code)| code);
    let (mut instructions, mut label, mut line) = (Vec::new(), None, None);
    for text in code.lines().map(str::trim).take_while(|text| !text.starts_with("//---")) {
        if let Some((_, number)) = text.split_once(".nv_debug_ptx_txt\", line ") {
            // The simulator folds some instructions into those that follow them.
            let number = number.split(' ').next().and_then(|number| number.parse().ok());
            line = number
                .and_then(|number: u32| lines.range(number..).next())
                .map(|(_, &own)| own.clone());
        } else if let Some(name) = text.strip_suffix(':') {
            label = Some(name.to_owned());
        } else if let Some((instruction, _)) =
            text.split_once("*/").and_then(|(_, rest)| rest.split_once(';'))
        {
            let text = instruction.split_whitespace().collect::<Vec<_>>().join(" ");
            instructions.push(MachineInstruction { label: label.take(), text, line: line.clone() });
        }
    }
    // ptxas pads the end with a branch to itself, and with NOPs.
    let is_padding = |own: &mut MachineInstruction| {
        own.text == "NOP"
            || own.label.as_ref().is_some_and(|label| own.text == format!("BRA `({label})"))
    };
    while instructions.pop_if(is_padding).is_some() {}
    instructions
}
