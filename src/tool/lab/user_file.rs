//! A user's own kernel as a contender.

use crate::device::Code;
use crate::tool::user_kernel::{Role, Signature, Subject};
use crate::types::Card;
use crate::workload::{Contender, UserFile};
use crate::{Error, Precision, Result, Shape};

/// A kernel that has passed `check`, and how it was called there.
pub struct Checked {
    pub subject: Box<Subject>,
    pub signature: Signature,
    /// It is correct only at sizes that are multiples of this.
    pub multiple_of: usize,
    /// What it was compiled for.
    pub card: Card,
}

impl UserFile {
    /// One that failed its check keeps its row, which says why. It is leaked, as a rebuilt kernel is.
    pub(crate) fn enter(name: String, precision: Precision, checked: Result<Checked>) -> Contender {
        Contender::File(Box::leak(Box::new(Self { name, precision, checked: Box::new(checked) })))
    }

    pub(super) fn checked(&self) -> Result<&Checked> {
        let checked = self.checked.downcast_ref::<Result<Checked>>().expect("`enter` made it");
        checked.as_ref().map_err(Error::clone)
    }

    /// Fails too if the kernel does not take `shape`.
    pub(super) fn checked_for(&self, shape: Shape) -> Result<&Checked> {
        let checked = self.checked()?;
        let refusal = checked.signature.refusal_of(shape, checked.multiple_of);
        refusal.map_or(Ok(checked), |why| Err(Error::unavailable(why)))
    }

    /// `shape`, with each size capped near `most` in a way that keeps it one that the kernel takes.
    pub(crate) fn nearest_below(&self, shape: Shape, most: usize) -> Shape {
        let Ok(checked) = self.checked_for(shape) else { return shape };
        let most = most - most % checked.multiple_of;
        let capped = Shape { m: shape.m.min(most), n: shape.n.min(most), k: shape.k.min(most) };
        checked.signature.only_size.unwrap_or(capped)
    }

    /// Whether it solves the problem that cuBLAS is given, in the same layout and types.
    pub(super) fn is_like_cublas(&self) -> bool {
        self.checked().is_ok_and(|Checked { signature, .. }| {
            signature.output == signature.input.accumulator()
                && !signature.accumulates
                && ![Role::At, Role::Bt, Role::Bias].into_iter().any(|role| signature.has(role))
        })
    }
}

impl Checked {
    pub fn code(&self) -> Code {
        let Subject { ptx, name, source, nvcc, registers, .. } = &*self.subject;
        Code {
            name: "",
            ptx: ptx.clone(),
            cubin: &[],
            entry: name.symbol.clone(),
            file: source.path.clone(),
            nvcc: nvcc.clone().unwrap_or_else(|| "(unknown release)".to_owned()),
            registers: *registers,
            dynamic_shared_bytes: self.signature.tiling.dynamic_shared_bytes,
        }
    }
}
