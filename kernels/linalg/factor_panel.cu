// Writes L and U over a panel whose rows are already swapped, given its U from choose_pivots.cu.
//
// With U known, no row depends on another. A warp takes OWN rows, whose steps overlap, and a
// lane a column.
//
// Variants: sm_70 f32, sm_70 f64

#include "pivot.cuh"

constexpr int WARPS = 4, OWN = 4, THREADS = PANEL * WARPS;

DECLARE_LAUNCH(factor_panel, .threads_x = PANEL, .threads_y = WARPS, .tile_rows = 1,
               .tile_cols = WARPS * OWN)

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    factor_panel(int rows, int width, Real* panel, int ld, const Real (*__restrict__ u)[PANEL]) {
    const int row0 = (blockIdx.x * WARPS + threadIdx.y) * OWN, col = threadIdx.x;
    const bool inside = col < width;

    // Everything is loaded first, so that no step waits for memory.
    Real above[PANEL], values[OWN];
#pragma unroll
    for (int j = 0; j < PANEL; ++j) above[j] = inside && j < col ? u[j][col] : 0;
#pragma unroll
    for (int r = 0; r < OWN; ++r)
        values[r] = inside && row0 + r < rows ? panel[offset(row0 + r, col, ld)] : 0;
    const Divisor pivot(inside ? u[col][col] : 1);

#pragma unroll
    for (int j = 0; j < PANEL - 1; ++j) {
#pragma unroll
        for (int r = 0; r < OWN; ++r) {
            const Real factor = __shfl_sync(ALL_LANES, pivot.divide(values[r]), j);
            if (col > j) values[r] = fma(-factor, above[j], values[r]);
        }
    }
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
        const int row = row0 + r;
        if (inside && row < rows)
            panel[offset(row, col, ld)] = col >= row ? u[row][col] : pivot.divide(values[r]);
    }
}
