//! Calls and kernels that succeed, but that are known to give a wrong result.

use std::collections::BTreeSet;

use super::copies::Rows;
use super::lines::text_from;
use super::modules::Kernel;
use super::reuse::pointers_in;
use super::session::Session;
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

impl Session<'_, '_> {
    pub fn examine_launch(&mut self, kernel: &Kernel, arguments: &[Vec<u8>]) {
        if !self.examined.insert((kernel.handle, self.line.clone())) {
            return;
        }
        let name = kernel.name.short();
        if text_from(&self.line, 2).is_some_and(|text| is_swapped(&text)) {
            let message = format!(
                "by their names, the grid and the block of {name} are swapped. \
                 In <<<grid, block>>>, the number of blocks comes first"
            );
            self.log.note(self.line.clone(), message);
        }
        let numbers = || {
            arguments
                .iter()
                .flat_map(|argument| argument.as_chunks().0)
                .map(|&word| u64::from(u32::from_le_bytes(word)))
        };
        for pointer in arguments.iter().flat_map(|argument| pointers_in(argument)) {
            let Some(buffer) = self.allocations.live_near(pointer) else { continue };
            let Some(pitch) = buffer.padded_rows.map(|rows| rows.pitch) else { continue };
            if !numbers()
                .any(|number| [1, 2, 4, 8, 16].iter().any(|element| number * element == pitch))
            {
                let message = format!(
                    "the rows of {} are a pitch of {pitch} bytes apart, but {name} is not given that pitch",
                    buffer.name
                );
                self.log.hint(self.line.clone(), message);
            }
        }
    }

    /// To be called if the program has failed.
    pub fn examine_kernels(&mut self) {
        let handles: BTreeSet<_> = self.examined.iter().map(|&(handle, _)| handle).collect();
        for kernel in
            handles.into_iter().filter_map(|handle| self.kernel(handle).ok()).collect::<Vec<_>>()
        {
            for finding in kernel.program.suspicions() {
                if finding
                    .line
                    .iter()
                    .flat_map(|line| &line.file)
                    .all(|file| self.lines.own_files.contains(file))
                {
                    self.log.hint(finding.line.clone(), finding.as_possible_cause());
                }
            }
        }
    }

    /// Says so if `rows` is in a pitched buffer, but does not step by its pitch.
    pub fn wrong_pitch(&self, rows: Rows) -> Option<String> {
        let buffer = self.allocations.live_near(rows.address)?;
        let own = buffer.padded_rows?;
        let is_wrong = match rows.height {
            1 => rows.width == own.width * own.height,
            _ => !rows.pitch.is_multiple_of(own.pitch),
        };
        is_wrong.then(|| {
            format!(
                "{} takes the rows of {} to be {} bytes apart, but they were allocated with a pitch of {}",
                self.call.function,
                buffer.name,
                if rows.height == 1 { own.width } else { rows.pitch },
                own.pitch
            )
        })
    }

    pub fn examine_pitch(&mut self, rows: Rows) {
        if let Some(message) = self.wrong_pitch(rows) {
            self.log.hint(self.line.clone(), message);
        }
    }

    pub fn examine_fill(&mut self, value: i32) {
        let (function, byte) = (&self.call.function, value as u8);
        let word = u32::from_le_bytes([byte; 4]);
        if word == value as u32 {
            return;
        }
        let message = format!(
            "{function} sets bytes, not elements. The value {value} makes each byte {byte:#04x}, so an int \
             becomes {} and a float {:e}. To set another value, use a kernel or a copy",
            word as i32,
            f32::from_bits(word)
        );
        match value {
            // These give the usual large, small and all-ones patterns.
            0x3f | 0x7f | 0x80 | 0xff | -0x80 => {}
            -0x80..=0xff => self.log.hint(self.line.clone(), message),
            _ => self.log.note(self.line.clone(), message),
        }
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
