//! cuBLAS's GEMM, computed on the CPU. Its matrices are column-major.

use ndarray::Array2;
use xxhash_rust::xxh3::Xxh3;

use super::allocations::Kind;
use super::causes::{examine_pitch, wrong_pitch};
use super::codes::{Code, Served};
use super::cublas_checks::{check_operations, check_overlap, check_shapes, check_types};
use super::cublas_operand::{Operand, precision_of};
use super::issuer::Role;
use super::log::LaunchSite;
use super::rows::Rows;
use super::session::Session;
use crate::Precision::{self, Bf16, F16, F32, F64};
use crate::cpu::Product;
use crate::sim::{FindingKind, Footprint};
use crate::{CpuRung, Error};

/// A product cannot be interrupted, and this one takes under a minute on two cores.
const MAX_MULTIPLY_ADDS: f64 = 8192.0 * 8192.0 * 8192.0;
/// How C++ and the debug information name each type that a scalar might be given in.
const SCALAR_TYPES: [(&str, Option<Precision>); 5] = [
    ("__half", Some(F16)),
    ("__nv_bfloat16", Some(Bf16)),
    ("float", Some(F32)),
    ("double", Some(F64)),
    ("int", None),
];
const SCALAR_HELP: &str = "alpha and beta have the compute type, and not the matrices' type: half for \
    CUBLAS_COMPUTE_16F, float for CUBLAS_COMPUTE_32F, and double for CUBLAS_COMPUTE_64F";

impl Session<'_, '_> {
    pub fn gemm(&mut self, arguments: [u64; 26]) -> Served {
        let [m, n, k, batch, has_pointer_arrays, in_tf32, stream, rest @ ..] = arguments;
        let [scalar_type, has_device_scalars, alpha, beta, operands @ ..] = rest;
        let ([m, n, k, batch], operands) =
            ([m, n, k, batch].map(|size| size as i64), operands.as_chunks().0);
        check_operations(&mut self.caller, operands)?;
        let operands = [
            Operand::new("A", operands[0], [m, k])?,
            Operand::new("B", operands[1], [k, n])?,
            Operand::new("C", operands[2], [m, n])?,
        ];
        let function = self.caller.function();
        let scalar_type = precision_of(scalar_type)?;
        check_shapes(&mut self.caller, [m, n, k, batch], &operands)?;
        check_types(&mut self.caller, scalar_type, &operands)?;
        if [m, n, k, batch].map(|size| size as f64).iter().product::<f64>() > MAX_MULTIPLY_ADDS {
            let message = format!(
                "{function} at {m}x{n}x{k} is over the simulator's \
                 limit of 8192³ multiply-adds in a call"
            );
            let help = "use a smaller size, or run the program on a GPU";
            return Err(Error::unavailable(message).with_help(help).into());
        }
        let job = self.issue_call(stream, Role::Launch)?;
        if m == 0 || n == 0 || self.skips_work() {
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
                        let what = format!("the array of pointers to {name}");
                        self.require_device_pointer(entry, &what)?;
                        others.push(entry.addresses());
                        let pointer = self.buffers.gather(entry, Some(Kind::Device))?;
                        bytemuck::pod_read_unaligned(&pointer)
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
        let output_bytes = outputs.iter().map(|run| run.end - run.start).sum();
        check_overlap(&mut self.caller, &read, &written, output_bytes);
        let read =
            inputs.into_iter().chain(others).chain(outputs.into_iter().filter(|_| beta != 0.0));
        self.track_all(&job, &read.collect(), &written, changes);
        self.launches.count_one();
        self.launches.add_time(started.elapsed());
        self.caller.log.launch(LaunchSite {
            kernel: function,
            line: self.caller.line(),
            launch: None,
            has_loop: true,
            count: 1,
            reused: reused.into(),
            counters: None,
            predicted: None,
        });
        Ok(())
    }

    /// Reads alpha or beta. One that the device reads is added to `read`.
    fn scalar(
        &mut self,
        name: &str,
        address: u64,
        ty: Precision,
        on_device: bool,
        read: &mut Vec<std::ops::Range<u64>>,
    ) -> Served<f64> {
        let (function, bytes) = (self.caller.function(), ty.bytes() as u64);
        let variable = self.caller.variable_holding(address);
        let variable = variable.map(|(own, _)| (own.name.clone(), own.element.clone()));
        let declared = variable
            .as_ref()
            .and_then(|(_, element)| SCALAR_TYPES.iter().find(|(known, _)| known == element));
        if let (Some((variable, _)), Some(&(declared, precision))) = (&variable, declared)
            && precision != Some(ty)
            // A zero is read as zero, if it is long enough.
            && (precision.map_or(4, Precision::bytes) < ty.bytes() || self.buffers.host.read(address, precision.map_or(4, Precision::bytes) as u64)?.iter().any(|&byte| byte != 0))
        {
            let value = ty.decode(&self.buffers.host.read(address, bytes)?)[0];
            let message = format!(
                "{function} reads {name} as {ty}, but `{variable}` is of type {declared}, so it is taken for {value:?}"
            );
            let finding = self.caller.finding(FindingKind::InvalidCall, message, SCALAR_HELP);
            self.caller.log.finding(finding);
            return Ok(value);
        }
        let rows = Rows::of_bytes(address, bytes);
        let kind = self.check_access(rows, 0, &format!("reads {name} from"))?;
        let in_buffer = self.buffers.allocations.bytes_in_buffer(rows);
        let problem = match on_device {
            false if kind == Some(Kind::Device) => {
                "is in device memory, but the handle is in host pointer mode"
            }
            true if in_buffer.is_empty() => {
                "is in host memory, but the handle is in device pointer mode"
            }
            _ => {
                match on_device {
                    true => read.extend(in_buffer.runs().iter().cloned()),
                    false => self.host_accesses(address, bytes, false, 0)?,
                }
                let value = ty.decode(&self.buffers.gather(rows, kind)?)[0];
                if name == "alpha" && function.ends_with("Ex") && !(value as f32).is_normal() {
                    self.caller.hint(format!("{function} reads alpha as {ty}, and finds {value:?}. Note that {SCALAR_HELP}"));
                }
                return Ok(value);
            }
        };
        let help = "alpha and beta are host pointers, unless cublasSetPointerMode has set CUBLAS_POINTER_MODE_DEVICE";
        let message = format!("the {name} of {function} {problem}");
        Err(self.caller.reject_pointer(Code::IllegalAddress, message, help))
    }

    fn require_device_pointer(&mut self, rows: Rows, name: &str) -> Served {
        if self.check_access(rows, 0, &format!("is given sizes with which {name} takes"))?.is_some()
        {
            return Ok(());
        }
        let message = format!("{} is given a host pointer for {name}", self.caller.function());
        let help = "copy it to a buffer from cudaMalloc, and pass that";
        Err(self.caller.reject_pointer(Code::IllegalAddress, message, help))
    }

    /// Checks a matrix, and returns its columns one after another if they are `needed`.
    fn load(&mut self, operand: &Operand, needed: bool) -> Served<Vec<u8>> {
        let (columns, name, function) = (operand.columns(), operand.name, self.caller.function());
        self.require_device_pointer(columns, name)?;
        self.buffers.give_to_device(columns.addresses())?;
        examine_pitch(&self.buffers.allocations, &mut self.caller, columns);
        if !needed {
            return Ok(Vec::new());
        }
        let memory = self.buffers.memory();
        if columns.starts().any(|start| memory.unwritten_in(start, columns.width as usize) != Ok(0))
        {
            let (allocations, caller) = (&mut self.buffers.allocations, &mut self.caller);
            let buffer = &allocations[operand.address].name;
            let (message, help) = match wrong_pitch(allocations, caller, columns) {
                Some(message) => (
                    message,
                    "pass the pitch, divided by the size of an element, as the leading dimension",
                ),
                None => (
                    format!("{function} reads {name} from {buffer}, not all of which was filled"),
                    "copy the whole matrix to the device first. cuBLAS reads C too, unless beta is 0",
                ),
            };
            let kind = FindingKind::Uninitialized;
            allocations.reject_use_of(caller, operand.address, kind, message, help);
        }
        self.buffers.gather(columns, Some(Kind::Device))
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
            c.precision.encode(sums.as_slice().expect("it is dense")).into()
        });
        Ok([is_reused, self.buffers.scatter(c.columns(), Some(Kind::Device), &result)?])
    }
}
