// The tile scheduler of 13_persistent.cu. CUTLASS calls this order rasterisation or threadblock
// swizzling, and Triton grouped ordering.
#pragma once

struct Tile {
    int y, x;
};

__device__ inline Tile nth_tile(unsigned number, unsigned tiles_y, unsigned tiles_x, int group_m) {
    const unsigned top = number / (group_m * tiles_x) * group_m;
    const unsigned within = number - top * tiles_x;
    const unsigned height = min(tiles_y - top, group_m);
    return {static_cast<int>(top + within % height), static_cast<int>(within / height)};
}

template <int GROUP_M>
__device__ inline Tile nth_tile(unsigned number, unsigned tiles_y, unsigned tiles_x) {
    return nth_tile(number, tiles_y, tiles_x, GROUP_M);
}
