//! `auto`: picks the kernel for the card and the type, then the tile and split-K factor for the
//! shape.

mod cost;
#[cfg(test)]
mod tests;
mod trial;

use std::cell::RefCell;

use self::cost::Costs;
pub use self::cost::{REDUCTION, TABLE_HEADING, most_splits};
use crate::card::Card;
use crate::device::{Call, Choice, Device, Gemm, Launcher};
use crate::kernel::products;
use crate::{Error, ErrorKind, Kernel, Precision, Result, Shape};

pub struct Auto<D: Device> {
    precision: Precision,
    state: RefCell<State<D>>,
}

struct State<D: Device> {
    /// The tile variants of the fastest file that has not failed its check.
    candidates: Vec<Candidate<D>>,
    /// The builds to fall back on, slowest first.
    fallbacks: Vec<&'static Kernel>,
    warnings: Vec<String>,
}

struct Candidate<D: Device> {
    kernel: &'static Kernel,
    launcher: Launcher<D>,
    costs: Costs,
    /// Whether it has passed the known-answer test: without split-K, and with it.
    checked: [bool; 2],
}

/// Every card from sm_80 on runs `mma` in f64, but only those with a published rate for it are known
/// to run it as fast as ordinary multiply-adds.
pub fn suits(kernel: &Kernel, sm: u32) -> bool {
    let uses_f64_mma = kernel.is_tuned() && kernel.precision() == Precision::F64;
    !uses_f64_mma || Card::like(sm).f64_tensor_share.is_some()
}

impl<D: Device> Auto<D> {
    pub fn new(device: &D, precision: Precision) -> Result<Self> {
        Self::among(device, precision, products())
    }

    fn among(
        device: &D,
        precision: Precision,
        kernels: impl Iterator<Item = &'static Kernel>,
    ) -> Result<Self> {
        let fallbacks = kernels
            .filter(|kernel| kernel.precision() == precision && suits(kernel, device.sm()))
            .collect();
        let mut state = State { candidates: Vec::new(), fallbacks, warnings: Vec::new() };
        state.load_next_file(device)?;
        Ok(Self { precision, state: RefCell::new(state) })
    }

    /// The release of nvcc that made the PTX in use.
    pub fn nvcc(&self) -> &'static str {
        self.state
            .borrow()
            .candidates
            .first()
            .map_or("", |candidate| candidate.launcher.kernel.nvcc)
    }

    /// The index of the best candidate, and its split-K factor.
    fn plan(&self, candidates: &[Candidate<D>], shape: Shape) -> Option<(usize, u32)> {
        let builds = candidates.iter().map(|own| (&own.costs, own.launcher.kernel.tiling));
        cost::best_plan(builds, shape)
    }
}

impl<D: Device> State<D> {
    fn load_next_file(&mut self, device: &D) -> Result<()> {
        let mut failure =
            Error::new(ErrorKind::Unavailable, "`auto` has no kernel left to fall back on");
        while let Some(file) = self.fallbacks.last().map(|kernel| kernel.file()) {
            for kernel in self.fallbacks.extract_if(.., |kernel| kernel.file() == file) {
                match Launcher::load(device, kernel) {
                    Ok(launcher) => {
                        let costs = Costs::new(device.sm(), device.multiprocessors(), kernel);
                        self.candidates.push(Candidate {
                            kernel,
                            launcher,
                            costs,
                            checked: [false; 2],
                        })
                    }
                    Err(error) if error.kind() == ErrorKind::Unavailable => failure = error,
                    Err(error) => return Err(error),
                }
            }
            if !self.candidates.is_empty() {
                return Ok(());
            }
        }
        Err(failure)
    }
}

impl<D: Device> Gemm<D> for Auto<D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        loop {
            let Some((index, splits)) = self.plan(&state.candidates, call.shape) else {
                state.load_next_file(device)?;
                continue;
            };
            let Candidate { kernel, launcher, checked, .. } = &mut state.candidates[index];
            let checked = &mut checked[usize::from(splits > 1)];
            match if *checked {
                Ok(())
            } else {
                trial::run(device, launcher, self.precision, splits > 1)
            } {
                Ok(()) => {
                    *checked = true;
                    return launcher.enqueue_split_k(device, call, splits);
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::WrongResult | ErrorKind::Unavailable) =>
                {
                    state.warnings.push(format!(
                        "`{}` failed its check, so `auto` falls back on a simpler kernel: {error}",
                        kernel.name()
                    ));
                    // Its other tiles share its code and are dropped too, unless clusters may be
                    // the cause.
                    let clustered = |launcher: &Launcher<D>| launcher.kernel.tiling.cluster() > 1;
                    let suspects_cluster = clustered(launcher);
                    state
                        .candidates
                        .retain(|other| suspects_cluster && !clustered(&other.launcher));
                }
                Err(error) => {
                    return Err(error.during(format_args!("checking `{}`", kernel.name())));
                }
            }
        }
    }

    fn choice(&self, shape: Shape) -> Option<Choice> {
        let candidates = &self.state.borrow().candidates;
        let (index, splits) = self.plan(candidates, shape)?;
        Some(Choice { kernel: candidates[index].kernel.name().to_owned(), splits })
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.borrow_mut().warnings)
    }
}
