//! The first block's tile of C, with the strips of A and B that it walks along.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use maud::{Markup, html};

use super::drawing::{Boxes, Label, WIDTH, frame, key, text};
use crate::tool::explain::trace::{Touch, Trace, Walk, span};

const LEFT: usize = 34;
const TOP: usize = 62;
/// Between two matrices.
const GAP: usize = 34;
/// The length of the dotted lines that show a matrix going on.
const ONWARD: usize = 10;
/// Elements are drawn as squares unless that leaves a side shorter than this.
const MIN_SIDE: f64 = 12.0;

/// The part of a matrix that is drawn, and where.
struct Window<'a> {
    name: &'static str,
    corner: (usize, usize),
    size: (usize, usize),
    rows: &'a Range<usize>,
    cols: &'a Range<usize>,
    /// Whether the matrix goes on to the right, and downwards.
    goes_on: (bool, bool),
}

impl Window<'_> {
    /// Draws in units of elements.
    fn group(&self, drawing: Markup) -> Markup {
        let ((x, y), (width, height)) = (self.corner, self.size);
        let across = width as f64 / self.cols.len() as f64;
        let down = height as f64 / self.rows.len() as f64;
        html! { g transform=(format!("matrix({across:.4} 0 0 {down:.4} {x} {y})")) { (drawing) } }
    }

    /// The elements of `touches` that lie in the window, joined into rectangles.
    fn cover<'t>(&self, touches: impl Iterator<Item = &'t Touch>) -> Boxes {
        let clip = |range: &Range<usize>, to: &Range<usize>| {
            let [start, end] =
                [range.start, range.end].map(|at| at.clamp(to.start, to.end) - to.start);
            start..end
        };
        let mut runs = BTreeSet::new();
        for touch in touches {
            let cols = clip(&touch.cols, self.cols);
            let rows = clip(&touch.rows, self.rows).filter(|_| !cols.is_empty());
            runs.extend(rows.map(|row| (row, cols.start, cols.end)));
        }
        let mut joined: Vec<(usize, usize, usize)> = Vec::new();
        for (row, start, end) in runs {
            match joined.last_mut() {
                Some(last) if last.0 == row && start <= last.2 => last.2 = last.2.max(end),
                _ => joined.push((row, start, end)),
            }
        }
        let mut rows_by_cols = BTreeMap::<_, Vec<_>>::new();
        for (row, start, end) in joined {
            rows_by_cols.entry((start, end)).or_default().push(row);
        }
        let mut boxes = Boxes::default();
        for ((start, end), rows) in rows_by_cols {
            for stack in rows.chunk_by(|above, below| above + 1 == *below) {
                boxes.add(start, stack[0], end - start, stack.len());
            }
        }
        boxes
    }

    fn of_block(&self, touches: &[Touch]) -> Markup {
        self.group(self.cover(touches.iter()).filled("pale"))
    }

    fn of_warp(&self, touches: &[Touch], warp: usize) -> Markup {
        let own = || touches.iter().filter(|touch| touch.warp == warp);
        let (of_warp, of_lane) =
            (self.cover(own()), self.cover(own().filter(|touch| touch.lane == 0)));
        self.group(html! { (of_warp.filled("strong")) (of_lane.filled("solid")) })
    }

    fn outline(&self) -> Markup {
        let ((x, y), (width, height)) = (self.corner, self.size);
        let (right, bottom) = (x + width, y + height);
        html! {
            (Boxes::one(x, y, width, height).filled("outline"))
            @if self.goes_on.0 { path.onward d=(format!("M{right} {y}h{ONWARD}M{right} {bottom}h{ONWARD}")) {} }
            @if self.goes_on.1 { path.onward d=(format!("M{x} {bottom}v{ONWARD}M{right} {bottom}v{ONWARD}")) {} }
            g.heading.middle { (text(x + width / 2, y - 5, self.name)) }
            g.small.end {
                (text(x - 3, y + 9, self.rows.start))
                @if height > 24 { (text(x - 3, bottom, self.rows.end - 1)) }
                @if width > 56 { (text(right, y - 4, self.cols.end - 1)) }
            }
            @if width > 56 { g.small { (text(x, y - 4, self.cols.start)) } }
        }
    }
}

/// Has a layer for each step and warp. All but those of step 0 and warp 0 are hidden.
pub fn tiles(walk: &Walk, trace: &Trace, label: Label<'_>) -> Markup {
    let Walk { shape, steps, stores, rows, cols, depths } = walk;
    let room = (WIDTH - LEFT - GAP - ONWARD - 4) as f64 - MIN_SIDE;
    let scale = room / (depths.len() + cols.len().max(rows.len())) as f64;
    let [height, width, depth] =
        [rows, cols, depths].map(|range| (scale * range.len() as f64).max(MIN_SIDE) as usize);
    let (right, lower) = (LEFT + depth + GAP, TOP + depth + GAP);
    let (m, n, k) = (rows.end < shape.m, cols.end < shape.n, depths.end < shape.k);
    let window = |name, corner, size, rows, cols, goes_on| Window {
        name,
        corner,
        size,
        rows,
        cols,
        goes_on,
    };
    let a = window("A", (LEFT, lower), (depth, height), rows, depths, (k, m));
    let b = window("B", (right, TOP), (width, depth), depths, cols, (n, k));
    let c = window("C", (right, lower), (width, height), rows, cols, (n, m));

    let legend = lower + height + ONWARD + 20;
    let hidden = |step: usize, warp: usize| (step + warp > 0).then_some("");
    let drawing = html! {
        (c.of_block(stores))
        @for (step, [of_a, of_b]) in steps.iter().enumerate() {
            g data-step=(step) hidden=[hidden(step, 0)] {
                @let loaded = span(of_a.iter().map(|touch| &touch.cols)).unwrap_or_default();
                g.heading { (text(8, 19, format!("Step {step}: {}", along_k(loaded.start..loaded.end.min(shape.k))))) }
                (a.of_block(of_a)) (b.of_block(of_b))
            }
        }
        @for warp in 0..trace.warps {
            g data-warp=(warp) hidden=[hidden(0, warp)] {
                (c.of_warp(stores, warp))
                (key(128, legend, |swatch| swatch.filled("strong"), &format!("its warp {warp}")))
            }
            @for (step, [of_a, of_b]) in steps.iter().enumerate() {
                g data-step=(step) data-warp=(warp) hidden=[hidden(step, warp)] {
                    (a.of_warp(of_a, warp)) (b.of_warp(of_b, warp))
                }
            }
        }
        (text(8, 37, "What is loaded from A and B now, and stored to C at the end"))
        (a.outline()) (b.outline()) (c.outline())
        (key(8, legend, |swatch| swatch.filled("pale"), &format!("the {}", trace.scope)))
        (key(258, legend, |swatch| swatch.filled("solid"), "that warp's lane 0"))
    };
    let title = format!(
        "A tile of C of {} by {}, with the strips of A and B that it needs",
        rows.len(),
        cols.len()
    );
    frame("tiles", label, &title, legend + 10, drawing)
}

fn along_k(depths: Range<usize>) -> String {
    match depths.len() {
        0 | 1 => format!("k = {}", depths.start),
        _ => format!("k = {} to {}", depths.start, depths.end - 1),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rectangles_cover_each_touched_element_of_the_window_once(
            corners in prop::collection::vec([0..12_usize, 1..4, 0..12, 1..5], 0..30),
        ) {
            let touch = |[row, height, col, width]: [usize; 4]| {
                Touch { warp: 0, lane: 0, rows: row..row + height, cols: col..col + width }
            };
            let touches: Vec<_> = corners.into_iter().map(touch).collect();
            let (rows, cols) = (&(2..10), &(3..12));
            let window =
                Window { name: "C", corner: (0, 0), size: (1, 1), rows, cols, goes_on: (true, true) };
            let path = window.cover(touches.iter()).0;
            let numbers: Vec<usize> =
                path.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
            for (row, col) in (0..16).flat_map(|row| (0..16).map(move |col| (row, col))) {
                let is_painted = |[x, y, width, height, _]: &&[usize; 5]| {
                    (x + 3..x + 3 + width).contains(&col) && (y + 2..y + 2 + height).contains(&row)
                };
                let has = |rows: &Range<_>, cols: &Range<_>| rows.contains(&row) && cols.contains(&col);
                let is_touched = has(rows, cols) && touches.iter().any(|own| has(&own.rows, &own.cols));
                prop_assert_eq!(numbers.as_chunks().0.iter().filter(is_painted).count(), usize::from(is_touched));
            }
        }
    }
}
