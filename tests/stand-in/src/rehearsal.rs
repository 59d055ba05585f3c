//! Lets `gpu-check.sh` be rehearsed at its real sizes, which the simulator would take days over.
//!
//! With `STAND_IN_REHEARSAL` set, a large product is computed on the CPU instead of by its kernel, and
//! a launch that is being timed is skipped. That tests the host and no kernel. The variable names a
//! file, which gets the seconds of each slow call, so that they can be told from the host's own.

use std::hash::Hasher;
use std::sync::Mutex;
use std::time::Duration;

use half::{bf16, f16};
use rayon::prelude::*;

use crate::state::{INVALID_VALUE, State, Status, append, setting};

/// Of m·n·k. Anything smaller is simulated.
const SMALL: usize = 1 << 21;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

/// Row-major C = alpha·A·B + beta·C. Each matrix is an address and a leading dimension.
pub struct Product {
    pub sizes: [usize; 3],
    pub scalars: [f64; 2],
    pub matrices: [(u64, usize); 3],
    pub input: Element,
    pub splits: usize,
}

/// The latest A·B, by a hash of its inputs, since contenders share their problems.
static LATEST: Mutex<(u64, Vec<f64>)> = Mutex::new((0, Vec::new()));

pub fn is_on() -> bool {
    setting::<String>("REHEARSAL").is_some()
}

pub fn account(spent: Duration) {
    if spent > Duration::from_micros(200) {
        append("REHEARSAL", &spent.as_secs_f64().to_string());
    }
}

impl Element {
    fn bytes(self) -> usize {
        [2, 2, 4, 8][self as usize]
    }

    fn read(self, bytes: &[u8]) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            Self::Bf16 => bf16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            Self::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            Self::F64 => bytemuck::pod_read_unaligned(bytes),
        }
    }

    fn decode<T: Send>(self, bytes: &[u8], convert: fn(f64) -> T) -> Vec<T> {
        bytes.par_chunks(self.bytes()).map(|one| convert(self.read(one))).collect()
    }
}

impl Product {
    /// `None` unless the kernel has the parameters of a rung.
    pub fn of_launch(ptx: &str, arguments: &[Vec<u8>], splits: u32) -> Option<Self> {
        let ([m, n, k, alpha, a, lda, b, ldb, beta, c, ldc]
        | [m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, _]) = arguments
        else {
            return None;
        };
        let int = |bytes: &[u8]| Some(u32::from_le_bytes(bytes.try_into().ok()?) as usize);
        // A tensor map has its address in its second word.
        let address = |bytes: &[u8]| {
            Some(u64::from_le_bytes(*bytes[if bytes.len() > 8 { 8 } else { 0 }..].first_chunk()?))
        };
        let output = if alpha.len() == 8 { Element::F64 } else { Element::F32 };
        let narrow = [(".bf16", Element::Bf16), (".f16", Element::F16)];
        Some(Self {
            sizes: [int(m)?, int(n)?, int(k)?],
            matrices: [
                (address(a)?, int(lda)?),
                (address(b)?, int(ldb)?),
                (address(c)?, int(ldc)?),
            ],
            scalars: [output.read(alpha), output.read(beta)],
            input: narrow
                .into_iter()
                .find(|(word, _)| ptx.contains(word))
                .map_or(output, |own| own.1),
            splits: splits as usize,
        })
    }

    pub fn is_large(&self) -> bool {
        let [m, n, k] = self.sizes;
        m.max(128) * n.max(128) * k > 16 * SMALL || m * n > SMALL / 8
    }

    fn output(&self) -> Element {
        if self.input == Element::F64 { Element::F64 } else { Element::F32 }
    }

    fn bytes_of<'s>(
        &self,
        state: &'s State,
        index: usize,
        [rows, cols]: [usize; 2],
    ) -> Result<&'s [u8], u32> {
        let (address, ld) = self.matrices[index];
        let bytes = ((rows - 1) * ld + cols) * self.input.bytes();
        state.memory.read(address, bytes).map_err(|_| INVALID_VALUE)
    }

    /// With split-K, the first split gets the whole product and the others get zeros.
    pub fn multiply(&self, state: &mut State) -> Status {
        let ([m, n, k], [(_, lda), (_, ldb), _]) = (self.sizes, self.matrices);
        let (a, b) = (self.bytes_of(state, 0, [m, k])?, self.bytes_of(state, 1, [k, n])?);
        let mut hasher = rustc_hash::FxHasher::default();
        [a, b, bytemuck::cast_slice(&self.sizes)].iter().for_each(|part| hasher.write(part));
        let mut latest = LATEST.lock().unwrap();
        if latest.0 != hasher.finish() {
            macro_rules! by {
                ($gemm:path, $type:ty) => {{
                    let [a, b] = [a, b].map(|own| self.input.decode(own, |value| value as $type));
                    let (mut c, [lda, ldb, ldc]) =
                        (vec![0.0; m * n], [lda, ldb, n].map(|ld| ld as isize));
                    unsafe {
                        $gemm(
                            m,
                            k,
                            n,
                            1.0,
                            a.as_ptr(),
                            lda,
                            1,
                            b.as_ptr(),
                            ldb,
                            1,
                            0.0,
                            c.as_mut_ptr(),
                            ldc,
                            1,
                        )
                    };
                    c.into_iter().map(f64::from).collect()
                }};
            }
            let product = match self.input {
                Element::F64 => by!(matrixmultiply::dgemm, f64),
                _ => by!(matrixmultiply::sgemm, f32),
            };
            *latest = (hasher.finish(), product);
        }
        self.store(
            state,
            self.splits * m,
            |row, col| if row < m { latest.1[row * n + col] } else { 0.0 },
        )
    }

    /// As `sum_slices` does, whose A is k partial products.
    pub fn reduce(&self, state: &mut State) -> Status {
        let ([m, n, k], ld) = (self.sizes, self.matrices[0].1);
        let parts = match k {
            0 => Vec::new(),
            _ => self.input.decode(self.bytes_of(state, 0, [k * m, n])?, |value| value),
        };
        self.store(state, m, |row, col| (0..k).map(|z| parts[(z * m + row) * ld + col]).sum())
    }

    fn store(
        &self,
        state: &mut State,
        rows: usize,
        sum: impl Fn(usize, usize) -> f64 + Sync,
    ) -> Status {
        let ((address, ld), [alpha, beta], n) = (self.matrices[2], self.scalars, self.sizes[1]);
        let (output, width) = (self.output(), self.output().bytes());
        let old = state.memory.read(address, ((rows - 1) * ld + n) * width);
        let mut c = old.map_err(|_| INVALID_VALUE)?.to_vec();
        c.par_chunks_mut(ld * width).enumerate().for_each(|(row, bytes)| {
            for (col, element) in bytes.chunks_mut(width).take(n).enumerate() {
                let kept = if beta == 0.0 { 0.0 } else { beta * output.read(element) };
                match (alpha * sum(row, col) + kept, output) {
                    (value, Element::F64) => element.copy_from_slice(&value.to_le_bytes()),
                    (value, _) => element.copy_from_slice(&(value as f32).to_le_bytes()),
                }
            }
        });
        state.memory.write(address, &c).map_err(|_| INVALID_VALUE)
    }
}
