//! The shapes and scalars that commonly expose bugs in GEMM kernels.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Shape;
use crate::kernel::Split;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Case {
    pub shape: Shape,
    pub alpha: f32,
    pub beta: f32,
    /// Whether rows are longer than alignment needs, by a different amount in each matrix.
    pub padded: bool,
}

impl Case {
    /// C = A·B, as it is timed.
    pub fn plain(shape: Shape) -> Self {
        Self { shape, alpha: 1.0, beta: 0.0, padded: false }
    }
}

fn case([m, n, k]: [usize; 3], alpha: f32, beta: f32, padded: bool) -> Case {
    Case { shape: Shape { m, n, k }, alpha, beta, padded }
}

/// Small enough for the simulator. Smallest first, so that the first failure is easy to read.
pub fn edge_cases() -> Vec<Case> {
    let mut cases = vec![
        case([0, 0, 0], 1.0, 0.0, false),
        case([0, 5, 3], 1.0, 1.0, false),
        case([5, 0, 3], 1.0, 1.0, true),
        case([5, 37, 0], 1.0, 0.0, false),
        case([9, 37, 0], 2.0, -0.7, true),
        case([1, 1, 1], 1.0, 0.0, false),
        case([1, 1, 1], -1.5, 2.0, true),
        case([2, 4, 3], 1.0, 0.0, false),
        case([3, 3, 431], 1.0, 0.0, false),
        case([35, 79, 19], 1.0, 0.0, false),
        case([35, 79, 19], 0.3, 1.0, true),
        case([35, 79, 19], 0.0, -2.5, false),
        case([100, 100, 100], 1.0, 0.0, false),
        case([128, 128, 64], -1.0, 0.5, false),
        case([129, 257, 65], 2.0, 0.0, true),
        case([256, 128, 256], 1.0, 0.0, false),
    ];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..6 {
        let sizes = [150, 150, 80].map(|limit| random.random_range(1..limit));
        cases.push(case(
            sizes,
            random.random_range(-2.0..2.0),
            random.random_range(-2.0..2.0),
            random.random(),
        ));
    }
    cases.sort_by_key(|case| case.shape.flops());
    cases
}

/// For our own kernels: an odd number of tile rows, so that one block of a cluster lies outside C,
/// and a row width that TMA can store.
pub fn odd_cluster_case() -> Case {
    case([273, 260, 33], -0.5, 0.0, true)
}

/// For a kernel that can divide k. The steps along k divide unevenly, and the first case has whole
/// tiles that TMA can store.
pub fn split_k_cases() -> [(Case, Split); 3] {
    [
        (case([70, 132, 259], 1.0, 0.0, false), Split::Slices(3)),
        (case([9, 17, 131], -0.5, 2.0, true), Split::Slices(2)),
        (case([9, 261, 451], -0.5, 2.0, true), Split::StreamK),
    ]
}

/// For a contender that takes any leading dimension, to be run with no padding for alignment.
pub fn unaligned_cases() -> [Case; 3] {
    [
        case([1, 67, 35], 1.0, 0.0, false),
        case([35, 79, 19], 1.0, 0.0, false),
        case([67, 72, 136], -0.5, 2.0, true),
    ]
}

/// For a GPU: sizes around powers of two, a long k, several tiles for a persistent block, and
/// more rows than one grid can cover.
pub fn large_cases() -> Vec<Case> {
    vec![
        case([17, 9, 100_003], 1.0, 0.0, false),
        case([65_535 * 128 + 1, 3, 2], 1.0, 1.0, false),
        case([1025, 1025, 1025], 0.5, -1.0, true),
        case([2047, 2047, 2047], 1.0, 0.0, false),
        case([4100, 2052, 600], 2.0, 0.0, true),
    ]
}
