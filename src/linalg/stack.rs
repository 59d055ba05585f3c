//! Stacks of matrices in device memory, with any strides and type, as NumPy's arrays have.

use super::accelerator::Block;
use crate::Precision;

/// As in kernels/stack.cuh. More, each of two matrices, would exceed the count that a kernel takes.
const MAX_AXES: usize = 30;

/// Its size, and its stride in bytes.
type Axis = (usize, isize);

/// Where the elements of a stack are. Its last two axes are those of each matrix.
#[derive(Debug, Clone)]
pub struct Stack {
    /// Of the first element.
    pub address: u64,
    /// f16, f32 or f64.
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
        let (outer, matrix) = self.split();
        (0..self.count()).map(move |mut index| {
            let offsets = outer.iter().rev().map(|&(size, stride)| {
                let along = index % size;
                index /= size;
                along as i64 * stride as i64
            });
            let address = self.address.wrapping_add_signed(offsets.sum());
            Self { address, precision: self.precision, axes: matrix.to_vec() }
        })
    }

    /// This one matrix, if the products can work on it where it lies. They load whole vectors, so a
    /// row must end on one too.
    pub(super) fn as_block(&self, precision: Precision) -> Option<Block> {
        let (_, [(rows, row_stride), (cols, col_stride)]) = self.split();
        let bytes = precision.bytes();
        let ld = if rows == 1 { cols } else { usize::try_from(row_stride).ok()? / bytes };
        let fits = self.precision == precision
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

    /// The `Stack` of kernels/stack.cuh.
    pub(super) fn to_argument(&self) -> Vec<u8> {
        let (outer, [(_, row_stride), (_, col_stride)]) = self.split();
        let mut words = [self.address as isize, row_stride, col_stride].to_vec();
        words.push(self.precision.bytes() as isize);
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
