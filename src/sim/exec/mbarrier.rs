//! `mbarrier`: a barrier in shared memory that counts arrivals and copied bytes, phase after phase.

use rustc_hash::FxHashMap;

use super::copies::Copies;
use super::core::Core;
use super::parity::Parities;
use super::step::{Executed, Step, Stop};
use super::storage::Cell;
use crate::sim::finding::FindingKind;
use crate::sim::program::{Access, MbarrierOp, Op};
use crate::sim::sanitizer::{Agent, Clock, Kind, Stamp, Value};
use crate::sim::{WARP_SIZE, lanes_of, mask_where};

const BYTES: usize = 8;
const MAX_COUNT: i64 = (1 << 20) - 1;

struct Mbarrier {
    /// Each phase is a batch of this agent's work.
    agent: Agent,
    /// `None` once it has been invalidated.
    expected: Option<i64>,
    initialized: Stamp,
    missing_arrivals: i64,
    missing_bytes: i64,
    phases_completed: u64,
    /// By thread: how many of its waits have completed.
    waits: Vec<u32>,
    /// The joined vector clocks of all arrivals so far, and a copy from the last completed phase.
    pending_clock: Clock,
    completed_clock: Clock,
}

#[derive(Default)]
pub struct Mbarriers {
    by_address: FxHashMap<u64, Mbarrier>,
    pub parities: Parities,
}

impl Mbarriers {
    pub fn execute(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        access: &Access,
        op: MbarrierOp,
    ) -> Executed {
        let sources = &step.instruction.sources;
        let addresses = core.addresses(step, sources[0], access)?;
        core.require_defined(step, sources[1], "this mbarrier operation")?;
        let operands = *core.warps[step.warp].registers.row(sources[1]);

        // Usually all lanes have the same operands, so they can share one clock.
        let mut left = step.lanes;
        while let Some(lane) = lanes_of(left).next() {
            let (address, operand) = (addresses[lane], operands[lane]);
            let alike =
                mask_where(|other| (addresses[other], operands[other]) == (address, operand));
            let step = Step { lanes: left & alike, ..step };
            left &= !alike;

            if !matches!(op, MbarrierOp::Arrive | MbarrierOp::ArriveAndExpect | MbarrierOp::Expect)
                && core.grid.layout.is_in_peer(step.warp, address)
            {
                let message =
                    "this thread initialises, invalidates or waits on another block's mbarrier"
                        .to_owned();
                let help = "do this in the block that owns the mbarrier: other blocks may only use arrive and expect_tx on it";
                return Err(core.reporter.stop(step, FindingKind::Barrier, message, help));
            }
            let count = i64::from(operand as u32);
            let result = match op {
                MbarrierOp::Initialize => self.initialize(core, step, address, count)?,
                MbarrierOp::Invalidate => {
                    self.find(core, step, address)?.expected = None;
                    0
                }
                MbarrierOp::Arrive => self.arrive(core, step, address, count, 0)?,
                MbarrierOp::ArriveAndExpect => self.arrive(core, step, address, 1, count)?,
                MbarrierOp::Expect => self.arrive(core, step, address, 0, count)?,
                MbarrierOp::Test { by_parity, call_site } => {
                    self.test(core, step, address, operand, by_parity, call_site)?.into()
                }
            };
            for &target in &step.instruction.targets {
                core.warps[step.warp].registers.set_row(target, step.lanes, &[result; _]);
            }
        }
        Ok(())
    }

    fn initialize(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
        count: i64,
    ) -> Executed<u64> {
        if !(1..=MAX_COUNT).contains(&count) {
            let message = format!("mbarrier.init is given an invalid arrival count of {count}");
            let help = "use an arrival count from 1 to 2^20 - 1";
            return Err(core.reporter.stop(step, FindingKind::Barrier, message, help));
        }
        for lane in lanes_of(step.lanes) {
            core.write(step, lane, address, BYTES, Value::defined(count as u128), Kind::Write);
        }
        let agent = match self.by_address.remove(&address) {
            Some(old) => old.agent,
            None => core.order.new_agent(),
        };
        let fresh = Mbarrier {
            agent,
            expected: Some(count),
            initialized: Stamp::new(core.order.now, step.pc, step.first_thread()),
            missing_arrivals: count,
            missing_bytes: 0,
            phases_completed: 0,
            waits: vec![0; core.warps.len() * WARP_SIZE],
            pending_clock: Clock::default(),
            completed_clock: Clock::default(),
        };
        self.by_address.insert(address, fresh);
        Ok(0)
    }

    /// Every use counts as a read, so that one which is not ordered after the `init` is a race.
    fn find(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
    ) -> Executed<&mut Mbarrier> {
        let lane = step.lanes.trailing_zeros() as usize;
        let is_shared = matches!(
            core.locate(step, lane, address, BYTES, Kind::Read).ok_or(Stop)?,
            Cell::Shared(_)
        );
        let found =
            self.by_address.get(&address).filter(|found| is_shared && found.expected.is_some());
        let is_in_peer = core.grid.layout.is_in_peer(step.warp, address);
        if is_in_peer {
            // This gives the same finding, whichever block happened to run first.
            let is_ready = |found: &Mbarrier| {
                lanes_of(step.lanes)
                    .all(|lane| core.order.happens_before(found.initialized, step.thread(lane)))
            };
            if !found.is_some_and(is_ready) {
                let message = format!(
                    "this thread uses the mbarrier at {} with no synchronisation after its mbarrier.init",
                    core.grid.describe(address)
                );
                let help = "put a cluster barrier after mbarrier.init, and if barrier.cluster.arrive is .relaxed, put fence.mbarrier_init before it";
                return Err(core.reporter.stop(step, FindingKind::Race, message, help));
            }
        } else if found.is_none() {
            let message = "this thread uses an mbarrier that has not been initialised".to_owned();
            let help = "declare the mbarrier in shared memory, make one thread execute mbarrier.init on it, and put __syncthreads() after that";
            return Err(core.reporter.stop(step, FindingKind::Uninitialized, message, help));
        }
        // A copy's use of a peer's mbarrier ends with the phase, not with anything its thread does.
        if !(matches!(step.instruction.op, Op::LoadBulk(_)) && is_in_peer) {
            for lane in lanes_of(step.lanes) {
                core.read(step, lane, address, BYTES, Kind::Read);
            }
        }
        Ok(self.by_address.get_mut(&address).expect("it has just been found"))
    }

    /// `arrivals` and `bytes` are for each lane. Returns the phase, as the token to wait with.
    fn arrive(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
        arrivals: i64,
        bytes: i64,
    ) -> Executed<u64> {
        let phase = self.find(core, step, address)?.phases_completed;
        core.order.tick();
        for lane in lanes_of(step.lanes) {
            let barrier = self.by_address.get_mut(&address).expect("it has just been found");
            if arrivals > 0 {
                core.order.release(step.warp, 1 << lane, &mut barrier.pending_clock);
            }
            self.count_down(core, step, address, arrivals, -bytes)?;
        }
        Ok(phase)
    }

    /// `cp.async.mbarrier.arrive`: each lane's copies so far complete when this phase does.
    pub fn arrive_after_copies(
        &mut self,
        core: &mut Core<'_>,
        copies: &mut Copies,
        step: Step<'_>,
        access: &Access,
        expected: bool,
    ) -> Executed {
        let addresses = core.addresses(step, step.instruction.sources[0], access)?;
        core.order.tick();
        for lane in lanes_of(step.lanes) {
            let step = Step { lanes: 1 << lane, ..step };
            let (agent, batches) = copies.assign_to_agent(core, step.thread(lane));
            self.find(core, step, addresses[lane])?.pending_clock.include(agent, batches);
            if expected {
                self.count_down(core, step, addresses[lane], 1, 0)?;
            }
        }
        Ok(())
    }

    /// Performs a copy's complete-tx operation, and returns its time. It completes with this phase.
    pub fn complete_bytes(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
        bytes: u64,
    ) -> Executed<u32> {
        let agent = self.find(core, step, address)?.agent;
        let time = core.order.time_of_open_batch(agent);
        core.order.tick();
        self.count_down(core, step, address, 0, bytes as i64).map(|()| time)
    }

    fn count_down(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
        arrivals: i64,
        bytes: i64,
    ) -> Executed {
        let barrier = self.by_address.get_mut(&address).expect("the caller has found it");
        barrier.missing_arrivals -= arrivals;
        barrier.missing_bytes -= bytes;
        if barrier.missing_arrivals < 0 || barrier.missing_bytes.abs() > MAX_COUNT {
            let message = "this mbarrier phase receives more arrivals than it expects, or its transaction count overflows";
            let help = "check the arrival count given to mbarrier.init and the byte count given to expect_tx, and that no thread runs one phase ahead of the others";
            return Err(core.reporter.stop(step, FindingKind::Barrier, message.to_owned(), help));
        }
        if (barrier.missing_arrivals, barrier.missing_bytes) == (0, 0) {
            barrier.missing_arrivals = barrier.expected.unwrap_or(0);
            barrier.phases_completed += 1;
            self.parities.complete_phase(address);
            barrier.pending_clock.include(barrier.agent, core.order.close_batch(barrier.agent));
            barrier.completed_clock.clone_from(&barrier.pending_clock);
        }
        Ok(())
    }

    fn test(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        address: u64,
        phase: u64,
        by_parity: bool,
        call_site: u64,
    ) -> Executed<bool> {
        if self.parities.is_trial() && !core.reporter.findings().all.is_empty() {
            return Err(Stop);
        }
        let current = self.find(core, step, address)?.phases_completed;
        let barrier = self.by_address.get_mut(&address).expect("it has just been found");
        let complete = if by_parity {
            let earlier = barrier.waits[step.first_thread()];
            (self.parities.choose(step, call_site, address, phase, earlier) ^ current) & 1 == 1
        } else {
            phase < current
        };
        if complete {
            lanes_of(step.lanes).for_each(|lane| barrier.waits[step.thread(lane)] += 1);
            core.order.acquire(step.warp, step.lanes, &barrier.completed_clock);
        } else {
            core.stall(step);
        }
        Ok(complete)
    }
}
