// Solves T * X = B in place, for a triangle T of at most SIDE rows. A block has COLS columns of B.
//
// Variants: sm_70 f32, sm_70 f64

#include "triangle.cuh"

constexpr int COLS = 32, THREADS = COLS * GROUP;

DECLARE_LAUNCH(solve_triangle, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    solve_triangle(int size, int upper, int unit, const Real* matrix, int ld, int cols, Real* b,
                   int ldb) {
    __shared__ DiagonalTile tile;

    const Triangle t{matrix, ld, 1, size, upper, unit};
    const int member = threadIdx.x % GROUP, col = blockIdx.x * COLS + threadIdx.x / GROUP;
    Real x[OWN];
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
        const int i = r * GROUP + member;
        x[r] = i < size && col < cols ? b[offset(t.index(i), col, ldb)] : 0;
    }
    tile.load<THREADS>(t, 0);
    __syncthreads();  // The tile is complete.

    tile.solve(x, size);
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
        const int i = r * GROUP + member;
        if (i < size && col < cols) b[offset(t.index(i), col, ldb)] = x[r];
    }
}
