//! The simulator's trace in a reader's terms: source lines, and rows and columns of the matrices.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Shape;
use crate::sim::{self, Example, GlobalAccess, Line};
use crate::tool::user_kernel::{Array, Role};

/// A walk has at least this many steps, if the kernel takes that many.
const MIN_STEPS: usize = 4;
const MAX_STEPS: usize = 8;

pub struct Trace {
    /// What was traced: the first `block`, or the first `cluster`.
    pub scope: &'static str,
    pub warps: usize,
    /// By line.
    pub requests: BTreeMap<u32, ByTarget>,
    /// `None` unless the kernel is a product.
    pub walk: Option<Walk>,
    arrays: Vec<Array>,
}

/// The costliest request of each warp to each target.
pub type ByTarget = BTreeMap<Target, BTreeMap<usize, Example>>;

/// Loads sort before stores.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub store: bool,
    pub array: String,
}

/// Elements of A, B or C that one lane loads or stores, whichever way round the matrix is stored.
#[derive(Debug, Clone)]
pub struct Touch {
    pub warp: usize,
    pub lane: u8,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

/// The first steps of the first block along k.
pub struct Walk {
    pub shape: Shape,
    /// What each step loads of A, and of B.
    pub steps: Vec<[Vec<Touch>; 2]>,
    pub stores: Vec<Touch>,
    /// The rows of A, the columns of B and the values of k that those steps span.
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub depths: Range<usize>,
}

impl Trace {
    /// `line_number` is `None` for a line in a file that is not shown.
    pub fn new(
        trace: sim::Trace,
        has_clusters: bool,
        product: Option<(Shape, Vec<Array>)>,
        line_number: impl Fn(&Line) -> Option<u32>,
    ) -> Self {
        let warps = trace.warps();
        let mut requests = BTreeMap::<_, ByTarget>::new();
        for example in trace.examples.into_values() {
            let Some(line) = line_number(&example.line) else { continue };
            let target = Target { store: example.store, array: example.name.clone() };
            let by_warp = requests.entry(line).or_default().entry(target).or_default();
            if by_warp.get(&example.warp).is_none_or(|kept| example.cost() > kept.cost()) {
                by_warp.insert(example.warp, example);
            }
        }
        let walk =
            product.as_ref().and_then(|(shape, arrays)| Walk::new(*shape, arrays, &trace.accesses));
        let arrays = product.map_or(Vec::new(), |(_, arrays)| arrays);
        Self {
            scope: if has_clusters { "cluster" } else { "block" },
            warps,
            requests,
            walk,
            arrays,
        }
    }

    /// The row and column, as the matrix is stored, of an address that `example` touches.
    pub fn element(&self, example: &Example, address: u64) -> Option<(usize, usize)> {
        let is_it = |array: &&Array| array.name == example.name && array.role != Role::Bias;
        let array = self.arrays.iter().find(is_it).filter(|_| !example.shared)?;
        Some(stored_at(array, address.checked_sub(example.start)?))
    }
}

fn stored_at(array: &Array, offset: u64) -> (usize, usize) {
    let index = offset as usize / array.precision.bytes();
    (index / array.ld, index % array.ld)
}

fn touches(array: &Array, access: &GlobalAccess) -> Vec<Touch> {
    let mut touches = Vec::new();
    for piece in &access.pieces {
        let (mut row, mut col) = stored_at(array, piece.offset);
        let mut left = (piece.bytes as usize).div_ceil(array.precision.bytes());
        // A vector may run over the end of a row.
        while left > 0 {
            let length = left.min(array.ld - col);
            let (mut rows, mut cols) = (row..row + 1, col..col + length);
            if matches!(array.role, Role::At | Role::Bt) {
                (rows, cols) = (cols, rows);
            }
            touches.push(Touch { warp: access.warp, lane: piece.lane, rows, cols });
            (row, col, left) = (row + 1, 0, left - length);
        }
    }
    touches
}

pub fn span<'a>(ranges: impl Iterator<Item = &'a Range<usize>>) -> Option<Range<usize>> {
    ranges.cloned().reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}

/// One request for A or B.
struct Load {
    warp: usize,
    barriers: u32,
    depths: Range<usize>,
    touches: Vec<Touch>,
}

impl Walk {
    fn new(shape: Shape, arrays: &[Array], accesses: &[GlobalAccess]) -> Option<Self> {
        let of = |name: &'static str, store: bool| {
            let array = arrays.iter().find(|array| array.name == name);
            let wanted =
                accesses.iter().filter(move |own| own.buffer == name && own.store == store);
            wanted.filter_map(move |access| Some((access, touches(array?, access))))
        };
        let loads = |name, along_k: fn(&Touch) -> &Range<usize>| -> Vec<_> {
            let load = |(access, touches): (&GlobalAccess, Vec<Touch>)| {
                let depths = span(touches.iter().map(along_k))?;
                Some(Load { warp: access.warp, barriers: access.barriers, depths, touches })
            };
            of(name, false).filter_map(load).collect()
        };
        let loads = [loads("A", |touch| &touch.cols), loads("B", |touch| &touch.rows)];
        let depth = loads.iter().flatten().map(|load| load.depths.len()).max()?;
        let [of_a, of_b] = loads.map(|loads| into_steps(loads, depth));

        let mut walk = Self {
            shape,
            steps: Vec::new(),
            stores: Vec::new(),
            rows: 0..0,
            cols: 0..0,
            depths: 0..0,
        };
        for (a, b) in of_a.into_iter().zip(of_b) {
            walk.steps.push([a, b]);
            let side = |matrix: usize| walk.steps.iter().flat_map(move |step| &step[matrix]);
            let depths = side(0).map(|touch| &touch.cols).chain(side(1).map(|touch| &touch.rows));
            // Loads may reach into the padding of a row.
            let within = |range: Range<usize>, end: usize| range.start..range.end.min(end);
            walk.rows = within(span(side(0).map(|touch| &touch.rows))?, shape.m);
            walk.cols = within(span(side(1).map(|touch| &touch.cols))?, shape.n);
            walk.depths = within(span(depths)?, shape.k);
            // Further steps would leave the tile of C little room in a picture.
            if walk.steps.len() >= MIN_STEPS && 2 * walk.depths.len() >= walk.cols.len() {
                break;
            }
        }
        walk.stores = of("C", true).flat_map(|(_, touches)| touches).collect();
        [&walk.rows, &walk.cols, &walk.depths].iter().all(|range| !range.is_empty()).then_some(walk)
    }
}

/// A step is what a block loads between two barriers. If no barrier divides its loads, a step is
/// `depth` values of k.
fn into_steps(loads: Vec<Load>, depth: usize) -> Vec<Vec<Touch>> {
    let has_barriers = loads.iter().any(|load| load.barriers != loads[0].barriers);
    let mut steps: Vec<(usize, Vec<Touch>)> = Vec::new();
    // A persistent block comes back to the same k, for its next tile.
    let mut past_the_last = Vec::new();
    for load in loads {
        let key = if has_barriers { load.barriers as usize } else { load.depths.start / depth };
        match steps.iter().position(|(known, _)| *known == key) {
            _ if past_the_last.contains(&load.warp) => {}
            Some(step) => steps[step].1.extend(load.touches),
            None if steps.len() < MAX_STEPS => steps.push((key, load.touches)),
            None => past_the_last.push(load.warp),
        }
    }
    steps.into_iter().map(|(_, touches)| touches).collect()
}
