// Which tiles a block of a tuned kernel computes, and which steps along k.
//
// The tiles of a whole batch are numbered, and the blocks take them in turn. Usually there is a
// block for each. With split-K, the grid's z divides the steps of every tile (split_k.cuh).
//
// With Stream-K the grid is one wave, and the tiles that would leave a last wave partly empty are
// shared: their steps, laid end to end, are dealt evenly to the blocks. A block writes the sums of
// each part of a tile to a slot of its own, and sum_shares.cu adds those in the order of k.
#pragma once

#include "extras.cuh"
#include "split_k.cuh"
#include "tile_order.cuh"

// The same value, as far as nvcc knows a new one. Otherwise it computes what follows from it once,
// before the loop over tiles, and keeps that in registers that the main loop needs.
template <typename T>
__device__ inline T opaque(T value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Where a tile starts: in which product of the batch, and where in its C.
struct Origin {
    int product, row0, col0;
};

struct TileOrder {
    int tile_rows, tile_cols, group_m;
    unsigned tiles_y, tiles_x;

    __device__ TileOrder(int m, int n, int tile_rows, int tile_cols, int group_m)
        : tile_rows(tile_rows),
          tile_cols(tile_cols),
          group_m(group_m),
          tiles_y((m + tile_rows - 1) / tile_rows),
          tiles_x((n + tile_cols - 1) / tile_cols) {}

    __device__ unsigned count(const Extras& extras) const {
        return tiles_y * tiles_x * extras.products();
    }

    // Every other group of rows runs from right to left, and so starts on columns that L2 has.
    __device__ Origin operator[](unsigned number) const {
        // The tensor cores wait for this, and most products can do without the division.
        const unsigned each = tiles_y * tiles_x;
        const int product = number < each ? 0 : number / each;
        const auto [y, x] = nth_tile(number - product * each, tiles_y, tiles_x, group_m);
        const int column = y / group_m % 2 ? tiles_x - 1 - x : x;
        return {product, y * tile_rows, column * tile_cols};
    }
};

// The steps of the shared tiles, dealt to the sharers. The first `extra` take one more.
struct Shares {
    unsigned each, extra;

    __device__ Shares(unsigned steps_per_tile, const Extras& extras)
        : each(extras.shared_tiles * steps_per_tile / extras.sharers),
          extra(extras.shared_tiles * steps_per_tile % extras.sharers) {}

    __device__ unsigned start_of(unsigned sharer) const {
        return sharer * each + min(sharer, extra);
    }

    __device__ unsigned sharer_of(unsigned step) const {
        return step < extra * (each + 1) ? step / (each + 1) : (step - extra) / each;
    }
};

// From one part to the next, the sharer or the tile goes up, or both. So no two have the same slot.
__device__ inline int slot_of(int sharer, int shared_tile) {
    return sharer + shared_tile;
}

// One run of the main loop.
struct Work : Origin {
    int first_step, steps;
    // For a part of a shared tile, where its sums go. Otherwise null.
    Real* partial;
};

// A cluster's blocks compute tiles that lie one below the other, which count as one here. The loop
// costs registers, so a kernel may go without LOOPS. It then has a block for each tile, calls
// `next` only once, and has no Stream-K.
template <int BLOCK_M, int BLOCK_N, int BLOCK_K, int GROUP_M, bool LOOPS, int CLUSTER = 1>
class Schedule {
    static_assert(GROUP_M % CLUSTER == 0, "a cluster stays within a group of rows");

   public:
    __device__ Schedule(int m, int n, int k, const Extras& extras)
        : sizes{m, n, k}, extras(extras) {}

    // Returns false when this block has no more to do.
    __device__ bool next(Work& work) {
        // The addition is `opaque` for ptxas: there are fewer than 2^31 tiles, so it adds zero.
        const auto fresh = [&](int size) { return LOOPS ? opaque(size + (number >> 31)) : size; };
        const int m = fresh(sizes[0]), n = fresh(sizes[1]), k = fresh(sizes[2]);

        const TileOrder order(m, n, CLUSTER * BLOCK_M, BLOCK_N, GROUP_M / CLUSTER);
        const unsigned whole = order.count(extras) - extras.shared_tiles;
        const int rank = blockIdx.x % CLUSTER;
        unsigned tile = number;
        number += workers();
        if (!LOOPS || tile < whole) {
            const KSplit all = {0, (k + BLOCK_K - 1) / BLOCK_K};
            const KSplit split = gridDim.z == 1 ? all : split_of_block<BLOCK_K>(k);
            work.first_step = split.first_step, work.steps = split.steps, work.partial = nullptr;
        } else {
            if (worker() >= extras.sharers) return false;
            // A share is no longer than a tile, so it has a part of one tile or of two.
            const unsigned steps = (k + BLOCK_K - 1) / BLOCK_K;
            const Shares shares(steps, extras);
            const unsigned start = shares.start_of(worker()), end = shares.start_of(worker() + 1);
            const unsigned shared = start / steps + (tile - whole) / workers();
            const unsigned first = max(start, shared * steps);
            if (first >= end) return false;
            work.first_step = first - shared * steps;
            work.steps = min(end, (shared + 1) * steps) - first;
            work.partial = extras.partials +
                           (slot_of(worker(), shared) * CLUSTER + rank) * (BLOCK_M * BLOCK_N);
            tile = whole + shared;
        }
        static_cast<Origin&>(work) = order[tile];
        work.row0 += rank * BLOCK_M;
        return true;
    }

   private:
    const int sizes[3];
    const Extras& extras;
    unsigned number = worker();

    __device__ static unsigned worker() {
        return (blockIdx.y * gridDim.x + blockIdx.x) / CLUSTER;
    }
    __device__ static unsigned workers() {
        return gridDim.y * gridDim.x / CLUSTER;
    }
};
