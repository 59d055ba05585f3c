//! Builds the findings for races, each with the remedy that fits its two accesses.

use super::{FaultSite, FindingText, Reporter, verb};
use crate::sim::WARP_SIZE;
use crate::sim::exec::grid::Grid;
use crate::sim::finding::{FindingKind, Findings};
use crate::sim::program::Op;
use crate::sim::sanitizer::{Gap, Kind, Race, Stamp};
use crate::sim::suspicions::SAME_ADDRESS_HELP;

impl Grid<'_> {
    pub fn report_race_across_blocks(&self, race: &Race, block: u64, findings: &mut Findings) {
        let Race { address, later: (stamp, kind), earlier: (mark, earlier_kind), gap } = *race;
        let pcs = [stamp.pc(), mark.stamp().pc()];
        if self.excuses_race(address, pcs)
            || self.excuses_race_across_blocks(pcs, earlier_kind.writes())
        {
            return;
        }
        let mut sides = [(block, stamp, kind), (mark.block().into(), mark.stamp(), earlier_kind)];
        if !self.is_users(stamp.pc()) {
            sides.reverse();
        }
        let [(block, stamp, kind), (other_block, other, other_kind)] = sides;
        let site = FaultSite { block, thread: stamp.thread(), pc: stamp.pc() };
        self.report(findings, FindingKind::Race, site, Some(other.pc()), || FindingText {
            message: format!("this thread {} {}, and another block accesses it with no synchronisation between them", verb(kind), self.describe(address)),
            related: format!("{} {} it", self.full_thread_name(other_block, other.thread()), verb(other_kind)),
            help: match gap {
                _ if self.options.is_library => LAMBDA_HELP,
                Gap::Unsynchronised => "blocks run in any order, so give each block its own elements, use atomics, or pass data between blocks with __syncthreads(), __threadfence() and an atomic flag",
                Gap::BeforeRelease => "a thread's atomic publishes only the accesses that are ordered before it, so finish the block's stores, then call __syncthreads(), and only then let one thread call __threadfence() and update the flag or counter",
                Gap::AfterAcquire => "only the thread that reads the flag or counter has waited for the other block, so put __syncthreads() between its atomic and this access",
            },
            address: None,
        });
    }

    fn race_help(
        &self,
        [(later, kind), (earlier, earlier_kind)]: [(Stamp, Kind); 2],
    ) -> &'static str {
        let program = self.program;
        let instructions = [later, earlier].map(|stamp| &program.instructions[stamp.pc() as usize]);
        let is_through_two_arrays = || {
            let flow = program.dataflow();
            let names = instructions.map(|each| program.dynamic_array_of(each, &flow));
            matches!(names, [Some(first), Some(second)] if first != second)
        };
        let has_mbarrier =
            || program.instructions.iter().any(|each| matches!(each.op, Op::Mbarrier(..)));
        let is_mbarrier = |op: &Op| matches!(op, Op::Mbarrier(..));
        let [warp, other_warp] = [later, earlier].map(|stamp| stamp.thread() / WARP_SIZE);
        match instructions[0].op {
            _ if self.options.is_library => LAMBDA_HELP,
            _ if program.dynamic_arrays.len() > 1 && is_through_two_arrays() => SAME_ADDRESS_HELP,
            _ if self.layout.rank_of(warp) != self.layout.rank_of(other_warp) => {
                "put a cluster barrier between the two accesses, because __syncthreads() synchronises only the threads of one block"
            }
            _ if instructions.iter().any(|each| is_mbarrier(&each.op)) => {
                "let one thread execute mbarrier.init, and put __syncthreads() between that and the first use of the mbarrier"
            }
            Op::LoadBulk(_) => {
                "a thread that needs the loaded data must first wait on the load's mbarrier. If the load refills a stage, it must wait until every thread has finished with the stage, at an mbarrier that they arrive on or at __syncthreads()"
            }
            Op::CopyAsync { .. } if !earlier_kind.writes() => {
                "if this copy refills a stage, put __syncthreads() between the last read of the stage and the copy. If the other thread needs the copied data, wait for the copy, and put __syncthreads() between that wait and the read"
            }
            _ if kind.writes() && earlier_kind.writes() => {
                "check the index, so that each thread writes its own element; if they must share one, use an atomic operation, or put __syncthreads() between the two accesses"
            }
            _ if warp == other_warp => {
                "put __syncthreads() between the two accesses, or __syncwarp() if only one warp shares the data: the threads of a warp are not guaranteed to run in lockstep"
            }
            _ if has_mbarrier() => {
                "make the first of the two threads arrive on an mbarrier after its access, and the second wait for that phase before its own; or put __syncthreads() between the two accesses, if every thread reaches it"
            }
            _ => "put __syncthreads() between the two accesses",
        }
    }
}

const LAMBDA_HELP: &str = "the library calls this code for many elements at once, in any order, so let no call access what another writes, or use an atomic operation or a reduction";

impl Reporter<'_> {
    #[cold]
    pub fn report_race(&mut self, address: u64, later: (Stamp, Kind), earlier: (Stamp, Kind)) {
        let (grid, cluster) = (self.grid, self.index);
        if grid.excuses_race(address, [later.0.pc(), earlier.0.pc()]) {
            return;
        }
        let sides = if grid.is_users(later.0.pc()) { [later, earlier] } else { [earlier, later] };
        let [(stamp, kind), (other, other_kind)] = sides;
        self.report(FindingKind::Race, stamp.pc(), stamp.thread(), Some(other.pc()), || {
            let access = format!("this thread {} {}", verb(kind), grid.describe(address));
            let thread = grid.thread_name(cluster, other.thread());
            if other.time() == Stamp::IN_FLIGHT || other.is_by_agent() {
                let (pair, program) = ([stamp, other], grid.program);
                return FindingText::for_work_in_flight(
                    &access, &thread, pair, program, other_kind,
                );
            }
            FindingText {
                message: format!(
                    "{access}, and another thread accesses it with no synchronisation between them"
                ),
                related: format!("{thread} {} it", verb(other_kind)),
                help: grid.race_help(sides),
                address: None,
            }
        });
    }
}
