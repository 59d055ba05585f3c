// Writes L and U over a panel whose rows are already swapped, given its U from choose_pivots.cu.
//
// With U known, no row depends on another. A warp takes a row, and a lane a column.
//
// Variants: sm_70 f32, sm_70 f64

#include "../pivot.cuh"

constexpr int WARPS = 8, THREADS = PANEL * WARPS;

DECLARE_LAUNCH(factor_panel, .threads_x = PANEL, .threads_y = WARPS, .tile_rows = 1,
               .tile_cols = WARPS)

extern "C" __global__ void __launch_bounds__(THREADS)
    factor_panel(int rows, int width, Real* panel, int ld, const Real (*__restrict__ u)[PANEL]) {
    const int row = blockIdx.x * WARPS + threadIdx.y, col = threadIdx.x;
    if (row >= rows) return;
    const bool inside = col < width;
    const Divisor pivot(inside ? u[col][col] : 1);

    Real value = inside ? panel[offset(row, col, ld)] : 0;
#pragma unroll 8
    for (int j = 0; j < min(row, width); ++j) {
        const Real above = inside && col > j ? u[j][col] : 0;
        const Real factor = __shfl_sync(ALL_LANES, pivot.divide(value), j);
        if (col >= j) value = col == j ? factor : fma(-factor, above, value);
    }
    if (inside) panel[offset(row, col, ld)] = col >= row ? u[row][col] : value;
}
