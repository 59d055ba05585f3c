// LU with partial pivoting of one panel: columns first to first + width, from the diagonal down.
//
// Each column must wait for the one before, so one block does it all. A warp takes a row at a time,
// a lane for each column, and looks for the next pivot as it goes. Rows are swapped only within the
// panel: swap_rows.cu does the rest. pivots[n] becomes 1 + the first column that has no pivot.
//
// Variants: sm_70 f32, sm_70 f64

#include "../real.cuh"

constexpr int WARPS = 32, THREADS = PANEL * WARPS;

DECLARE_LAUNCH(factor_panel, .threads_x = PANEL, .threads_y = WARPS, .tile_rows = 1,
               .tile_cols = PANEL)

struct Candidate {
    Real size;
    int row;

    // In a tie the upper row wins, as in LAPACK.
    __device__ void consider(Candidate other) {
        if (other.size > size || (other.size == size && other.row < row)) *this = other;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    factor_panel(int n, int first, int width, Real* a, int lda, int* pivots) {
    __shared__ Candidate best_of_warp[WARPS];
    __shared__ Real pivot_row[PANEL];

    const int lane = threadIdx.x, warp = threadIdx.y;
    const bool inside = lane < width;
    const auto at = [&](int row) -> Real& { return a[offset(row, first + lane, lda)]; };

    // Each lane keeps the best of its own column. Only that of the next column is ever asked for.
    Candidate best = {-1, first};
    for (int row = first + warp; inside && row < n; row += WARPS)
        best.consider({fabs(at(row)), row});

    for (int j = 0; j < width; ++j) {
        const int diagonal = first + j;
        if (lane == j) best_of_warp[warp] = best;
        __syncthreads();  // All candidates are stored, and the last pivot row has been read.

        if (warp == 0) {
            best = best_of_warp[lane];
            for (int apart = WARPS / 2; apart > 0; apart /= 2)
                best.consider({__shfl_xor_sync(~0u, best.size, apart),
                               __shfl_xor_sync(~0u, best.row, apart)});
            if (lane == 0) pivots[diagonal] = best.row;
            if (lane == 0 && !(best.size > 0) && pivots[n] == 0) pivots[n] = diagonal + 1;
            const Real value = inside ? at(best.row) : 0;
            pivot_row[lane] = value;
            if (inside) at(best.row) = at(diagonal), at(diagonal) = value;
        }
        __syncthreads();  // The rows are swapped.

        const Real pivot = pivot_row[j], above = pivot_row[lane];
        best = {-1, diagonal + 1};
        for (int row = diagonal + 1 + warp; row < n; row += WARPS) {
            const Real old = inside ? at(row) : 0;
            const Real below = __shfl_sync(~0u, old, j);
            const Real factor = pivot == 0 ? 0 : below / pivot;
            const Real value = lane == j ? factor : fma(-factor, above, old);
            if (inside && lane >= j) at(row) = value;
            best.consider({fabs(value), row});
        }
    }
}
