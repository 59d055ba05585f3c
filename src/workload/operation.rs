//! `solve` and `layer` as things to verify and time, wherever an engine is.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::Workload;
use crate::linalg::{Activation, Element, Engine, Resident};
use crate::types::Matrix;
use crate::verify::{Case, Trial, check_result, scaled_residual};
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// LAPACK's own tests accept up to this.
const MAX_RESIDUAL: f64 = 30.0;

/// Linear algebra that is built on the product.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    /// A·x = b, with A m×m and n right-hand sides.
    Solve,
    /// ReLU(W·x + b), with W m×k and n inputs.
    Layer,
}

impl Operation {
    pub(crate) fn flops(self, shape: Shape) -> u64 {
        shape.flops() + if self == Self::Solve { 2 * (shape.m as u64).pow(3) / 3 } else { 0 }
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

fn array<T: Element>(matrix: &Matrix) -> Array2<T> {
    Array2::from_shape_fn((matrix.rows, matrix.cols), |(row, col)| T::narrow(matrix.row(row)[col]))
}

impl Workload<'_> {
    /// Its inputs stay in the engine's memory, so that it times no copy of them and no allocation.
    pub(crate) fn of_operation(
        engine: Engine,
        operation: Operation,
        precision: Precision,
        shape: Shape,
    ) -> Result<Self> {
        super::host_memory::check_host_fit(shape)?;
        match precision {
            Precision::F64 => Self::of_operation_in::<f64>(engine, operation, shape),
            _ => Self::of_operation_in::<f32>(engine, operation, shape),
        }
    }

    fn of_operation_in<T: Element>(
        engine: Engine,
        operation: Operation,
        shape: Shape,
    ) -> Result<Self> {
        let trial = if operation == Operation::Solve { Trial::SmallK } else { Trial::Integers };
        let mut problem = trial.problem_at(
            Case { beta: 1.0, ..Case::plain(shape) },
            T::PRECISION,
            T::PRECISION,
            0,
        );
        let [a, b, c] = [&problem.a, &problem.b, &problem.c].map(array::<T>);
        let inputs = [engine.upload(&a)?, engine.upload(&b)?, engine.upload(&c.slice(s![.., 0]))?];
        let compute = move |[a, b, bias]: &[Resident<T>; 3]| match operation {
            Operation::Solve => a.solve(b).map(|solution| solution.x),
            Operation::Layer => a.layer(b, bias, Activation::Relu),
        };

        // The run that is verified leaves behind every buffer that a timed run needs.
        let result = compute(&inputs)?.to_array()?;
        if operation == Operation::Solve {
            let residual = scaled_residual(a.view(), result.view(), b.view());
            if residual.is_nan() || residual > MAX_RESIDUAL {
                return Err(Error::new(
                    ErrorKind::WrongResult,
                    format!(
                        "the solution's scaled residual is {residual:.1e}, and rounding \
                         explains at most {MAX_RESIDUAL}"
                    ),
                ));
            }
        } else {
            // ReLU(y) - ReLU(-y) = y, which the product's verifier can check at any size.
            let negated =
                engine.layer(&-a, &b, &c.column(0).mapv(|value| -value), Activation::Relu)?;
            let Shape { m, n, .. } = shape;
            problem.c = Matrix::from_fn(m, n, n, |row, _| c[[row, 0]].widen());
            let one_is_zero = |(up, down): (&T, &T)| {
                if up.min(*down) == T::zero() { (*up - *down).widen() } else { f64::NAN }
            };
            check_result(
                &problem,
                trial,
                &result.iter().zip(&negated).map(one_is_zero).collect::<Vec<_>>(),
            )?;
        }
        Ok(Self::new(move || engine.time(|| compute(&inputs).map(drop))))
    }
}
