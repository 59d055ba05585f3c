//! The compiled kernels and what they declare. build.rs makes the table from `kernels/*.cu`, so a
//! new rung needs no Rust at all.

pub(crate) mod nvcc;
mod ptx;
mod split;
mod tiling;

pub(crate) use self::ptx::Ptx;
pub(crate) use self::split::Sharing;
pub use self::split::Split;
pub use self::tiling::Tiling;
use crate::sim::{Module, Target};
use crate::{Error, Precision, Result};

static KERNELS: &[Kernel] = &include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// The rungs, in the order in which they are taught: each file in the first of its types.
pub fn ladder() -> impl Iterator<Item = &'static Kernel> + Clone {
    builds().filter(|kernel| kernel.number().is_some() && kernel.name == kernel.entry)
}

/// Every rung and then every tuned kernel, in each of its types and tiles.
pub(crate) fn builds() -> impl Iterator<Item = &'static Kernel> + Clone {
    KERNELS.iter().filter(|kernel| kernel.number().is_some() || kernel.is_tuned())
}

/// The candidates of `auto`: the f64 product that every card runs, and the builds. Of those that are
/// not tuned, the slowest are first.
pub(crate) fn products() -> impl Iterator<Item = &'static Kernel> {
    [helper("gemm_f64", Precision::F64)].into_iter().chain(builds())
}

/// The kernels that are neither rungs nor tuned products.
pub(crate) fn helpers() -> impl Iterator<Item = &'static Kernel> {
    KERNELS.iter().filter(|kernel| kernel.number().is_none() && !kernel.is_tuned())
}

/// One of the [`helpers`].
pub(crate) fn helper(entry: &str, precision: Precision) -> &'static Kernel {
    let mut found =
        helpers().filter(|kernel| (kernel.entry, kernel.precision) == (entry, precision));
    found.next().unwrap_or_else(|| panic!("kernels/ has no {entry} in {precision}"))
}

/// What computes a product that a build for emulated f32 rejects, unless `auto` chooses.
pub(crate) fn plain_f32() -> &'static Kernel {
    builds().find(|kernel| kernel.name == "tuned_simt").expect("kernels/ has tuned/simt.cu")
}

/// One of the files in `kernels/`, compiled for one type of input and one size of tile.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) entry: &'static str,
    pub(crate) file: &'static str,
    /// Such as `sm_80`.
    pub(crate) architectures: &'static [&'static str],
    pub(crate) precision: Precision,
    pub(crate) source: &'static str,
    /// Changes with any edit that can change its instructions.
    pub(crate) fingerprint: &'static str,
    /// Best first: newer architectures before older ones, and fresh PTX before the snapshot.
    pub(crate) variants: &'static [Variant],
}

/// A kernel's PTX for one architecture, from one nvcc.
#[derive(Debug)]
pub(crate) struct Variant {
    pub ptx: &'static Ptx,
    /// Only a kernel that was rebuilt for this card has one.
    pub cubin: &'static [u8],
    pub nvcc: &'static str,
    /// (architecture, registers for each thread)
    pub registers: &'static [(u32, u32)],
}

impl Kernel {
    /// Its name on the command line, such as `multistage` or `multistage_bf16`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The name of the `__global__` function. For the members of [`ladder`] that is their own name.
    pub fn entry(&self) -> &'static str {
        self.entry
    }

    /// The file's name within `kernels/`.
    pub fn file(&self) -> &'static str {
        self.file
    }

    /// The rung's idea, in a few words.
    pub fn summary(&self) -> &'static str {
        self.source.lines().next().unwrap_or("").trim_matches(['/', ' ', '.'])
    }

    /// The CUDA source.
    pub fn source(&self) -> &'static str {
        self.source
    }

    /// The type of A and B.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The PTX that loads on the most cards and drivers.
    pub fn ptx(&self) -> &'static str {
        self.variants.last().expect("build.rs gives every kernel a variant").ptx()
    }

    /// How to launch [`Kernel::ptx`].
    pub fn tiling(&self) -> Result<Tiling> {
        Tiling::declared_in(&Module::parse(self.ptx())?, self.entry)
    }

    /// That of the variant which a card of compute capability `sm` loads. They differ in their
    /// shared memory, and in whether they have Stream-K.
    pub(crate) fn tiling_on(&self, sm: u32) -> Result<Tiling> {
        for variant in self.variants {
            let module = Module::parse(variant.ptx())?;
            if module.target.runs_on(sm) {
                return Tiling::declared_in(&module, self.entry);
            }
        }
        self.tiling()
    }

    /// Its place in the ladder.
    pub(crate) fn number(&self) -> Option<u32> {
        self.file.split('_').next()?.parse().ok()
    }

    /// Whether it is from `kernels/tuned/`.
    pub(crate) fn is_tuned(&self) -> bool {
        self.file.starts_with("tuned/")
    }

    /// The architectures that the file declares for this type and tile.
    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> {
        self.architectures.iter().filter_map(|arch| arch.parse().ok())
    }

    /// The newest of them that a card of compute capability `sm` runs.
    pub(crate) fn target_for(&self, sm: u32) -> Option<Target> {
        self.targets().filter(|target| target.runs_on(sm)).max()
    }

    pub(crate) fn unsupported_card_error(&self, sm: u32) -> Error {
        let dotted = |sm: u32| format!("{}.{}", sm / 10, sm % 10);
        let needs = match self.targets().min() {
            Some(target @ Target { sm, exclusive: true }) => {
                format!("{} exactly ({target})", dotted(sm))
            }
            oldest => format!("{} or later", dotted(oldest.map_or(0, |target| target.sm))),
        };
        let message =
            format!("the kernel needs compute capability {needs}, and this GPU has {}", dotted(sm));
        Error::unavailable(message).with_help(
            "the simulator runs every rung: pass --device sim, or --gpu h100 to `explain`",
        )
    }
}

#[cfg(test)]
impl Kernel {
    /// `like`, with other PTX.
    pub(crate) fn from_ptx(like: &Self, ptx: String) -> Self {
        let variants =
            vec![Variant { ptx: Ptx::leak(ptx), cubin: &[], nvcc: "", registers: &[] }].leak();
        Self { variants, ..like.clone() }
    }

    pub(crate) fn named(name: &'static str) -> Self {
        Self { name, entry: name, ..KERNELS[0].clone() }
    }
}

impl Variant {
    pub fn ptx(&self) -> &'static str {
        self.ptx.text()
    }

    /// A card that is newer than any that the PTX was assembled for gets the newest count.
    pub fn registers_on(&self, sm: u32) -> Option<u32> {
        self.registers.iter().rfind(|&&(arch, _)| arch <= sm).map(|&(_, count)| count)
    }
}
