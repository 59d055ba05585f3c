//! The operations on stacks, on the CPU. Small matrices get loops of their own, which allocate nothing.

use ndarray::{
    ArrayView2, ArrayView3, ArrayViewD, ArrayViewMut2, ArrayViewMut3, ArrayViewMutD, Axis,
};

use super::condition::{Doubt, Symptoms, probe};
use super::interrupt::check_interrupt;
use super::{Element, Engine, cpu_solve, on_cpu};
use crate::cpu::vector::add_multiple;
use crate::cpu::{best_unit, unpacked};
use crate::{CpuRung, Precision, Result};

/// Up to this many rows and right-hand sides, blocking costs more than it saves.
const SMALL_SYSTEM: usize = 64;
/// The small matrices between two chances to interrupt.
const AT_A_TIME: usize = 1024;

/// C = A·B. `input` is the type that A and B are first rounded to. Returns the warnings.
pub fn matmul<T: Element>(
    input: Precision,
    rung: Option<CpuRung>,
    [a, b]: [ArrayViewD<'_, T>; 2],
    c: ArrayViewMutD<'_, T>,
) -> Result<Vec<String>> {
    let engine = Engine::cpu().with_inputs(input);
    for_each_run(a, b, c, &mut |a, b, mut c| {
        let ((_, m, n), k) = (c.dim(), a.dim().2);
        let is_small = m.max(n).max(k) <= 64 && unpacked::suits(m, b.index_axis(Axis(0), 0));
        if is_small && rung.is_none() && input == T::PRECISION {
            unpacked::multiply(T::one(), [a.view(), b.view()], T::zero(), c);
            return Ok(());
        }
        let mut parts = a.outer_iter().zip(b.outer_iter()).zip(c.outer_iter_mut());
        parts.try_for_each(|((a, b), mut c)| match rung {
            Some(rung) => on_cpu::run_rung(rung, a, b, c),
            None => engine.gemm(T::one(), &a, &b, T::zero(), &mut c),
        })
    })?;
    Ok(engine.take_warnings())
}

/// Makes `x` the solution of A·x = b. `limit` is a condition number that must be reported.
pub fn solve(
    [a, b]: [ArrayViewD<'_, f64>; 2],
    x: ArrayViewMutD<'_, f64>,
    limit: f64,
) -> Result<Vec<Doubt>> {
    let [n, sides] = *x.shape().last_chunk().expect("a stack has two axes or more");
    let mut small = (n.max(sides) <= SMALL_SYSTEM).then(|| SmallSystem::new(n, sides));
    let (mut doubts, mut indices) = (Vec::new(), 0..);
    for_each_run(a, b, x, &mut |a, b, mut x| {
        let parts = a.outer_iter().zip(b.outer_iter()).zip(x.outer_iter_mut());
        for (((a, b), mut x), index) in parts.zip(&mut indices) {
            let symptoms = small.as_mut().map(|small| small.solve(a, b, x.view_mut()));
            if !symptoms.is_some_and(|symptoms| symptoms.are_harmless(n, limit)) {
                let condition = cpu_solve::solve(a, b, limit).map(|found| {
                    x.assign(&found.x);
                    found.condition
                });
                doubts.extend(Doubt::about(index, condition, limit)?);
            }
        }
        Ok(())
    })?;
    Ok(doubts)
}

type OnRun<'a, T> =
    dyn FnMut(ArrayView3<'_, T>, ArrayView3<'_, T>, ArrayViewMut3<'_, T>) -> Result<()> + 'a;

/// Gives `compute` all the matrices in order, a run of them at a time.
fn for_each_run<T>(
    mut a: ArrayViewD<'_, T>,
    mut b: ArrayViewD<'_, T>,
    mut c: ArrayViewMutD<'_, T>,
    compute: &mut OnRun<'_, T>,
) -> Result<()> {
    if c.ndim() > 3 {
        let (outer, inner) = (Axis(c.ndim() - 4), Axis(c.ndim() - 3));
        let mut merged = (a.clone(), b.clone());
        if merged.0.merge_axes(outer, inner)
            && merged.1.merge_axes(outer, inner)
            && c.merge_axes(outer, inner)
        {
            let (a, b) = (merged.0.remove_axis(outer), merged.1.remove_axis(outer));
            return for_each_run(a, b, c.remove_axis(outer), compute);
        }
        let mut parts = a.outer_iter().zip(b.outer_iter()).zip(c.outer_iter_mut());
        return parts.try_for_each(|((a, b), c)| for_each_run(a, b, c, compute));
    }
    if c.ndim() == 2 {
        a.insert_axis_inplace(Axis(0));
        b.insert_axis_inplace(Axis(0));
        c.insert_axis_inplace(Axis(0));
    }
    let [a, b]: [ArrayView3<'_, T>; 2] =
        [a, b].map(|stack| stack.into_dimensionality().expect("it has the axes of C"));
    let mut c: ArrayViewMut3<'_, T> = c.into_dimensionality().expect("it has three axes");
    let runs = a.axis_chunks_iter(Axis(0), AT_A_TIME).zip(b.axis_chunks_iter(Axis(0), AT_A_TIME));
    runs.zip(c.axis_chunks_iter_mut(Axis(0), AT_A_TIME))
        .try_for_each(|((a, b), c)| check_interrupt().and_then(|()| compute(a, b, c)))
}

/// Gaussian elimination with partial pivoting, on the augmented matrix [A b probe].
struct SmallSystem {
    rows: Vec<f64>,
    probe: Vec<f64>,
}

impl SmallSystem {
    fn new(n: usize, sides: usize) -> Self {
        Self { rows: vec![0.0; n * (n + sides + 1)], probe: (0..n).map(probe).collect() }
    }

    fn solve(
        &mut self,
        a: ArrayView2<'_, f64>,
        b: ArrayView2<'_, f64>,
        x: ArrayViewMut2<'_, f64>,
    ) -> Symptoms {
        best_unit().dispatch(
            #[inline(always)]
            // With constant sizes the compiler unrolls the loops.
            || match x.dim() {
                (2, 1) => self.eliminate([2, 1], a, b, x),
                (3, 1) => self.eliminate([3, 1], a, b, x),
                (4, 1) => self.eliminate([4, 1], a, b, x),
                (n, 1) => self.eliminate([n, 1], a, b, x),
                (n, sides) => self.eliminate([n, sides], a, b, x),
            },
        )
    }

    #[inline(always)]
    fn eliminate(
        &mut self,
        [n, sides]: [usize; 2],
        a: ArrayView2<'_, f64>,
        b: ArrayView2<'_, f64>,
        mut x: ArrayViewMut2<'_, f64>,
    ) -> Symptoms {
        let width = n + sides + 1;
        let rows = &mut self.rows[..n * width];
        let (mut largest_of_a, mut largest_of_u) = (0.0, 0.0);
        for i in 0..n {
            let row = &mut rows[i * width..][..width];
            (0..n).for_each(|j| row[j] = a[[i, j]]);
            (0..sides).for_each(|j| row[n + j] = b[[i, j]]);
            row[width - 1] = self.probe[i];
            largest_of_a = largest(largest_of_a, &row[..n]);
        }

        for j in 0..n {
            let size = |i: usize| rows[i * width + j].abs();
            let best = (j + 1..n).fold(j, |best, i| if size(i) > size(best) { i } else { best });
            let (pivot_row, below) = rows[j * width..].split_at_mut(width);
            if best > j {
                pivot_row.swap_with_slice(&mut below[(best - j - 1) * width..][..width]);
            }
            largest_of_u = largest(largest_of_u, &pivot_row[j..n]);
            for i in 0..n - j - 1 {
                let row = &mut below[i * width..][..width];
                let factor = row[j] / pivot_row[j];
                add_multiple(&mut row[j + 1..], -factor, &pivot_row[j + 1..]);
            }
        }

        let mut norm = 0.0;
        for j in (0..n).rev() {
            let (above, row) = rows[..(j + 1) * width].split_at_mut(j * width);
            let pivot = row[j];
            row[n..].iter_mut().for_each(|value| *value /= pivot);
            for i in 0..j {
                let other = &mut above[i * width..][..width];
                let factor = other[j];
                add_multiple(&mut other[n..], -factor, &row[n..]);
            }
            (0..sides).for_each(|side| x[[j, side]] = row[n + side]);
            norm += row[width - 1].abs();
        }
        Symptoms { growth: largest_of_u / largest_of_a, sensitivity: norm * largest_of_a }
    }
}

#[inline(always)]
fn largest(so_far: f64, values: &[f64]) -> f64 {
    values.iter().fold(so_far, |most, value| if value.abs() > most { value.abs() } else { most })
}
