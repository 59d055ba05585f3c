//! Follows `.loc` directives, out of inlined headers, to lines of the user's files or the kernel's.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::sim::program::Line;
use crate::sim::syntax::{Module, Position};

#[derive(Clone)]
pub struct Place {
    line: Line,
    is_users: bool,
    /// A hash of this line and of all the lines that called it.
    call_site: u64,
}

pub struct LineTable<'a> {
    module: &'a Module<'a>,
    is_users: &'a dyn Fn(&str) -> bool,
    /// The name of each file so far, and whether it is the user's.
    files: FxHashMap<u32, (Arc<str>, bool)>,
    /// The file of the first `.loc`, which is the one that defines the kernel.
    kernel_file: Option<u32>,
    current: Option<Place>,
    /// While a function is being inlined: the line that called it.
    caller: Option<Place>,
    /// What each position last stood for. An `inlined_at` refers back to one of them.
    resolved: FxHashMap<Position, Place>,
    indexes: FxHashMap<Line, u32>,
    lines: Vec<Line>,
}

impl<'a> LineTable<'a> {
    pub fn new(module: &'a Module<'a>, is_users: &'a dyn Fn(&str) -> bool) -> Self {
        let (files, kernel_file, current, caller, resolved, indexes, lines) = Default::default();
        Self { module, is_users, files, kernel_file, current, caller, resolved, indexes, lines }
    }

    pub fn move_to(&mut self, position: Position, inlined_at: Option<Position>) {
        self.kernel_file.get_or_insert(position.file);
        let outer = inlined_at
            .and_then(|at| self.resolved.get(&at).cloned().or_else(|| self.place_of(at)))
            .or_else(|| self.caller.clone());
        let place = match (self.place_of(position), outer) {
            (Some(mut inner), Some(outer)) if inner.is_users == outer.is_users => {
                let Line { file, kernel_line, kernel_file, .. } = outer.line;
                inner.call_site = FxBuildHasher.hash_one([inner.call_site, outer.call_site]);
                inner.line.kernel_line = kernel_line;
                inner.line.kernel_file =
                    kernel_file.or(file).filter(|file| Some(file) != inner.line.file.as_ref());
                Some(inner)
            }
            // In a library's kernel, any line of the user's says more than one of the library's.
            (_, Some(outer)) if outer.is_users => Some(outer),
            (inner, outer) => inner.or(outer),
        };
        if let Some(place) = place {
            self.resolved.insert(position, place.clone());
            self.current = Some(place);
        }
    }

    fn place_of(&mut self, at: Position) -> Option<Place> {
        let (name, is_users) = self.files.entry(at.file).or_insert_with(|| {
            let name = self.module.files.get(&at.file).map_or("?".into(), |path| unescape(path));
            (name[..].into(), (self.is_users)(&name))
        });
        // Line 0 marks code that the compiler moved or generated.
        (at.line != 0 && (*is_users || self.kernel_file == Some(at.file))).then(|| Place {
            line: Line::new(Some(name.clone()), at.line),
            is_users: *is_users,
            call_site: FxBuildHasher.hash_one([at.file, at.line]),
        })
    }

    /// Returns what `leave_call` needs.
    pub fn enter_call(&mut self) -> Option<Place> {
        std::mem::replace(&mut self.caller, self.current.clone())
    }

    pub fn leave_call(&mut self, outer_caller: Option<Place>) {
        self.current = std::mem::replace(&mut self.caller, outer_caller);
    }

    pub fn current(&self) -> Option<&Line> {
        self.current.as_ref().map(|place| &place.line)
    }

    /// The number of the current line, which is `ptx_line` if the PTX has no line information.
    pub fn index(&mut self, ptx_line: u32) -> u32 {
        let line = self.current().cloned().unwrap_or(Line::new(None, ptx_line));
        *self.indexes.entry(line).or_insert_with_key(|line| {
            self.lines.push(line.clone());
            self.lines.len() as u32 - 1
        })
    }

    pub fn call_site(&self, ptx_line: u32) -> u64 {
        self.current.as_ref().map_or(ptx_line.into(), |place| place.call_site)
    }

    pub fn kernel_file(&self) -> Option<Arc<str>> {
        Some(self.files.get(&self.kernel_file?)?.0.clone())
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
