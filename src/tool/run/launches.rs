//! A kernel launch: its configuration, its arguments, and running or replaying it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Sabotage;
use super::allocations::Kind;
use super::codes::Code;
use super::copies::Rows;
use super::log::{Event, LaunchSite, Progress};
use super::modules::Kernel;
use super::races::Role;
use super::reuse::{Key, Simulated, Snapshot, pointers_in};
use super::session::{Failure, Served, Session};
use crate::sim::{self, Finding, FindingKind, Options};
use crate::tool::explain::Prediction;
use crate::types::launch::{Dim3, Launch};
use crate::{Error, ErrorKind};

/// An estimate from less than this is too rough to refuse a launch on.
const TIME_TO_ESTIMATE: Duration = Duration::from_secs(3);
/// A launch that has a finding is abandoned if it would take longer than this to finish.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_SCALAR_BYTES: u64 = 64;
const WAY_OUT: &str = "use a smaller size: halving n makes a matrix product 8 \
    times quicker to simulate, and finds the same mistakes. \
    Or raise --timeout, or run the program on a GPU";

impl Session<'_, '_> {
    pub fn launch(&mut self, arguments: [u64; 12]) -> Served {
        let [handle, gx, gy, gz, bx, by, bz, shared, stream, pointers, is_cooperative, caller] =
            arguments;
        // The backtrace starts in a stub that nvcc attributes to the kernel's own definition.
        self.line = self.lines.find(&[caller.wrapping_sub(1)]).or(self.line.take());
        let kernel = self.kernel(handle)?;
        let [grid, block] =
            [[gx, gy, gz], [bx, by, bz]].map(|size| Dim3(size.map(|size| size as u32)));
        let launch =
            Launch { grid, block, dynamic_shared_bytes: shared.try_into().unwrap_or(u32::MAX) };
        let is_cooperative = is_cooperative != 0;
        if let Some((code, why, help)) = self.launch_error(&kernel, launch, is_cooperative) {
            let finding = self.finding(
                FindingKind::Launch,
                format!("the launch of {} fails with {code}: {why}", kernel.name.short()),
                help,
            );
            if !self.unchecked_launches.iter().any(|earlier| earlier.line == finding.line) {
                self.unchecked_launches.push(finding);
            }
            // Any other way of launching returns the error, and the program may well have checked that.
            if caller == 0 {
                self.mark_launches_checked();
            }
            return Err(Failure::Returns(code));
        }
        let role = if kernel.may_signal_to_host() { Role::SignallingLaunch } else { Role::Launch };
        let job = self.issue(stream, format!("the kernel {}", kernel.name.short()), role)?;
        if self.sticky_error.is_some() || self.sabotage == Some(Sabotage::IdleKernels) {
            return Ok(());
        }

        let started = Instant::now();
        let key = Key {
            kernel: handle,
            launch,
            is_cooperative,
            arguments: self.read_arguments(&kernel, pointers)?,
        };
        self.examine_launch(&kernel, &key.arguments);
        let roots = key.arguments.iter().flat_map(|argument| pointers_in(argument));
        let roots: Vec<_> = roots.chain(kernel.program.linked_variables.iter().copied()).collect();
        if self.sabotage == Some(Sabotage::ZeroedArrays) {
            for array in self.reachable_from(roots.clone())? {
                if array.bytes > MAX_SCALAR_BYTES {
                    self.scatter(
                        Rows::of_bytes(array.address, array.bytes),
                        Some(Kind::Device),
                        &vec![0; array.bytes as usize],
                    )?;
                }
            }
        }
        let buffers = self.reachable_from(roots)?;
        self.launches += 1;
        let earlier = self.reusable(&key);
        let simulated = match &earlier {
            Some(simulated) => simulated.clone(),
            None => Rc::new(self.simulate(&kernel, &key, &buffers)?),
        };
        let Simulated { outcome, prediction } = &*simulated;
        self.check_reach(&buffers, outcome)?;
        let mut changes = Vec::new();
        for effect in &outcome.effects {
            changes.push(if earlier.is_some() {
                self.memory.replay(effect)
            } else {
                effect.changed
            });
            self.track(&job, effect.address, effect.uses.clone(), changes[changes.len() - 1]);
        }
        self.time_simulating += started.elapsed();

        if !outcome.output.is_empty() {
            self.unflushed_output.get_or_insert((String::new(), self.line.clone())).0 +=
                &outcome.output;
        }
        self.report_kernel_findings(&kernel, &key, &buffers, outcome);
        for (effect, changes) in
            outcome.effects.iter().zip(changes).filter(|(effect, _)| effect.writes())
        {
            // A finding that is held back makes bytes unwritten again.
            let whole = self.allocations[effect.address].addresses().into();
            let written = if outcome.was_abandoned { &whole } else { &effect.uses.written };
            self.mark_written_by_device(written, changes || !outcome.findings.is_empty())?;
        }
        self.log.launch(LaunchSite {
            kernel: kernel.name.written.clone(),
            line: self.line.clone(),
            launch: Some(launch),
            has_loop: kernel.program.has_loop(),
            count: 1,
            reused: earlier.is_some().into(),
            counters: outcome.finished.then_some(outcome.counters),
            predicted: prediction.as_ref().map(Into::into),
        });
        if earlier.is_none() && self.sticky_error.is_none() {
            self.keep_for_reuse(key, &buffers, simulated);
        }
        Ok(())
    }

    fn launch_error(
        &self,
        kernel: &Kernel,
        launch: Launch,
        is_cooperative: bool,
    ) -> Option<(Code, String, &'static str)> {
        let shared_limit = self.modules.dynamic_shared_limit(kernel);
        let without_shared = Launch { dynamic_shared_bytes: 0, ..launch };
        if let Some(why) =
            without_shared.launch_error(&kernel.program, &self.card, Some(kernel.registers), true)
        {
            let needs_too_much =
                (kernel.max_threads() + 1..=Launch::MAX_THREADS).contains(&launch.block.volume());
            let code = if needs_too_much {
                Code::LaunchOutOfResources
            } else {
                Code::InvalidConfiguration
            };
            return Some((
                code,
                why,
                "the grid comes first in <<<grid, block>>>, and counts blocks. Neither may \
                 have a size of 0, and a block has at most 1024 threads, such as 32x32",
            ));
        }
        if u64::from(launch.dynamic_shared_bytes) > shared_limit {
            let why = format!(
                "it asks for {} bytes of dynamic shared memory, and the limit is {shared_limit}",
                launch.dynamic_shared_bytes
            );
            return Some((
                Code::InvalidValue,
                why,
                "use less, or raise the limit with cudaFuncSetAttribute \
                 and cudaFuncAttributeMaxDynamicSharedMemorySize",
            ));
        }
        let resident =
            kernel.blocks_per_sm(&self.card, launch) * u64::from(self.card.multiprocessors);
        (is_cooperative && launch.grid.volume() > resident).then(|| {
            let why = format!(
                "it has {} blocks, and only {resident} can be resident at once",
                launch.grid.volume()
            );
            (
                Code::CooperativeLaunchTooLarge,
                why,
                "size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor, \
                 and let each block loop over the data",
            )
        })
    }

    /// `pointers` is the address of an array that has the address of each argument.
    fn read_arguments(&mut self, kernel: &Kernel, pointers: u64) -> Served<Vec<Vec<u8>>> {
        let parameters = &kernel.program.parameters;
        let addresses: Vec<u64> =
            bytemuck::pod_collect_to_vec(&self.read_host(pointers, 8 * parameters.len() as u64)?);
        let mut arguments = Vec::new();
        for (address, parameter) in addresses.into_iter().zip(parameters) {
            let mut argument = self.read_host(address, parameter.bytes as u64)?;
            // A kernel may be given the host's own pointer to registered memory.
            for word in argument.as_chunks_mut().0 {
                if let Some(device) = self.allocations.registered_as(u64::from_le_bytes(*word)) {
                    *word = device.to_le_bytes();
                }
            }
            arguments.push(argument);
        }
        Ok(arguments)
    }

    fn simulate(&mut self, kernel: &Kernel, key: &Key, buffers: &[Snapshot]) -> Served<Simulated> {
        let options = Options {
            card: self.card,
            max_steps: Options::MAX_STEPS,
            cooperative: key.is_cooperative,
            record_work: !self.is_marked,
            is_library: kernel
                .program
                .source_file()
                .is_some_and(|file| !self.lines.own_files.contains(file)),
            ..Options::default()
        };
        let (name, started, process) = (kernel.name.short(), Instant::now(), &self.channel.process);
        let (mut refusal, mut phase) = (None, (started, 0));
        // Reading the unfilled end of a padded buffer may do no harm, which only the whole launch can show.
        let is_decisive = |finding: &Finding| {
            let before = self
                .allocations
                .source_of(finding, buffers)
                .filter(|_| finding.kind == FindingKind::Uninitialized);
            !options.is_library
                && before.is_none_or(|before| 2 * before.unwritten_bytes > before.bytes)
        };
        let mut watch = |progress: sim::Progress<'_>| {
            let (elapsed, fraction_done) =
                (started.elapsed(), progress.blocks_run as f64 / progress.blocks as f64);
            // After a grid barrier, the blocks are counted again.
            if !progress.is_inside_block {
                let has_restarted = progress.blocks_run <= phase.1;
                phase = (if has_restarted { Instant::now() } else { phase.0 }, progress.blocks_run);
            }
            let in_phase = phase.0.elapsed();
            let left = (progress.blocks_run > 0)
                .then(|| in_phase.mul_f64((1.0 - fraction_done) / fraction_done));
            (self.log.observe)(Event::Progress(Progress {
                kernel: &name,
                launches: self.launches,
                fraction_done,
                elapsed,
                left,
            }));
            // A block that is still running is no basis for an estimate.
            let left = left.filter(|_| !progress.is_inside_block).unwrap_or_default();
            let allowed = process.deadline.saturating_duration_since(Instant::now());
            let limit = process.time_limit.as_secs();
            // A GPU, too, abandons a kernel at an invalid address.
            if progress.has_invalid_address
                || (left > PATIENCE || progress.is_inside_block && elapsed > PATIENCE)
                    && progress.first_finding.is_some_and(is_decisive)
            {
                return false;
            } else if allowed.is_zero() {
                refusal = Some(format!(
                    "the time limit of {limit} s ran out in launch {}, of {name}",
                    self.launches
                ));
            } else if in_phase > TIME_TO_ESTIMATE && left > allowed.mul_f64(1.5) {
                refusal = Some(format!(
                    "simulating {name} would take about {} s more, and the time limit is {limit} s",
                    left.as_secs()
                ));
            }
            refusal.is_none()
        };
        let outcome = sim::run_watched(
            &kernel.program,
            key.launch,
            &key.arguments,
            &mut self.memory,
            &options,
            &mut watch,
        );
        (self.log.observe)(Event::LaunchEnded);
        let is_only_long = |finding: &&Finding| {
            finding.kind == FindingKind::Timeout
                && finding.message != Finding::INFINITE_LOOP
                && kernel.program.has_only_counted_loops()
        };
        let too_long = outcome.iter().flat_map(|outcome| &outcome.findings).find(is_only_long);
        let too_long = too_long.map(|finding| {
            format!(
                "a block of {name} is still in the loop at {} after \
                 {} warp instructions, which is the simulator's limit",
                finding.line.clone().unwrap_or_default(),
                Options::MAX_STEPS
            )
        });
        match (outcome, refusal.or(too_long)) {
            (Ok(mut outcome), None) => {
                outcome.findings.retain(|finding| {
                    !options.is_library || self.is_callers_fault(finding, buffers)
                });
                let work = std::mem::take(&mut outcome.work);
                let prediction = (!self.is_marked
                    && outcome.finished
                    && (outcome.findings.is_empty() || self.can_hold_back(&outcome)))
                .then(|| {
                    let assembly = kernel.assembly(&self.card, options.is_library);
                    let flops = outcome.counters.flops();
                    Prediction::new(&kernel.program, key.launch, &work, assembly, &self.card, flops)
                });
                Ok(Simulated { outcome, prediction })
            }
            (Ok(_), Some(message)) => {
                Err(Error::new(ErrorKind::Unavailable, message).with_help(WAY_OUT).into())
            }
            (Err(error @ sim::Error::Limit { .. }), _) => Err(Error::from(error)
                .during(name)
                .with_help("use a smaller size, or run the program on a GPU")
                .into()),
            (Err(error), _) => Err(Error::from(error).during(name).into()),
        }
    }

    pub fn mark_launches_checked(&mut self) {
        self.unchecked_launches.drain(..).for_each(|finding| self.log.suspect(finding));
    }

    pub fn report_unchecked_launches(&mut self) {
        for finding in self.unchecked_launches.drain(..) {
            let message = format!(
                "{}. The kernel never runs, and the program \
                 does not call cudaGetLastError() to find out",
                finding.message
            );
            self.log.finding(Finding { message, ..finding });
        }
    }
}
