//! The operations on `.npy` files, with NumPy's rules for the shape and type of the result.

use std::path::{Path, PathBuf};

use ndarray::{Array2, ArrayView1};

use super::shapes::{check_system_shape, layer_shape, product_shape, written};
use super::{Activation, Element, Engine};
use crate::npy::{self, Layout};
use crate::{Error, ErrorKind, Precision, Result, Shape};

/// Above this, f64 does not hold every integer.
const LARGEST_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Matmul,
    Solve,
    Layer(Activation),
}

/// What is known from the files' headers alone.
pub struct Plan {
    operation: Operation,
    inputs: Vec<(PathBuf, Layout)>,
    pub shape: Shape,
    pub result: Layout,
    /// The type of the arithmetic or, if it is for the tensor cores, of the inputs to it.
    pub precision: Precision,
}

pub struct Outcome {
    pub data: Vec<u8>,
    pub condition: Option<f64>,
    pub warnings: Vec<String>,
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}

fn sizes_of(layout: &Layout) -> Vec<usize> {
    layout.shape.iter().map(|&size| size as usize).collect()
}

impl Plan {
    pub fn new(
        operation: Operation,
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
            Operation::Matmul => product_shape(a, b),
            Operation::Solve => check_system_shape(a, b),
            Operation::Layer(_) => layer_shape(a, b, &sizes[2]),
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
            return Err(usage(message).with_help(format!(
                "to add b[i] to row i, save it as {}, with b[:, None]",
                written(&[shape.m, 1])
            )));
        }
        if operation != Operation::Matmul
            && precision.is_some_and(|precision| precision != precision.accumulator())
        {
            let message = "only matmul takes f16, bf16, tf32 or 3xtf32";
            return Err(usage(message.to_owned()).with_help("choose f32 or f64"));
        }

        let elements = || inputs.iter().map(|(_, layout)| layout.element);
        // An integer needs a float of twice its size, except that NumPy's solve takes any to f64.
        let float_bytes = |element: npy::Element| match element.is_float() {
            true => element.bytes,
            false if operation == Operation::Solve || !elements().any(npy::Element::is_float) => 8,
            false => (2 * element.bytes).min(8),
        };
        let bytes = elements().map(float_bytes).max().unwrap_or(8);
        let result = Layout {
            element: npy::Element::float(bytes),
            shape: a[..a.len() - 1].iter().chain(&b[1..]).map(|&size| size as u64).collect(),
        };
        // NumPy solves in f64 whatever it returns.
        let usual = if bytes == 8 || operation == Operation::Solve {
            Precision::F64
        } else {
            Precision::F32
        };
        Ok(Self { operation, inputs, shape, result, precision: precision.unwrap_or(usual) })
    }

    /// An estimate of peak memory: each array as it is in its file, plus two copies.
    pub fn bytes_needed(&self) -> u64 {
        let layouts = self.inputs.iter().map(|(_, layout)| layout).chain([&self.result]);
        let bytes = |layout: &Layout| {
            let copies =
                1 + 2 * self.precision.accumulator().bytes().div_ceil(layout.element.bytes) as u64;
            layout.bytes().saturating_mul(copies)
        };
        layouts.map(bytes).fold(0, u64::saturating_add)
    }

    pub fn run(&self, engine: &Engine) -> Result<Outcome> {
        match self.precision {
            Precision::F64 => self.run_in::<f64>(engine),
            narrow => self.run_in::<f32>(&engine.with_inputs(narrow)),
        }
    }

    fn run_in<T: Element>(&self, engine: &Engine) -> Result<Outcome> {
        let (Shape { m, n, k }, mut warnings, mut condition) = (self.shape, Vec::new(), None);
        let mut read = |index: usize, rows: usize, cols: usize| {
            let (path, expected) = &self.inputs[index];
            let (layout, data) = npy::read(path, |_| Ok(()))?;
            if layout != *expected {
                return Err(usage(format!("{} changed while it was being read", path.display())));
            }
            let numbers =
                || data.chunks_exact(layout.element.bytes).map(|bytes| layout.element.value(bytes));
            if !layout.element.is_float()
                && numbers().any(|value| value.abs() > LARGEST_EXACT_INTEGER)
            {
                warnings.push(format!(
                    "{} has integers above 2^53, which were rounded",
                    path.display()
                ));
            }
            Ok(Array2::from_shape_vec((rows, cols), numbers().map(T::narrow).collect())
                .expect("the plan has this shape"))
        };
        let (a, b) = (read(0, m, k)?, read(1, k, n)?);
        let result = match self.operation {
            Operation::Matmul => engine.matmul(&a, &b)?,
            Operation::Layer(activation) => {
                let bias: Vec<_> = read(2, m, 1)?.into_iter().collect();
                engine.layer(&a, &b, &ArrayView1::from(&bias), activation)?
            }
            Operation::Solve => {
                let solution = engine.solve(&a, &b)?;
                condition = Some(solution.condition);
                warnings.extend(solution.warning());
                solution.x
            }
        };

        let element = self.result.element;
        let mut data = Vec::with_capacity(self.result.bytes() as usize);
        result.iter().for_each(|value| element.push_float(value.widen(), &mut data));
        if self.operation == Operation::Solve
            && data.chunks_exact(element.bytes).any(|bytes| !element.value(bytes).is_finite())
        {
            return Err(Error::new(
                ErrorKind::Singular,
                format!("the solution overflows {element}"),
            )
            .with_help("save A and b as f64"));
        }
        if self.precision == Precision::Tf32x3 && engine.is_cpu() {
            warnings
                .push("the CPU has no tensor cores, so f32 was used instead of 3xtf32".to_owned());
        }
        warnings.extend(engine.take_warnings());
        Ok(Outcome { data, condition, warnings })
    }
}

fn header_of(path: &Path) -> Result<Layout> {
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
    Err(usage(format!("{} {why}", path.display())))
}
