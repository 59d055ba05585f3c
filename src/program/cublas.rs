//! cuBLAS's GEMM, computed on the CPU. Its matrices are column-major.

use std::rc::Rc;

use ndarray::{Array2, ArrayView2};
use xxhash_rust::xxh3::Xxh3;

use super::Sabotage;
use super::codes::Code;
use super::copies::Rows;
use super::log::LaunchSite;
use super::session::{Served, Session};
use super::streams::Work;
use crate::cpu::Product;
use crate::sim::FindingKind;
use crate::{CpuRung, Error, ErrorKind, Precision};

/// A product cannot be interrupted, and this one takes under a minute on two cores.
const MAX_MULTIPLY_ADDS: f64 = 8192.0 * 8192.0 * 8192.0;
const MAX_REMEMBERED_BYTES: usize = 256 << 20;
const MAX_REMEMBERED_PRODUCTS: usize = 256;

#[derive(Clone, Copy)]
struct Operand {
    name: &'static str,
    address: u64,
    precision: Precision,
    ld: i64,
    stride: i64,
    is_transposed: bool,
    /// As it is stored.
    rows: i64,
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
    pub fn gemm(&mut self, arguments: [u64; 25]) -> Served {
        let [
            m,
            n,
            k,
            batch,
            has_pointer_arrays,
            in_tf32,
            stream,
            scalar_type,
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
        if m.min(n).min(k).min(batch) < 0 {
            return Err(self.reject(
                Code::InvalidValue,
                FindingKind::InvalidCall,
                format!("{function} is given a negative size"),
                "check m, n and k",
            ));
        }
        if let Some(Operand { name, ld, rows, .. }) =
            operands.iter().find(|operand| operand.ld < operand.rows.max(1))
        {
            let message = format!(
                "{function} is given a leading dimension of {ld} \
                 for {name}, whose columns have {rows} elements"
            );
            let help = "cuBLAS is column-major. For row-major C = A·B, pass n, m, \
                k, then B with ldb = n, A with lda = k, and C with ldc = n";
            return Err(self.reject(Code::InvalidValue, FindingKind::InvalidCall, message, help));
        }
        if [m, n, k, batch].map(|size| size as f64).iter().product::<f64>() > MAX_MULTIPLY_ADDS {
            let message = format!(
                "{function} at {m}x{n}x{k} is over the simulator's \
                 limit of 8192³ multiply-adds in a call"
            );
            let help = "use a smaller size, or run the program on a GPU";
            return Err(Error::new(ErrorKind::Unavailable, message).with_help(help).into());
        }
        let work = self.enqueue(stream)?;
        if m == 0
            || n == 0
            || self.sticky_error.is_some()
            || self.sabotage == Some(Sabotage::IdleKernels)
        {
            return Ok(());
        }

        let started = std::time::Instant::now();
        let scalar_type = precision_of(scalar_type)?;
        let mut scalar = |address| {
            Ok::<_, super::session::Failure>(
                scalar_type.decode(&self.read_anywhere(address, scalar_type.bytes() as u64)?)[0],
            )
        };
        let scalars = [scalar(alpha)?, scalar(beta)?];
        let mut reused = true;
        for index in 0..batch {
            let mut members = operands;
            for Operand { address, stride, precision, .. } in &mut members {
                *address = match has_pointer_arrays {
                    0 => address
                        .wrapping_add_signed(stride.wrapping_mul(index * precision.bytes() as i64)),
                    _ => bytemuck::pod_read_unaligned(
                        &self.read_anywhere(address.wrapping_add(8 * index as u64), 8)?,
                    ),
                };
            }
            reused &= self.multiply(members, scalars, in_tf32 != 0, work)?;
        }
        self.launches += 1;
        self.time_simulating += started.elapsed();
        self.timing.record_launch(work, self.line.clone());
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

    fn read_anywhere(&mut self, address: u64, bytes: u64) -> Served<Vec<u8>> {
        let rows = Rows { address, pitch: bytes, width: bytes, height: 1 };
        let kind = self.check_access(rows, 0, "reads")?;
        self.gather(rows, kind == Some(super::allocations::Kind::Device))
    }

    /// Checks a matrix, and returns its columns one after another if they are `needed`.
    fn load(&mut self, operand: &Operand, needed: bool) -> Served<Vec<u8>> {
        let (columns, name, function) =
            (operand.columns(), operand.name, self.call.function.clone());
        let verb = format!("is given sizes with which {name} takes");
        if self.check_access(columns, 0, &verb)?.is_none() {
            let message = format!("{function} is given a host pointer for {name}");
            return Err(self.reject(
                Code::IllegalAddress,
                FindingKind::InvalidPointer,
                message,
                "copy the matrix to a buffer from cudaMalloc, and pass that",
            ));
        }
        self.give_to_device(operand.address)?;
        if !needed {
            return Ok(Vec::new());
        }
        if columns
            .starts()
            .any(|start| self.memory.unwritten_in(start, columns.width as usize) != Ok(0))
        {
            let message = format!(
                "{function} reads {name} from {}, not all of which was filled",
                self.allocations[operand.address].name
            );
            let help =
                "copy the whole matrix to the device first. cuBLAS reads C too, unless beta is 0";
            self.reject_use_of(operand.address, FindingKind::Uninitialized, message, help);
        }
        self.gather(columns, true)
    }

    /// Returns whether an earlier result was reused.
    fn multiply(
        &mut self,
        operands: [Operand; 3],
        [alpha, beta]: [f64; 2],
        in_tf32: bool,
        work: Work,
    ) -> Served<bool> {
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
        let kind = self.allocations[c.address].kind;
        self.scatter(c.columns(), Some(kind), &result, work, false)?;
        Ok(earlier.is_some())
    }
}
