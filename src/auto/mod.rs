//! `auto`: picks, for each product, the build and the division of k that should finish soonest.

mod cost;
#[cfg(feature = "cuda")]
pub mod gemm;
mod planner;
mod table;
#[cfg(test)]
mod tests;
mod trial;

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use self::planner::Planner;
pub use self::table::{Measurement, REDUCTION, TABLE_HEADING};
use self::trial::Feature;
use crate::device::{Call, Choice, Device, Gemm, Helpers, Launcher, Plan};
use crate::kernel::{Split, products};
use crate::types::{Card, Form};
use crate::{Error, ErrorKind, Kernel, Precision, Result, Shape};

/// Below this k, plain f32 is the more accurate, and the pass that splits the inputs cannot pay.
pub const MIN_EMULATED_K: usize = 512;

pub struct Auto<D: Device> {
    precision: Precision,
    helpers: Rc<Helpers<D>>,
    state: RefCell<State<D>>,
    /// For emulated f32: what computes the products that are not emulated.
    plain: Option<Box<Self>>,
}

struct State<D: Device> {
    planner: Planner,
    /// By name. A build is loaded when it is first chosen.
    loaded: HashMap<&'static str, Loaded<D>>,
    warnings: Vec<String>,
    /// The release of nvcc that made the PTX of the latest build to be loaded.
    nvcc: &'static str,
}

struct Loaded<D: Device> {
    launcher: Launcher<D>,
    passed: Vec<Feature>,
}

/// Every card from sm_80 on runs `mma` in f64, but only those with a published rate for it are known
/// to run it as fast as ordinary multiply-adds.
pub fn suits(kernel: &Kernel, sm: u32) -> bool {
    kernel.entry() != "tuned_f64" || Card::like(sm).f64_tensor_share.is_some()
}

impl<D: Device> Auto<D> {
    pub fn new(device: &D, precision: Precision) -> Result<Self> {
        Self::with_helpers(device, precision, &Rc::default())
    }

    pub fn with_helpers(
        device: &D,
        precision: Precision,
        helpers: &Rc<Helpers<D>>,
    ) -> Result<Self> {
        let mut auto = Self::among(device, precision, helpers, products())?;
        if precision == Precision::F32Emulated {
            auto.plain = Some(Self::with_helpers(device, Precision::F32, helpers)?.into());
        }
        Ok(auto)
    }

    /// Loads the build for a large product, so that it fails now if no kernel can be loaded.
    fn among(
        device: &D,
        precision: Precision,
        helpers: &Rc<Helpers<D>>,
        kernels: impl Iterator<Item = &'static Kernel>,
    ) -> Result<Self> {
        let kernels = kernels.filter(|kernel| kernel.precision() == precision);
        let planner = Planner::new(device.sm(), device.multiprocessors(), kernels)?;
        let mut state = State { planner, loaded: HashMap::new(), warnings: Vec::new(), nvcc: "" };
        let large = Call::in_form(Shape::cube(8192)?, precision, Form::default());
        loop {
            let (kernel, _) = state.planner.plan(large)?;
            if state.prepare(device, helpers, kernel, &[])? {
                let (helpers, state) = (helpers.clone(), RefCell::new(state));
                return Ok(Self { precision, helpers, state, plain: None });
            }
        }
    }

    pub fn nvcc(&self) -> &'static str {
        self.state.borrow().nvcc
    }

    /// Loads and tests every tuned build now, so that no later product has to wait for the device.
    pub fn prepare_all(&self, device: &D) -> Result<()> {
        self.helpers.load_for(device, self.precision)?;
        let state = &mut *self.state.borrow_mut();
        let is_new = |state: &State<D>, kernel: &&Kernel| {
            state.loaded.get(kernel.name()).is_none_or(|own| own.passed.len() < Feature::ALL.len())
        };
        while let Some(kernel) = state.planner.eligible().into_iter().find(|own| is_new(state, own))
        {
            state.prepare(device, &self.helpers, kernel, &Feature::ALL)?;
        }
        self.plain.iter().try_for_each(|plain| plain.prepare_all(device))
    }

    /// What computes `call` in plain f32 from the start, if that is better or emulation has failed.
    fn plain_for(&self, call: Call) -> Option<(&Self, Call)> {
        let Shape { m, n, k } = call.shape;
        let is_plain = || {
            k < MIN_EMULATED_K
                || m.min(n) == 1
                || self.state.borrow_mut().planner.plan(call).is_err()
        };
        let plain = self.plain.as_deref().filter(|_| is_plain())?;
        Some((plain, Call { precision: Precision::F32, ..call }))
    }
}

impl<D: Device> State<D> {
    /// Returns whether `kernel` is loaded and has passed the tests of `features`. If not, the
    /// planner no longer has it.
    fn prepare(
        &mut self,
        device: &D,
        helpers: &Rc<Helpers<D>>,
        kernel: &'static Kernel,
        features: &[Feature],
    ) -> Result<bool> {
        let Loaded { launcher, passed } = match self.loaded.entry(kernel.name()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => match Launcher::load_with(device, kernel, helpers) {
                Ok(launcher) => {
                    self.nvcc = launcher.kernel.nvcc;
                    place.insert(Loaded { launcher, passed: Vec::new() })
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    self.planner.remove(|other, _| other.name() == kernel.name(), error);
                    return Ok(false);
                }
                Err(error) => return Err(error),
            },
        };
        for &feature in features.iter().filter(|_| device.computes()) {
            if passed.contains(&feature) {
                continue;
            }
            let Err(error) = trial::run(device, launcher, kernel.precision(), feature) else {
                passed.push(feature);
                continue;
            };
            if !matches!(error.kind(), ErrorKind::WrongResult | ErrorKind::Unavailable) {
                return Err(error.during(format_args!("checking `{}`", kernel.name())));
            }
            self.warnings.push(format!(
                "`{}` failed its check, so `auto` falls back on a simpler kernel: {error}",
                kernel.name()
            ));
            // Its other tiles share its code and are dropped too, unless clusters may be the cause.
            let suspects_cluster = launcher.kernel.tiling.cluster() > 1;
            let is_suspect = |other: &Kernel, is_clustered: bool| {
                other.name() == kernel.name()
                    || other.file() == kernel.file() && (is_clustered || !suspects_cluster)
            };
            let none_left = "`auto` has no kernel left to fall back on";
            self.planner.remove(is_suspect, Error::unavailable(none_left));
            return Ok(false);
        }
        Ok(true)
    }
}

impl<D: Device> Gemm<D> for Auto<D> {
    fn enqueue(&self, device: &D, call: Call) -> Result<()> {
        loop {
            if let Some((plain, call)) = self.plain_for(call) {
                return plain.enqueue(device, call);
            }
            let state = &mut *self.state.borrow_mut();
            let (kernel, split) = state.planner.plan(call)?;
            let features: Vec<_> = Feature::needed_for(call, split).collect();
            if state.prepare(device, &self.helpers, kernel, &features)? {
                let plain = self.plain.as_deref().map(|plain| plain as &dyn Gemm<D>);
                let plan = Plan { split, sms: device.multiprocessors(), plain };
                return state.loaded[kernel.name()].launcher.enqueue_as(device, call, &plan);
            }
        }
    }

    fn choice(&self, call: Call) -> Option<Choice> {
        if let Some((plain, call)) = self.plain_for(call) {
            return plain.choice(call);
        }
        let (kernel, split): (_, Split) = self.state.borrow_mut().planner.plan(call).ok()?;
        Some(Choice { kernel: kernel.name().to_owned(), split })
    }

    fn take_warnings(&self) -> Vec<String> {
        let mut warnings = std::mem::take(&mut self.state.borrow_mut().warnings);
        warnings.extend(self.plain.iter().flat_map(|plain| plain.take_warnings()));
        warnings
    }
}
