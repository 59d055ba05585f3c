// The instructions that 14_clusters.cu introduces, for a cluster of BLOCKS. With one block they are
// the ordinary ones.
#pragma once

#include "tma.cuh"

template <int BLOCKS>
__device__ inline int cluster_rank() {
    int rank = 0;
    if constexpr (BLOCKS > 1) asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

template <int BLOCKS>
__device__ inline void cluster_sync() {
    if constexpr (BLOCKS == 1)
        __syncthreads();
    else
        asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Arrives at the copy of `barrier` that the block with this rank has.
template <int BLOCKS>
__device__ inline void arrive_in_block(int rank, Mbarrier& barrier) {
    if constexpr (BLOCKS == 1) {
        barrier.arrive();
    } else {
        asm volatile(
            "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
            "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
            :
            : "r"(shared_address(&barrier)), "r"(rank)
            : "memory");
    }
}

// tma_load, to the same place in every block. Each block's own barrier counts the bytes.
template <int BLOCKS>
__device__ inline void tma_load_multicast(void* to, const TensorMap& map, int row0, int col0,
                                          Mbarrier& arrived) {
    if constexpr (BLOCKS == 1) {
        tma_load(to, map, row0, col0, arrived);
    } else {
        constexpr unsigned short EVERY_BLOCK = (1 << BLOCKS) - 1;
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
            ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
            :
            : "r"(shared_address(to)), "l"(&map), "r"(col0), "r"(row0),
              "r"(shared_address(&arrived)), "h"(EVERY_BLOCK)
            : "memory");
    }
}
