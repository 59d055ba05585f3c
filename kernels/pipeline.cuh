// The pipeline of 11_multistage.cu, for the kernels in tuned/: for any type and layout, with its
// copies spread over each step, and with no branch in the main loop.
#pragma once

#include "tile_loader.cuh"

template <typename T, int THREADS, int BLOCK_M, int BLOCK_N, int BLOCK_K, int MAX_STAGES,
          Layout A_LAYOUT = Layout::SWIZZLED, Layout B_LAYOUT = Layout::SWIZZLED>
class Pipeline {
    using ALoader = TileLoader<T, THREADS, BLOCK_M, BLOCK_K, A_LAYOUT>;
    using BLoader = TileLoader<T, THREADS, BLOCK_K, BLOCK_N, B_LAYOUT>;
    // Older cards copy through registers, and have enough of them for only one stage in flight.
    static constexpr int STAGES = HAS_CP_ASYNC ? MAX_STAGES : 2;

   public:
    struct Stage {
        typename ALoader::Tile a_tile;
        typename BLoader::Tile b_tile;
    };
    static constexpr int SHARED_BYTES = STAGES * sizeof(Stage);

    // Returns when the first tiles are complete. Only the last step along k can be partial, so the
    // pipeline walks backwards and takes that one here. What the later steps copy from past the
    // edges of C feeds only accumulators that are never stored.
    __device__ Pipeline(int m, int n, int k, const T* a, int lda, const T* b, int ldb, int row0,
                        int col0)
        : steps_left((k + BLOCK_K - 1) / BLOCK_K),
          a_loader(a, lda, m, k, row0, (steps_left - 2) * BLOCK_K, BLOCK_K),
          b_loader(b, ldb, k, n, (steps_left - 2) * BLOCK_K, col0, offset(BLOCK_K, 0, ldb)) {
#pragma unroll
        for (int ahead = 1; ahead < STAGES - 1; ++ahead) {
            a_loader.start(steps_left > ahead, stage(ahead).a_tile);
            b_loader.start(steps_left > ahead, stage(ahead).b_tile);
            cp_async_commit();
        }
        const int k0 = (steps_left - 1) * BLOCK_K;
        ALoader::fill(tiles().a_tile, a, lda, m, k, row0, k0);
        BLoader::fill(tiles().b_tile, b, ldb, k, n, k0, col0);
        __syncthreads();  // The first tiles are complete before anyone reads them.
    }

    __device__ bool has_steps() const {
        return steps_left > 0;
    }

    __device__ Stage& tiles() const {
        return stage(current);
    }

    // A kernel takes each step in PARTS, and calls this before each. The last call moves `tiles()`
    // on to the next step, so by then all that the last part needs must be in registers.
    template <int PARTS, int SPREAD = PARTS - 1>
    __device__ void advance(int part) {
        static_assert(PARTS >= 2, "the copies start in one part and finish in another");
        // A long burst of copies would hold up the loads from shared memory, so they start over
        // SPREAD parts. But with two stages they must arrive within this step.
        constexpr int COPYING_PARTS = STAGES > 2 ? SPREAD : 1;
        a_loader.template start<COPYING_PARTS>(steps_left >= STAGES, stage(free).a_tile, part);
        b_loader.template start<COPYING_PARTS>(steps_left >= STAGES, stage(free).b_tile, part);
        if (part < PARTS - 1) return;

        cp_async_commit();
        a_loader.finish(stage(free).a_tile);
        b_loader.finish(stage(free).b_tile);
        cp_async_wait<STAGES - 2>();
        __syncthreads();  // The next tiles are complete, and all reads of these are over.
        free = current;
        current = current + 1 < STAGES ? current + 1 : 0;
        --steps_left;
    }

   private:
    int steps_left, current = 0, free = STAGES - 1;
    ALoader a_loader;
    BLoader b_loader;

    __device__ static Stage& stage(int number) {
        extern __shared__ __align__(128) char shared[];
        return reinterpret_cast<Stage*>(shared)[number];
    }
};
