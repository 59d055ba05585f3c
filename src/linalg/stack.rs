//! Stacks of matrices in device memory, with any strides and type, as NumPy's arrays have.

use super::accelerator::Block;
use crate::Precision;
use crate::types::Operand;

/// As in kernels/include/stack.cuh. More, each of two matrices, would exceed the count that a kernel takes.
const MAX_AXES: usize = 30;

/// Its size, and its stride in bytes.
type Axis = (usize, isize);

/// Where the elements of a stack are. Its last two axes are those of each matrix.
#[derive(Debug, Clone)]
pub struct Stack {
    /// Of the first element.
    pub address: u64,
    /// f16, bf16, f32 or f64.
    pub precision: Precision,
    /// Outermost first.
    pub axes: Vec<Axis>,
}

impl Stack {
    fn split(&self) -> (&[Axis], [Axis; 2]) {
        let (outer, matrix) = self.axes.split_last_chunk().expect("a stack has two axes or more");
        (outer, *matrix)
    }

    pub(super) fn count(&self) -> usize {
        self.split().0.iter().map(|&(size, _)| size).product()
    }

    pub(super) fn sizes(&self) -> [usize; 2] {
        self.split().1.map(|(size, _)| size)
    }

    /// Each matrix, as a stack of one.
    pub(super) fn matrices(&self) -> impl Iterator<Item = Self> {
        (0..self.count()).map(|index| self.matrix(index))
    }

    fn matrix(&self, mut index: usize) -> Self {
        let (outer, matrix) = self.split();
        let offsets = outer.iter().rev().map(|&(size, stride)| {
            let along = index % size;
            index /= size;
            along as i64 * stride as i64
        });
        let address = self.address.wrapping_add_signed(offsets.sum());
        Self { address, precision: self.precision, axes: matrix.to_vec() }
    }

    /// Divides stacks that have the same leading axes into batches, which have one such axis or none.
    /// Axes that lie evenly in all of them count as one, and the longest is the batch.
    pub(super) fn batches<const N: usize>(stacks: [&Self; N]) -> impl Iterator<Item = [Self; N]> {
        let mut merged: Vec<[Axis; N]> = Vec::new();
        for index in 0..stacks[0].split().0.len() {
            let inner = stacks.map(|stack| stack.axes[index]);
            let continues = |outer: &&mut [Axis; N]| {
                outer
                    .iter()
                    .zip(inner)
                    .all(|(outer, (size, stride))| outer.1 == size as isize * stride)
            };
            match merged.last_mut().filter(continues) {
                Some(outer) => *outer = inner.map(|(size, stride)| (outer[0].0 * size, stride)),
                None => merged.extend((inner[0].0 > 1).then_some(inner)),
            }
        }
        merged.sort_by_key(|axis| axis[0].0);
        let batch = merged.pop();

        let others = std::array::from_fn::<_, N, _>(|which| {
            let axes = merged.iter().map(|axis| axis[which]).chain(stacks[which].split().1);
            Self { axes: axes.collect(), ..stacks[which].clone() }
        });
        (0..others[0].count()).map(move |index| {
            std::array::from_fn(|which| {
                let mut one = others[which].matrix(index);
                one.axes.splice(..0, batch.map(|axis| axis[which]));
                one
            })
        })
    }

    /// This batch, or the one matrix that it repeats.
    pub(super) fn without_repeats(&self) -> Self {
        if self.split().0.iter().all(|&(_, stride)| stride == 0) {
            self.matrix(0)
        } else {
            self.clone()
        }
    }

    /// This batch, if the products can read it where it lies.
    pub(super) fn as_operand(&self, precision: Precision) -> Option<Operand> {
        let (batch, [rows, cols]) = self.split();
        let elements = |bytes: isize| {
            let bytes = usize::try_from(bytes).ok()?;
            bytes.is_multiple_of(precision.bytes()).then(|| bytes / precision.bytes())
        };
        let stride = batch.first().map_or(Some(0), |&(_, stride)| elements(stride))?;
        let stored_as = |transposed, (lines, line_stride): Axis, (length, step): Axis| {
            let ld = if lines == 1 { length } else { elements(line_stride)? };
            let fits =
                (length == 1 || elements(step)? == 1) && (length..=i32::MAX as usize).contains(&ld);
            fits.then_some(Operand {
                address: self.address,
                ld,
                stride,
                transposed,
                lacks_padding: true,
            })
        };
        let operand = stored_as(false, rows, cols).or_else(|| stored_as(true, cols, rows));
        operand.filter(|_| self.precision == precision)
    }

    /// This one matrix, if any kernel can work on it where it lies. Some load whole vectors, so a
    /// row must end on one too.
    pub(super) fn as_block(&self, precision: Precision) -> Option<Block> {
        let (_, [(rows, row_stride), (cols, col_stride)]) = self.split();
        let bytes = precision.bytes();
        let ld = if rows == 1 { cols } else { usize::try_from(row_stride).ok()? / bytes };
        let fits = (self.count(), self.precision) == (1, precision)
            && col_stride == bytes as isize
            && (cols..=i32::MAX as usize).contains(&ld)
            && [self.address as usize, cols * bytes, ld * bytes].iter().all(|at| at % 16 == 0);
        fits.then_some(Block { address: self.address, rows, cols, ld, precision })
    }

    /// `block`, cut into matrices that lie one below the other.
    pub(super) fn cut_from(block: Block, count: usize) -> Self {
        let mut stack = Self::from(block);
        let (rows, stride) = &mut stack.axes[0];
        *rows /= count;
        let outer = (count, *rows as isize * *stride);
        stack.axes.insert(0, outer);
        stack
    }

    /// The `Stack` of kernels/include/stack.cuh.
    pub(super) fn to_argument(&self) -> Vec<u8> {
        let (outer, [(_, row_stride), (_, col_stride)]) = self.split();
        let mut words = [self.address as isize, row_stride, col_stride].to_vec();
        words.push(
            self.precision.bytes() as isize | isize::from(self.precision == Precision::Bf16) << 32,
        );
        let axes = outer.iter().rev().filter(|&&(size, _)| size > 1);
        words.extend(axes.flat_map(|&(size, stride)| [size as isize, stride]));
        words.resize(4 + 2 * MAX_AXES, 0);
        words.into_iter().flat_map(|word| (word as i64).to_le_bytes()).collect()
    }
}

impl From<Block> for Stack {
    fn from(Block { address, rows, cols, ld, precision }: Block) -> Self {
        let bytes = precision.bytes() as isize;
        Self { address, precision, axes: vec![(rows, ld as isize * bytes), (cols, bytes)] }
    }
}
