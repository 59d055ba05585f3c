// The order in which blocks take the tiles of C. CUTLASS calls it rasterisation or threadblock
// swizzling, and Triton grouped ordering.
//
// Blocks that run at the same time share L2. In row order they would cover a thin strip of C, which
// needs the whole of B. Going down a few rows before moving right, they cover a patch that is
// nearly square, and so need the least of A and B. With GROUP_M = 2:
//
//      0  2  4  6
//      1  3  5  7
//      8 10 12 14
//      9 11 13 15
#pragma once

struct Tile {
    int y, x;
};

template <int GROUP_M>
__device__ inline Tile nth_tile(unsigned number, unsigned tiles_y, unsigned tiles_x) {
    const unsigned top = number / (GROUP_M * tiles_x) * GROUP_M;
    const unsigned within = number - top * tiles_x;
    const unsigned height = min(tiles_y - top, GROUP_M);
    return {static_cast<int>(top + within % height), static_cast<int>(within / height)};
}
