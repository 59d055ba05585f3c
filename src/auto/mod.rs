//! `auto`: picks the kernel for the card and the type, then the tile and split-K factor for the
//! shape.

mod cost;
mod evidence;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use self::cost::Costs;
pub use self::cost::{REDUCTION, TABLE_HEADING};
use crate::card::Card;
use crate::device::{Call, Choice, Device, Gemm, Launcher};
use crate::kernel::products;
use crate::verify::{Case, Trial};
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
    /// For a GPU, where a deadlock would hang the caller's process.
    pub fn cautious(device: &D, precision: Precision) -> Result<Self> {
        let passed = evidence::passed_on_gpu()?;
        let is_safe = |kernel: &&Kernel| {
            !kernel.can_deadlock() || passed.iter().any(|known| known == kernel.fingerprint)
        };
        Self::among(device, precision, products().filter(is_safe))
    }

    pub fn among(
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

    /// Adds a warning if `cautious` has left out the fastest file that the card runs.
    pub fn with_skipped_kernel_warning(mut self, device: &D) -> Self {
        let runs = |kernel: &&Kernel| {
            kernel.precision() == self.precision && kernel.target_for(device.sm()).is_some()
        };
        let state = self.state.get_mut();
        if let Some(fastest) = products().filter(runs).last().filter(|kernel| kernel.can_deadlock())
            && state.candidates.iter().all(|taken| taken.kernel.file() != fastest.file())
        {
            state.warnings.push(format!(
                "`auto_{}` leaves out `{}`, which has not yet been verified on a GPU: run \
                 `gemmlab verify --kernels tuned -o FILE.json`, and set {} to that file",
                self.precision,
                fastest.entry(),
                evidence::VARIABLE
            ));
        }
        self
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

    /// A known-answer test on small integers, with partial tiles in every dimension and a k long
    /// enough to reuse every pipeline stage.
    fn check(&self, device: &D, launcher: &Launcher<D>, splits: u32) -> Result<()> {
        let tiling = launcher.kernel.tiling;
        // For a cluster, an odd number of tiles.
        let rows = tiling.tile_rows * tiling.cluster() as u32;
        let [m, n, k] = [rows + 3, tiling.tile_cols + 5, 9 * tiling.slice_unit.max(8) + 3];
        let shape = Shape::new(m as usize, n as usize, k as usize)?;
        // A kernel that stores C through TMA does so only where beta is zero.
        let betas = [-1.0].into_iter().chain(tiling.c_box_rows.map(|_| 0.0));
        betas.map(|beta| Case { shape, alpha: 2.0, beta, padded: true }).try_for_each(|case| {
            Trial::Integers.run(case, self.precision, |problem| {
                (launcher, splits.min(2)).multiply(device, problem)
            })
        })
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
            match if *checked { Ok(()) } else { self.check(device, launcher, splits) } {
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
