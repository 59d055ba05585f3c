//! Lowers the cluster barrier, the cluster's special registers, `mapa` and `getctarank`.

use super::operands::{U32, U64, exactly};
use super::{Lowered, Lowerer, Modifiers, Refusal};
use crate::sim::alu::Alu;
use crate::sim::memory::RANK_SHIFT;
use crate::sim::program::{Op, Preset};
use crate::sim::syntax::Operand;

/// The largest rank that a shared address can encode. No cluster is that large.
const MAX_RANK: u64 = 127;

pub fn rank_in(address: u64) -> u64 {
    address >> RANK_SHIFT & MAX_RANK
}

/// Generic and shared addresses keep the rank in the same bits.
fn take_address_type(modifiers: &mut Modifiers<'_>) -> Lowered {
    modifiers.take("shared::cluster");
    modifiers.take_any(&["u32", "u64"]).map(drop).ok_or(Refusal::Unsupported)
}

pub fn special_register(name: &str, axis: Option<usize>) -> Option<Preset> {
    Some(match name {
        "%clusterid" => Preset::Cluster(axis?),
        "%nclusterid" => Preset::ClustersInGrid(axis?),
        "%cluster_ctaid" => Preset::BlockInCluster(axis?),
        "%cluster_nctaid" => Preset::ClusterSize(axis?),
        "%cluster_ctarank" => Preset::RankInCluster,
        "%cluster_nctarank" => Preset::BlocksInCluster,
        _ => return None,
    })
}

impl<'a> Lowerer<'a> {
    pub(super) fn cluster_barrier(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        modifiers.take("aligned");
        let op = match modifiers.take_any(&["arrive", "wait"]).ok_or(Refusal::Unsupported)? {
            "arrive" => Op::ArriveAtCluster {
                relaxed: modifiers.take_any(&["release", "relaxed"]) == Some("relaxed"),
            },
            _ => {
                modifiers.take("acquire");
                Op::WaitForCluster
            }
        };
        self.emit_bare(op, operands)
    }

    /// `mapa`
    pub(super) fn map_address(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        take_address_type(modifiers)?;
        let [result, address, rank] = exactly(operands)?;
        let (target, sources) =
            (self.target(result)?, [self.source(address, U64)?, self.source(rank, U32)?]);
        let map = Alu::new(|[address, rank, ..]| {
            address & !(MAX_RANK << RANK_SHIFT) | (rank & U32.mask()).min(MAX_RANK) << RANK_SHIFT
        });
        self.emit(Op::Alu(map), [target], sources);
        Ok(())
    }

    /// `getctarank`
    pub(super) fn rank_of_address(
        &mut self,
        modifiers: &mut Modifiers<'_>,
        operands: &[Operand<'a>],
    ) -> Lowered {
        take_address_type(modifiers)?;
        self.unary(Alu::new(|[address, ..]| rank_in(address)), operands)
    }
}
