//! The limits beyond which a GPU rejects a launch.

use super::{Card, Dim3, Launch, Program, WARP_SIZE};

impl Program {
    /// In blocks. With no `__cluster_dims__`, each block is a cluster of its own.
    pub fn cluster_size(&self) -> Dim3 {
        Dim3(self.cluster.unwrap_or([1; 3]))
    }

    /// As a launch's attribute sets it. `__cluster_dims__` cannot be overridden.
    pub fn set_cluster_size(&mut self, size: Dim3) {
        self.cluster.get_or_insert(size.0);
    }
}

impl Launch {
    const MAX_BLOCK: Dim3 = Dim3([1024, 1024, 64]);
    pub(crate) const MAX_THREADS: u64 = 1024;
    /// An H100 takes 16 if the host asks for a size that is not portable.
    const MAX_CLUSTER_BLOCKS: u64 = 8;

    /// Why `card` would not run this launch, if it would not. PTX does not say how many registers
    /// a thread needs, so that is checked only if the caller knows.
    pub fn launch_error(
        &self,
        program: &Program,
        card: &Card,
        registers: Option<u32>,
        opted_in: bool,
    ) -> Option<String> {
        let Self { grid, block, .. } = *self;
        let outside = |size: Dim3, limit: Dim3| {
            (0..3).any(|axis| !(1..=limit.0[axis]).contains(&size.0[axis]))
        };
        let (threads, cluster) = (block.volume(), program.cluster_size());
        let shared = program.shared_bytes(self.dynamic_shared_bytes);
        let shared_limit = card.shared_kb_per_block * 1024;
        let too_many =
            |&count: &u32| threads.div_ceil(WARP_SIZE as u64) > Card::warps_with_registers(count);

        Some(if !program.target.runs_on(card.sm) {
            format!(
                "the PTX is for {}, which the {} (sm_{}) cannot run",
                program.target, card.name, card.sm
            )
        } else if outside(grid, Self::MAX_GRID) {
            format!("the grid is {grid}, but must be between (1, 1, 1) and {}", Self::MAX_GRID)
        } else if outside(block, Self::MAX_BLOCK) {
            format!("the block is {block}, but must be between (1, 1, 1) and {}", Self::MAX_BLOCK)
        } else if threads > Self::MAX_THREADS {
            format!("the block has {threads} threads, and the limit is {}", Self::MAX_THREADS)
        } else if let Some(bound) =
            program.max_threads.map(Dim3).filter(|bound| threads > bound.volume())
        {
            format!(
                "the block has {threads} threads, but __launch_bounds__ allows {}",
                bound.volume()
            )
        } else if let Some(required) =
            program.required_threads.map(Dim3).filter(|&size| size != block)
        {
            format!("the block is {block}, but the kernel was compiled for {required}")
        } else if program.needs_cluster && program.cluster.is_none() {
            "the kernel needs a cluster size, and has no __cluster_dims__".to_owned()
        } else if !(1..=Self::MAX_CLUSTER_BLOCKS).contains(&cluster.volume()) {
            format!(
                "the cluster is {cluster}, but must have from 1 to {} blocks",
                Self::MAX_CLUSTER_BLOCKS
            )
        } else if (0..3).any(|axis| !grid.0[axis].is_multiple_of(cluster.0[axis])) {
            format!("the grid is {grid}, which is not a multiple of the cluster, {cluster}")
        } else if let Some(registers) = registers.filter(too_many) {
            format!(
                "{threads} threads with {registers} registers each do not fit in a block's {}",
                Card::REGISTERS_PER_SM
            )
        } else if program.static_shared_bytes > Self::DEFAULT_SHARED_BYTES {
            format!(
                "{} bytes of static shared memory are over 48 KB; more must be dynamic",
                program.static_shared_bytes
            )
        } else if shared > shared_limit {
            format!("{shared} bytes of shared memory are over the {}'s {shared_limit}", card.name)
        } else if shared > Self::DEFAULT_SHARED_BYTES && !opted_in {
            format!(
                "{shared} bytes of shared memory are over 48 KB, which needs cuFuncSetAttribute"
            )
        } else {
            return None;
        })
    }
}
