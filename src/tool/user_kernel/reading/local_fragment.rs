//! nvcc replaces a WMMA load or store of local memory with a trap that has no line, so only the
//! source can say what went wrong.

use super::tokens::{is_name, items, tokens_of};
use crate::sim::{Finding, FindingKind, Line};

const MAX_ALIASES: usize = 4;

/// `source` is the text of the file that the finding is in.
pub fn explain_trap(finding: &mut Finding, source: &str) {
    let is_trap = finding.kind == FindingKind::Assert && finding.message == Finding::TRAP;
    let Some(line) = finding.line.as_mut().filter(|_| is_trap) else { return };
    let tokens = tokens_of(source);
    let line_of = |token: &str| {
        1 + source[..token.as_ptr().addr() - source.as_ptr().addr()].matches('\n').count() as u32
    };
    // The trap's line is some line of the kernel, which ends where the next one starts.
    let kernels: Vec<_> = (0..tokens.len()).filter(|&at| tokens[at] == "__global__").collect();
    let next = kernels.partition_point(|&at| line_of(tokens[at]) <= line.line);
    let (start, end) = (
        next.checked_sub(1).map_or(0, |own| kernels[own]),
        kernels.get(next).copied().unwrap_or(tokens.len()),
    );

    for at in start..end {
        let position = match tokens[at] {
            "load_matrix_sync" => 1,
            "store_matrix_sync" => 0,
            _ => continue,
        };
        let pointer = items(tokens.get(at + 2..).unwrap_or_default()).get(position).copied();
        if let Some(array) =
            pointer.and_then(|pointer| local_array(&tokens[start..at], pointer, MAX_ALIASES))
        {
            *line = Line::new(line.file.clone(), line_of(tokens[at]));
            finding.message = format!(
                "`{array}` is in each thread's local memory, which a WMMA load \
                 or store cannot use, so nvcc has replaced this with a trap"
            );
            finding.help = "the 32 threads of a warp move a fragment together, so \
                declare the array __shared__, or use global memory";
            return;
        }
    }
}

/// The array that `pointer` points into, if `kernel` declares it as a plain local variable.
fn local_array<'a>(kernel: &[&'a str], pointer: &[&'a str], aliases: usize) -> Option<&'a str> {
    let body = &kernel[kernel.iter().position(|&token| token == "{")?..];
    pointer.iter().filter(|token| is_name(token)).find_map(|&name| {
        let at = body.iter().position(|&token| token == name)?;
        let statement = body[..at].rsplit(|token| matches!(*token, ";" | "{" | "}")).next()?;
        match (statement.last()?, &body[at + 1..]) {
            (_, ["[", ..]) if is_name(statement[0]) && !statement.contains(&"=") => {
                (!statement.contains(&"__shared__")).then_some(name)
            }
            (&"*", ["=", value @ ..]) => {
                local_array(kernel, items(value).first()?, aliases.checked_sub(1)?)
            }
            _ => None,
        }
    })
}
