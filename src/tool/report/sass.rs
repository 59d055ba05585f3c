//! Machine code beside its source.

use serde_json::{Value, json};

use super::layout::{paragraph, plural, printable, table};
use crate::sim::Line;
use crate::tool::explain::{MachineInstruction, Sass};
use crate::tool::user_kernel::Source;

pub fn sass(kernel: &str, Sass { architecture, instructions }: &Sass, source: &Source) -> String {
    let text: Vec<_> = source.text.lines().collect();
    let mut previous = None;
    let row = |MachineInstruction { label, text: instruction, line }: &MachineInstruction| {
        let place = line.as_ref().map(|line| (line.file.clone(), line.line));
        let is_new = std::mem::replace(&mut previous, place.clone()) != place;
        let [number, shown] = match line.as_ref().filter(|_| is_new) {
            Some(Line { file, line, .. }) if source.holds(file.as_deref()) => {
                let own = line.checked_sub(1).and_then(|at| text.get(at as usize));
                [line.to_string(), printable(own.unwrap_or(&"").trim())]
            }
            Some(line) => [String::new(), printable(&line.to_string())],
            None => Default::default(),
        };
        vec![
            label.as_ref().map_or(String::new(), |label| format!("{label}:")),
            instruction.clone(),
            number,
            shown,
        ]
    };
    let heading = format!(
        "The machine code (SASS) of {kernel} for {architecture} has {}. ptxas reorders and unrolls, so a line can appear many times.",
        plural(instructions.len() as u64, "instruction")
    );
    format!(
        "\n{}\n{}",
        paragraph(&heading),
        table(&["", "instruction", ">line", &source.path], instructions.iter().map(row))
    )
}

pub fn sass_json(Sass { architecture, instructions }: &Sass) -> Value {
    let one = |MachineInstruction { label, text, line }: &MachineInstruction| {
        let (file, line) =
            (line.as_ref().and_then(|own| own.file.as_deref()), line.as_ref().map(|own| own.line));
        json!({ "label": label, "text": text, "file": file, "line": line })
    };
    json!({ "architecture": architecture, "instructions": Vec::from_iter(instructions.iter().map(one)) })
}
