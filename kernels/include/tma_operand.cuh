// How tuned/hopper.cu brings a tile of A or B to `wgmma`, in either layout.
//
// A line is a row of A or a column of B. A tile is a few boxes of 64 lines. A K-major box has a row
// of 128 bytes for each line, and an MN-major one has a row for each k. Only 16-bit types can be
// MN-major, and for them the two have the same shape, so one tensor map serves either.
#pragma once

#include "cluster.cuh"
#include "wgmma.cuh"

constexpr int BOX_LINES = 64;

template <int LINES>
struct OperandTile {
    In boxes[LINES / BOX_LINES][BOX_LINES][BOX_COLS];

    // Starts to copy the lines from `line0`, of matrix `z` of the map. The BLOCKS of a cluster
    // take turns, and each box goes to them all.
    template <int BLOCKS>
    __device__ void load(const TensorMap& map, bool is_k_major, int z, int line0, int k0,
                         Mbarrier& arrived) {
#pragma unroll
        for (int first = 0; first < LINES / BOX_LINES; first += BLOCKS) {
            const int box = first + cluster_rank<BLOCKS>(), line = line0 + box * BOX_LINES;
            if (first + BLOCKS > LINES / BOX_LINES && box >= LINES / BOX_LINES) return;
            copy<BLOCKS>(boxes[box], map, z, is_k_major ? line : k0, is_k_major ? k0 : line,
                         arrived);
        }
    }

    // For the i-th `wgmma` of a step, which takes 32 bytes of each line, from this box on.
    template <bool K_MAJOR>
    __device__ unsigned long long descriptor(int box, int i) const {
        // The address is its lowest field, in units of 16 bytes, so one addition moves it.
        constexpr int STEP_BYTES = WGMMA_K * sizeof(In) * (K_MAJOR ? 1 : BOX_COLS);
        return make_smem_descriptor(boxes[box][0], sizeof(boxes[0])) + i * STEP_BYTES / 16;
    }

   private:
    // cluster.cuh's `tma_load_multicast`, with a third coordinate.
    template <int BLOCKS>
    __device__ static void copy(void* to, const TensorMap& map, int z, int row0, int col0,
                                Mbarrier& arrived) {
#define TMA_LOAD_3D "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define TMA_OPERANDS \
    "r"(shared_address(to)), "l"(&map), "r"(col0), "r"(row0), "r"(z), "r"(shared_address(&arrived))
        if constexpr (BLOCKS == 1) {
            asm volatile(TMA_LOAD_3D " [%0], [%1, {%2, %3, %4}], [%5];" ::TMA_OPERANDS : "memory");
        } else {
            constexpr unsigned short EVERY_BLOCK = (1 << BLOCKS) - 1;
            asm volatile(TMA_LOAD_3D ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                         :
                         : TMA_OPERANDS, "h"(EVERY_BLOCK)
                         : "memory");
        }
    }
};
