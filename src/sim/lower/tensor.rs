//! Lowers the tensor-core instructions, and says which lane holds which element of a fragment.

use super::memory::take_space;
use super::operands::{U32, exactly, members};
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::WARP_SIZE;
use crate::sim::program::{Collective, Fragment, Line, Op, Program, Reg};
use crate::sim::syntax::Operand;
use crate::sim::types::Type;

/// The number of accumulator registers in the widest `wgmma`.
const MAX_REGISTERS: usize = 128;

/// Which operand of D = A * B + C. C and D have one layout.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    A,
    B,
    Accumulator,
}

impl Role {
    /// Refuses all but the types that `mma`, WMMA and `wgmma` have in common.
    fn check(self, element: Type) -> Lowered {
        match (self, element) {
            (Self::Accumulator, Type::F16 | Type::F32)
            | (Self::A | Self::B, Type::F16 | Type::Bf16 | Type::Tf32) => Ok(()),
            _ => Err(Refusal::Unsupported),
        }
    }
}

#[derive(Clone, Copy)]
pub struct MmaShape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl MmaShape {
    fn take(modifiers: &mut Modifiers<'_>, known: &[&str]) -> Lowered<Self> {
        let name = modifiers
            .take_any(known)
            .filter(|_| modifiers.take("sync") && modifiers.take("aligned"));
        let sizes: Vec<usize> = name
            .unwrap_or("")
            .split(['m', 'n', 'k'])
            .filter_map(|size| size.parse().ok())
            .collect();
        match sizes[..] {
            [m, n, k] => Ok(Self { m, n, k }),
            _ => Err(Refusal::Unsupported),
        }
    }

    /// `place` maps a lane, and the number of an element within that lane, to a row and column.
    fn fragment(
        self,
        role: Role,
        element: Type,
        registers: usize,
        place: impl Fn(usize, usize) -> (usize, usize),
    ) -> Lowered<Fragment> {
        let (rows, cols) = self.size_of(role);
        let per_register = (4 / element.bytes()).max(1);
        let places: Vec<_> = (0..registers.min(MAX_REGISTERS) * WARP_SIZE * per_register)
            .map(|index| {
                place(
                    index / per_register % WARP_SIZE,
                    index / per_register / WARP_SIZE * per_register + index % per_register,
                )
            })
            .collect();
        if registers > MAX_REGISTERS
            || places.len() < rows * cols
            || places.iter().any(|&(row, col)| row >= rows || col >= cols)
        {
            return Err(Refusal::Malformed(format!(
                "cannot hold a {rows}x{cols} fragment in {registers} registers"
            )));
        }
        Ok(Fragment {
            rows,
            cols,
            element,
            registers,
            places: places.iter().map(|(row, col)| (row * cols + col) as u16).collect(),
            unspecified: false,
        })
    }

    fn size_of(self, role: Role) -> (usize, usize) {
        match role {
            Role::A => (self.m, self.k),
            Role::B => (self.k, self.n),
            Role::Accumulator => (self.m, self.n),
        }
    }

    pub fn mma_fragment(self, role: Role, element: Type, registers: usize) -> Lowered<Fragment> {
        role.check(element)?;
        self.grouped_fragment(role, element, registers)
    }

    /// The layouts that the PTX ISA gives for `mma` and `wgmma`: lanes work in groups of four.
    fn grouped_fragment(self, role: Role, element: Type, registers: usize) -> Lowered<Fragment> {
        let packed = (4 / element.bytes()).max(1);
        self.fragment(role, element, registers, |lane, index| {
            let (group, member, register) = (lane / 4, lane % 4, index / packed);
            let depth = member * packed + index % packed;
            match role {
                Role::A => (group + 8 * (register % 2), register / 2 * 4 * packed + depth),
                Role::B => (register * 4 * packed + depth, group),
                Role::Accumulator => {
                    (group + 8 * (index / 2 % 2), 8 * (index / 4) + 2 * member + index % 2)
                }
            }
        })
    }

    /// WMMA's layout is unspecified, so any will do. f16 inputs are held more than once.
    fn wmma_fragment(self, role: Role, element: Type, registers: usize) -> Lowered<Fragment> {
        role.check(element)?;
        if registers > 8 {
            return Err(Refusal::Malformed("has too many registers in a fragment".into()));
        }
        let (rows, cols) = self.size_of(role);
        let per_lane = registers * 4 / element.bytes();
        let fragment = self.fragment(role, element, registers, |lane, index| {
            let place = (lane * per_lane + index) % (rows * cols);
            (place / cols, place % cols)
        });
        Ok(Fragment { unspecified: true, ..fragment? })
    }
}

impl Program {
    /// Gives WMMA's fragments another layout, and returns the line of the first, if there is any.
    pub fn scramble_fragments(&mut self) -> Option<Line> {
        let mut first = None;
        for instruction in &mut self.instructions {
            let fragments = match &mut instruction.op {
                Op::Collective(Collective::MoveFragment { fragment, .. }) => {
                    std::slice::from_mut(fragment)
                }
                Op::Collective(Collective::Multiply(fragments)) => &mut fragments[..],
                _ => continue,
            };
            for fragment in fragments.iter_mut().filter(|fragment| fragment.unspecified) {
                // An odd factor permutes a number of places that is a power of two.
                let size = (fragment.rows * fragment.cols) as u16;
                fragment.places.iter_mut().for_each(|place| *place = (*place * 37 + 11) % size);
                first = first.or(Some(instruction.line));
            }
        }
        first.map(|line| self.lines[line as usize].clone())
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn move_matrices(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
        store: bool,
    ) -> Lowered {
        let count = modifiers.take_any(&["x1", "x2", "x4"]).and_then(|name| name[1..].parse().ok());
        if !["sync", "aligned", "m8n8", "b16"].iter().all(|name| modifiers.take(name)) {
            return Err(Refusal::Unsupported);
        }
        let [first, second] = exactly(operands)?;
        let (address, values) = if store { (first, second) } else { (second, first) };
        if count != Some(members(values).len()) {
            return Err(Refusal::Malformed("needs one register for each matrix".into()));
        }
        let (base, access) = self.address(address, take_space(modifiers), Type::Bits(16), 16)?;
        let collective =
            Collective::MoveMatrices { access, transposed: modifiers.take("trans"), store };
        self.emit_move(collective, &[base], values, store)
    }

    pub(super) fn mma(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let shape = MmaShape::take(modifiers, &["m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"])?;
        let types: Vec<_> = std::iter::from_fn(|| modifiers.take_type()).collect();
        let layouts = [(); 2].map(|()| modifiers.take_any(&["row", "col"]));
        let (&[d, a, b, c], [Some("row"), Some("col")]) = (&types[..], layouts) else {
            return Err(Refusal::Unsupported);
        };
        if [d, a, b, c] == [Type::F64; 4] {
            modifiers.take("rn");
            return self.multiply(operands, [Type::F64; 4], |role, ty, registers| {
                shape.grouped_fragment(role, ty, registers)
            });
        }
        // In f16, m8n8k4 is four products with layouts of their own.
        if shape.m == 8 {
            return Err(Refusal::Unsupported);
        }
        self.multiply(operands, [d, a, b, c], |role, ty, registers| {
            shape.mma_fragment(role, ty, registers)
        })
    }

    pub(super) fn wmma(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        let shape = MmaShape::take(modifiers, &["m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8"])?;
        let types: Vec<_> = std::iter::from_fn(|| modifiers.take_type()).collect();
        let by_row = modifiers.take_any(&["row", "col"]).ok_or(Refusal::Unsupported)? == "row";
        if modifiers.take("mma") {
            modifiers.take_any(&["row", "col"]);
            let types = match types[..] {
                [d, c] => [d, Type::F16, Type::F16, c],
                [d, a, b, c] => [d, a, b, c],
                _ => return Err(Refusal::Unsupported),
            };
            return self.multiply(operands, types, |role, ty, registers| {
                shape.wmma_fragment(role, ty, registers)
            });
        }

        let store = modifiers.take_any(&["load", "store"]).ok_or(Refusal::Unsupported)? == "store";
        let role = match modifiers.take_any(&["a", "b", "c", "d"]).ok_or(Refusal::Unsupported)? {
            "a" => Role::A,
            "b" => Role::B,
            _ => Role::Accumulator,
        };
        let (&[element], [first, second, stride @ ..]) = (&types[..], operands) else {
            return Err(Refusal::Unsupported);
        };
        let (address, values) = if store { (first, second) } else { (second, first) };
        let fragment = shape.wmma_fragment(role, element, members(values).len())?;
        let (base, access) = self.address(address, take_space(modifiers), element, 16)?;
        let stride = match stride {
            [] => self.symbols.constant(if by_row { fragment.cols } else { fragment.rows } as u64),
            _ => self.source(&exactly::<1>(stride)?[0], U32)?,
        };
        self.emit_move(
            Collective::MoveFragment { access, fragment, by_row, store },
            &[base, stride],
            values,
            store,
        )
    }

    fn emit_move(
        &mut self,
        collective: Collective,
        place: &[Reg],
        values: &Operand<'a>,
        store: bool,
    ) -> Lowered {
        let mut sources = [&[self.whole_warp()], place].concat();
        let mut targets = Vec::new();
        if store {
            sources.extend(self.sources(members(values), U32)?);
        } else {
            targets = self.targets(values)?;
        }
        self.emit(Op::Collective(collective), targets, sources);
        Ok(())
    }

    fn multiply(
        &mut self,
        operands: &[Operand<'a>],
        types: [Type; 4],
        layout: impl Fn(Role, Type, usize) -> Lowered<Fragment>,
    ) -> Lowered {
        let [d, a, b, c] = exactly(operands)?;
        let targets = self.targets(d)?;
        let mut sources = vec![self.whole_warp()];
        for (operand, ty) in [a, b, c].into_iter().zip(&types[1..]) {
            sources.extend(self.sources(members(operand), *ty)?);
        }
        let fragments = [
            layout(Role::A, types[1], members(a).len())?,
            layout(Role::B, types[2], members(b).len())?,
            layout(Role::Accumulator, types[3], members(c).len())?,
            layout(Role::Accumulator, types[0], targets.len())?,
        ];
        self.emit(Op::Collective(Collective::Multiply(Box::new(fragments))), targets, sources);
        Ok(())
    }

    pub(super) fn whole_warp(&mut self) -> Reg {
        self.symbols.constant(u32::MAX.into())
    }
}
