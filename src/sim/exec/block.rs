//! Runs one block, or a whole cluster: its warps take turns, each until it has to wait.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::barrier::Barriers;
use super::cluster_barrier::ClusterBarrier;
use super::copies::CopyQueue;
use super::distributed_shared::RemoteAccesses;
use super::grid::Grid;
use super::grid_barrier::Suspended;
use super::mbarrier::Mbarrier;
use super::overlay::Overlay;
use super::parity::Parities;
use super::recorder::Recorder;
use super::registers::Registers;
use super::tma_store::StoreQueue;
use super::trace::{Example, Trace};
use super::warp::{Path, State, Warp};
use super::warpgroup::WgmmaState;
use crate::sim::alu::with_vector_unit;
use crate::sim::finding::{FindingKind, Findings};
use crate::sim::program::{Instruction, Op, Space};
use crate::sim::sanitizer::{AsyncReads, Clock, Order, Publication, Region, Shadow};
use crate::sim::{Counters, Lanes, Program, WARP_SIZE};

/// After this many polls that changed nothing, a loop is assumed to be a spin-wait.
const MAX_IDLE_POLLS: u32 = 4;
/// After this many scheduling rounds with no synchronisation, a wait is reported as a deadlock.
const MAX_IDLE_ROUNDS: u32 = 1 << 10;
/// A trial with other parities gives up sooner, since most do deadlock.
const MAX_IDLE_ROUNDS_IN_TRIAL: u32 = 1 << 4;

thread_local! {
    /// Register files are slow to allocate, so each host thread keeps those of its last block.
    static SPARE_REGISTERS: RefCell<Vec<Registers>> = RefCell::default();
}

/// The block cannot continue, because of a finding or because the launch is abandoned.
pub struct Stop;

/// One instruction, about to be executed by some lanes of a warp.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub instruction: &'a Instruction,
    pub pc: u32,
    pub warp: usize,
    pub lanes: u32,
}

impl Step<'_> {
    pub fn thread(&self, lane: usize) -> usize {
        self.warp * WARP_SIZE + lane
    }

    pub fn first_thread(&self) -> usize {
        self.thread(self.lanes.trailing_zeros() as usize)
    }
}

/// In a launch with clusters this holds a whole cluster, numbered as `ClusterLayout` says.
pub struct Block<'a> {
    pub grid: &'a Grid<'a>,
    pub program: &'a Program,
    pub index: u64,
    pub warps: Vec<Warp>,
    /// By rank in the cluster.
    pub barriers: Vec<Barriers>,
    pub cluster_barrier: ClusterBarrier,
    pub remote_accesses: RemoteAccesses,
    /// By thread.
    pub stores: BTreeMap<usize, StoreQueue>,
    pub copies: FxHashMap<usize, CopyQueue>,
    /// By address.
    pub mbarriers: FxHashMap<u64, Mbarrier>,
    pub parities: Parities,
    /// For each warp, if the kernel has a `wgmma`.
    pub wgmma: Vec<WgmmaState>,
    /// The first wait in this round that did not complete.
    pub stalled: Option<(u32, usize)>,
    /// The instruction with which the block has arrived at a grid barrier.
    pub at_grid_barrier: Option<u32>,

    pub shared: Region,
    pub shared_shadow: Shadow,
    pub async_reads: AsyncReads,
    pub local: Region,
    pub overlay: Overlay,
    /// Set if a store writes to an untracked buffer. From then on every buffer is tracked.
    pub wrote_untracked_buffer: bool,
    /// For each instruction that has read unwritten global memory, the first such address.
    pub unwritten_reads: FxHashMap<u32, u64>,

    pub order: Order,
    /// Each thread's vector clock at its last fence.
    pub fenced: FxHashMap<usize, Clock>,
    /// The vector clock that an atomic read of each address acquires.
    pub released: FxHashMap<u64, Clock>,
    pub publication: Publication,

    pub findings: Findings,
    /// By source line. A block with a recorder counts there instead.
    pub counters: Vec<Counters>,
    pub recorder: Option<Box<Recorder>>,
    pub output: String,
    /// By instruction and memory. `None` in a block that records none.
    pub examples: Option<BTreeMap<(u32, bool), Example>>,
    pub trace: Option<Box<Trace>>,
    /// A row of registers to compute into.
    pub scratch: Box<Lanes>,
    pub steps: u32,
    /// `steps` when the block last asked whether it may go on.
    pub steps_when_watched: u32,
    /// An unsupported feature that can be detected only at run time.
    pub unsupported: Option<&'static str>,
}

/// The results of running a block.
pub struct Finished {
    pub index: u64,
    pub overlay: Overlay,
    pub publication: Publication,
    pub parities: Parities,
    pub findings: Findings,
    pub counters: Vec<Counters>,
    pub recorder: Option<Box<Recorder>>,
    pub output: String,
    pub examples: Vec<Example>,
    pub trace: Option<Box<Trace>>,
    pub steps: u64,
    pub stopped: bool,
    pub unsupported: Option<&'static str>,
}

impl<'a> Block<'a> {
    pub fn new(grid: &'a Grid<'a>, index: u64) -> Self {
        let program = grid.program;
        let layout = &grid.layout;
        let threads =
            layout.threads_of(layout.blocks - 1).start + grid.launch.block.volume() as usize;
        let warps: Vec<_> = (0..layout.warps())
            .map(|warp| {
                let mut registers = SPARE_REGISTERS.with_borrow_mut(Vec::pop).unwrap_or_default();
                registers
                    .reset(&program.registers, |preset| layout.preset_row(index, warp, preset));
                Warp::new(registers, layout.lanes_of(warp))
            })
            .collect();
        let shared_bytes = layout.blocks * grid.shared.storage_bytes() as usize;
        Self {
            grid,
            program,
            index,
            barriers: (0..layout.blocks).map(|_| Barriers::default()).collect(),
            cluster_barrier: ClusterBarrier::default(),
            remote_accesses: RemoteAccesses::default(),
            stores: BTreeMap::new(),
            copies: FxHashMap::default(),
            mbarriers: FxHashMap::default(),
            parities: Parities::default(),
            wgmma: Vec::new(),
            stalled: None,
            at_grid_barrier: None,
            async_reads: AsyncReads::default(),
            shared: Region::shared(&grid.shared, shared_bytes),
            shared_shadow: Shadow::new(program.analysis.shared_unit, shared_bytes),
            local: Region::unwritten(threads * program.local.storage_bytes() as usize),
            overlay: Overlay::new(program.analysis.global_unit),
            wrote_untracked_buffer: false,
            unwritten_reads: FxHashMap::default(),
            order: Order::new(warps.len()),
            fenced: FxHashMap::default(),
            released: FxHashMap::default(),
            publication: Publication::default(),
            findings: Findings::default(),
            counters: vec![Counters::default(); program.lines.len()],
            recorder: grid.recorded.weight_of(index).map(|_| Box::new(Recorder::new(program))),
            output: String::new(),
            examples: (grid.options.profile && index == 0).then(BTreeMap::new),
            trace: (grid.options.trace && index == 0).then(|| Box::new(Trace::new(warps.len()))),
            scratch: Box::default(),
            steps: 0,
            steps_when_watched: 0,
            unsupported: None,
            warps,
        }
    }

    /// Also returns its state if it has reached a grid barrier.
    pub fn run(mut self) -> (Finished, Option<Suspended>) {
        if self.program.analysis.has_wgmma {
            self.prepare_wgmma();
        }
        let stopped = with_vector_unit(
            #[inline(always)]
            || self.run_warps(),
        )
        .is_err();
        self.publication.acquired_from = std::mem::take(&mut self.order.acquired_from);
        let suspended = self.at_grid_barrier.filter(|_| !stopped).map(|pc| self.suspend(pc));
        if !stopped && suspended.is_none() {
            self.check_remote_accesses_completed();
            self.check_stores_have_read();
        }
        // Setting up is work too, and must count toward the limit on a whole launch.
        let setup = self.warps.len() * self.program.registers.len()
            + (self.shared.bytes.len() + self.local.bytes.len()) / 64;
        let files = self.warps.into_iter().map(|warp| warp.registers);
        SPARE_REGISTERS.with_borrow_mut(|spare| spare.extend(files));
        let Self { index, overlay, publication, findings, counters, output, steps, .. } = self;
        let recorder = self.recorder;
        let counters = recorder.as_ref().map_or(counters, |own| own.counters_by_line(self.program));
        let examples = self.examples.into_iter().flat_map(BTreeMap::into_values).collect();
        let finished = Finished {
            index,
            overlay,
            publication,
            parities: self.parities,
            findings,
            counters,
            recorder,
            output,
            examples,
            trace: self.trace,
            steps: u64::from(steps) + setup as u64,
            stopped,
            unsupported: self.unsupported,
        };
        (finished, suspended)
    }

    #[inline(always)]
    fn run_warps(&mut self) -> Result<(), Stop> {
        let max_idle_rounds =
            if self.parities.is_trial() { MAX_IDLE_ROUNDS_IN_TRIAL } else { MAX_IDLE_ROUNDS };
        let mut idle_rounds = 0;
        // Once poison has stopped a path, the others get one more round. One of them may write the
        // memory that was read, and so show that the cause is a race.
        let mut findings_at_poison = None;
        while self.at_grid_barrier.is_none() && self.warps.iter().any(|warp| warp.alive != 0) {
            let (steps_before, time_before) = (self.steps, self.order.now);
            let last_round = findings_at_poison;
            for warp in 0..self.warps.len() {
                self.warps[warp].wake_yielded();
                while let Some(path) = self.warps[warp].take_next() {
                    if self.run_path(warp, path).is_err() {
                        if self.findings.last_kind() != Some(FindingKind::Uninitialized) {
                            return Err(self.stop_after(findings_at_poison));
                        }
                        findings_at_poison.get_or_insert(self.findings.all.len());
                    }
                }
            }
            if last_round.is_some() {
                return Err(self.stop_after(last_round));
            }
            if self.steps == steps_before {
                return Err(self.report_deadlock());
            }
            match self.stalled.take().filter(|_| self.order.now == time_before) {
                None => idle_rounds = 0,
                Some(_) if idle_rounds < max_idle_rounds || findings_at_poison.is_some() => {
                    idle_rounds += 1
                }
                Some((pc, thread)) => return Err(self.report_deadlocked_wait(pc, thread)),
            }
        }
        findings_at_poison.map_or(Ok(()), |_| Err(self.stop_after(findings_at_poison)))
    }

    /// Of the findings that came after poison stopped a path, only a race is not a consequence.
    fn stop_after(&mut self, findings_at_poison: Option<usize>) -> Stop {
        let all = &mut self.findings.all;
        let later = all.split_off(findings_at_poison.unwrap_or(all.len()));
        all.extend(later.into_iter().filter(|(_, finding)| finding.kind == FindingKind::Race));
        Stop
    }

    #[inline(always)]
    pub fn counters(&mut self, step: Step<'_>) -> &mut Counters {
        match &mut self.recorder {
            Some(recorder) => &mut recorder.costs[step.pc as usize].counters,
            None => &mut self.counters[step.instruction.line as usize],
        }
    }

    /// Records a wait that has not completed, and makes the warp yield at the end of its loop.
    pub fn stall(&mut self, step: Step<'_>) {
        self.stalled.get_or_insert((step.pc, step.first_thread()));
        self.warps[step.warp].idle_polls = MAX_IDLE_POLLS;
    }

    /// Runs until the path diverges, waits, exits, or reaches a reconvergence point.
    #[inline(always)]
    fn run_path(&mut self, warp: usize, Path { mut pc, lanes, .. }: Path) -> Result<(), Stop> {
        let (program, warp_in_block) = (self.program, self.grid.layout.warp_in_block(warp));
        loop {
            let instruction = &program.instructions[pc as usize];
            let mut step = Step { instruction, pc, warp, lanes };
            self.steps += 1;
            if let Some(recorder) = &mut self.recorder {
                recorder.execute(pc, warp_in_block);
            }
            if let Some(guard) = instruction.guard {
                self.require_defined(step, guard.predicate, "this condition")?;
                let holds = self.warps[warp].registers.true_lanes(guard.predicate);
                step.lanes &= if guard.negated { !holds } else { holds };
            }
            let skipping = lanes & !step.lanes;
            if program.analysis.has_wgmma {
                self.track_accumulators(step);
            }

            let mut next = pc + 1;
            match &instruction.op {
                _ if step.lanes == 0 => {}
                Op::Alu(alu) => {
                    let is_poisoned = self.warps[warp].registers.compute(
                        alu,
                        instruction.targets[0],
                        &instruction.sources,
                        step.lanes,
                        &mut self.scratch,
                    );
                    if is_poisoned && self.grid.options.is_library {
                        self.track_poison_in_library(step, alu);
                    }
                    if let Some((ty, flops)) = alu.flops {
                        let flops = flops * step.lanes.count_ones();
                        self.counters(step).add_flops(ty, flops);
                        self.count_overlap(step, flops.into());
                    }
                }
                &Op::Branch { target } if skipping == 0 => next = target,
                Op::Branch { .. }
                | Op::Exit
                | Op::Barrier(_)
                | Op::WaitForCluster
                | Op::Collective(_) => {
                    // A loop can also repeat by falling through to its first instruction.
                    let falls_through =
                        skipping != 0 || !matches!(instruction.op, Op::Branch { .. } | Op::Exit);
                    if falls_through && program.instructions[next as usize].rank <= instruction.rank
                    {
                        self.check_progress(Step { lanes, ..step })?;
                    }
                    if skipping != 0 {
                        self.warps[warp].queue(program, pc, next, skipping, State::Ready);
                    }
                    return self.leave_path(step);
                }
                Op::WgmmaWaitGroup(_) | Op::SetRegisterCount(_) => {
                    if !self.try_waiting(step) {
                        self.warps[warp].add(Path {
                            pc,
                            lanes,
                            rank: instruction.rank,
                            state: State::Yielded,
                        });
                        return Ok(());
                    }
                }
                Op::Load(access) | Op::Store(access)
                    if self.grid.options.in_lockstep
                        && matches!(access.space, Space::Shared | Space::Generic)
                        && self.warps[warp].paths.is_empty() =>
                {
                    self.execute(step)?;
                    self.state_after_jump(Step { lanes, ..step }, next)?;
                    self.warps[warp].queue(program, pc, next, lanes, State::Yielded);
                    return Ok(());
                }
                _ => self.execute(step)?,
            }

            if program.instructions[next as usize].joins {
                let state = self.state_after_jump(Step { lanes, ..step }, next)?;
                if state != State::Ready || !self.warps[warp].paths.is_empty() {
                    self.warps[warp].queue(program, pc, next, lanes, state);
                    return Ok(());
                }
            }
            pc = next;
        }
    }

    /// False if the warp must retry this instruction.
    fn try_waiting(&mut self, step: Step<'_>) -> bool {
        match step.instruction.op {
            Op::WgmmaWaitGroup(pending) => self.wgmma_wait_group(step, pending),
            Op::SetRegisterCount(count) => self.set_register_count(step, count),
            _ => unreachable!("no other instruction waits by trying again"),
        }
    }

    fn state_after_jump(&mut self, step: Step<'_>, to: u32) -> Result<State, Stop> {
        if self.program.instructions[to as usize].rank > step.instruction.rank {
            return Ok(State::Ready);
        }
        self.check_progress(step)?;
        if self.warps[step.warp].idle_polls < MAX_IDLE_POLLS {
            return Ok(State::Ready);
        }
        self.warps[step.warp].idle_polls = 0;
        Ok(State::Yielded)
    }

    fn leave_path(&mut self, step: Step<'a>) -> Result<(), Stop> {
        let Step { warp, pc, lanes, .. } = step;
        match step.instruction.op {
            Op::Branch { target } => {
                let state = self.state_after_jump(step, target)?;
                self.warps[warp].queue(self.program, pc, target, lanes, state);
                Ok(())
            }
            Op::Barrier(_) => self.wait_at_barrier(step),
            Op::WaitForCluster => self.wait_for_cluster(step),
            Op::Collective(_) => self.wait_at_collective(step),
            _ => {
                // Barriers and collectives do not wait for lanes that have exited.
                self.warps[warp].alive &= !lanes;
                self.release_collectives(warp)?;
                self.release_cluster_barrier();
                self.release_barriers(warp)
            }
        }
    }

    #[inline(always)]
    fn execute(&mut self, step: Step<'a>) -> Result<(), Stop> {
        match &step.instruction.op {
            Op::Load(access) => self.load(step, access)?,
            Op::Store(access) => self.store(step, access)?,
            Op::Atomic(access, update) => self.atomic(step, access, update)?,
            &Op::Fence { whole_device } => self.fence(step, whole_device),
            Op::CopyAsync { to, from } => self.start_copy(step, to, from)?,
            Op::CommitCopies => self.commit_copies(step),
            &Op::WaitForCopies(groups) => self.wait_for_copies(step, groups),
            &Op::Mbarrier(ref access, op) => self.mbarrier(step, access, op)?,
            &Op::ArriveAfterCopies { ref barrier, expected } => {
                self.arrive_after_copies(step, barrier, expected)?
            }
            Op::LoadBulk(copy) => self.load_bulk(step, copy)?,
            Op::StoreBulk(copy) => self.store_bulk(step, copy)?,
            Op::CommitStores => self.commit_stores(step),
            &Op::WaitForStores { pending, reads_only } => {
                self.wait_for_stores(step, pending, reads_only)
            }
            &Op::ArriveAtCluster { relaxed } => self.arrive_at_cluster(step, relaxed)?,
            Op::FenceMbarrierInit => self.fence(step, false),
            Op::FenceProxy => self.order.fence_proxy(step.warp, step.lanes),
            Op::ActiveMask => self.warps[step.warp].registers.set_row(
                step.instruction.targets[0],
                step.lanes,
                &[step.lanes.into(); WARP_SIZE],
            ),
            // Timing is not modelled, so the clocks count the instructions that have run.
            Op::ReadClock => self.warps[step.warp].registers.set_row(
                step.instruction.targets[0],
                step.lanes,
                &[self.steps.into(); WARP_SIZE],
            ),
            Op::Print => self.print(step),
            Op::AssertFailed | Op::Trap => return Err(self.report_assert(step)),
            Op::GenericAddressAsShared => return Err(self.report_generic_address(step)),
            Op::Alu(_)
            | Op::Branch { .. }
            | Op::Exit
            | Op::Barrier(_)
            | Op::Collective(_)
            | Op::WaitForCluster
            | Op::SetRegisterCount(_)
            | Op::WgmmaWaitGroup(_) => {
                unreachable!("`run_path` handles these")
            }
        }
        Ok(())
    }
}
