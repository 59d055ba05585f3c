// The tile scheduler of 13_persistent.cu. CUTLASS calls this order rasterisation or threadblock
// swizzling, and Triton grouped ordering.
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
