//! Finds the shared loads that ptxas will join into wide ones. This changes no result, only the
//! `merged` counts, which would otherwise overstate what a card has to issue.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::sim::program::{Access, Instruction, Merge, Op, Ordering, Reg, Space};

/// Loads through one register: the instruction at each (width, offset).
type Group = BTreeMap<(usize, u64), usize>;

pub fn mark_neighbouring_loads(instructions: &mut [Instruction]) {
    let mut open: FxHashMap<Reg, Group> = FxHashMap::default();
    let mut closed = Vec::new();
    for (pc, Instruction { op, guard, targets, sources, joins, .. }) in
        instructions.iter().enumerate()
    {
        // ptxas can reorder loads only across arithmetic and other loads.
        if !open.is_empty() && (*joins || !matches!(op, Op::Alu(_) | Op::Load(_))) {
            closed.extend(std::mem::take(&mut open).into_values());
        }
        if let (
            &Op::Load(Access {
                space: Space::Shared,
                ordering: Ordering::Plain,
                width,
                offset,
                ..
            }),
            None,
        ) = (op, guard)
        {
            open.entry(sources[0]).or_default().insert((width, offset), pc);
        }
        closed.extend(targets.iter().filter_map(|target| open.remove(target)));
    }

    for mut group in closed {
        while let Some((&(width, start), _)) = group.first_key_value() {
            let parts = |wide: usize| {
                (0..wide)
                    .step_by(width)
                    .map(move |position| (position, (width, start.wrapping_add(position as u64))))
            };
            let is_whole = |&wide: &usize| {
                wide > width
                    && start.is_multiple_of(wide as u64)
                    && parts(wide).all(|(_, key)| group.contains_key(&key))
            };
            let wide = [16, 8, 4].into_iter().find(is_whole);
            for (position, key) in parts(wide.unwrap_or(width)) {
                if let Some((pc, wide)) = group.remove(&key).zip(wide) {
                    instructions[pc].merge =
                        Some(Merge { position: position as u8, width: wide as u8 });
                }
            }
        }
    }
}
