//! An instruction in the course of execution.

use crate::sim::counters::MemoryRequest;
use crate::sim::program::Instruction;
use crate::sim::{Lanes, WARP_SIZE};

/// The block cannot continue, because of a finding or because the launch is abandoned.
pub struct Stop;

pub type Executed<T = ()> = Result<T, Stop>;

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

    pub fn request<'a>(self, addresses: &'a Lanes, width: usize, store: bool) -> MemoryRequest<'a> {
        MemoryRequest { addresses, lanes: self.lanes, width, store, can_merge: true }
    }
}
