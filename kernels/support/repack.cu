// Copies batches of matrices into rows that start on 16 bytes, and may transpose them.
//
// The source may have any alignment, so it is read an element at a time. Each tile passes through
// shared memory, so that both the loads and the 16-byte stores are coalesced. One launch takes both
// A and B, since for a small product a launch costs more than a copy.
//
// Variants: sm_70 f32, sm_90 f32, sm_70 f16, sm_90 f16, sm_70 f64

#include "dependent_launch.cuh"
#include "extras.cuh"

// A copy does no arithmetic, so bf16 is copied as f16 is.
#ifdef INPUT_F16
using Element = unsigned short;
#else
using Element = Real;
#endif

constexpr int TILE = 64, THREADS = 256;
constexpr int PER_VECTOR = 16 / sizeof(Element), ACROSS = TILE / PER_VECTOR;

// `to` gets matrices of rows x cols, one below the other. src/types/extras.rs has the same struct.
struct Repacking {
    const Element* from;
    Element* to;
    long long stride;
    int rows, cols, ld, to_ld, transposes;
    unsigned tiles;
};

DECLARE_LAUNCH(repack, .threads_x = THREADS, .threads_y = 1, .tile_rows = TILE, .tile_cols = TILE)

extern "C" __global__ void __launch_bounds__(THREADS)
    repack(const Repacking first, const Repacking second, const Extras extras) {
    // A word of padding avoids bank conflicts.
    __shared__ Element tile[TILE][TILE + (sizeof(Element) == 2 ? 2 : 1)];

    wait_for_previous_kernel();
    if (extras.is_skipped()) return;
    const bool is_first = blockIdx.x < first.tiles;
    auto [from, to, stride, rows, cols, ld, to_ld, transposes, _] = is_first ? first : second;
    const unsigned number = is_first ? blockIdx.x : blockIdx.x - first.tiles;
    const unsigned tiles_x = (cols + TILE - 1) / TILE, tiles_y = (rows + TILE - 1) / TILE;
    const int product = number / tiles_x / tiles_y;
    const int row0 = number / tiles_x % tiles_y * TILE, col0 = number % tiles_x * TILE;
    from += product * stride, to += product * offset(rows, 0, to_ld);

    const int from_rows = transposes ? cols : rows, from_cols = transposes ? rows : cols;
    const int first_row = transposes ? col0 : row0, first_col = transposes ? row0 : col0;
    Element loaded[TILE * TILE / THREADS];
    const int x = threadIdx.x % TILE;
    const auto y = [](int v) { return threadIdx.x / TILE + v * (THREADS / TILE); };
#pragma unroll
    for (int v = 0; v < TILE * TILE / THREADS; ++v) {
        const int row = first_row + y(v), col = first_col + x;
        loaded[v] = row < from_rows && col < from_cols ? from[offset(row, col, ld)] : 0;
    }
#pragma unroll
    for (int v = 0; v < TILE * TILE / THREADS; ++v)
        (transposes ? tile[x][y(v)] : tile[y(v)][x]) = loaded[v];
    __syncthreads();  // The tile is complete.

#pragma unroll
    for (int first = 0; first < TILE * ACROSS; first += THREADS) {
        const int y = (first + threadIdx.x) / ACROSS, x = threadIdx.x % ACROSS * PER_VECTOR;
        struct alignas(16) Packed {
            Element at[PER_VECTOR];
        } vector;
#pragma unroll
        for (int e = 0; e < PER_VECTOR; ++e) vector.at[e] = tile[y][x + e];
        if (row0 + y < rows && col0 + x < cols)
            *reinterpret_cast<Packed*>(&to[offset(row0 + y, col0 + x, to_ld)]) = vector;
    }
}
