//! Freivalds' check of a product of integers: C·x = alpha·A·(B·x) + beta·C₀·x for a random x, exactly,
//! modulo 2^64. That costs n² where the product costs n³, and misses a wrong element about once in
//! 2^40 times.

use rand::Rng;

use crate::types::{Matrix, Problem, in_bands};

pub struct Freivalds {
    x: Vec<u64>,
    /// C·x.
    expected: Vec<u64>,
}

fn integer(value: f64) -> u64 {
    value as i64 as u64
}

fn dot(row: &[f64], x: &[u64]) -> u64 {
    let terms = row.iter().zip(x).map(|(&value, x)| integer(value).wrapping_mul(*x));
    terms.fold(0, u64::wrapping_add)
}

fn times(scalar: f64, matrix: &Matrix, x: &[u64]) -> Vec<u64> {
    if scalar == 0.0 {
        return vec![0; matrix.rows];
    }
    let of_row = |row| integer(scalar).wrapping_mul(dot(matrix.row(row), x));
    in_bands(matrix.rows, matrix.ld, |rows| rows.map(of_row).collect::<Vec<_>>()).concat()
}

impl Freivalds {
    pub fn new(Problem { a, b, c, alpha, beta, .. }: &Problem, random: &mut impl Rng) -> Self {
        let x: Vec<_> = (0..c.cols).map(|_| random.next_u64()).collect();
        let parts = times(*alpha, a, &times(1.0, b, &x)).into_iter().zip(times(*beta, c, &x));
        Self { expected: parts.map(|(product, kept)| product.wrapping_add(kept)).collect(), x }
    }

    pub fn accepts(&self, row: usize, values: &[f64]) -> bool {
        dot(values, &self.x) == self.expected[row]
            && values.iter().all(|&value| value as i64 as f64 == value)
    }
}
