//! cuBLAS's GEMM, computed on the CPU. Its matrices are column-major.

use ndarray::Array2;
use xxhash_rust::xxh3::Xxh3;

use super::allocations::Kind;
use super::codes::{Served, refusal};
use super::cublas_checks::{check_operations, check_overlap, check_shapes, check_types};
use super::cublas_operand::{Operand, precision_of};
use super::durations;
use super::issuer::Role;
use super::library_calls::Computed;
use super::rows::Rows;
use super::session::Session;
use crate::cpu::Product;
use crate::sim::Footprint;
use crate::{CpuRung, Error, Precision};

/// A product cannot be interrupted, and this one takes under a minute on two cores.
const MAX_MULTIPLY_ADDS: f64 = 8192.0 * 8192.0 * 8192.0;

/// What `cublasLtEpilogue_t` does to each element, after the bias if there is one.
#[derive(Debug, Clone, Copy)]
enum Activation {
    None,
    Relu,
    Gelu,
}

impl Activation {
    fn of(self, x: f64) -> f64 {
        match self {
            Self::None => x,
            Self::Relu => x.max(0.0),
            // cuBLAS's documentation gives this approximation.
            Self::Gelu => {
                let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
                0.5 * x * (1.0 + inner.tanh())
            }
        }
    }
}

/// What is the same for each product of a batch.
#[derive(Debug)]
struct Arithmetic {
    alpha: f64,
    beta: f64,
    in_tf32: bool,
    /// One for each row of D, or none.
    bias: Vec<f64>,
    activation: Activation,
}

impl Session<'_, '_> {
    /// D = activation(alpha·A·B + beta·C + bias). Except in cuBLASLt, D is C.
    pub fn gemm(&mut self, arguments: [u64; 35]) -> Served {
        const HAS_BIAS: u64 = 4;
        let [stream, m, n, k, batch, has_pointer_arrays, in_tf32, in_16_bits, rest @ ..] =
            arguments;
        let [
            scalar_type,
            has_device_scalars,
            alpha,
            beta,
            epilogue,
            bias,
            bias_type,
            operands @ ..,
        ] = rest;
        let ([m, n, k, batch], operands) =
            ([m, n, k, batch].map(|size| size as i64), operands.as_chunks().0);
        check_operations(&mut self.caller, [operands[0][4], operands[1][4]])?;
        let operands = [
            Operand::new("A", operands[0], [m, k])?,
            Operand::new("B", operands[1], [k, n])?,
            Operand::new("C", operands[2], [m, n])?,
            Operand::new(if operands[3] == operands[2] { "C" } else { "D" }, operands[3], [m, n])?,
        ];
        let activation = match epilogue & !HAS_BIAS {
            0 | 1 => Activation::None,
            2 => Activation::Relu,
            32 => Activation::Gelu,
            _ => return Err(refusal(format!("cuBLASLt's epilogue {epilogue}"))),
        };
        let function = self.caller.function();
        let scalar_type = precision_of(scalar_type)?;
        check_shapes(&mut self.caller, &[m, n, k, batch], &operands)?;
        check_types(&mut self.caller, scalar_type, &operands)?;
        if [m, n, k, batch].map(|size| size as f64).iter().product::<f64>() > MAX_MULTIPLY_ADDS {
            let message = format!(
                "{function} at {m}x{n}x{k} is over the simulator's \
                 limit of 8192³ multiply-adds in a call"
            );
            let help = "use a smaller size, or run the program on a GPU";
            return Err(Error::unavailable(message).with_help(help).into());
        }
        if m == 0 || n == 0 || batch == 0 {
            return Ok(());
        }

        let started = std::time::Instant::now();
        let (mut others, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let scalars @ [alpha, beta] = self.scalars(
            [Some(alpha), Some(beta)],
            scalar_type,
            has_device_scalars != 0,
            &mut others,
        )?;
        if self.record_in_graph(stream, || vec![bytemuck::bytes_of(&scalars).to_vec()]) {
            return Ok(());
        }
        let mut job = self.issue_call(stream, Role::Launch)?;
        if self.skips_work() {
            return Ok(());
        }
        let mut arithmetic =
            Arithmetic { alpha, beta, in_tf32: in_tf32 != 0, bias: Vec::new(), activation };
        if epilogue & HAS_BIAS != 0 {
            let bias = Operand::new("the bias", [bias, bias_type, m as u64, 0, 0], [m, 1])?;
            arithmetic.bias = bias.precision.decode(&self.load(&bias, true)?);
            others.push(bias.columns().addresses());
        }
        let (mut reused, mut changes) = (true, false);
        for index in 0..batch {
            let mut members = operands;
            for Operand { name, address, stride, precision, .. } in &mut members {
                *address = match has_pointer_arrays {
                    0 => address
                        .wrapping_add_signed(stride.wrapping_mul(index * precision.bytes() as i64)),
                    _ => {
                        let entry = Rows::of_bytes(address.wrapping_add(8 * index as u64), 8);
                        let what = format!("the array of pointers to {name}");
                        self.require_device_pointer(entry, &what)?;
                        others.push(entry.addresses());
                        let pointer = self.buffers.gather(entry, Some(Kind::Device))?;
                        bytemuck::pod_read_unaligned(&pointer)
                    }
                };
            }
            let [was_reused, changed] = self.multiply(members, &arithmetic)?;
            (reused, changes) = (reused && was_reused, changes || changed);
            let [a, b, c, d] = members.map(|member| member.columns());
            inputs
                .extend([a, b].into_iter().filter(|_| k > 0 && alpha != 0.0).flat_map(Rows::runs));
            others.extend(c.runs().filter(|_| beta != 0.0));
            outputs.extend(d.runs());
        }
        let [read, written] =
            [&inputs, &outputs].map(|runs| runs.iter().cloned().collect::<Footprint>());
        let output_bytes = outputs.iter().map(|run| run.end - run.start).sum();
        check_overlap(&mut self.caller, &read, &written, output_bytes);
        let read: Footprint = inputs.into_iter().chain(others).collect();
        let input = match operands[0].precision {
            Precision::F32 if in_tf32 != 0 => Precision::Tf32,
            Precision::F32 if in_16_bits != 0 => Precision::F16,
            own => own,
        };
        let sizes = [m, n, k, batch].map(|size| size as f64);
        let is_aligned =
            operands.iter().all(|own| (own.address | own.columns().pitch).is_multiple_of(16));
        let predicted = durations::of_product(
            &self.card,
            sizes,
            input,
            is_aligned,
            read.bytes() + written.bytes(),
        );
        let copies = if batch > 1 { format!(", batch of {batch}") } else { String::new() };
        let size = format!("{m}x{n}x{k} {input}{copies}");
        let computed =
            Computed { started, size, predicted, read, written, changes, is_reused: reused };
        self.finish_library_call(&mut job, computed);
        Ok(())
    }

    /// Returns whether an earlier result was reused, and whether C changes.
    fn multiply(&mut self, operands: [Operand; 4], arithmetic: &Arithmetic) -> Served<[bool; 2]> {
        let ([a, b, c, d], &Arithmetic { alpha, beta, in_tf32, ref bias, activation }) =
            (&operands, arithmetic);
        let has_terms = a.rows * a.cols > 0 && alpha != 0.0;
        let mut load =
            |operand, is_read| if is_read { self.load(operand, true) } else { Ok(Vec::new()) };
        let inputs = [load(a, has_terms)?, load(b, has_terms)?, load(c, beta != 0.0)?];
        self.load(d, false)?;

        let mut hash = Xxh3::new();
        let layouts = operands
            .map(|operand| (operand.precision, operand.rows, operand.cols, operand.is_transposed));
        hash.update(format!("{layouts:?} {arithmetic:?}").as_bytes());
        inputs.iter().for_each(|input| hash.update(input));
        let (result, is_reused) = self.reuse.product(hash.digest128(), || {
            let mut values: [Vec<f64>; 3] =
                std::array::from_fn(|at| operands[at].precision.decode(&inputs[at]));
            if in_tf32 && a.precision == Precision::F32 {
                for value in values[..2].iter_mut().flatten() {
                    *value = Precision::Tf32.round_as_input(*value);
                }
            }
            let [a_values, b_values, mut c_values] = values;
            c_values.resize((c.rows * c.cols) as usize, 0.0);
            // Column-major C = A·B is row-major Cᵀ = Bᵀ·Aᵀ.
            let mut sums = Array2::from_shape_vec((c.cols as usize, c.rows as usize), c_values)
                .expect("the columns are whole");
            if has_terms {
                let (a, b) = (a.transpose_of(&a_values), b.transpose_of(&b_values));
                CpuRung::Threads.run(Product::new(alpha, b, a, beta, sums.view_mut()));
            } else {
                sums *= beta;
            }
            if !bias.is_empty() {
                sums += &ndarray::aview1(bias);
            }
            sums.mapv_inplace(|sum| activation.of(sum));
            d.precision.encode(sums.as_slice().expect("it is dense")).into()
        });
        Ok([is_reused, self.buffers.scatter(d.columns(), Some(Kind::Device), &result)?])
    }
}
