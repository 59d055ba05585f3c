// One thread's part in copying successive tiles of a matrix to shared memory, for pipeline.cuh.
#pragma once

#include <type_traits>

#include "copy.cuh"
#include "f64.cuh"
#include "schedule.cuh"
#include "swizzle.cuh"

// copy.cuh's `Copy`, for 4 or 16 bytes, with a predicate and no zero fill. An `if` may become a
// branch, and ptxas does not schedule instructions across one.
template <int BYTES>
struct PredicatedCopy {
#if __CUDA_ARCH__ >= 800
    __device__ void start(bool predicate, void* to, const void* from) {
        // Only copies of 16 bytes can bypass L1.
        if constexpr (BYTES == 16) {
            asm volatile(
                "{ .reg .pred p; setp.ne.b32 p, %2, 0;"
                "  @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }"
                :
                : "r"(shared_address(to)), "l"(from), "r"(int{predicate})
                : "memory");
        } else {
            asm volatile(
                "{ .reg .pred p; setp.ne.b32 p, %2, 0;"
                "  @p cp.async.ca.shared.global.L2::128B [%0], [%1], 4; }"
                :
                : "r"(shared_address(to)), "l"(from), "r"(int{predicate})
                : "memory");
        }
    }
    __device__ void finish(void*) {}
#else
    std::conditional_t<BYTES == 16, uint4, unsigned> staged;

    __device__ void start(bool predicate, void*, const void* from) {
        if constexpr (BYTES == 16) {
            asm volatile(
                "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
                "  @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                : "=r"(staged.x), "=r"(staged.y), "=r"(staged.z), "=r"(staged.w)
                : "l"(from), "r"(int{predicate})
                : "memory");
        } else {
            asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
                         : "=r"(staged)
                         : "l"(from), "r"(int{predicate})
                         : "memory");
        }
    }
    // If the predicate was false, this stores a value that nobody uses.
    __device__ void finish(void* to) {
        if constexpr (BYTES == 16) {
            // Written in C++, nvcc splits some of these into four stores.
            asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};"
                         :
                         : "r"(shared_address(to)), "r"(staged.x), "r"(staged.y), "r"(staged.z),
                           "r"(staged.w)
                         : "memory");
        } else {
            *static_cast<unsigned*>(to) = staged;
        }
    }
#endif
};

enum class Layout { ROW_MAJOR, SWIZZLED, TRANSPOSED };

// Copies ROWS x COLS tiles in vectors of 16 bytes, or to transpose them, element by element.
// With WALKS_ROWS, successive tiles lie one above the other, and so have no rows past the edge.
template <typename T, int THREADS, int ROWS, int COLS, Layout LAYOUT, bool WALKS_ROWS>
class TileLoader {
    static constexpr bool TRANSPOSES = LAYOUT == Layout::TRANSPOSED;
    static constexpr int WIDTH = TRANSPOSES ? 1 : 16 / sizeof(T);
    // A warp transposes 4 rows of 8 at a time: full sectors, and with the padding, all banks.
    static constexpr int ACROSS = TRANSPOSES ? 8 : COLS / WIDTH, DOWN = THREADS / ACROSS;
    static constexpr int THREAD_ROWS = ROWS / DOWN, PER_ROW = COLS / (ACROSS * WIDTH);
    // Many rows that lie evenly apart share a pointer, which saves registers.
    static constexpr int POINTERS = WALKS_ROWS && THREAD_ROWS > 4 ? 1 : THREAD_ROWS;

   public:
    using Tile = std::conditional_t<TRANSPOSES, T[COLS][ROWS + 4], T[ROWS][COLS]>;
    static constexpr int COUNT = THREAD_ROWS * PER_ROW;
    static_assert(COUNT * THREADS * WIDTH == ROWS * COLS,
                  "every thread copies equally many elements");

    // The first copies come from the tile at (row0, col0), and each later tile lies `step` elements
    // before the last. Past the edges of the matrix they repeat its last row or vector.
    __device__ TileLoader(const T* matrix, int ld, int rows, int cols, int row0, int col0,
                          size_t step)
        : step(step), ld(ld) {
        const int col = min(col0 + x(0), (cols - 1) / WIDTH * WIDTH);
#pragma unroll
        for (int r = 0; r < POINTERS; ++r)
            from[r] = &matrix[offset(min(row0 + y(r * PER_ROW), rows - 1), col, ld) + step];
    }

    // Starts this part of the copies of a tile, of PARTS in all.
    template <int PARTS = 1>
    __device__ void start(bool predicate, Tile& to, int part = 0) {
#pragma unroll
        for (int v = 0; v < COUNT; ++v) {
            if (v * PARTS / COUNT != part) continue;
            const int r = v / PER_ROW, own = r % POINTERS;
            if (v % PER_ROW == 0 && r < POINTERS) from[r] -= step;
            copies[v].start(predicate, address(to, v),
                            &from[own][offset((r - own) * DOWN, v % PER_ROW * ACROSS * WIDTH, ld)]);
        }
    }

    __device__ void finish(Tile& to) {
#pragma unroll
        for (int v = 0; v < COUNT; ++v) copies[v].finish(address(to, v));
    }

    // An ordinary copy of any one tile, with zeros past the edges of the matrix.
    __device__ void fill(Tile& to, const T* matrix, int ld, int rows, int cols, int row0,
                         int col0) {
#pragma unroll
        for (int v = 0; v < COUNT; ++v) {
            const int row = row0 + y(v), col = col0 + x(v);
            void* at = address(to, v);
            if constexpr (WIDTH == 1)
                *static_cast<float*>(at) = load_or_zero(matrix, ld, rows, cols, row, col);
            else if constexpr (WIDTH == 2)
                *static_cast<double2*>(at) = load2_or_zero(matrix, ld, rows, cols, row, col);
            else if constexpr (WIDTH == 4)
                *static_cast<float4*>(at) = load4_or_zero(matrix, ld, rows, cols, row, col);
            else
                *static_cast<uint4*>(at) = load8_or_zero(matrix, ld, rows, cols, row, col);
        }
    }

   private:
    const unsigned thread = opaque(threadIdx.x);
    const T* from[POINTERS];
    const size_t step;
    const int ld;
    PredicatedCopy<WIDTH * sizeof(T)> copies[COUNT];

    __device__ int y(int v) {
        return thread / ACROSS + v / PER_ROW * DOWN;
    }
    __device__ int x(int v) {
        return (thread % ACROSS + v % PER_ROW * ACROSS) * WIDTH;
    }
    __device__ T* address(Tile& tile, int v) {
        if constexpr (LAYOUT == Layout::SWIZZLED) {
            // The swizzle repeats every 8 rows. nvcc does not see that, and keeps an address for
            // each copy, for which the largest tiles have no registers to spare.
            const int skipped = v * DOWN / 8 * 8;
            return swizzled(tile, y(0) + v * DOWN % 8, x(0)) + skipped * COLS;
        }
        return TRANSPOSES ? &tile[x(v)][y(v)] : &tile[y(v)][x(v)];
    }
};
