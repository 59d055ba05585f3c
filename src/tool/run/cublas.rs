//! cuBLAS's GEMM, computed on the CPU. Its matrices are column-major.

use std::rc::Rc;

use ndarray::{Array2, ArrayView2};
use xxhash_rust::xxh3::Xxh3;

use super::Sabotage;
use super::allocations::Kind;
use super::codes::Code;
use super::copies::Rows;
use super::log::LaunchSite;
use super::races::Role;
use super::session::{Served, Session};
use crate::cpu::Product;
use crate::sim::{FindingKind, Footprint};
use crate::{CpuRung, Error, ErrorKind, Precision};

/// A product cannot be interrupted, and this one takes under a minute on two cores.
const MAX_MULTIPLY_ADDS: f64 = 8192.0 * 8192.0 * 8192.0;
const MAX_REMEMBERED_BYTES: usize = 256 << 20;
const MAX_REMEMBERED_PRODUCTS: usize = 256;

#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    address: u64,
    pub precision: Precision,
    pub ld: i64,
    stride: i64,
    is_transposed: bool,
    /// As it is stored.
    pub rows: i64,
    cols: i64,
}

impl Operand {
    /// `[rows, cols]` is its shape in the product.
    fn new(
        name: &'static str,
        [address, ty, ld, stride, is_transposed]: [u64; 5],
        [rows, cols]: [i64; 2],
    ) -> Served<Self> {
        let is_transposed = is_transposed != 0;
        let (rows, cols) = if is_transposed { (cols, rows) } else { (rows, cols) };
        Ok(Self {
            name,
            address,
            precision: precision_of(ty)?,
            ld: ld as i64,
            stride: stride as i64,
            is_transposed,
            rows,
            cols,
        })
    }

    fn columns(&self) -> Rows {
        let bytes = self.precision.bytes() as u64;
        Rows {
            address: self.address,
            pitch: self.ld as u64 * bytes,
            width: self.rows as u64 * bytes,
            height: self.cols as u64,
        }
    }

    /// The transpose of the matrix in the product, given its columns one after another.
    fn transpose_of<'a>(&self, values: &'a [f64]) -> ArrayView2<'a, f64> {
        let view = ArrayView2::from_shape((self.cols as usize, self.rows as usize), values)
            .expect("the columns are whole");
        if self.is_transposed { view.reversed_axes() } else { view }
    }
}

/// From `cudaDataType`, in `library_types.h`.
fn precision_of(ty: u64) -> Served<Precision> {
    match ty {
        0 => Ok(Precision::F32),
        1 => Ok(Precision::F64),
        2 => Ok(Precision::F16),
        14 => Ok(Precision::Bf16),
        _ => Err(Error::new(
            ErrorKind::Unavailable,
            "the simulator serves cuBLAS only in f16, bf16, f32 and f64",
        )
        .into()),
    }
}

impl Session<'_, '_> {
    pub fn gemm(&mut self, arguments: [u64; 26]) -> Served {
        let [
            m,
            n,
            k,
            batch,
            has_pointer_arrays,
            in_tf32,
            stream,
            scalar_type,
            has_device_scalars,
            alpha,
            beta,
            operands @ ..,
        ] = arguments;
        let ([m, n, k, batch], operands) =
            ([m, n, k, batch].map(|size| size as i64), operands.as_chunks().0);
        let operands = [
            Operand::new("A", operands[0], [m, k])?,
            Operand::new("B", operands[1], [k, n])?,
            Operand::new("C", operands[2], [m, n])?,
        ];
        let function = self.call.function.clone();
        let scalar_type = precision_of(scalar_type)?;
        self.check_shapes([m, n, k, batch], &operands)?;
        self.check_types(scalar_type, &operands)?;
        if [m, n, k, batch].map(|size| size as f64).iter().product::<f64>() > MAX_MULTIPLY_ADDS {
            let message = format!(
                "{function} at {m}x{n}x{k} is over the simulator's \
                 limit of 8192³ multiply-adds in a call"
            );
            let help = "use a smaller size, or run the program on a GPU";
            return Err(Error::new(ErrorKind::Unavailable, message).with_help(help).into());
        }
        let job = self.issue_call(stream, Role::Launch)?;
        if m == 0
            || n == 0
            || self.sticky_error.is_some()
            || self.sabotage == Some(Sabotage::IdleKernels)
        {
            return Ok(());
        }

        let started = std::time::Instant::now();
        let (mut others, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let mut scalar = |name, address| {
            self.scalar(name, address, scalar_type, has_device_scalars != 0, &mut others)
        };
        let scalars @ [alpha, beta] = [scalar("alpha", alpha)?, scalar("beta", beta)?];
        let (mut reused, mut changes) = (true, false);
        for index in 0..batch {
            let mut members = operands;
            for Operand { name, address, stride, precision, .. } in &mut members {
                *address = match has_pointer_arrays {
                    0 => address
                        .wrapping_add_signed(stride.wrapping_mul(index * precision.bytes() as i64)),
                    _ => {
                        let entry = Rows::of_bytes(address.wrapping_add(8 * index as u64), 8);
                        self.require_device_pointer(
                            entry,
                            &format!("the array of pointers to {name}"),
                        )?;
                        others.push(entry.addresses());
                        bytemuck::pod_read_unaligned(&self.gather(entry, Some(Kind::Device))?)
                    }
                };
            }
            let [was_reused, changed] = self.multiply(members, scalars, in_tf32 != 0)?;
            (reused, changes) = (reused && was_reused, changes || changed);
            let [a, b, c] = members.map(|member| member.columns());
            inputs
                .extend([a, b].into_iter().filter(|_| k > 0 && alpha != 0.0).flat_map(Rows::runs));
            outputs.extend(c.runs());
        }
        let [read, written] =
            [&inputs, &outputs].map(|runs| runs.iter().cloned().collect::<Footprint>());
        self.check_overlap(&read, &written, outputs.iter().map(|run| run.end - run.start).sum());
        let read =
            inputs.into_iter().chain(others).chain(outputs.into_iter().filter(|_| beta != 0.0));
        self.track_all(&job, &read.collect(), &written, changes);
        self.launches += 1;
        self.time_simulating += started.elapsed();
        self.log.launch(LaunchSite {
            kernel: function,
            line: self.line.clone(),
            launch: None,
            has_loop: true,
            count: 1,
            reused: reused.into(),
            counters: None,
            predicted: None,
        });
        Ok(())
    }

    fn require_device_pointer(&mut self, rows: Rows, name: &str) -> Served {
        if self.check_access(rows, 0, &format!("is given sizes with which {name} takes"))?.is_some()
        {
            return Ok(());
        }
        let message = format!("{} is given a host pointer for {name}", self.call.function);
        let help = "copy it to a buffer from cudaMalloc, and pass that";
        Err(self.reject(Code::IllegalAddress, FindingKind::InvalidPointer, message, help))
    }

    /// Checks a matrix, and returns its columns one after another if they are `needed`.
    fn load(&mut self, operand: &Operand, needed: bool) -> Served<Vec<u8>> {
        let (columns, name, function) =
            (operand.columns(), operand.name, self.call.function.clone());
        self.require_device_pointer(columns, name)?;
        self.give_to_device(columns.addresses())?;
        self.examine_pitch(columns);
        if !needed {
            return Ok(Vec::new());
        }
        if columns
            .starts()
            .any(|start| self.memory.unwritten_in(start, columns.width as usize) != Ok(0))
        {
            let buffer = &self.allocations[operand.address].name;
            let (message, help) = match self.wrong_pitch(columns) {
                Some(message) => (
                    message,
                    "pass the pitch, divided by the size of an element, as the leading dimension",
                ),
                None => (
                    format!("{function} reads {name} from {buffer}, not all of which was filled"),
                    "copy the whole matrix to the device first. cuBLAS reads C too, unless beta is 0",
                ),
            };
            self.reject_use_of(operand.address, FindingKind::Uninitialized, message, help);
        }
        self.gather(columns, Some(Kind::Device))
    }

    /// Returns whether an earlier result was reused, and whether C changes.
    fn multiply(
        &mut self,
        operands: [Operand; 3],
        [alpha, beta]: [f64; 2],
        in_tf32: bool,
    ) -> Served<[bool; 2]> {
        let [a, b, c] = &operands;
        let has_terms = a.rows * a.cols > 0 && alpha != 0.0;
        let mut load = |operand| if has_terms { self.load(operand, true) } else { Ok(Vec::new()) };
        let inputs = [load(a)?, load(b)?, self.load(c, beta != 0.0)?];

        let mut hash = Xxh3::new();
        let layouts = operands
            .map(|operand| (operand.precision, operand.rows, operand.cols, operand.is_transposed));
        hash.update(format!("{layouts:?} {alpha} {beta} {in_tf32}").as_bytes());
        inputs.iter().for_each(|input| hash.update(input));
        let (hash, products) = (hash.digest128(), &mut self.reuse.products);
        let earlier =
            products.iter().find(|(known, _)| *known == hash).map(|(_, result)| result.clone());
        let result = earlier.clone().unwrap_or_else(|| {
            let mut values: [Vec<f64>; 3] =
                std::array::from_fn(|at| operands[at].precision.decode(&inputs[at]));
            if in_tf32 && a.precision == Precision::F32 {
                values[..2]
                    .iter_mut()
                    .flatten()
                    .for_each(|value| *value = Precision::Tf32.round_as_input(*value));
            }
            let [a_values, b_values, mut c_values] = values;
            c_values.resize((c.rows * c.cols) as usize, 0.0);
            // Column-major C = A·B is row-major Cᵀ = Bᵀ·Aᵀ.
            let mut sums = Array2::from_shape_vec((c.cols as usize, c.rows as usize), c_values)
                .expect("the columns are whole");
            match has_terms {
                true => CpuRung::Threads.run(Product::new(
                    alpha,
                    b.transpose_of(&b_values),
                    a.transpose_of(&a_values),
                    beta,
                    sums.view_mut(),
                )),
                false => sums *= beta,
            }
            let result: Rc<[u8]> = c.precision.encode(sums.as_slice().expect("it is dense")).into();
            products.push_front((hash, result.clone()));
            products
                .truncate((MAX_REMEMBERED_BYTES / result.len()).clamp(1, MAX_REMEMBERED_PRODUCTS));
            result
        });
        Ok([earlier.is_some(), self.scatter(c.columns(), Some(Kind::Device), &result)?])
    }
}
