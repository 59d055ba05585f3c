//! The host's global and local variables, from the program's debug information.

use std::ops::Range;

use addr2line::gimli::{self, AttributeValue, Operation, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::channel::ApiCall;

pub type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// Types that are nested deeper than this have no known size.
const MAX_DEPTH: usize = 32;

pub struct Variable {
    pub name: String,
    pub bytes: u64,
    /// The name of its type, or of its elements' type, without typedefs.
    pub element: String,
}

struct Local {
    /// The instructions during which it exists.
    scope: Vec<Range<u64>>,
    /// From its frame's canonical frame address.
    offset: i64,
    variable: Variable,
}

#[derive(Default)]
pub struct Variables {
    /// In order of address.
    globals: Vec<(u64, Variable)>,
    locals: Vec<Local>,
    /// The indexes of the locals that exist at each instruction that has been asked about.
    in_scope: FxHashMap<u64, Vec<usize>>,
}

impl Variables {
    /// Debug information that cannot be read only leaves variables unknown.
    pub fn new(dwarf: &gimli::Dwarf<Bytes<'_>>) -> Self {
        let (mut variables, mut units) = (Self::default(), dwarf.units());
        while let Ok(Some(header)) = units.next() {
            dwarf.unit(header).and_then(|unit| variables.add(unit.unit_ref(dwarf))).ok();
        }
        variables.globals.sort_unstable_by_key(|&(address, _)| address);
        variables
    }

    fn add(&mut self, unit: UnitRef<'_, Bytes<'_>>) -> gimli::Result<()> {
        let (mut entries, mut scopes) = (unit.entries(), Vec::<(isize, Vec<Range<u64>>)>::new());
        while let Some(entry) = entries.next_dfs()? {
            scopes.truncate(scopes.partition_point(|&(depth, _)| depth < entry.depth()));
            match entry.tag() {
                gimli::DW_TAG_subprogram
                | gimli::DW_TAG_lexical_block
                | gimli::DW_TAG_inlined_subroutine => {
                    // Only gcc's frame base, the canonical frame address, is in a backtrace.
                    let base = entry
                        .attr_value(gimli::DW_AT_frame_base)
                        .and_then(|base| operation_in(unit, base));
                    let is_located = match entry.tag() {
                        gimli::DW_TAG_subprogram => base == Some(Operation::CallFrameCFA),
                        _ => scopes.last().is_some_and(|(_, outer)| !outer.is_empty()),
                    };
                    let (mut ranges, mut scope) = (unit.die_ranges(entry)?, Vec::new());
                    while let Some(range) = ranges.next()?.filter(|_| is_located) {
                        scope.push(range.begin..range.end);
                    }
                    scopes.push((entry.depth(), scope));
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    let place = entry
                        .attr_value(gimli::DW_AT_location)
                        .and_then(|place| operation_in(unit, place));
                    match (place, scopes.last()) {
                        (Some(Operation::Address { address }), _) => self
                            .globals
                            .extend(variable_at(unit, entry.offset()).map(|own| (address, own))),
                        (Some(Operation::FrameOffset { offset }), Some((_, scope))) => self
                            .locals
                            .extend(variable_at(unit, entry.offset()).map(|variable| Local {
                                scope: scope.clone(),
                                offset,
                                variable,
                            })),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The variable that has the byte at `address` during `call`, and the offset of that byte.
    /// The file is loaded `bias` from its own addresses.
    pub fn holding(&mut self, address: u64, call: &ApiCall, bias: u64) -> Option<(&Variable, u64)> {
        for &instruction in &call.backtrace {
            let exists = |&index: &usize| {
                self.locals[index]
                    .scope
                    .iter()
                    .any(|own| own.contains(&instruction.wrapping_sub(bias)))
            };
            self.in_scope
                .entry(instruction)
                .or_insert_with(|| (0..self.locals.len()).filter(exists).collect());
        }
        // A frame's canonical address is its caller's stack pointer.
        let frames = call.backtrace.iter().zip(call.stack_pointers.iter().skip(1));
        let locals = frames.flat_map(|(instruction, frame)| {
            let own = self.in_scope[instruction].iter().map(|&index| &self.locals[index]);
            own.map(|local| (frame.wrapping_add_signed(local.offset), &local.variable))
        });
        let global = self.globals
            [..self.globals.partition_point(|&(start, _)| start <= address.wrapping_sub(bias))]
            .last();
        let all =
            locals.chain(global.map(|(start, variable)| (start.wrapping_add(bias), variable)));
        let all = all.map(|(start, variable)| (variable, address.wrapping_sub(start)));
        // An optimiser may put two in one place.
        all.filter(|(variable, offset)| *offset < variable.bytes)
            .max_by_key(|(variable, offset)| variable.bytes - offset)
    }
}

/// The expression's operation, if it has just one.
fn operation_in<'a>(
    unit: UnitRef<'_, Bytes<'a>>,
    value: AttributeValue<Bytes<'a>>,
) -> Option<Operation<Bytes<'a>>> {
    let mut operations = value.exprloc_value()?.operations(unit.encoding());
    operations.next().ok()?.filter(|_| operations.next() == Ok(None))
}

/// An attribute of an entry, or of the declaration that it completes.
fn attribute<'a>(
    unit: UnitRef<'_, Bytes<'a>>,
    offset: UnitOffset,
    name: gimli::DwAt,
) -> Option<AttributeValue<Bytes<'a>>> {
    let entry = unit.entry(offset).ok()?;
    let declaration = [gimli::DW_AT_specification, gimli::DW_AT_abstract_origin]
        .into_iter()
        .find_map(|own| entry.attr_value(own));
    entry.attr_value(name).or_else(|| match declaration? {
        AttributeValue::UnitRef(other) => unit.entry(other).ok()?.attr_value(name),
        _ => None,
    })
}

fn variable_at(unit: UnitRef<'_, Bytes<'_>>, variable: UnitOffset) -> Option<Variable> {
    let name_of = |offset| {
        let name = unit.attr_string(attribute(unit, offset, gimli::DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().into_owned())
    };
    let (mut offset, mut elements) = (variable, 1_u64);
    for _ in 0..MAX_DEPTH {
        let AttributeValue::UnitRef(ty) = attribute(unit, offset, gimli::DW_AT_type)? else {
            return None;
        };
        offset = ty;
        if let Some(bytes) = attribute(unit, ty, gimli::DW_AT_byte_size) {
            let bytes = elements.checked_mul(bytes.udata_value()?)?;
            let element = name_of(ty).unwrap_or_default();
            return Some(Variable { name: name_of(variable)?, bytes, element });
        }
        let mut tree = unit.entries_tree(Some(ty)).ok()?;
        let mut dimensions = tree.root().ok()?.children();
        while let Some(dimension) = dimensions.next().ok()? {
            let last = dimension.entry().attr_value(gimli::DW_AT_upper_bound)?.udata_value()?;
            elements = elements.checked_mul(last.checked_add(1)?)?;
        }
    }
    None
}
