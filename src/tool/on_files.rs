//! The operations on `.npy` files, with NumPy's rules for the shape and type of the result.

use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use ndarray::{Array2, ShapeBuilder};

use crate::linalg::cpu_solve::solve_carefully;
use crate::linalg::host_memory::{mapped, prefer_huge_pages, zeros};
use crate::linalg::integers::{exact_product, too_large};
use crate::linalg::shapes::{check_system_shape, layer_shape, product_shape, written};
use crate::linalg::{Activation, Element, Engine, Solution, overflow_warning};
use crate::tool::npy::{self, Header};
use crate::{Error, ErrorKind, Precision, Result, Shape};

#[derive(Clone, Copy, PartialEq)]
pub enum Computation {
    Matmul,
    Solve,
    Layer(Activation),
}

/// What is known from the files' headers alone.
pub struct Plan {
    operation: Computation,
    inputs: Vec<(PathBuf, Header)>,
    pub shape: Shape,
    pub result: Header,
    /// The type of the arithmetic or, if it is for the tensor cores, of the inputs to it.
    pub precision: Precision,
}

pub struct Outcome {
    /// The result, as a `.npy` file.
    pub file: Vec<u8>,
    /// The plan's, unless f64 cannot hold a product of integers.
    pub element: npy::Element,
    pub condition: Option<f64>,
    pub warnings: Vec<String>,
}

fn sizes_of(layout: &Header) -> Vec<usize> {
    layout.shape.iter().map(|&size| size as usize).collect()
}

impl Plan {
    pub fn new(
        operation: Computation,
        paths: &[&Path],
        precision: Option<Precision>,
    ) -> Result<Self> {
        let inputs = paths
            .iter()
            .map(|&path| Ok((path.to_owned(), header_of(path)?)))
            .collect::<Result<Vec<_>>>()?;
        let sizes: Vec<_> = inputs.iter().map(|(_, layout)| sizes_of(layout)).collect();
        let (a, b) = (&sizes[0][..], &sizes[1][..]);
        let shape = match operation {
            Computation::Matmul => product_shape(a, b),
            Computation::Solve => check_system_shape(a, b),
            Computation::Layer(_) => layer_shape(a, b, &sizes[2]),
        };
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let shape = shape.map_err(|error| error.during(names.join(", ")))?;
        if sizes.get(2).is_some_and(|bias| bias.len() == 1)
            && b.len() == 2
            && shape.m == shape.n
            && shape.m > 1
        {
            let message = format!(
                "W·x is square, so b of {} could be meant for its rows or for its columns",
                written(&sizes[2])
            );
            return Err(Error::usage(message).with_help(format!(
                "to add b[i] to row i, save it as {}, with b[:, None]",
                written(&[shape.m, 1])
            )));
        }
        if operation != Computation::Matmul
            && precision.is_some_and(|precision| precision != precision.accumulator())
        {
            let message = "only matmul takes f16, bf16, tf32, 3xtf32 or f32-emulated";
            return Err(Error::usage(message).with_help("choose f32 or f64"));
        }

        let elements = || inputs.iter().map(|(_, layout)| layout.element);
        // An integer needs a float of twice its size, except that NumPy's solve takes any to f64.
        let float_bytes = |element: npy::Element| match element.is_float() {
            true => element.bytes,
            false if operation == Computation::Solve || !elements().any(npy::Element::is_float) => {
                8
            }
            false => (2 * element.bytes).min(8),
        };
        let bytes = elements().map(float_bytes).max().unwrap_or(8);
        let result = Header {
            element: npy::Element::float(bytes),
            shape: a[..a.len() - 1].iter().chain(&b[1..]).map(|&size| size as u64).collect(),
        };
        // NumPy solves in f64 whatever it returns.
        let usual = if bytes == 8 || operation == Computation::Solve {
            Precision::F64
        } else {
            Precision::F32
        };
        Ok(Self { operation, inputs, shape, result, precision: precision.unwrap_or(usual) })
    }

    /// An estimate of peak memory: each array as it is in its file, plus two copies.
    pub fn bytes_needed(&self) -> u64 {
        let layouts = self.inputs.iter().map(|(_, layout)| layout).chain([&self.result]);
        let bytes = |layout: &Header| {
            let copies =
                1 + 2 * self.precision.accumulator().bytes().div_ceil(layout.element.bytes) as u64;
            layout.bytes().saturating_mul(copies)
        };
        layouts.map(bytes).fold(0, u64::saturating_add)
    }

    pub fn run(&self, engine: &Engine) -> Result<Outcome> {
        let Shape { m, n, .. } = self.shape;
        let widest = if self.operation == Computation::Solve { n.max(m) } else { n };
        engine.check_size(Shape { n: widest, ..self.shape })?;
        match self.precision {
            Precision::F64 => self.run_in::<f64>(engine),
            narrow => self.run_in::<f32>(&engine.with_inputs(narrow)),
        }
    }

    /// One of the inputs as a matrix, in the order of its file. Each `T` must have an element's size.
    fn read_as_stored<T: Pod>(&self, index: usize) -> Result<Array2<T>> {
        let ((path, layout), Shape { m, n, k }) = (&self.inputs[index], self.shape);
        let (rows, cols) = [(m, k), (k, n), (m, 1)][index];
        let (mut values, _) = zeros::<T>(rows, cols)?.into_raw_vec_and_offset();
        let by_columns = npy::read_in_stored_order(path, layout, cast_slice_mut(&mut values))?;
        Ok(Array2::from_shape_vec((rows, cols).set_f(by_columns), values)
            .expect("it has that size"))
    }

    /// The same, of what `value_of` makes of each element's bytes.
    fn read<T: Zeroable>(
        &self,
        index: usize,
        mut value_of: impl FnMut(npy::Element, &[u8]) -> T,
    ) -> Result<Array2<T>> {
        let element = self.inputs[index].1.element;
        macro_rules! of_bytes {
            ($count:literal) => {
                mapped(self.read_as_stored::<[u8; $count]>(index)?.view(), |bytes| {
                    value_of(element, &bytes)
                })
            };
        }
        match element.bytes {
            1 => of_bytes!(1),
            2 => of_bytes!(2),
            4 => of_bytes!(4),
            _ => of_bytes!(8),
        }
    }

    /// Also returns the largest magnitude that had to be converted, before rounding.
    fn read_rounded<T: Element>(
        &self,
        index: usize,
        warnings: &mut Vec<String>,
    ) -> Result<(Array2<T>, f64)> {
        if self.inputs[index].1.element == npy::Element::float(size_of::<T>()) {
            return Ok((self.read_as_stored(index)?, 0.0));
        }
        let mut largest = 0.0_f64;
        let matrix = self.read(index, |element, bytes| {
            let value = element.value(bytes);
            largest = if value.is_finite() { largest.max(value.abs()) } else { largest };
            T::narrow(value)
        })?;
        if T::narrow(largest).is_infinite() {
            warnings.push(overflow_warning(T::PRECISION));
        }
        Ok((matrix, largest))
    }

    fn run_in<T: Element>(&self, engine: &Engine) -> Result<Outcome> {
        let (mut warnings, mut condition) = (Vec::new(), None);
        let inputs =
            (0..self.inputs.len()).map(|index| self.read_rounded::<T>(index, &mut warnings));
        let (inputs, largest): (Vec<_>, Vec<_>) = inputs.collect::<Result<_>>()?;
        let largest_sum =
            largest[0] * largest[1] * self.shape.k as f64 + largest.get(2).unwrap_or(&0.0);
        let may_round_integers = self.operation != Computation::Solve
            && self.inputs.iter().all(|(_, layout)| !layout.element.is_float())
            && (largest_sum >= first_inexact_integer(T::PRECISION)
                || largest.iter().any(|&own| own > first_inexact_integer(self.precision)));

        if may_round_integers
            && (self.operation, self.precision) == (Computation::Matmul, Precision::F64)
        {
            drop(inputs);
            return self.multiply_exactly(engine);
        }
        for ((path, layout), &largest) in self.inputs.iter().zip(&largest) {
            if !layout.element.is_float() && largest > first_inexact_integer(Precision::F64) {
                let path = path.display();
                warnings.push(format!("{path} has integers above 2^53, which were rounded"));
            }
        }
        if may_round_integers {
            warnings.push(format!(
                "the integers are too large for exact arithmetic in {}, so the result may be rounded",
                self.precision
            ));
        }
        let (a, b) = (&inputs[0], &inputs[1]);
        let result = match self.operation {
            Computation::Matmul => engine.matmul(a, b)?,
            Computation::Layer(activation) => {
                engine.layer(a, b, &inputs[2].column(0), activation)?
            }
            Computation::Solve => {
                let solution = engine.solve(a, b)?;
                condition = Some(solution.condition);
                improved(solution, [a, b], &mut warnings)?
            }
        };
        drop(inputs);

        let file = self.encode(&result, &mut warnings)?;
        if self.precision != self.precision.in_cublas() && engine.is_cpu() {
            let precision = self.precision;
            warnings.push(format!(
                "the CPU has no tensor cores, so f32 was used instead of {precision}"
            ));
        }
        warnings.extend(engine.take_warnings());
        warnings.dedup();
        Ok(Outcome { file, element: self.result.element, condition, warnings })
    }

    /// The result is f64 if that holds every element, and otherwise 64-bit integers.
    fn multiply_exactly(&self, engine: &Engine) -> Result<Outcome> {
        let (a, b) = (self.read(0, npy::Element::integer)?, self.read(1, npy::Element::integer)?);
        let exact = exact_product(engine, a.view(), b.view())?;
        let (element, bits) = match exact.iter().find(|&&sum| sum as f64 as i128 != sum) {
            None => (self.result.element, mapped(exact.view(), |sum| (sum as f64).to_bits())?),
            Some(_) => {
                let [low, high] =
                    exact.fold([0, 0], |[low, high], &sum| [sum.min(low), sum.max(high)]);
                let element = npy::Element::integer_for([low, high])
                    .ok_or_else(|| too_large(format_args!("numbers from {low} to {high}")))?;
                (element, mapped(exact.view(), |sum| sum as u64)?)
            }
        };
        let mut file = self.start_file(element)?;
        file.extend(bits.iter().flat_map(|bits| bits.to_le_bytes()));
        Ok(Outcome { file, element, condition: None, warnings: engine.take_warnings() })
    }

    /// The result's header, with room for its data.
    fn start_file(&self, element: npy::Element) -> Result<Vec<u8>> {
        let layout = Header { element, ..self.result.clone() };
        let mut file = layout.encode(&[]);
        (file.try_reserve_exact(layout.bytes() as usize))
            .map_err(|_| Error::out_of_memory("the result"))?;
        prefer_huge_pages(file.spare_capacity_mut());
        Ok(file)
    }

    fn encode<T: Element>(
        &self,
        result: &Array2<T>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<u8>> {
        let (element, mut file) = (self.result.element, self.start_file(self.result.element)?);
        if let Some(values) = result.as_slice().filter(|_| element.bytes == size_of::<T>()) {
            file.extend_from_slice(cast_slice(values));
            return Ok(file);
        }
        let header_bytes = file.len();
        result.iter().for_each(|value| element.push_float(value.widen(), &mut file));
        let mut saved = result.iter().zip(file[header_bytes..].chunks_exact(element.bytes));
        if saved.any(|(value, bytes)| value.is_finite() && !element.value(bytes).is_finite()) {
            if self.operation == Computation::Solve {
                let message = format!("the solution overflows {element}");
                return Err(
                    Error::new(ErrorKind::Singular, message).with_help("save A and b as f64")
                );
            }
            warnings.push(format!(
                "the result overflowed to infinity when it was rounded to {element}"
            ));
        }
        Ok(file)
    }
}

/// Refines the solution of an ill-conditioned system, and refuses that of a numerically singular one.
fn improved<T: Element>(
    first: Solution<Array2<T>>,
    [a, b]: [&Array2<T>; 2],
    warnings: &mut Vec<String>,
) -> Result<Array2<T>> {
    if first.warning().is_none() {
        return Ok(first.x);
    }
    let careful = solve_carefully(a.view(), b.view())?;
    if careful.is_numerically_singular() {
        let message = format!(
            "the matrix is numerically singular in {} (condition number about {:.1e}), \
             so a solution would be meaningless",
            T::PRECISION,
            first.condition
        );
        let help = match T::PRECISION {
            Precision::F64 => "remove the dependent equations, or use least squares",
            _ => "pass --precision f64",
        };
        return Err(Error::new(ErrorKind::Singular, message).with_help(help));
    }
    // Only the sizes of its rows or columns can have made it look singular.
    warnings.extend(if first.is_numerically_singular() { &careful } else { &first }.warning());
    Ok(careful.x)
}

/// From here on, a type does not hold every integer.
fn first_inexact_integer(precision: Precision) -> f64 {
    1.0 / if precision == Precision::Tf32 { Precision::F16 } else { precision }.unit_roundoff()
}

fn header_of(path: &Path) -> Result<Header> {
    let layout = npy::read_layout(path)?;
    let why = match layout.shape.len() {
        _ if layout.element.is_complex() => {
            "is complex, and only real numbers are supported".to_owned()
        }
        1 | 2 => return Ok(layout),
        _ => format!(
            "has the shape {}, and only vectors and matrices are supported",
            written(&sizes_of(&layout))
        ),
    };
    Err(Error::usage(format!("{} {why}", path.display())))
}
