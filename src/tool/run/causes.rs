//! Calls and kernels that succeed, but that are known to give a wrong result.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::allocations::Allocations;
use super::caller::Caller;
use super::kernel::Kernel;
use super::lines::text_from;
use super::modules::Modules;
use super::rows::Rows;
use super::snapshots::pointers_in;
use crate::sim::Line;
use crate::tool::user_kernel::tokens_of;

/// Whether the names of the first two values of a launch say that they are the block and the grid.
fn is_swapped(source: &str) -> bool {
    let tokens = tokens_of(source);
    let configuration = tokens.split(|&token| token == "<<<").nth(1).unwrap_or_default();
    let [first, ",", second, "," | ">>>", ..] = configuration else { return false };
    let [first, second] = [first, second].map(|name| name.to_lowercase());
    let names_grid =
        |name: &str| name.contains("grid") || name.contains("blocks") && !name.contains("size");
    let names_block =
        |name: &str| (name.contains("thread") || name.contains("block")) && !names_grid(name);
    names_block(&first) && names_grid(&second) && !second.contains("thread")
}

/// The kernel and the line of each launch whose source has been looked at.
#[derive(Default)]
pub struct ExaminedLaunches(FxHashSet<(u64, Option<Line>)>);

impl ExaminedLaunches {
    pub fn examine_launch(
        &mut self,
        allocations: &Allocations,
        caller: &mut Caller<'_, '_>,
        kernel: &Kernel,
        arguments: &[Vec<u8>],
    ) {
        if !self.0.insert((kernel.handle, caller.line())) {
            return;
        }
        let name = kernel.name.short();
        if text_from(&caller.line(), 2).is_some_and(|text| is_swapped(&text)) {
            let message = format!(
                "by their names, the grid and the block of {name} are swapped. \
                 In <<<grid, block>>>, the number of blocks comes first"
            );
            caller.note(message);
        }
        let words = arguments.iter().flat_map(|argument| argument.as_chunks().0);
        let numbers = words.map(|&word| u64::from(u32::from_le_bytes(word)));
        for pointer in arguments.iter().flat_map(|argument| pointers_in(argument)) {
            let Some(buffer) = allocations.live_near(pointer) else { continue };
            let Some(pitch) = buffer.padded_rows.map(|rows| rows.pitch) else { continue };
            let is_pitch = |number| [1, 2, 4, 8, 16].iter().any(|size| number * size == pitch);
            if !numbers.clone().any(is_pitch) {
                let message = format!(
                    "the rows of {} are a pitch of {pitch} bytes apart, but {name} is not given that pitch",
                    buffer.name
                );
                caller.hint(message);
            }
        }
    }

    /// To be called if the program has failed.
    pub fn examine_kernels(&self, modules: &mut Modules<'_>, caller: &mut Caller<'_, '_>) {
        let handles: BTreeSet<_> = self.0.iter().map(|&(handle, _)| handle).collect();
        for handle in handles {
            let Ok(kernel) = modules.kernel(caller, handle) else { continue };
            for finding in kernel.program.suspicions() {
                let file = finding.line.as_ref().and_then(|line| line.file.as_ref());
                if file.is_none_or(|file| caller.own_files().contains(file)) {
                    caller.log.hint(finding.line.clone(), finding.as_possible_cause());
                }
            }
        }
    }
}

/// Says so if `rows` is in a pitched buffer, but does not step by its pitch.
pub fn wrong_pitch(
    allocations: &Allocations,
    caller: &Caller<'_, '_>,
    rows: Rows,
) -> Option<String> {
    let buffer = allocations.live_near(rows.address)?;
    let own = buffer.padded_rows?;
    let (is_wrong, taken) = match rows.height {
        1 => (rows.width == own.width * own.height, own.width),
        _ => (!rows.pitch.is_multiple_of(own.pitch), rows.pitch),
    };
    let (function, name, pitch) = (caller.function(), &buffer.name, own.pitch);
    is_wrong.then(|| format!("{function} takes the rows of {name} to be {taken} bytes apart, but they were allocated with a pitch of {pitch}"))
}

pub fn examine_pitch(allocations: &Allocations, caller: &mut Caller<'_, '_>, rows: Rows) {
    if let Some(message) = wrong_pitch(allocations, caller, rows) {
        caller.hint(message);
    }
}

pub fn examine_fill(caller: &mut Caller<'_, '_>, value: i32) {
    let (function, byte) = (caller.function(), value as u8);
    let word = u32::from_le_bytes([byte; 4]);
    if word == value as u32 {
        return;
    }
    let (int, float) = (word as i32, f32::from_bits(word));
    let message = format!(
        "{function} sets bytes, not elements. The value {value} makes each byte {byte:#04x}, so an int \
         becomes {int} and a float {float:e}. To set another value, use a kernel or a copy"
    );
    match value {
        // These give the usual large, small and all-ones patterns.
        0x3f | 0x7f | 0x80 | 0xff | -0x80 => {}
        -0x80..=0xff => caller.hint(message),
        _ => caller.note(message),
    }
}

#[test]
fn only_names_show_that_a_launch_is_swapped() {
    for (configuration, expected) in [
        ("block, grid", true),
        ("threadsPerBlock, blocksPerGrid, 0, stream", true),
        ("THREADS,\n NUM_BLOCKS", true),
        ("blockSize, numBlocks", true),
        ("blocks, threads", false),
        ("block_count, blockSize", false),
        ("numThreadBlocks, threadsPerBlocks", false),
        ("threads / 32, grid", false),
        ("1, 32", false),
    ] {
        assert_eq!(is_swapped(&format!("k<<<{configuration}>>>(x);")), expected, "{configuration}");
    }
}
