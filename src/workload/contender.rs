//! The implementations that are measured against each other.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use super::Operation;
use crate::cpu::usable_threads;
use crate::kernel::{Split, builds};
use crate::types::Form;
use crate::{CpuRung, Error, Kernel, Precision, Result, Shape};

/// One way to multiply matrices.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Contender {
    /// A rung of the CPU's ladder, or the `matrixmultiply` crate.
    Cpu(CpuRung, Precision),
    /// A rung of the ladder, or a tuned kernel.
    Kernel(&'static Kernel),
    /// The tuned kernel, tile and division of k that are chosen for the card and the shape.
    Auto(Precision),
    /// cuBLAS, with f32 accumulators and output.
    Cublas(Precision),
    /// A tuned kernel that divides k in this way. Only the command makes one.
    #[doc(hidden)]
    Split(&'static Kernel, Split),
    /// A user's own kernel. Only the command makes one.
    #[doc(hidden)]
    File(&'static UserFile),
    /// `solve` or `layer`, from [`linalg`](crate::linalg).
    #[non_exhaustive]
    Operation {
        /// Which.
        operation: Operation,
        /// f32 or f64.
        precision: Precision,
        /// On the CPU, or where the kernels run.
        on_cpu: bool,
    },
}

/// A kernel from a file that the command was given.
#[derive(Debug)]
pub struct UserFile {
    pub(crate) name: String,
    pub(crate) precision: Precision,
    /// What `check` found, which only the tools can read.
    pub(crate) checked: Box<dyn Any + Send + Sync>,
}

impl Contender {
    pub(crate) fn kernel(self) -> Option<&'static Kernel> {
        if let Self::Kernel(kernel) = self { Some(kernel) } else { None }
    }

    /// The contender to load, and how it is to divide k.
    pub(crate) fn without_split(self) -> (Self, Split) {
        if let Self::Split(kernel, splits) = self {
            (Self::Kernel(kernel), splits)
        } else {
            (self, Split::NONE)
        }
    }

    /// Whether it takes any layout, leading dimension and batch. The others have the rungs' contract.
    pub(crate) fn takes_any_form(self) -> bool {
        self.is_tuned() || matches!(self, Self::Split(..) | Self::Auto(_) | Self::Cublas(_))
    }

    /// Why it does not compute products of this form, if it does not.
    pub(crate) fn refusal_of(self, form: Form) -> Option<Error> {
        let (input, output) = (self.precision(), form.output(self.precision()));
        let why = match self {
            _ if form.is_plain() => return None,
            _ if !self.takes_any_form() => {
                "only the tuned kernels, auto and cuBLAS take --layout, --c-type and --batch"
                    .to_owned()
            }
            _ if output == input.accumulator() => return None,
            _ if input == Precision::F64 => format!("a product in f64 cannot write C in {output}"),
            Self::Cublas(_) if input != output => {
                format!("cuBLAS has no product of {input} that writes C in {output}")
            }
            _ => return None,
        };
        Some(Error::unavailable(why))
    }

    /// Whether it is a product in PTX, which the simulator can run and predict.
    pub(crate) fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel(_) | Self::Split(..) | Self::Auto(_) | Self::File(_))
    }

    /// The products in f32, f16 and bf16: for each, the CPU, the rungs, `auto` and cuBLAS. Then the
    /// TF32 rung, and cuBLAS in TF32.
    pub fn all() -> Vec<Self> {
        let usual = |contender: &Self| {
            matches!(contender, Self::Cublas(Precision::Tf32))
                || !matches!(contender.group(), None | Some("tuned" | "f64"))
        };
        Self::products().filter(usual).collect()
    }

    /// The lab's: all those, with emulated f32 beside f32.
    pub(crate) fn all_with_emulated_f32() -> Vec<Self> {
        let beside = |own| {
            matches!(own, Self::Auto(Precision::F32)).then_some(Self::Auto(Precision::F32Emulated))
        };
        Self::all().into_iter().flat_map(|own| [own].into_iter().chain(beside(own))).collect()
    }

    /// Those in f64: the CPU, `auto` and cuBLAS.
    pub fn all_in_f64() -> Vec<Self> {
        let wanted =
            |contender: &Self| contender.precision() == Precision::F64 && !contender.is_tuned();
        Self::products().filter(wanted).collect()
    }

    /// In every type and tile.
    pub(crate) fn products() -> impl Iterator<Item = Self> {
        Precision::ALL.into_iter().flat_map(|precision| {
            let on_cpu =
                CpuRung::ALL.into_iter().filter(move |_| precision == precision.accumulator());
            on_cpu
                .map(move |rung| Self::Cpu(rung, precision))
                .chain(
                    builds()
                        .filter(move |kernel| kernel.precision() == precision)
                        .map(Self::Kernel),
                )
                .chain([Self::Auto(precision)])
                .chain((precision.in_cublas() == precision).then_some(Self::Cublas(precision)))
        })
    }

    /// On the CPU, and then where the kernels run.
    pub(crate) fn both_of(operation: Operation, precision: Precision) -> [Self; 2] {
        [true, false].map(|on_cpu| Self::Operation { operation, precision, on_cpu })
    }

    pub(crate) fn flops(self, shape: Shape) -> u64 {
        if let Self::Operation { operation, .. } = self {
            operation.flops(shape)
        } else {
            shape.flops()
        }
    }

    /// Whether this is the CPU baseline for the speed-up of `other`.
    pub(crate) fn is_baseline_for(self, other: Self) -> bool {
        matches!(self, Self::Cpu(CpuRung::Baseline, _) | Self::Operation { on_cpu: true, .. })
            && self.precision() == other.precision().accumulator()
    }

    /// The number of threads that it uses, if it runs on the CPU.
    pub(crate) fn threads(self) -> Option<usize> {
        match self {
            Self::Cpu(rung, _) => Some(rung.threads()),
            Self::Operation { on_cpu: true, .. } => Some(usable_threads()),
            _ => None,
        }
    }

    /// Whether it has this type, or is the cuBLAS that such products are compared with.
    pub(crate) fn serves(self, precision: Precision) -> bool {
        let wanted =
            if matches!(self, Self::Cublas(_)) { precision.in_cublas() } else { precision };
        self.precision() == wanted
    }

    /// Whether it is a build from `kernels/tuned/`.
    pub(crate) fn is_tuned(self) -> bool {
        matches!(self, Self::Kernel(kernel) if kernel.is_tuned())
    }

    /// `auto` and cuBLAS in TF32 or emulated f32 are in no group, so only a user who names the type gets them.
    fn group(self) -> Option<&'static str> {
        Some(match self {
            Self::Split(..) | Self::File(_) => return None,
            Self::Kernel(kernel) if kernel.is_tuned() => "tuned",
            _ if self.precision() == Precision::F64 => "f64",
            Self::Cpu(CpuRung::Baseline, _) | Self::Operation { .. } => "cpu",
            Self::Cpu(..) => "cpu_ladder",
            Self::Kernel(_) => "ladder",
            Self::Auto(precision) | Self::Cublas(precision)
                if precision.is_f32_on_tensor_cores() =>
            {
                return None;
            }
            Self::Auto(_) => "auto",
            Self::Cublas(_) => "cublas",
        })
    }

    /// The type of A and B.
    pub fn precision(self) -> Precision {
        match self {
            Self::Kernel(kernel) | Self::Split(kernel, _) => kernel.precision(),
            Self::File(file) => file.precision,
            Self::Cpu(_, precision)
            | Self::Auto(precision)
            | Self::Cublas(precision)
            | Self::Operation { precision, .. } => precision,
        }
    }

    /// Whether `name` selects this: by its own name, its file, its number or its group.
    pub(crate) fn is_selected_by(self, name: &str) -> bool {
        let name = name.trim().to_lowercase().replace('-', "_");
        ["all", &self.to_string()].contains(&&name[..])
            || self.group() == Some(&name)
            || name == "f64" && self.serves(Precision::F64)
            || name == "all_tf32" && self.serves(Precision::Tf32)
            || name == "all_f32_emulated" && self.serves(Precision::F32Emulated)
            || name == "all_3xtf32" && self.serves(Precision::Tf32x3)
            || matches!(self, Self::Kernel(kernel) if kernel.name() == kernel.entry()
                && (kernel.number().is_some_and(|number| name.parse() == Ok(number))
                    || kernel.file().strip_suffix(".cu") == Some(name.trim_end_matches(".cu"))))
    }

    /// Those that any of `names` selects, in the order of [`Contender::all`].
    pub(crate) fn select(names: &[String]) -> Result<Vec<Self>> {
        let all = Self::products().collect::<Vec<_>>();
        if let Some(unknown) =
            names.iter().find(|name| !all.iter().any(|contender| contender.is_selected_by(name)))
        {
            let known: Vec<_> = all.iter().map(Self::to_string).collect();
            let help = format!(
                "choose from {}; or cpu, cpu_ladder, ladder, tuned, auto, cublas, all_tf32, all_3xtf32, all_f32_emulated, f64, all",
                known.join(", ")
            );
            return Err(
                Error::usage(format!("there is no kernel named `{unknown}`")).with_help(help)
            );
        }
        Ok(all
            .into_iter()
            .filter(|contender| names.iter().any(|name| contender.is_selected_by(name)))
            .collect())
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(rung, Precision::F64) => write!(f, "{}_f64", rung.name()),
            Self::Cpu(rung, _) => f.write_str(rung.name()),
            Self::Operation { operation, on_cpu, .. } => {
                write!(f, "{}_{operation}", if *on_cpu { "cpu" } else { "gpu" })
            }
            Self::Kernel(kernel) => f.write_str(kernel.name()),
            Self::Split(kernel, splits) => write!(f, "{}/{splits}", kernel.name()),
            Self::File(file) => f.write_str(&file.name),
            Self::Auto(precision) => f.write_str(&format!("auto_{precision}").replace('-', "_")),
            Self::Cublas(precision) => write!(f, "cublas_{precision}"),
        }
    }
}

/// Reads a name as `Display` writes it.
impl FromStr for Contender {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::select(&[name.to_owned()])?[..] {
            [contender] => Ok(contender),
            _ => {
                Err(Error::usage(format!("`{name}` names several kernels, and one is needed here")))
            }
        }
    }
}
