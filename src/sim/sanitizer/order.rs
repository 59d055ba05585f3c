//! The happens-before relation between the accesses of a block, or of a cluster of blocks.
//!
//! A block has one logical time, which each synchronising instruction advances. A barrier of the
//! whole block raises a floor that orders everything before it. Narrower synchronisation, such as
//! `__syncwarp()`, a named barrier or a fence, passes vector clocks between threads. A cluster has
//! one time for all its blocks, and uses vector clocks alone.
//!
//! TMA and `wgmma` run asynchronously, and are modelled as agents. An agent's work completes a
//! batch at a time, and the floor does not order it: a thread must have waited for the batch, or
//! synchronised with a thread that has.

use std::ops::Range;
use std::rc::Rc;

use crate::sim::{WARP_SIZE, lanes_of};

/// Who made an access, where in the program, and when. Zero stands for no access.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub const MAX_THREADS: u64 = 1 << Self::THREAD_BITS;
    pub const MAX_INSTRUCTIONS: u64 = 1 << (32 - Self::THREAD_BITS);
    const THREAD_BITS: u32 = 12;
    /// The time of a write by `cp.async`, or by a TMA store, that has not been waited for.
    pub const IN_FLIGHT: u32 = u32::MAX;
    /// From here on, a time is the number of an agent's batch.
    const FIRST_BATCH: u32 = 1 << 31;

    #[inline]
    pub fn new(time: u32, pc: u32, thread: usize) -> Self {
        Self(u64::from(time) << 32 | u64::from(pc) << Self::THREAD_BITS | thread as u64)
    }

    #[inline]
    pub fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn pc(self) -> u32 {
        self.0 as u32 >> Self::THREAD_BITS
    }

    #[inline]
    pub fn thread(self) -> usize {
        (self.0 % Self::MAX_THREADS) as usize
    }

    pub fn at(self, time: u32) -> Self {
        Self::new(time, self.pc(), self.thread())
    }

    pub fn exists(self) -> bool {
        self.0 != 0
    }

    pub fn is_by_agent(self) -> bool {
        (Self::FIRST_BATCH..Self::IN_FLIGHT).contains(&self.time())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Agent(usize);

/// The accesses that are ordered before some fence.
#[derive(Debug, Clone, Default)]
pub struct Fenced {
    /// When the latest of the fences ran, or 0 if there is none.
    pub time: u32,
    floor: u32,
    threads: Vec<u32>,
}

impl Fenced {
    pub fn join(&mut self, other: &Self) {
        (self.time, self.floor) = (self.time.max(other.time), self.floor.max(other.floor));
        raise(&mut self.threads, &other.threads);
    }

    pub fn covers(&self, access: Stamp) -> bool {
        access.time() < self.floor || covers(&self.threads, access.thread(), access.time())
    }
}

/// A vector clock: the accesses that are known to have completed.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    /// For each thread, its accesses before this time.
    threads: Vec<u32>,
    /// For each agent, this many batches.
    agents: Vec<u32>,
    /// As of a `fence.proxy.async`: what agents can see.
    proxied: Fenced,
    /// As of a `__threadfence()`: what an atomic write publishes to other blocks.
    publishable: Fenced,
    /// Whether it is ordered after an atomic read of global memory.
    follows_other_blocks: bool,
    /// How many phases of the cluster barrier have completed. Even a relaxed arrival propagates
    /// this.
    pub cluster_phases: u32,
}

fn raise(mine: &mut Vec<u32>, theirs: &[u32]) {
    mine.resize(mine.len().max(theirs.len()), 0);
    mine.iter_mut().zip(theirs).for_each(|(mine, &theirs)| *mine = theirs.max(*mine));
}

fn covers(limits: &[u32], index: usize, value: u32) -> bool {
    limits.get(index).is_some_and(|&limit| value < limit)
}

impl Clock {
    pub fn join(&mut self, other: &Self) {
        raise(&mut self.threads, &other.threads);
        self.join_what_no_floor_covers(other);
    }

    fn join_what_no_floor_covers(&mut self, other: &Self) {
        raise(&mut self.agents, &other.agents);
        self.proxied.join(&other.proxied);
        self.publishable.join(&other.publishable);
        self.follows_other_blocks |= other.follows_other_blocks;
        self.cluster_phases = self.cluster_phases.max(other.cluster_phases);
    }

    pub fn include(&mut self, Agent(agent): Agent, batches: u32) {
        self.agents.resize(self.agents.len().max(agent + 1), 0);
        self.agents[agent] = self.agents[agent].max(batches);
    }
}

#[derive(Default)]
struct AgentState {
    closed_batches: u32,
    /// The last batch that was given a time, and that time.
    latest: Option<(u32, u32)>,
}

pub struct Order {
    pub now: u32,
    pub floor: u32,
    /// What each thread knows beyond the floor. Threads that synchronised together share a clock.
    known: Vec<Option<Rc<Clock>>>,
    /// What every thread knows of the agents, since the floor last rose.
    settled: Clock,
    /// For each warp, when it was first ordered after an atomic read of global memory. Empty if none
    /// is.
    pub acquired_from: Vec<u32>,
    agents: Vec<AgentState>,
    /// The agent and batch that each time from `Stamp::FIRST_BATCH` stands for.
    batches: Vec<(Agent, u32)>,
}

impl Order {
    pub fn new(warps: usize) -> Self {
        let (settled, acquired_from, agents, batches) = Default::default();
        let known = vec![None; warps * WARP_SIZE];
        Self { now: 1, floor: 1, known, settled, acquired_from, agents, batches }
    }

    #[inline]
    pub fn happens_before(&self, earlier: Stamp, thread: usize) -> bool {
        let time = earlier.time();
        if time < Stamp::FIRST_BATCH {
            let known = |clock: &Clock| covers(&clock.threads, earlier.thread(), time);
            return time < self.floor
                || earlier.thread() == thread
                || self.known[thread].as_deref().is_some_and(known);
        }
        self.batches.get((time - Stamp::FIRST_BATCH) as usize).is_some_and(
            |&(Agent(agent), batch)| {
                self.clocks_of(thread).any(|clock| covers(&clock.agents, agent, batch))
            },
        )
    }

    /// Whether a `fence.proxy.async` lies between `write` and what `thread` does next.
    pub fn is_proxied(&self, write: Stamp, thread: usize) -> bool {
        self.clocks_of(thread).any(|clock| clock.proxied.covers(write))
    }

    pub fn publishable(&self, thread: usize) -> impl Iterator<Item = &Fenced> {
        self.clocks_of(thread).map(|clock| &clock.publishable).filter(|fenced| fenced.time > 0)
    }

    pub fn cluster_phases_seen(&self, thread: usize) -> u32 {
        self.clocks_of(thread).map(|clock| clock.cluster_phases).max().unwrap_or(0)
    }

    /// Whether `thread` is ordered after anything that one of `others` did.
    pub fn is_ordered_after_any(&self, thread: usize, mut others: Range<usize>) -> bool {
        self.known[thread]
            .as_ref()
            .is_some_and(|clock| others.any(|other| covers(&clock.threads, other, 0)))
    }

    fn clocks_of(&self, thread: usize) -> impl Iterator<Item = &Clock> {
        self.known[thread].as_deref().into_iter().chain([&self.settled])
    }

    pub fn fence_proxy(&mut self, warp: usize, lanes: u32) {
        self.tick();
        let mut done = Clock::default();
        self.release(warp, lanes, &mut done);
        let proxied = Fenced { time: self.now, floor: self.floor, threads: done.threads };
        self.acquire(warp, lanes, &Clock { proxied, ..Clock::default() });
    }

    /// A `__threadfence()`, once the time has advanced for it.
    pub fn fence_device(&mut self, thread: usize) {
        let Clock { threads, publishable, .. } =
            Rc::make_mut(self.known[thread].get_or_insert_default());
        (publishable.time, publishable.floor) = (self.now, self.floor);
        raise(&mut publishable.threads, threads);
        publishable.threads.resize(publishable.threads.len().max(thread + 1), 0);
        publishable.threads[thread] = self.now;
    }

    pub fn follows_other_blocks(&self, warp: usize) -> bool {
        self.acquired_from.get(warp).is_some_and(|&from| from <= self.now)
    }

    /// The whole warp follows them, since a shuffle or a vote may pass on what one lane has read.
    pub fn follow_other_blocks(&mut self, warp: usize) {
        self.acquired_from.resize(self.known.len() / WARP_SIZE, u32::MAX);
        self.acquired_from[warp] = self.acquired_from[warp].min(self.now);
    }

    /// After a grid barrier, earlier fences say nothing of the accesses to come.
    pub fn forget_fences(&mut self) {
        let clocks = self.known.iter_mut().flatten().map(Rc::make_mut);
        for clock in clocks.chain([&mut self.settled]) {
            (clock.publishable, clock.follows_other_blocks) = (Fenced::default(), false);
        }
    }

    /// Orders these lanes after what lane `from` has acquired, but not after its own accesses.
    pub fn forward_clock(&mut self, warp: usize, from: usize, lanes: u32) {
        if let Some(clock) = self.known[warp * WARP_SIZE + from].clone() {
            self.acquire(warp, lanes, &clock);
        }
    }

    pub fn new_agent(&mut self) -> Agent {
        self.agents.push(AgentState::default());
        Agent(self.agents.len() - 1)
    }

    /// The time to stamp the accesses of this batch with.
    pub fn time_of_batch(&mut self, agent: Agent, batch: u32) -> u32 {
        let latest = &mut self.agents[agent.0].latest;
        latest.take_if(|(other, _)| *other != batch);
        let new = || {
            self.batches.push((agent, batch));
            (batch, Stamp::FIRST_BATCH + self.batches.len() as u32 - 1)
        };
        latest.get_or_insert_with(new).1
    }

    pub fn time_of_open_batch(&mut self, agent: Agent) -> u32 {
        self.time_of_batch(agent, self.agents[agent.0].closed_batches)
    }

    /// Returns how many are now closed.
    pub fn close_batch(&mut self, Agent(agent): Agent) -> u32 {
        self.agents[agent].closed_batches += 1;
        self.agents[agent].closed_batches
    }

    /// Advances the time, so that `release` and `synchronize_block` cover all accesses so far.
    pub fn tick(&mut self) {
        self.now += 1;
    }

    pub fn synchronize_block(&mut self) {
        self.tick();
        self.floor = self.now;
        self.acquired_from.iter_mut().for_each(|from| *from = self.now.min(*from));
        // Of the threads that share a clock, only the last one to drop it merges it.
        for clock in self.known.iter_mut().filter_map(|known| Rc::into_inner(known.take()?)) {
            self.settled.join_what_no_floor_covers(&clock);
        }
    }

    /// Adds to `clock` all that these lanes have done or know of.
    pub fn release(&self, warp: usize, lanes: u32, clock: &mut Clock) {
        clock.threads.resize(clock.threads.len().max((warp + 1) * WARP_SIZE), 0);
        clock.follows_other_blocks |= self.follows_other_blocks(warp);
        let mut joined = None;
        for thread in lanes_of(lanes).map(|lane| warp * WARP_SIZE + lane) {
            if let Some(known) =
                self.known[thread].as_ref().filter(|&known| joined != Some(Rc::as_ptr(known)))
            {
                clock.join(known);
                joined = Some(Rc::as_ptr(known));
            }
            clock.threads[thread] = self.now;
        }
    }

    /// Orders these lanes after the agent's first `batches` batches.
    pub fn await_batches(&mut self, warp: usize, lanes: u32, agent: Agent, batches: u32) {
        let mut clock = Clock::default();
        clock.include(agent, batches);
        self.acquire(warp, lanes, &clock);
    }

    /// Orders what `clock` holds before whatever these lanes do next.
    pub fn acquire(&mut self, warp: usize, lanes: u32, clock: &Clock) {
        if clock.follows_other_blocks {
            self.follow_other_blocks(warp);
        }
        let mut last: Option<(Option<Rc<Clock>>, Rc<Clock>)> = None;
        for thread in lanes_of(lanes).map(|lane| warp * WARP_SIZE + lane) {
            let old = self.known[thread].take();
            let same = last.take().filter(|(before, _)| {
                before.as_ref().map(Rc::as_ptr) == old.as_ref().map(Rc::as_ptr)
            });
            let new = same.map(|(_, new)| new).unwrap_or_else(|| {
                let mut new = clock.clone();
                old.iter().for_each(|old| new.join(old));
                Rc::new(new)
            });
            self.known[thread] = Some(new.clone());
            last = Some((old, new));
        }
    }
}
