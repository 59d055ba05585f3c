//! One product on a device, and the parameters that tell a kernel of it.

use super::Device;
use crate::kernel::Tiling;
use crate::types::{Extras, Form, Operand};
use crate::{Activation, Precision, Result, Shape};

/// C = activation(alpha·A·B + beta·C + bias), for each product of a batch.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub shape: Shape,
    pub batch: usize,
    pub precision: Precision,
    /// The type of C.
    pub output: Precision,
    pub alpha: f64,
    pub beta: f64,
    pub a: Operand,
    pub b: Operand,
    /// It is never transposed.
    pub c: Operand,
    pub bias: Option<Bias>,
    pub activation: Option<Activation>,
    /// The address of an `int`, and the value that it must have for C to be written.
    pub condition: Option<(u64, u32)>,
}

/// In the type of the accumulators. The whole batch shares it.
#[derive(Debug, Clone, Copy)]
pub struct Bias {
    pub address: u64,
    /// In elements, from row to row and from column to column. One of them is zero.
    pub strides: [usize; 2],
}

pub(super) fn int(value: usize) -> Vec<u8> {
    (value as i32).to_le_bytes().to_vec()
}

pub(super) fn long(value: u64) -> Vec<u8> {
    value.to_le_bytes().to_vec()
}

impl Call {
    /// C = A·B, once.
    pub fn new(shape: Shape, precision: Precision, [a, b, c]: [Operand; 3]) -> Self {
        Self {
            shape,
            batch: 1,
            precision,
            output: precision.accumulator(),
            alpha: 1.0,
            beta: 0.0,
            a,
            b,
            c,
            bias: None,
            activation: None,
            condition: None,
        }
    }

    /// C = A·B as `bench` lays it out, but with every address zero.
    pub fn in_form(shape: Shape, precision: Precision, form: Form) -> Self {
        let ([a_transposed, b_transposed], output) =
            (form.layout.of_each(), form.output(precision));
        let operand = |sizes, transposed, precision| {
            let operand = Operand { transposed, ..Operand::default() };
            let [rows, cols] = operand.stored(sizes);
            let ld = form.ld(precision, cols, 0);
            Operand { ld, stride: if form.batch > 1 { rows * ld } else { 0 }, ..operand }
        };
        let Shape { m, n, k } = shape;
        let operands = [
            operand([m, k], a_transposed, precision),
            operand([k, n], b_transposed, precision),
            operand([m, n], false, output),
        ];
        Self { batch: form.batch, output, ..Self::new(shape, precision, operands) }
    }

    pub fn flops(self) -> u64 {
        self.shape.flops().saturating_mul(self.batch as u64)
    }

    /// A and B, each with its rows and columns in the product.
    pub fn factors(self) -> [(Operand, [usize; 2]); 2] {
        let Shape { m, n, k } = self.shape;
        [(self.a, [m, k]), (self.b, [k, n])]
    }

    /// Of A, B and C, with their padding, where the matrices of a batch follow one another.
    pub fn stored_bytes(self) -> [usize; 3] {
        let bytes = |(operand, sizes): (Operand, _), precision: Precision| {
            operand.count(self.batch) * operand.stored(sizes)[0] * operand.ld * precision.bytes()
        };
        let ([a, b], c) = (self.factors(), (self.c, [self.shape.m, self.shape.n]));
        [bytes(a, self.precision), bytes(b, self.precision), bytes(c, self.output)]
    }

    /// Whether the epilogue of a rung can finish it.
    pub fn has_plain_epilogue(self) -> bool {
        self.output == self.precision.accumulator()
            && self.c.is_aligned(self.output)
            && self.bias.is_none()
            && self.activation.is_none()
            && self.condition.is_none()
    }

    /// The same, as this kernel computes it best. A matrix-vector kernel takes a vector times a
    /// matrix as its transpose, Cᵀ = Bᵀ·Aᵀ.
    pub fn oriented_for(self, tiling: Tiling) -> Self {
        let Shape { m, n, k } = self.shape;
        if !tiling.is_matrix_vector() || m != 1 {
            return self;
        }
        let flipped = |own: Operand| Operand { transposed: !own.transposed, ..own };
        let flipped_bias = |bias: Bias| Bias { strides: [bias.strides[1], 0], ..bias };
        Self {
            shape: Shape { m: n, n: 1, k },
            a: flipped(self.b),
            b: flipped(self.a),
            c: Operand { ld: 1, ..self.c },
            bias: self.bias.map(flipped_bias),
            ..self
        }
    }

    /// For A and for B: `None` if the kernel reads it where it lies, or else whether its copy must
    /// be stored transposed. Of the kernel's layouts, it takes the one that copies least.
    pub fn repacking_for(self, tiling: Tiling) -> [Option<bool>; 2] {
        let plan = |wanted: [bool; 2]| {
            [0, 1].map(|index| {
                let (operand, sizes) = self.factors()[index];
                let row_bytes = operand.stored(sizes)[1] * self.precision.bytes();
                // A thread loads the whole of a row's last vector, which TMA does not.
                let overruns = operand.lacks_padding
                    && tiling.box_rows.is_none()
                    && !row_bytes.is_multiple_of(16);
                let is_readable = tiling.takes_unaligned(index)
                    || operand.is_aligned(self.precision) && !overruns;
                (operand.transposed != wanted[index] || !is_readable).then_some(wanted[index])
            })
        };
        let plans = tiling.layouts().map(|layout| plan(layout.of_each()));
        // Of two copies of the same matrices, the one that keeps their layout.
        let transposes = |plan: &[Option<bool>; 2]| {
            plan.iter()
                .zip([self.a, self.b])
                .filter(|(to, own)| **to == Some(!own.transposed))
                .count()
        };
        let least =
            plans.min_by_key(|plan| (self.bytes_of(plan.map(|to| to.is_some())), transposes(plan)));
        least.expect("every kernel takes some layout")
    }

    /// The size of A, of B or of both, over the whole batch.
    pub fn bytes_of(self, chosen: [bool; 2]) -> u64 {
        let each = self.factors().map(|(operand, [rows, cols])| {
            (operand.count(self.batch) * rows * cols * self.precision.bytes()) as u64
        });
        each.into_iter().zip(chosen).filter_map(|(bytes, wanted)| wanted.then_some(bytes)).sum()
    }

    pub(super) fn extras(self) -> Extras {
        let (condition, runs_if) = self.condition.unwrap_or_default();
        Extras {
            strides: [self.a, self.b, self.c].map(|operand| operand.stride as u64),
            bias: self.bias.map_or(0, |bias| bias.address),
            bias_strides: self.bias.map_or([0; 2], |bias| bias.strides.map(|own| own as u32)),
            more_products: self.batch as u32 - 1,
            transposed: [self.a, self.b].map(|operand| operand.transposed.into()),
            c_type: match self.output {
                Precision::F16 => 1,
                Precision::Bf16 => 2,
                _ => 0,
            },
            activation: self.activation.map_or(0, |activation| activation as u32),
            condition,
            runs_if,
            ..Extras::default()
        }
    }

    pub(super) fn scalar(self, value: f64) -> Vec<u8> {
        self.precision.accumulator().encode(&[value])
    }

    /// The bytes of each parameter of the rungs' contract, with `factors` for A and B.
    pub(super) fn contract(self, [left, right]: [Vec<u8>; 2]) -> Vec<Vec<u8>> {
        let Self { shape: Shape { m, n, k }, alpha, beta, a, b, c, .. } = self;
        vec![
            int(m),
            int(n),
            int(k),
            self.scalar(alpha),
            left,
            int(a.ld),
            right,
            int(b.ld),
            self.scalar(beta),
            long(c.address),
            int(c.ld),
        ]
    }

    /// The bytes of each of a product's parameters. `extras` goes only to a kernel that takes it.
    pub fn arguments(
        self,
        device: &impl Device,
        tiling: Tiling,
        splits: u32,
        extras: Extras,
    ) -> Result<Vec<Vec<u8>>> {
        let Self { shape, batch, precision, output, a, b, c, .. } = self;
        let mut arguments =
            self.contract(match tiling.tensor_maps(shape, batch, precision, [a, b]) {
                Some([a, b]) => [device.encode(&a)?.to_vec(), device.encode(&b)?.to_vec()],
                None => [long(a.address), long(b.address)],
            });
        if let Some(map) = tiling.c_map(shape, splits as usize * batch, output, c) {
            // The kernel does not use the map of a C whose rows TMA cannot store.
            let encoded = if c.is_aligned(output) { device.encode(&map)? } else { [0; _] };
            arguments.push(encoded.to_vec());
        }
        arguments.extend(tiling.abilities.map(|_| bytemuck::bytes_of(&extras).to_vec()));
        Ok(arguments)
    }
}
