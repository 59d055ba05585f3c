//! Follows `.loc` directives, out of inlined headers, to lines of the kernel's own file.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::sim::program::Line;
use crate::sim::syntax::{Module, Position};

pub struct LineTable<'a> {
    module: &'a Module<'a>,
    /// The file of the first `.loc`, which is the one that defines the kernel.
    own_file: Option<(u32, Arc<str>)>,
    current: Option<Line>,
    /// While a function is being inlined: the line that called it.
    caller: Option<Line>,
    /// What each position last stood for. An `inlined_at` refers back to one of them.
    resolved: FxHashMap<Position, Line>,
    indexes: FxHashMap<(bool, u32, u32), u32>,
    lines: Vec<Line>,
}

impl<'a> LineTable<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        let (resolved, indexes, lines) = Default::default();
        Self { module, own_file: None, current: None, caller: None, resolved, indexes, lines }
    }

    pub fn move_to(&mut self, position: Position, inlined_at: Option<Position>) {
        let name = || {
            self.module.files.get(&position.file).map_or("?".into(), |path| unescape(path).into())
        };
        let (own_file, name) = self.own_file.get_or_insert_with(|| (position.file, name()));
        // Line 0 marks code that the compiler moved or generated.
        let own_line = |at: Position| {
            (at.file == *own_file && at.line != 0).then(|| Line {
                file: Some(name.clone()),
                line: at.line,
                kernel_line: at.line,
            })
        };
        let outer =
            inlined_at.and_then(|at| self.resolved.get(&at).cloned().or_else(|| own_line(at)));
        let line = match (own_line(position), outer.or_else(|| self.caller.clone())) {
            (Some(own), Some(outer)) => Some(Line { kernel_line: outer.kernel_line, ..own }),
            (own, outer) => own.or(outer),
        };
        if let Some(line) = line {
            self.resolved.insert(position, line.clone());
            self.current = Some(line);
        }
    }

    /// Returns what `leave_call` needs.
    pub fn enter_call(&mut self) -> Option<Line> {
        std::mem::replace(&mut self.caller, self.current.clone())
    }

    pub fn leave_call(&mut self, outer_caller: Option<Line>) {
        self.current = std::mem::replace(&mut self.caller, outer_caller);
    }

    pub fn current(&self) -> Option<&Line> {
        self.current.as_ref()
    }

    /// The number of the current line, which is `ptx_line` if the PTX has no line information.
    pub fn index(&mut self, ptx_line: u32) -> u32 {
        let line = self.current.clone().unwrap_or(Line {
            file: None,
            line: ptx_line,
            kernel_line: ptx_line,
        });
        *self.indexes.entry((line.file.is_some(), line.line, line.kernel_line)).or_insert_with(
            || {
                self.lines.push(line);
                self.lines.len() as u32 - 1
            },
        )
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }
}

/// nvcc writes each byte of a path that is not ASCII as three octal digits.
fn unescape(path: &str) -> String {
    let mut pieces = path.split('\\');
    let mut bytes = pieces.next().unwrap_or("").as_bytes().to_vec();
    for piece in pieces {
        let octal = piece
            .split_at_checked(3)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)));
        bytes.extend(octal.map(|(byte, _)| byte));
        bytes.extend(octal.map_or(piece, |(_, rest)| rest).as_bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
