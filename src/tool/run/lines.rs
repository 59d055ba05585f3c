//! From addresses in the program to lines of the user's own files, and to its variables.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ReadCache};
use rustc_hash::FxHashMap;
use typed_arena::Arena;

use super::channel::ApiCall;
use super::variables::{Bytes, Variable, Variables};
use crate::sim::Line;
use crate::tool::files::read_text;
use crate::tool::nvcc::OwnFiles;

/// The program, or a library of it that has kernels.
struct Loaded<'a> {
    dwarf: Arc<Dwarf<Bytes<'a>>>,
    context: addr2line::Context<Bytes<'a>>,
    /// Read on first use.
    variables: Option<Variables>,
}

pub struct Lines<'a> {
    pub own_files: &'a OwnFiles,
    arena: &'a Arena<u8>,
    /// By how far each lies from the addresses in its file.
    loaded: BTreeMap<u64, Loaded<'a>>,
    known: FxHashMap<u64, Option<Line>>,
}

impl<'a> Lines<'a> {
    pub fn new(own_files: &'a OwnFiles, arena: &'a Arena<u8>) -> Self {
        Self { own_files, arena, loaded: BTreeMap::new(), known: FxHashMap::default() }
    }

    /// A file that cannot be read only leaves lines unknown.
    pub fn add(&mut self, bias: u64, path: &Path) {
        let load = || {
            let cache = ReadCache::new(std::fs::File::open(path).ok()?);
            let file = object::File::parse(&cache).ok()?;
            let dwarf = Dwarf::load(|id| {
                let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
                let data = self.arena.alloc_extend(data.unwrap_or(&[]).iter().copied());
                Ok::<_, ()>(EndianSlice::new(data, LittleEndian))
            });
            let dwarf = Arc::new(dwarf.ok()?);
            let context = addr2line::Context::from_arc_dwarf(dwarf.clone()).ok()?;
            Some(Loaded { dwarf, context, variables: None })
        };
        if !self.loaded.contains_key(&bias) {
            self.loaded.extend(load().map(|loaded| (bias, loaded)));
            self.known.clear();
        }
    }

    /// The host variable that has the byte at `address` during `call`, and the offset of that byte.
    pub fn variable_holding(&mut self, address: u64, call: &ApiCall) -> Option<(&Variable, u64)> {
        self.loaded.iter_mut().find_map(|(&bias, Loaded { dwarf, variables, .. })| {
            variables.get_or_insert_with(|| Variables::new(dwarf)).holding(address, call, bias)
        })
    }

    /// The innermost line of a backtrace that is in one of the user's files.
    pub fn find(&mut self, backtrace: &[u64]) -> Option<Line> {
        // The outermost frame has no return address.
        backtrace.iter().filter(|&&address| address != u64::MAX).find_map(|&address| {
            let look_up = || {
                let (bias, Loaded { context, .. }) = self.loaded.range(..=address).next_back()?;
                let mut frames = context.find_frames(address - bias).skip_all_loads().ok()?;
                std::iter::from_fn(|| frames.next().ok()?).find_map(|frame| {
                    let location = frame.location?;
                    let file = location.file.filter(|file| self.own_files.contains(file))?;
                    let line = location.line?;
                    Some(Line::new(Some(file.into()), line))
                })
            };
            self.known.entry(address).or_insert_with(look_up).clone()
        })
    }
}

/// ` at file:12`, or nothing if the line is not known.
pub fn at(line: &Option<Line>) -> String {
    line.as_ref().map_or(String::new(), |line| format!(" at {line}"))
}

/// The text of `count` lines, from this one on.
pub fn text_from(line: &Option<Line>, count: usize) -> Option<String> {
    let line = line.as_ref()?;
    let text = read_text(line.file.as_deref()?.as_ref()).ok()?;
    Some(text.split_inclusive('\n').skip(line.line.checked_sub(1)? as usize).take(count).collect())
}

/// The pointer that an allocation on this line sets, such as `d_a` in `cudaMalloc((void**)&d_a, n)`.
pub fn pointer_name(source_line: &str, function: &str) -> Option<String> {
    let (_, call) =
        source_line.split_once(function).filter(|(_, rest)| !rest.contains(function))?;
    let name = call.split(',').next()?.split_once('&')?.1.trim_matches(['(', ')', ' ', '\t']);
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_.->[]".contains(c));
    (is_plain && !name.is_empty()).then(|| format!("`{name}`"))
}

#[test]
fn a_buffer_is_named_after_its_pointer() {
    for (line, name) in [
        ("CHECK(cudaMalloc((void **) &d_a, n & 3));", Some("`d_a`")),
        ("cudaMalloc(reinterpret_cast<void**>(&(m->data)), n);", Some("`m->data`")),
        ("cudaMalloc(&a, n); cudaMalloc(&b, n);", None),
        ("cudaMalloc(pointer, n);", None),
        ("thrust::device_vector<float> v(n);", None),
    ] {
        assert_eq!(pointer_name(line, "cudaMalloc").as_deref(), name, "{line}");
    }
}
