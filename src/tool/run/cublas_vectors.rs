//! cuBLAS's common calls of levels 1 and 2, and geam, computed on the CPU.

use std::time::Instant;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::allocations::Kind;
use super::channel::corrupted;
use super::codes::{Code, Served, refusal};
use super::cublas_checks::{check_operations, check_shapes};
use super::cublas_operand::Operand;
use super::durations;
use super::issuer::Role;
use super::library_calls::Computed;
use super::rows::Rows;
use super::session::Session;
use crate::Precision;

#[derive(Clone, Copy, PartialEq)]
enum Routine {
    Axpy,
    Scal,
    Copy,
    Swap,
    Dot,
    Nrm2,
    Asum,
    Amax,
    Amin,
    Gemv,
    Ger,
    Geam,
}
use Routine::*;

const NAMES: [(&str, Routine); 12] = [
    ("axpy", Axpy),
    ("scal", Scal),
    ("copy", Copy),
    ("swap", Swap),
    ("dot", Dot),
    ("nrm2", Nrm2),
    ("asum", Asum),
    ("amax", Amax),
    ("amin", Amin),
    ("gemv", Gemv),
    ("ger", Ger),
    ("geam", Geam),
];

/// A matrix, or a vector as one column.
#[derive(Clone, Copy)]
struct Array {
    operand: Operand,
    /// A vector with a negative increment starts at its end.
    is_reversed: bool,
}

impl Array {
    /// `[address, leading dimension, operation]`, and the shape after that operation.
    fn matrix(
        name: &'static str,
        precision: Precision,
        [address, ld, op]: [u64; 3],
        [rows, cols]: [i64; 2],
    ) -> Self {
        let (is_transposed, ld) = (op != 0, ld as i64);
        let (rows, cols) = if is_transposed { (cols, rows) } else { (rows, cols) };
        let operand =
            Operand { name, address, precision, ld, stride: 0, is_transposed, rows, cols };
        Self { operand, is_reversed: false }
    }

    /// With gaps, it is stored as a matrix of one row.
    fn vector(
        name: &'static str,
        precision: Precision,
        [address, step, _]: [u64; 3],
        length: i64,
    ) -> Self {
        let words = match (step as i64).unsigned_abs() {
            1 => [address, length.max(1) as u64, 0],
            step => [address, step, 1],
        };
        Self { is_reversed: (step as i64) < 0, ..Self::matrix(name, precision, words, [length, 1]) }
    }

    fn decode(&self, bytes: &[u8]) -> Array2<f64> {
        let mut values = self.operand.precision.decode(bytes);
        values.resize((self.operand.rows * self.operand.cols) as usize, 0.0);
        if self.is_reversed {
            values.reverse();
        }
        self.operand.transpose_of(&values).t().to_owned()
    }

    /// No result is transposed, but for a vector, whose order that does not change.
    fn encode(&self, values: ArrayView2<'_, f64>) -> Vec<u8> {
        let mut values: Vec<_> = values.t().iter().copied().collect();
        if self.is_reversed {
            values.reverse();
        }
        self.operand.precision.encode(&values)
    }
}

enum Outcome {
    /// The new values of the last so many arrays.
    Arrays(Vec<Array2<f64>>),
    Scalar(f64),
    /// From 1.
    Index(usize),
}

fn compute(routine: Routine, [alpha, beta]: [f64; 2], arrays: &[Array2<f64>]) -> Outcome {
    let (x, last) = (&arrays[0], &arrays[arrays.len() - 1]);
    let first_extreme = |sign: f64| {
        let sizes = x.iter().map(|value| sign * value.abs()).zip(1..);
        sizes
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map_or(0, |best| best.1)
    };
    Outcome::Arrays(vec![match routine {
        Dot => return Outcome::Scalar((x * last).sum()),
        Nrm2 => return Outcome::Scalar(x.fold(0.0, |norm, value| value.hypot(norm))),
        Asum => return Outcome::Scalar(x.abs().sum()),
        Amax => return Outcome::Index(first_extreme(1.0)),
        Amin => return Outcome::Index(first_extreme(-1.0)),
        Swap => return Outcome::Arrays(vec![last.clone(), x.clone()]),
        Axpy => alpha * x + last,
        Scal => alpha * x,
        Copy => x.clone(),
        Gemv => {
            let product: Array1<f64> = x.dot(&arrays[1].column(0));
            alpha * product.insert_axis(Axis(1)) + beta * last
        }
        Ger => alpha * x.dot(&arrays[1].t()) + last,
        Geam => alpha * x + beta * &arrays[1],
    }])
}

impl Session<'_, '_> {
    pub fn vector_routine(&mut self, arguments: [u64; 15]) -> Served {
        let [stream, on_device, m, n, alpha, beta, words @ ..] = arguments;
        let (&[first, second, third], _) = words.as_chunks::<3>() else {
            return Err(corrupted().into());
        };
        let (function, on_device, [m, n]) =
            (self.caller.function(), on_device != 0, [m, n].map(|size| size as i64));
        let &(suffix, routine) =
            NAMES.iter().find(|(name, _)| function.ends_with(name)).ok_or_else(corrupted)?;
        let is_double = function.trim_end_matches(suffix).ends_with(['D', 'd']);
        let ty = if is_double { Precision::F64 } else { Precision::F32 };

        let vector = |name, words, length| Array::vector(name, ty, words, length);
        let matrix = |name, words, shape| Array::matrix(name, ty, words, shape);
        let arrays = match routine {
            Scal | Nrm2 | Asum | Amax | Amin => {
                vec![vector("x", first, if first[1] as i64 > 0 { m } else { 0 })]
            }
            Axpy | Copy | Swap | Dot => vec![vector("x", first, m), vector("y", second, m)],
            Gemv => {
                let [rows, cols] = if first[2] == 0 { [m, n] } else { [n, m] };
                vec![
                    matrix("A", first, [rows, cols]),
                    vector("x", second, cols),
                    vector("y", third, rows),
                ]
            }
            Ger => vec![vector("x", first, m), vector("y", second, n), matrix("A", third, [m, n])],
            Geam => vec![
                matrix("A", first, [m, n]),
                matrix("B", second, [m, n]),
                matrix("C", third, [m, n]),
            ],
        };
        let is_level_1 = arrays.len() < 3;
        if !is_level_1 {
            check_operations(&mut self.caller, [first[2], second[2]])?;
            check_shapes(
                &mut self.caller,
                &[m, n],
                &Vec::from_iter(arrays.iter().map(|own| own.operand)),
            )?;
        }
        let is_empty = arrays.iter().any(|own| own.operand.rows.min(own.operand.cols) <= 0);
        if !is_empty && arrays.iter().any(|own| own.operand.ld == 0) {
            return Err(refusal(format!("{function} with an increment of 0")));
        }
        let has_result = matches!(routine, Dot | Nrm2 | Asum | Amax | Amin);
        if is_empty && !has_result {
            return Ok(());
        }

        let (started, mut read) = (Instant::now(), Vec::new());
        let given = [
            matches!(routine, Axpy | Scal | Gemv | Ger | Geam).then_some(alpha),
            matches!(routine, Gemv | Geam).then_some(beta),
        ];
        let scalars = self.scalars(given, ty, on_device, &mut read)?;
        if has_result && !on_device && self.captures.status(stream) != 0 {
            return Err(refusal(format!("{function} with its result on the host, in a graph")));
        }
        if self.record_in_graph(stream, || vec![bytemuck::bytes_of(&scalars).to_vec()]) {
            return Ok(());
        }
        let mut job = self.issue_call(stream, Role::Launch)?;
        if self.skips_work() {
            return if has_result && !on_device { self.wait_for(&job.clock) } else { Ok(()) };
        }

        // The last has the size of any input that is not read, which must be known to be possible.
        if let Some(last) = arrays.last().filter(|_| !is_empty) {
            self.load(&last.operand, false)?;
        }
        let mut values = Vec::new();
        for (at, array) in arrays.iter().enumerate() {
            let is_read = match (routine, at) {
                (Copy, 1) | (Geam, 2) => false,
                (Gemv | Geam, 0) => scalars[0] != 0.0,
                (Gemv, 2) | (Geam, 1) => scalars[1] != 0.0,
                _ => true,
            };
            if is_empty {
                values.push(Array2::zeros((0, 1)));
                continue;
            }
            // An input that is multiplied by zero may be null.
            values.push(array.decode(&if is_read {
                self.load(&array.operand, true)?
            } else {
                Vec::new()
            }));
            read.extend(array.operand.columns().runs().filter(|_| is_read));
        }

        let (mut written, mut changes) = (Vec::new(), false);
        let result = match compute(routine, scalars, &values) {
            Outcome::Scalar(value) => ty.encode(&[value]),
            Outcome::Index(index) => (index as i32).to_le_bytes().to_vec(),
            Outcome::Arrays(results) => {
                for (array, values) in arrays.iter().rev().zip(results.iter().rev()) {
                    let columns = array.operand.columns();
                    changes |= self.buffers.scatter(
                        columns,
                        Some(Kind::Device),
                        &array.encode(values.view()),
                    )?;
                    written.extend(columns.runs());
                }
                Vec::new()
            }
        };
        let place = Rows::of_bytes(beta, result.len() as u64);
        if has_result && on_device {
            self.require_device_pointer(place, "the result")?;
            changes = self.buffers.scatter(place, Some(Kind::Device), &result)?;
            written.push(place.addresses());
        }

        let bytes = read.iter().chain(&written).map(|run| run.end - run.start).sum();
        let size = if is_level_1 { m.to_string() } else { format!("{m}x{n}") };
        let (predicted, read, written) = (
            durations::of_streaming(&self.card, bytes),
            read.into_iter().collect(),
            written.into_iter().collect(),
        );
        self.finish_library_call(
            &mut job,
            Computed { started, size, predicted, read, written, changes, is_reused: false },
        );
        if !has_result || on_device {
            return Ok(());
        }
        if self.check_access(place, 0, "writes its result to")? == Some(Kind::Device) {
            let message = format!(
                "the result of {function} is in device memory, but the handle is in host pointer mode"
            );
            let help =
                "pass a host pointer, or set CUBLAS_POINTER_MODE_DEVICE with cublasSetPointerMode";
            return Err(self.caller.reject_pointer(Code::IllegalAddress, message, help));
        }
        self.wait_for(&job.clock)?;
        self.buffers.host.write(beta, &result).map(drop)
    }
}
