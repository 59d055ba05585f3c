//! Chooses how to call the kernel, and tells a fault of the kernel from a wrong guess about that.

use super::footprint::PROBE_SIZE;
use super::runner::Runner;
use super::{CheckFlags, Failure};
use crate::card::Card;
use crate::launch::Dim3;
use crate::sim::FindingKind;
use crate::user_kernel::{Convention, GridX, Role, Signature, Subject};
use crate::verify::{Case, Trial};
use crate::{Error, ErrorKind, Result, Shape};

const COMMON_BLOCKS: [[u32; 2]; 9] =
    [[16, 16], [256, 1], [128, 1], [64, 1], [32, 1], [512, 1], [1024, 1], [8, 8], [32, 32]];

impl<'a> Runner<'a> {
    pub fn new(
        subject: &'a Subject,
        convention: &Convention,
        flags: &CheckFlags,
        card: Card,
    ) -> Result<Self> {
        let signature =
            Signature { accumulates: flags.accumulate, ..convention.signature(subject)? };
        Ok(Self {
            subject,
            signature,
            multiple_of: flags.multiple_of.unwrap_or(1) as usize,
            card,
            stops_early: false,
        })
    }

    /// Of the calls that agree with the flags and the file, the one under which the kernel is most
    /// nearly a product. Its convention has no value where neither says.
    pub fn likeliest(
        subject: &'a Subject,
        flags: &CheckFlags,
        card: Card,
    ) -> Result<(Self, Convention)> {
        let (readings, launch) =
            (flags.convention().readings(subject), subject.reading.launch.as_ref());
        let first = Self::new(subject, &readings[0], flags, card).map_err(|error| {
            match error.help().filter(|_| subject.reading.has_main) {
                Some(help) => error
                    .clone()
                    .with_help(format!("{help}. `gemmlab run` runs the whole program as it is")),
                None => error,
            }
        });
        let first = (first?, readings[0].clone());
        let Some(launch) = launch.filter(|_| !first.0.signature.under_contract) else {
            return Ok(first);
        };

        let c = first.0.signature.roles().iter().position(|&role| role == Role::C);
        let may_accumulate = first.0.signature.only_writes_c()
            && c.is_some_and(|at| launch.filled_parameters.contains(&at));
        let mut in_bounds = None;
        for convention in readings {
            // Measuring is a simulation, so it waits until the reading itself has failed.
            let measured = std::iter::once_with(|| {
                convention.block?;
                Self::new(subject, &convention, flags, card).ok()?.with_measured_tile(&convention)
            });
            for convention in std::iter::once(convention.clone()).chain(measured.flatten()) {
                let mut runner = Self::new(subject, &convention, flags, card)?;
                let mut kinds = runner.findings_on_whole_tiles()?;
                if may_accumulate && kinds == [FindingKind::Uninitialized] {
                    runner.signature.accumulates = true;
                    kinds = runner.findings_on_whole_tiles()?;
                }
                if kinds.is_empty() {
                    return Ok((runner, convention));
                } else if kinds.contains(&FindingKind::Timeout) {
                    return Ok(first);
                } else if !kinds.contains(&FindingKind::OutOfBounds) {
                    in_bounds.get_or_insert((runner, convention));
                }
            }
        }
        Ok(in_bounds.unwrap_or(first))
    }

    /// On shapes with three different sizes, at which a missing bounds check does no harm.
    fn findings_on_whole_tiles(&self) -> Result<Vec<FindingKind>> {
        let tiling = self.signature.tiling;
        let sides = [tiling.tile_rows, tiling.tile_cols].map(|side| side as usize);
        let side = sides.into_iter().filter(|&side| side <= 256).max().unwrap_or(1);
        let unit = 32_usize.next_multiple_of(side).next_multiple_of(self.multiple_of);
        for [m, n, k] in [[1, 3, 2], [3, 2, 1]] {
            let case =
                self.nearest_supported(Case::plain(Shape::new(m * unit, n * unit, k * unit)?));
            let findings = self.hasty().run(case, Trial::Integers, 0)?.findings;
            if !findings.is_empty() {
                return Ok(findings.iter().map(|finding| finding.kind).collect());
            }
        }
        Ok(Vec::new())
    }

    /// An error if the failures may come from something that neither the flags nor the file say.
    /// `known` is what they do say.
    pub fn check_guesses(
        &self,
        failures: &[Failure],
        known: &Convention,
        flags: &CheckFlags,
    ) -> Result<()> {
        let has = |kind| failures.iter().any(|failure| failure.finding.kind == kind);
        if failures.is_empty() || self.signature.under_contract || has(FindingKind::CompileError) {
            return Ok(());
        }
        let cannot_tell = |evidence: &str, help: String| {
            let message = format!(
                "cannot tell how to call {}. `check` assumed {}, {evidence}",
                self.subject.name.written, self.signature
            );
            Err(Error::new(ErrorKind::Usage, message).with_help(help))
        };
        let or_run = if self.subject.reading.has_main {
            ", or run the whole program with `gemmlab run`"
        } else {
            ""
        };
        if self.subject.program.uses_dynamic_shared && known.shared.is_none() {
            return cannot_tell(
                "but the kernel uses dynamic shared memory",
                format!("pass its size in bytes with --shared, and the block with --block{or_run}"),
            );
        }
        if has(FindingKind::Timeout) {
            return Ok(());
        }

        let mut others = self.other_ways_to_call(known, flags);
        let doubt = self.doubt_about_launch(known, failures);
        if doubt.is_some() {
            others.splice(..0, self.with_measured_tiles(known, flags));
        }
        let failed: Vec<_> = failures.iter().filter_map(|failure| failure.case).collect();
        let fails_on_whole_tiles = !self.findings_on_whole_tiles()?.is_empty();
        let is_better = |other: &Runner<'_>| {
            fails_on_whole_tiles
                && other.findings_on_whole_tiles().is_ok_and(|kinds| kinds.is_empty())
        };
        if let Some((advice, _)) =
            others.iter().find(|(_, other)| other.passes_quick_check(&failed))
        {
            return cannot_tell(
                "and the kernel fails with that",
                format!(
                    "it appears to be correct with {advice}, \
                     so pass that if it is how you launch it"
                ),
            );
        }
        if let Some((advice, _)) = others.iter().find(|(_, other)| is_better(other)) {
            return cannot_tell(
                "and the kernel fails with that",
                format!(
                    "it appears to be written for {advice}, so pass that if it is how you launch it"
                ),
            );
        }
        doubt.map_or(Ok(()), |doubt| {
            cannot_tell(
                doubt,
                format!(
                    "pass --block for the threads of a block, and \
                     --tile for the part of C that it computes{or_run}"
                ),
            )
        })
    }

    /// Evidence against a block or tile that was only assumed.
    fn doubt_about_launch(&self, known: &Convention, failures: &[Failure]) -> Option<&'static str> {
        let launch = self.subject.reading.launch.as_ref();
        let is_flat = !self.subject.program.reads_thread_index(1);
        let rejects_block = |Failure { finding, .. }: &Failure| match finding.kind {
            FindingKind::Assert => is_flat || finding.message.contains("blockDim"),
            kind => kind == FindingKind::Launch,
        };
        if known.block.is_none() && failures.iter().any(rejects_block) {
            return Some("which the kernel does not accept");
        } else if known.block.is_none()
            && launch.is_some_and(|launch| launch.per_block[0].is_none())
        {
            return Some("because the file's own launch is not made of constants");
        } else if known.tile.is_some() || known.grid_x == Some(GridX::Flat) {
            return None;
        }
        let ([rows, cols], tiling) = (self.footprint(2)?.extent(), self.signature.tiling);
        if known.block.is_none() && rows.min(cols) == 1 && is_flat {
            return Some("but the kernel never reads threadIdx.y");
        }
        let loops_over_c = rows.min(cols) == PROBE_SIZE;
        let reaches_further = rows.max(cols) > 2 * tiling.tile_rows.max(tiling.tile_cols) as usize;
        (reaches_further && !loops_over_c)
            .then_some("but the kernel's blocks cover a larger tile than that")
    }

    fn with_measured_tiles(&self, known: &Convention, flags: &CheckFlags) -> Vec<(String, Self)> {
        let blocks = known
            .block
            .map_or(COMMON_BLOCKS.map(|[x, y]| Dim3([x, y, 1])).to_vec(), |block| vec![block]);
        let directions = known.grid_x.map_or(vec![GridX::Cols, GridX::Rows], |given| vec![given]);
        let measure = |block| {
            let convention = Convention { block: Some(block), ..known.clone() };
            Self::new(self.subject, &convention, flags, self.card)
                .ok()?
                .with_measured_tile(&convention)
        };
        let runner = |convention: &Convention, grid_x| {
            Self::new(
                self.subject,
                &Convention { grid_x: Some(grid_x), ..convention.clone() },
                flags,
                self.card,
            )
            .ok()
        };
        let measured = blocks.into_iter().filter_map(measure);
        measured
            .flat_map(|convention| {
                directions
                    .iter()
                    .filter_map(|&grid_x| runner(&convention, grid_x))
                    .collect::<Vec<_>>()
            })
            .map(|runner| (runner.signature.to_string(), runner))
            .collect()
    }

    /// Each changes one thing that `known` leaves open, and comes with the flags for that.
    pub fn other_ways_to_call(
        &self,
        known: &Convention,
        flags: &CheckFlags,
    ) -> Vec<(String, Self)> {
        let mut ways = Vec::new();
        if known.grid_x.is_none() {
            for (name, grid_x) in [("rows", GridX::Rows), ("flat", GridX::Flat)] {
                ways.push((
                    format!("--grid-x {name}"),
                    Convention { grid_x: Some(grid_x), ..known.clone() },
                ));
            }
        }
        if known.block.is_none() {
            for side in [32, 8, 4, 2] {
                ways.push((
                    format!("--block {side}x{side}"),
                    Convention { block: Some(Dim3([side, side, 1])), ..known.clone() },
                ));
            }
            let flat = Convention {
                block: Some(Dim3([256, 1, 1])),
                grid_x: Some(GridX::Flat),
                ..known.clone()
            };
            ways.push(("--block 256 --grid-x flat".to_owned(), flat));
        }
        if flags.convention().args.is_empty() {
            let roles = self.signature.roles();
            let output_first =
                Role::renamed(&roles, [Role::A, Role::B, Role::C], [Role::C, Role::A, Role::B]);
            for args in
                [roles, output_first].iter().flat_map(|roles| Role::size_orders(roles)).skip(1)
            {
                ways.push((
                    format!("--args {}", Role::list(&args)),
                    Convention { args, ..known.clone() },
                ));
            }
        }
        let runner = |(advice, convention)| {
            Some((advice, Self::new(self.subject, &convention, flags, self.card).ok()?))
        };
        ways.into_iter().filter_map(runner).collect()
    }
}
