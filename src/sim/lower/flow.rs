//! Resolves branches, and ranks instructions so that diverged lanes reconverge as early as they
//! can.
//!
//! A warp always runs its lowest-ranked path. Textual order would not work, because nvcc reorders
//! basic blocks. In rank order everything that leads to an instruction comes before it, and a whole
//! loop comes before its exits.

use crate::sim::program::{Instruction, Op};

pub fn link(instructions: &mut [Instruction], labels: &[u32]) {
    for pc in 0..instructions.len() {
        if let Op::Branch { target } = &mut instructions[pc].op {
            *target = labels[*target as usize];
            let target = *target as usize;
            instructions[target].joins = true;
        }
    }

    let order = reverse_postorder(instructions);
    let loop_of = enclosing_loops(instructions, &order);
    let mut members = vec![Vec::new(); instructions.len()];
    let mut pending = Vec::new();
    for &pc in order.iter().rev() {
        match loop_of[pc] {
            Some(header) => members[header].push((pc, false)),
            None => pending.push((pc, false)),
        }
    }
    let mut rank = 0;
    while let Some((pc, loop_is_done)) = pending.pop() {
        rank += 1;
        if loop_is_done {
            instructions[pc].back_edge_rank = rank;
        } else {
            instructions[pc].rank = rank;
            pending.push((pc, true));
            pending.append(&mut members[pc]);
        }
    }
}

fn successors(instructions: &[Instruction], pc: usize) -> impl Iterator<Item = usize> + use<> {
    let Instruction { op, guard, .. } = &instructions[pc];
    let jump = if let Op::Branch { target } = op { Some(*target as usize) } else { None };
    let falls_through = guard.is_some() || !matches!(op, Op::Branch { .. } | Op::Exit);
    jump.into_iter().chain(falls_through.then_some(pc + 1))
}

fn reverse_postorder(instructions: &[Instruction]) -> Vec<usize> {
    let mut seen = vec![false; instructions.len()];
    let (mut order, mut stack) = (Vec::new(), vec![(0, successors(instructions, 0))]);
    seen[0] = true;
    while let Some((pc, rest)) = stack.last_mut() {
        if let Some(next) = rest.find(|&next| !seen[next]) {
            seen[next] = true;
            stack.push((next, successors(instructions, next)));
        } else {
            order.push(*pc);
            stack.pop();
        }
    }
    order.reverse();
    order
}

/// For each instruction, the header of the innermost loop around it.
fn enclosing_loops(instructions: &[Instruction], order: &[usize]) -> Vec<Option<usize>> {
    let mut position = vec![0; instructions.len()];
    let mut predecessors = vec![Vec::new(); instructions.len()];
    for (index, &pc) in order.iter().enumerate() {
        position[pc] = index;
        successors(instructions, pc).for_each(|next| predecessors[next].push(pc));
    }

    let mut loop_of = vec![None; instructions.len()];
    // A union-find forest: once found, a loop counts as its header alone.
    let mut outermost: Vec<_> = (0..instructions.len()).collect();
    for &header in order.iter().rev() {
        let mut pending = predecessors[header].clone();
        while let Some(mut pc) = pending.pop() {
            while outermost[pc] != pc {
                outermost[pc] = outermost[outermost[pc]];
                pc = outermost[pc];
            }
            if position[pc] > position[header] {
                (loop_of[pc], outermost[pc]) = (Some(header), header);
                pending.extend(&predecessors[pc]);
            }
        }
    }
    loop_of
}
