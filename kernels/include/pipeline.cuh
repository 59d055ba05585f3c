// The pipeline of 11_multistage.cu, for the kernels in tuned/: for any type and layout, with its
// copies spread over each step, and with no branch in the main loop.
#pragma once

#include "tile_loader.cuh"

// A line is a row of A or a column of B. A matrix is K-major if its lines are contiguous, as A's
// are, and B's if it is stored transposed. This copies LINES of them, a step at a time.
template <typename T, int THREADS, int LINES, int BLOCK_K, bool K_MAJOR, Layout LAYOUT>
struct LineLoader : TileLoader<T, THREADS, K_MAJOR ? LINES : BLOCK_K, K_MAJOR ? BLOCK_K : LINES,
                               LAYOUT, !K_MAJOR> {
    using Base = typename LineLoader::TileLoader;

    // Moves the start of the matrix along k.
    __device__ static const T* from_k(const T* matrix, int ld, int k0) {
        return matrix + (K_MAJOR ? k0 : offset(k0, 0, ld));
    }

    __device__ LineLoader(const T* matrix, int ld, int lines, int k, int line0, int k0)
        : Base(matrix, ld, K_MAJOR ? lines : k, K_MAJOR ? k : lines, K_MAJOR ? line0 : k0,
               K_MAJOR ? k0 : line0, K_MAJOR ? BLOCK_K : offset(BLOCK_K, 0, ld)) {}

    __device__ void fill(typename Base::Tile& to, const T* matrix, int ld, int lines, int k,
                         int line0, int k0) {
        if constexpr (K_MAJOR)
            Base::fill(to, matrix, ld, lines, k, line0, k0);
        else
            Base::fill(to, matrix, ld, k, lines, k0, line0);
    }
};

// SWIZZLED tiles keep their matrix's layout. Others have a row for each k, whatever that is.
template <typename T, int THREADS, int BLOCK_M, int BLOCK_N, int BLOCK_K, int MAX_STAGES,
          bool A_TRANSPOSED = false, bool B_TRANSPOSED = false, bool SWIZZLED = true>
class Pipeline {
    template <int LINES, bool K_MAJOR>
    using Loader = LineLoader<T, THREADS, LINES, BLOCK_K, K_MAJOR,
                              SWIZZLED  ? Layout::SWIZZLED
                              : K_MAJOR ? Layout::TRANSPOSED
                                        : Layout::ROW_MAJOR>;
    using ALoader = Loader<BLOCK_M, !A_TRANSPOSED>;
    using BLoader = Loader<BLOCK_N, B_TRANSPOSED>;
    // Older cards copy through registers, and have enough of them for only one stage in flight.
    static constexpr int STAGES = HAS_CP_ASYNC ? MAX_STAGES : 2;

   public:
    struct Stage {
        typename ALoader::Tile a_tile;
        typename BLoader::Tile b_tile;
    };
    static constexpr int SHARED_BYTES = STAGES * sizeof(Stage);

    // Returns when the first tiles of `work` are complete.
    __device__ Pipeline(int m, int n, int k, const T* a, int lda, const T* b, int ldb,
                        const Extras& extras, const Work& work)
        : Pipeline(
              m, n, min(work.steps * BLOCK_K, k - work.first_step * BLOCK_K),
              ALoader::from_k(a + work.product * extras.a_stride, lda, work.first_step * BLOCK_K),
              lda,
              BLoader::from_k(b + work.product * extras.b_stride, ldb, work.first_step * BLOCK_K),
              ldb, work.row0, work.col0) {}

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

    // Only the last step along k can be partial, so the pipeline walks backwards and takes that one
    // here. What the later steps copy from past the edges of C feeds only accumulators that are
    // never stored.
    __device__ Pipeline(int m, int n, int k, const T* a, int lda, const T* b, int ldb, int row0,
                        int col0)
        : steps_left((k + BLOCK_K - 1) / BLOCK_K),
          a_loader(a, lda, m, k, row0, (steps_left - 2) * BLOCK_K),
          b_loader(b, ldb, n, k, col0, (steps_left - 2) * BLOCK_K) {
#pragma unroll
        for (int ahead = 1; ahead < STAGES - 1; ++ahead) {
            a_loader.start(steps_left > ahead, stage(ahead).a_tile);
            b_loader.start(steps_left > ahead, stage(ahead).b_tile);
            cp_async_commit();
        }
        const int k0 = (steps_left - 1) * BLOCK_K;
        a_loader.fill(tiles().a_tile, a, lda, m, k, row0, k0);
        b_loader.fill(tiles().b_tile, b, ldb, n, k, col0, k0);
        __syncthreads();  // The first tiles are complete before anyone reads them.
    }

    __device__ static Stage& stage(int number) {
        extern __shared__ __align__(128) char shared[];
        return reinterpret_cast<Stage*>(shared)[number];
    }
};
